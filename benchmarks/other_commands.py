"""Time fitting, solving, deciding, tracing, routing and reporting: small and large, cold and warm, in both interfaces.

No default was tuned on these inputs.
"""

from timing import heading, timed  # isort: skip

import contextlib
import os
import shlex
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import policysim
from features import regimes
from policysim import markov

SHOP = """
policies.best.ordering = "dp"
[shop]
holding_cost = 0.7
shortage_cost = 13
order_cost = 3
demand = {{ kind = "history", file = "{size}-sales.csv", product = "sku" }}
"""
SOLVED = """
policies.best.ordering = "dp"
[shop]
holding_cost = 0.7
shortage_cost = 13
lead_time_hours = {hours}
demand = {{ kind = "poisson", mean = 7 }}
"""
# Products and days of sales; products of a season; days of intake; lead time in hours; side of a square map; stops.
SIZES = {"small": (3, 200, 40, 300, 36, 12, 4), "large": (300, 900, 4000, 7000, 132, 150, 25)}


def write_inputs(size):
    products, days, styles, intake_days, hours, side, stops = SIZES[size]
    chance, codes = np.random.default_rng(3), [f"P{number}" for number in range(products)]
    dates = pd.date_range("2024-03-04", periods=days, name="date")
    sales = pd.DataFrame(
        chance.poisson(chance.gamma(2, 3, products), (days, products)), dates, pd.Index(codes, name="sku")
    )
    sales.stack().rename("units").to_csv(f"{size}-sales.csv")
    pd.DataFrame({"product": codes, "on_hand": 4}).to_csv(f"{size}-stock.csv", index=False)
    weeks = pd.DataFrame(chance.poisson(chance.gamma(1.5, 9, (styles, 1)), (styles, 16))).add_prefix("Week ")
    weeks.to_csv(f"{size}-season.csv", index_label="product")
    tonnes = markov.model(**regimes(3)).sample(intake_days)[0][0].clip(1).round(1)
    pd.Series(tonnes, pd.date_range("2005-01-03", periods=intake_days, name="date"), name="t").to_csv(f"{size}-log.csv")
    rows = ["".join(".T"[row % 3 == 1 and column % 9 > 0] for column in range(side)) for row in range(side)]
    Path(f"{size}.map").write_text(f"type octile\nheight {side}\nwidth {side}\nmap\n" + "\n".join(rows))
    Path(f"{size}-shop.toml").write_text(SHOP.format(size=size))
    Path(f"{size}.toml").write_text(SOLVED.format(hours=hours))
    policysim.run(f"{size}-shop.toml", out=size, report=False)
    return [f"{chance.integers(side)}:{3 * chance.integers(side // 3)}" for _ in range(stops)]


def uses(size, stops):
    """Each as a command, and as a call."""
    sales, season, log, stock = (f"{size}-{name}.csv" for name in ("sales", "season", "log", "stock"))
    return {
        f"fit demand {sales}": lambda: policysim.fit_demand(sales),
        f"fit season {season}": lambda: policysim.fit_season(season),
        f"fit supply {log} --amount t --no-report": lambda: policysim.fit_supply(log, "t"),
        f"solve {size}.toml --policy best": lambda: policysim.solve(f"{size}.toml", "best"),
        f"trace {size}.toml --policy best": lambda: policysim.trace(f"{size}.toml", "best"),
        f"decide {size} --policy best --state {stock}": lambda: policysim.decide(size, "best", stock),
        f"route {size}.map --from 0:0 --to 0:0 --via {','.join(stops)}": lambda: policysim.route(
            f"{size}.map", "0:0", "0:0", stops
        ),
        f"report {size}": lambda: policysim.load(size).report("a.html", "a.pdf"),
    }


def by_command(line, **environment):
    command = [sys.executable, "-m", "policysim", *shlex.split(line)]
    return timed(partial(subprocess.run, command, env=os.environ | environment, check=True, stdout=subprocess.DEVNULL))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for size in SIZES:
            heading(f"Seconds, on {size} inputs")
            for line, call in uses(size, write_inputs(size)).items():
                call()
                times = {"Python": timed(call), "the command": by_command(line)}
                if size == "small":
                    with tempfile.TemporaryDirectory() as cache:
                        times["with nothing compiled"] = by_command(line, NUMBA_CACHE_DIR=cache)
                print(
                    f"{line.partition(f' {size}')[0]}:", "; ".join(f"{how} {took:.2f}" for how, took in times.items())
                )
