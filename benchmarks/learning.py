"""How good the learning controllers are, with default options, and how long they take to train and to evaluate.

Name parts to run only those: python benchmarks/learning.py zipkin long_lead
"""

from timing import heading  # isort: skip

import sys
import time
from itertools import product

import numpy as np

import policysim

# Temizoz et al., arXiv 2011.15122, from the authors' logs: Poisson mean 5, by shortage cost, at 156, 204 and 252 hours.
# The costs of their learned policies, and then those of their best base-stock rules.
DEEP_CONTROLLED_LEARNING = {
    4: (4.87206, 4.95078, 5.01852),
    9: (7.22889, 7.49138, 7.67552),
    19: (9.64778, 10.1752, 10.5743),
    39: (11.9477, 12.8106, 13.4869),
}
BEST_BASE_STOCK = {
    4: (5.5079, 5.71969, 5.87092),
    9: (7.88644, 8.31805, 8.64139),
    19: (10.1843, 10.905, 11.4746),
    39: (12.3587, 13.3863, 14.2357),
}
RUN = {"replications": 2000, "days": 1092, "warmup_days": 105, "seed": 11}
RULES = ("base_stock", "min_max", "capped_base_stock")
WEEK = [1, 1, 1, 1, 2, 3, 0.5]


def poisson(mean, **more):
    return {"kind": "poisson", "mean": mean, **more}


def scenario(ordering, run, shop):
    settings = {"holding_cost": 1, "shortage_cost": 9, "demand": poisson(5)} | shop
    return policysim.Scenario({"run": run, "shop": settings, "policies": {"it": {"ordering": ordering}}})


def measure(ordering, run=RUN, **shop):
    """The cost per day and its half-width, then core-seconds of training and of evaluation."""
    marks = {}

    def mark(step, done, _tasks):
        marks.setdefault(step, [time.process_time(), None])[1] = time.process_time()

    cost = policysim.run(scenario(ordering, run, shop), workers=1, progress=mark).summary.iloc[0]
    training, *_, evaluation = (end - start for start, end in marks.values())  # the warm-up is checked in between
    return cost["mean"], cost.high - cost["mean"], training, evaluation


def against_dp(ordering, shops, run=RUN, rules=()):
    """The seed is shared, so each gap is paired."""
    gaps = []
    for shop in shops:
        cost, _, training, evaluation = measure(ordering, run, **shop)
        gaps.append(cost / measure("dp", run, **shop)[0] - 1)
        rule = f", best rule {cost / min(measure(rule, run, **shop)[0] for rule in rules) - 1:+.2%}" if rules else ""
        print(f"dp {gaps[-1]:+.3%}{rule}; training {training:.1f} s, evaluation {evaluation:.2f} s: {shop}", flush=True)
    if len(gaps) > 1:
        print(f"mean gap {np.mean(gaps):.3%}, worst {max(gaps):.3%}")


def zipkin_shops(lead_times):
    return [
        {"demand": {"kind": kind, "mean": 5}, "shortage_cost": shortage_cost, "lead_time_hours": hours}
        for kind, shortage_cost, hours in product(("poisson", "geometric"), (4, 9, 19, 39), lead_times)
    ]


def zipkin():
    heading("adp on Zipkin's 32 cases")
    against_dp("adp", zipkin_shops((36, 60, 84, 108)))


def long_lead():
    heading("adp against Deep Controlled Learning, 20,000 runs")
    gaps, run = [], RUN | {"replications": 20_000}
    print("| Shortage cost | Hours | Their base stock | Our `base_stock` | Their learned policy | Our `adp` | Gap |")
    for shortage_cost, published in DEEP_CONTROLLED_LEARNING.items():
        for hours, theirs, their_rule in zip((156, 204, 252), published, BEST_BASE_STOCK[shortage_cost], strict=True):
            shop = {"shortage_cost": shortage_cost, "lead_time_hours": hours}
            cost, error, training, evaluation = measure("adp", run, **shop)
            rule, rule_error, *_ = measure("base_stock", run, **shop)
            gaps.append(cost / theirs - 1)
            print(
                f"| {shortage_cost} | {hours} | {their_rule:.3f} | {rule:.3f} ± {rule_error:.3f} | {theirs:.3f} "
                f"| {cost:.3f} ± {error:.3f} | {gaps[-1]:+.2%} | "
                f"training {training:.1f} s, evaluation {evaluation:.1f} s",
                flush=True,
            )
    print(f"mean gap {np.mean(gaps):+.3%}, worst {max(gaps):+.3%}")
    heading("At 156 hours the optimum can still be solved")
    shops = [{"shortage_cost": shortage_cost, "lead_time_hours": 156} for shortage_cost in DEEP_CONTROLLED_LEARNING]
    for shop, (theirs, *_) in zip(shops, DEEP_CONTROLLED_LEARNING.values(), strict=True):
        record = policysim.run(scenario("dp", {"replications": 2}, shop)).record
        optimum = record["cases"]["base"]["policies"]["it"]["controllers"]["ordering"]["cost_per_day"]
        print(f"optimum {optimum:.5f}; published {theirs / optimum - 1:+.3%}: {shop}")
    against_dp("adp", shops)


def real_shops():
    heading("adp in shops with more to them")
    features = [
        {"order_cost": 40},
        {"order_cost": 12, "shortage_cost": 5, "lead_time_hours": 84},
        {"capacity": 15, "lead_time_hours": 60},
        {"capacity": 24, "order_cost": 45, "lead_time_hours": 60},
        {"demand": poisson(7, weekdays=WEEK), "lead_time_hours": 60},
        {"demand": poisson(4, weekdays=WEEK), "order_cost": 18, "closed_weekdays": ["Sun"]},
        {"demand": poisson(4), "shelf_life_days": 2, "waste_cost": 7},
        {"demand": poisson(3), "shelf_life_days": 3, "waste_cost": 4, "lead_time_hours": 60, "holding_cost": 0.2},
        {"demand": poisson(3), "shelf_life_days": 4, "waste_cost": 2, "order_cost": 12},
        {"order_weekdays": ["Tue", "Fri"], "pack_size": 8, "shelf_life_days": 5, "waste_cost": 3},
        {"demand": poisson(3), "lead_time_hours": {"values": [36, 60, 84], "probabilities": [0.6, 0.3, 0.1]}},
        {"season": [1, 1, 2, 2, 3, 4, 4, 3, 2, 1, 1, 3], "order_cost": 10},
        {"order_cost": 50, "unmet_demand": "backorder", "lead_time_hours": 84},
    ]
    against_dp("adp", features, rules=RULES)


def q_learning():
    heading("q_learning on the sixteen cases of 36 and 60 hours")
    against_dp("q_learning", zipkin_shops((36, 60)))


def bandit():
    heading("bandit over days 183 to 365, from half and then from double the true rate")
    run = RUN | {"warmup_days": 182, "days": 183, "replications": 10_000}
    for (mean, shortage_cost), factor in product(((0.05, 39), (0.2, 9), (5, 4), (50, 9)), (0.5, 2)):
        shop = {"demand": poisson(mean), "shortage_cost": shortage_cost}
        against_dp({"kind": "bandit", "guess": mean * factor}, [shop], run)


def extremes():
    for ordering in ("adp", {"kind": "adp", "value_function": "table"}, "q_learning", "bandit"):
        heading(f"{ordering} at 0.05 and at 500 a day")
        against_dp(ordering, [{"demand": poisson(0.05), "shortage_cost": 39}, {"demand": poisson(500)}])


if __name__ == "__main__":
    for kind in ("dp", "adp", "q_learning", "bandit"):
        measure(kind, {"replications": 2}, capacity=4)  # compiles, so that no case is charged for it
    parts = {part.__name__: part for part in (zipkin, long_lead, real_shops, q_learning, bandit, extremes)}
    for name in sys.argv[1:] or parts:
        parts[name]()
