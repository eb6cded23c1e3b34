"""`policysim.solve` against QuantEcon's DiscreteDP, on lost-sales shops with the same bounds and discount."""

from timing import heading, race  # isort: skip

from functools import partial

import numpy as np
from quantecon.markov import DiscreteDP
from scipy import sparse, stats

import policysim

DISCOUNT = 0.99  # DiscreteDP has no average-cost solver


def build(demand, shortage_cost, pending, top, largest_order, reduced):
    """Sparse state-action form, built without Python loops.

    A state is the stock on hand and each order in the pipeline or, `reduced`, has tomorrow's delivery added to the
    stock, as in Zipkin (2008). Rewards are negative costs.
    """
    shape = (top + 1, *[largest_order + 1] * (pending - reduced))
    grid = np.indices((*shape, largest_order + 1), np.int16).reshape(len(shape) + 1, -1)
    *state, order = pairs = grid[:, grid.sum(axis=0) <= top].astype(np.int32)
    number = np.full(shape, -1, np.int32)
    number[tuple(pairs[:-1, order == 0])] = np.arange(np.count_nonzero(order == 0))

    stock = np.arange(top + 1)
    leftover = np.tril(demand.pmf(stock[:, None] - stock))
    leftover[:, 0] = demand.sf(stock - 1)
    left = leftover @ stock
    shortage = shortage_cost * (demand.mean() - stock + left)
    shelf = state[0] if reduced else state[0] + state[1]
    cost = shortage[shelf] + (DISCOUNT * left[shelf] if reduced else state[0])

    rows = sparse.csr_matrix(np.where(leftover > 1e-14, leftover, 0))[shelf]
    # Each unit left over moves one step along the first axis of the next state.
    empty_shelf = np.ravel_multi_index(pairs[1:] if reduced else (0 * order, *pairs[2:]), shape)
    following = number.ravel()[np.repeat(empty_shelf, np.diff(rows.indptr)) + rows.indices * number[0].size]
    transitions = sparse.csr_matrix((rows.data, following, rows.indptr), (len(order), number.max() + 1))
    return DiscreteDP(-cost, transitions, DISCOUNT, number[tuple(state)], order)


def peer_solve(problem):
    return -problem.solve("modified_policy_iteration", epsilon=1e-4).v[0]


def build_and_solve(*model):
    return peer_solve(build(*model))


def ours(**shop):
    policies = {"optimal": {"ordering": {"kind": "dp", "discount": DISCOUNT}}}
    scenario = policysim.Scenario({"shop": {"holding_cost": 1.0, **shop}, "policies": policies})
    return policysim.solve(scenario, policy="optimal").cost_to_go[0]


def capacity_200():
    heading("Capacity 200, 36 hours, Poisson demand: the whole table of 20,301 states")
    for mean in (5.0, 50.0):
        problem = build(stats.poisson(mean), 10, pending=1, top=200, largest_order=200, reduced=False)
        shop = {"capacity": 200, "shortage_cost": 10, "demand": {"kind": "poisson", "mean": mean}}
        (peer, seconds), (expected, value) = race(partial(peer_solve, problem), partial(ours, **shop))
        assert abs(value - expected) < 1e-2, (value, expected)
        print(
            f"mean {mean:g}: QuantEcon {peer:.3f} s without its build, ours {seconds:.4f} s, {peer / seconds:.0f} times"
        )


def zipkin_108_hours():
    heading("Zipkin's 108-hour cases: build and solve")
    totals = np.zeros(2)
    for kind, day, lead_time in (
        ("poisson", stats.poisson(5), stats.poisson(25)),
        ("geometric", stats.nbinom(1, 1 / 6), stats.nbinom(5, 1 / 6)),
    ):
        for shortage_cost in (4, 9, 19, 39):
            fractile = shortage_cost / (shortage_cost + DISCOUNT)
            model = day, shortage_cost, 4, int(lead_time.ppf(fractile)), int(day.ppf(fractile)), True
            shop = {"lead_time_hours": 108, "shortage_cost": shortage_cost, "demand": {"kind": kind, "mean": 5.0}}
            (peer, seconds), (expected, value) = race(partial(build_and_solve, *model), partial(ours, **shop))
            assert abs(value - expected) < 1e-2, (value, expected)
            totals += peer, seconds
            print(f"{kind} {shortage_cost}: QuantEcon {peer:.3f} s, ours {seconds:.4f} s, {peer / seconds:.1f} times")
    print(f"all eight: QuantEcon {totals[0]:.2f} s, ours {totals[1]:.3f} s, {totals[0] / totals[1]:.1f} times")


if __name__ == "__main__":
    capacity_200()
    zipkin_108_hours()
