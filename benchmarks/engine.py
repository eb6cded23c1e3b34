"""Shop-days per second through `policysim.run`, against a textbook SimPy model. Then memory for a million runs."""

from timing import heading, race, timed  # isort: skip

import subprocess
import sys
from functools import partial

import numpy as np
import simpy

import policysim

DAYS = 365
SHOP = {"holding_cost": 1.0, "shortage_cost": 9.0, "order_cost": 5.0, "demand": {"kind": "poisson", "mean": 5.0}}
RULES = {
    "base_stock": {"ordering": {"kind": "base_stock", "level": 14}},
    "min_max": {"ordering": {"kind": "min_max", "min": 10, "max": 18}},
    "capped": {"ordering": {"kind": "capped_base_stock", "level": 15, "cap": 7}},
}
TEXTBOOK_RULES = (
    lambda position: max(14 - position, 0),
    lambda position: 18 - position if position <= 10 else 0,
    lambda position: min(max(15 - position, 0), 7),
)


class TextbookShop:
    """One environment per replication, a process per delivery, and one draw a day. It keeps only the cost."""

    def __init__(self, rule, generator):
        self.env, self.rule, self.generator = simpy.Environment(), rule, generator
        self.on_hand = self.on_order = self.cost = 0
        self.env.process(self.trade())
        self.env.run(until=24 * DAYS)

    def trade(self):
        while True:
            quantity = self.rule(self.on_hand + self.on_order)
            self.cost += self.on_hand * SHOP["holding_cost"]
            if quantity:
                self.cost += SHOP["order_cost"]
                self.on_order += quantity
                self.env.process(self.deliver(quantity))
            yield self.env.timeout(14)
            demand = self.generator.poisson(5.0)
            sold = min(demand, self.on_hand)
            self.on_hand -= sold
            self.cost += (demand - sold) * SHOP["shortage_cost"]
            yield self.env.timeout(10)

    def deliver(self, quantity):
        yield self.env.timeout(36)
        self.on_order -= quantity
        self.on_hand += quantity


def textbook(replications):
    generator = np.random.default_rng(1)
    return [
        np.mean([TextbookShop(rule, generator).cost / DAYS for _ in range(replications)]) for rule in TEXTBOOK_RULES
    ]


def ours(replications):
    run = {"days": DAYS, "warmup_days": 0, "replications": replications}
    summary = policysim.run(policysim.Scenario({"run": run, "shop": SHOP, "policies": RULES}), workers=1).summary
    return summary[summary.metric == "cost_per_day"]["mean"].to_numpy()


def main():
    heading("Three rules, 365 days, all metrics, one core")
    for replications in (200, 2_000, 20_000, 200_000):
        (peer, seconds), (expected, costs) = race(partial(textbook, 50), partial(ours, replications), repeats=15)
        assert np.allclose(costs, expected, rtol=0.03), "the two do not model the same shop"
        peer_rate, rate = 50 * DAYS * len(RULES) / peer, replications * DAYS * len(RULES) / seconds
        print(
            f"{replications:>7,} replications: {seconds:.3f} s, {rate:,.0f} shop-days a second; "
            f"textbook SimPy {peer_rate:,.0f}; {rate / peer_rate:,.0f} times"
        )
    subprocess.run([sys.executable, __file__, "memory"], check=True)


def memory():
    import resource

    seconds = timed(partial(ours, 1_000_000))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"1,000,000 replications of each rule: {seconds:.1f} s, peak memory {peak / 1e6:,.0f} MB")


if __name__ == "__main__":
    memory() if "memory" in sys.argv else main()
