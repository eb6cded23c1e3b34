"""On histories from known demand: how often the saving's interval covers the truth, and how good the policy is."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import policysim

WEEK = np.array([0.8, 0.8, 0.9, 1.0, 1.2, 1.5, 0.8])
COSTS = {"holding_cost": 1.0, "shortage_cost": 9.0, "order_cost": 30.0}
HISTORIES = 150


def trial(folder, days, seed):
    """The truth is each solved policy's cost in the shop that made the history."""
    chance, dates = np.random.default_rng([days, seed]), pd.date_range("2025-01-06", periods=days)
    mean, shape = 2 * 10 ** chance.random(), chance.uniform(2, 8)
    units = chance.negative_binomial(shape, shape / (shape + mean * WEEK[dates.day_of_week]))
    pd.DataFrame({"date": dates, "units": units}).to_csv(folder / "sales.csv")
    history = {"kind": "history", "file": "sales.csv", "backtest": False}
    true = {"kind": "negative_binomial", "mean": mean, "variance": mean + mean**2 / shape, "weekdays": WEEK.tolist()}
    today = {"kind": "min_max", "min": round(3 * mean), "max": round(7 * mean)}
    settings = {"run": {"seed": seed}, "policies": {"today": {"ordering": today}, "solved": {"ordering": "dp"}}}
    claimed, actual = (
        policysim.run(policysim.Scenario(settings | {"shop": COSTS | shop}, folder), workers=1)
        for shop in ({"demand": history}, {"demand": true, "assumed": {"demand": history}})
    )
    interval, truth = claimed.comparisons.iloc[0], actual.comparisons.difference[0]
    return interval.low <= truth <= interval.high, actual.optimum.gap[1]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for days in (60, 730):
            covered, gaps = np.array([trial(Path(scratch), days, seed) for seed in range(HISTORIES)]).T
            print(
                f"{days} days: the 95% interval covers {covered.mean():.1%}; dp is {gaps.mean():.2%} above the "
                f"optimum, at most {gaps.max():.2%}"
            )
