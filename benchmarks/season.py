"""The season against bayesianbandits, the time and memory of its bound, and how close the controllers come."""

from timing import heading, race, timed  # isort: skip

import resource
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from bayesianbandits import Agent, Arm, GammaRegressor, ThompsonSampling

import policysim

PRODUCTS, SLOTS, PERIODS, SEASONS = 720, 30, 24, 10_000
KINDS = ["thompson", "greedy", "bayes_ucb", "caro_gallien", "lagrangian"]
FOLDER, RANDOM = Path(tempfile.mkdtemp()), np.random.default_rng(0)


def scenario(kinds, replications, variance=100, **changes):
    season = {"products": PRODUCTS, "slots": SLOTS, "periods": PERIODS, "prior": {"mean": 10, "variance": variance}}
    policies = {kind: {"assortment": kind} for kind in kinds}
    return policysim.Scenario({"run": {"replications": replications}, "season": season | changes, "policies": policies})


def run(*arguments, **changes):
    return policysim.run(scenario(*arguments, **changes), workers=1)


def catalogue(products, distinct):
    random, file = np.random.default_rng(distinct), FOLDER / f"{products}-{distinct}.csv"
    means = random.lognormal(2, 0.5, distinct)
    priors = {
        "margin": random.lognormal(0, 0.4, distinct),
        "mean": means,
        "variance": means**2 * random.uniform(0.1, 1, distinct),
    }
    pd.DataFrame(priors).iloc[np.arange(products) % distinct].assign(product=range(products)).to_csv(file, index=False)
    return str(file)


def by_agent(variance):
    """As its manual has it: an arm for each product."""
    rates, margin = RANDOM.gamma(100 / variance, variance / 10, PRODUCTS), 0
    arms = [Arm(product, learner=GammaRegressor(100 / variance, 10 / variance)) for product in range(PRODUCTS)]
    agent = Agent(arms, ThompsonSampling(), random_seed=RANDOM)
    for _ in range(PERIODS):
        for product in agent.pull(top_k=SLOTS)[0]:
            agent.select_for_update(product).update(RANDOM.poisson(rates[[product]]))
            margin += rates[product]
    return margin / PERIODS


def by_one_regressor(variance):
    """The fastest way that we found: one model for all products, and one call to sample and to update."""
    rates, margin = RANDOM.gamma(100 / variance, variance / 10, PRODUCTS), 0
    model, products = GammaRegressor(100 / variance, 10 / variance, random_state=RANDOM), np.arange(PRODUCTS)[:, None]
    for _ in range(PERIODS):
        shown = np.argpartition(-model.sample(products)[0], SLOTS)[:SLOTS]
        model.partial_fit(products[shown], RANDOM.poisson(rates[shown]))
        margin += rates[shown].sum()
    return margin / PERIODS


def against_the_peer():
    heading(f"A season of {PRODUCTS} x {SLOTS} x {PERIODS}, with its bound and shortfall")
    cases = [(by_agent, "thompson", 100, SEASONS), *((by_one_regressor, kind, 100, SEASONS) for kind in KINDS)]
    cases += [(by_one_regressor, "thompson", *case) for case in ((5, SEASONS), (400, SEASONS), (100, 1000))]
    for peer, kind, variance, seasons in cases:
        (theirs, ours), (margin, results) = race(partial(peer, variance), partial(run, [kind], seasons, variance), 3)
        if kind == "thompson":
            margins = results.replications.margin_per_period
            assert abs(margin - margins.mean()) < 4.5 * margins.std()
        print(
            f"{kind:12} variance {variance:3}, {seasons:6,} seasons: {1e6 * ours / seasons:4.0f} microseconds each, "
            f"{theirs * seasons / ours:5,.0f} times {peer.__name__} ({theirs:.2f} s)"
        )


def the_bound():
    heading("Seconds for the bound")
    for periods in (10, 24, 40, 120):
        print(f"{periods:3} periods: {timed(partial(run, ['greedy'], 1, periods=periods)):.2f}")
    for distinct in (2, 4, 12, 13, 100, 720, 10_000):
        file = catalogue(max(distinct, PRODUCTS), distinct)
        print(f"{distinct:6,} distinct priors: {timed(partial(run, ['greedy'], 1, products=file)):.2f}")


def memory():
    heading("The whole command for 10,000 products, five policies and 1,000 seasons, with both reports")
    policies = "".join(f'[policies.{kind}]\nassortment = "{kind}"\n' for kind in KINDS)
    for label, products in (("alike", 10_000), ("all different", f"'{catalogue(10_000, 10_000)}'")):
        season = f"[season]\nproducts = {products}\nslots = 30\nperiods = 24\nprior = {{ mean = 10, variance = 100 }}\n"
        (FOLDER / "large.toml").write_text(season + policies)
        command = [sys.executable, "-m", "policysim", "run", "large.toml", "--workers", "1"]
        seconds = timed(partial(subprocess.run, command, cwd=FOLDER, check=True, capture_output=True))
        print(
            f"{label}: {seconds:.0f} s, at most {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024:.0f} MB"
        )


def shortfalls():
    heading("Percent below the bound, over 2,000 seasons")
    cases = {f"{t} periods, variance {v}": {"periods": t, "variance": v} for t in (10, 24, 40) for v in (5, 50, 100)}
    cases |= {"lead time 2": {"lead_periods": 2}, "swap cost 10": {"swap_cost": 10}}
    cases["720 distinct priors"] = {"products": catalogue(PRODUCTS, PRODUCTS)}
    rows = {}
    for label, changes in cases.items():
        found = run(KINDS, 2000, **changes).summary.set_index(["metric", "policy"])["mean"]
        rows[label] = {"bound": found["bound_per_period"].iloc[0], **100 * found["shortfall_from_bound"]}
    print(pd.DataFrame(rows).T.round(2).to_string())


def precision():
    heading("The shortfall as measured, and by plain Monte Carlo over 200,000 seasons, in percent")
    for label, changes in (("alike", {}), ("720 distinct priors", {"products": catalogue(PRODUCTS, PRODUCTS)})):
        for policy, rows in run(["greedy", "lagrangian"], 200_000, **changes).replications.groupby("policy"):
            measured, plain = (
                100 * rows.shortfall_from_bound,
                100 * (1 - rows.margin_per_period / rows.bound_per_period),
            )
            print(
                f"{label}, {policy}:", *(f"{each.mean():.3f} +- {1.96 * each.sem():.3f}" for each in (measured, plain))
            )


if __name__ == "__main__":
    for part in (memory, against_the_peer, the_bound, shortfalls, precision):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
