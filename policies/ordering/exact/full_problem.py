"""A day's transitions between full states, found by running the shop's own phases on every one of them.

A (state, order) pair leads by the morning's deliveries to a shelf, and a shelf by the day's demand to the next state.
Many pairs share a shelf, so the two steps are kept apart.
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from numba import njit
from scipy.sparse import csr_array

from policysim.policies.ordering.exact.full_states import FullStates
from policysim.policies.ordering.exact.tuples import ragged
from policysim.sim.arrays import Floats, Ints
from policysim.sim.lanes import Lanes
from policysim.sim.ledger import Ledger
from policysim.sim.shop.model import ShopModel
from policysim.sim.shop.observation import ShopView
from policysim.sim.shop.phases import Phases
from policysim.sim.shop.state import ShopState

LANES_AT_ONCE = 250_000


@dataclass(frozen=True)
class Day:
    first_pair: Ints  # by state, and one more; pair k of a state orders `order_sizes[k]`
    ordering_cost: Floats  # by pair
    delivery: csr_array  # pair -> shelf
    trading_cost: Floats  # by shelf
    trading: csr_array  # shelf -> state


class FullProblem:
    """Evenings with fewer states than `size` are padded with copies of the empty shop. Actions count order sizes."""

    def __init__(self, states: FullStates, discount: float) -> None:
        self.states, self.period, self.discount = states, states.model.period, discount
        self.size = max(states.listed(tonight).shape[1] for tonight in range(self.period))
        kinds = [kind_of_day(states, tonight) for tonight in range(self.period)]
        built = {kind: self._day(kinds.index(kind)) for kind in set(kinds)}
        self.days = [built[kind] for kind in kinds]

    def backup(self, phase: int, next_values: Floats, tie: float) -> tuple[Floats, Ints]:
        day = self.days[phase]
        by_shelf = day.trading_cost + self.discount * (day.trading @ next_values)
        return _cheapest(day.ordering_cost + day.delivery @ by_shelf, day.first_pair, self.size, tie)

    def follow(self, phase: int, actions: Ints) -> tuple[csr_array, Floats]:
        day = self.days[phase]
        pairs = np.pad(day.first_pair[:-1], (0, self.size + 1 - len(day.first_pair))) + actions
        delivery = day.delivery[pairs]
        return delivery @ day.trading, day.ordering_cost[pairs] + delivery @ day.trading_cost

    def _day(self, tonight: int) -> Day:
        states, model = self.states, self.states.model
        slots = states.listed(tonight)
        room = np.minimum(states.bounds.top + slots[0], model.capacity) - slots[1:].sum(axis=0)
        choices = np.searchsorted(states.order_sizes, room * model.calendar.can_order(tonight), side="right")
        owner, choice = ragged(choices)
        orders = states.order_sizes[choice].astype(np.int32)
        shelves, delivery = self._deliver(tonight, states.state_of(tonight, slots).take(owner), orders)
        ordering_cost = model.order_cost * (orders > 0) + model.unit_cost * orders.astype(float)
        return Day(np.r_[0, choices.cumsum()], ordering_cost, delivery, *self._trade(tonight + 1, shelves))

    def _deliver(self, tonight: int, evening: ShopState, orders: Ints) -> tuple[ShopState, csr_array]:
        model, size = self.states.model, len(orders)
        chances = due_chances(model, tonight)
        ways = list(product(*([True] if chance == 1 else [True, False] for chance in chances.values())))
        state = evening.take(np.tile(np.arange(size), len(ways)))
        phases, _ = _phases(model, state)
        phases.place_order(tonight, np.tile(orders, len(ways)))
        weights = np.ones(len(ways))
        for (age, chance), comes in zip(chances.items(), np.array(ways).T, strict=True):
            phases.receive(tonight + 1, tonight + 1 - age, state.placed(tonight + 1 - age) * np.repeat(comes, size))
            weights *= np.where(comes, chance, 1 - chance)
        stock = ShopView(state, tonight).stock_by_days_left
        first, shelf = _distinct(np.vstack([state.net_stock, stock, state.orders]))
        pairs = np.tile(np.arange(size), len(ways))
        return state.take(first), csr_array((np.repeat(weights, size), (pairs, shelf)), shape=(size, len(first)))

    def _trade(self, day: int, shelves: ShopState) -> tuple[Floats, csr_array]:
        """Demand that takes a shelf past the lowest state is one outcome; what it costs beyond that is added."""
        states, model = self.states, self.states.model
        table = model.demand.on(day)
        least = int(np.argmax(table.cumsum() > 1e-15))
        at_least = np.cumsum(table[::-1])[::-1]
        beyond = np.r_[np.cumsum(at_least[:0:-1])[::-1], 0]  # expected demand above each value
        last = np.clip(shelves.net_stock - states.bounds.lowest + 1, least, len(table) - 1)
        shelf, demand = ragged(last - least + 1)
        demand += least
        chance = np.where(demand == last[shelf], at_least[demand], table[demand])
        cost, following = np.empty(len(shelf)), np.empty(len(shelf), np.int32)
        for start in range(0, len(shelf), LANES_AT_ONCE):
            part = slice(start, start + LANES_AT_ONCE)
            cost[part], following[part] = self._outcome(day, shelves.take(shelf[part]), demand[part])
        per_unit = model.shortage_cost * (self.discount if model.backorders else 1)
        per_unit += self.discount * model.unit_cost * model.backorders
        trading = csr_array((chance, following, np.r_[0, np.cumsum(last - least + 1)]), (len(last), self.size))
        expected = np.bincount(shelf, chance * cost) + per_unit * beyond[last]
        trading.sum_duplicates()
        return expected, trading

    def _outcome(self, day: int, state: ShopState, demand: Ints) -> tuple[Floats, Ints]:
        states, model = self.states, self.states.model
        phases, ledger = _phases(replace(model, unit_cost=0.0), state)  # goods are paid for on order here
        phases.sell(demand)
        phases.discard(day)
        cost = ledger.settle()
        phases.count_stock()
        cost += self.discount * ledger.settle()
        slots = states.slots_of(ShopView(state, day))
        forgiven = np.maximum(slots[0] + states.bounds.lowest, 0)
        slots[0] -= forgiven
        following = states.locate(day, slots)
        if (outside := np.flatnonzero(following < 0)).size:  # forgiving backorders can lift a position past the top
            following[outside] = states.locate(day, np.vstack([slots[:-1, outside], 0 * outside])).clip(0)
        return cost + self.discount * model.unit_cost * forgiven, following


def due_chances(model: ShopModel, tonight: int) -> dict[int, float]:
    """Tomorrow's chances of arrival, for the ages at which there can be an order."""
    chances = model.arrival_chances(tonight + 1, model.lead_days)
    return {age: chance for age, chance in chances.items() if model.calendar.can_order(tonight + 1 - age)}


def kind_of_day(states: FullStates, tonight: int) -> tuple[object, ...]:
    """Equal for evenings with the same transitions."""
    model = states.model
    tomorrow = id(model.demand.on(tonight + 1)), tuple(due_chances(model, tonight).items())
    return states.in_use(tonight), states.in_use(tonight + 1), model.calendar.can_order(tonight), tomorrow


def _phases(model: ShopModel, state: ShopState) -> tuple[Phases, Ledger]:
    ledger = Ledger(Lanes(np.arange(len(state.position)), model.items))
    return Phases(model, state, ledger), ledger


def _distinct(rows: Ints) -> tuple[Ints, Ints]:
    """The first of each distinct column, and which of those each column is."""
    keys = np.zeros(rows.shape[1], np.int64)
    for row in rows:
        if keys.max() > 1 << 31:
            keys = np.unique(keys, return_inverse=True)[1]
        keys = keys * (int(np.ptp(row)) + 1) + (row - row.min())
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    return first, which


@njit(cache=True)
def _cheapest(costs: Floats, first_pair: Ints, size: int, tie: float) -> tuple[Floats, Ints]:
    values, actions = np.empty(size), np.zeros(size, np.int32)
    count = first_pair.size - 1
    for state in range(count):
        best = first = first_pair[state]
        for pair in range(first + 1, first_pair[state + 1]):
            if costs[pair] < costs[best] - tie:
                best = pair
        values[state], actions[state] = costs[best], best - first
    values[count:], actions[count:] = values[0], actions[0]
    return values, actions
