"""Set a demand fit beside its history: the tables that show it, and the doubts that it leaves."""

import numpy as np
import pandas as pd

from policysim.scenarios.data.demand_fit import DemandFit
from policysim.sim.clock import WEEKDAYS

SHORT_HISTORY = 90  # days
MAX_BINS = 40
SIGNIFICANT = 3.0  # standard errors


def fit_tables(history: pd.Series, fit: DemandFit) -> dict[str, pd.DataFrame]:
    demand, weekday = fit.demand, history.index.day_of_week
    width = history.max() // MAX_BINS + 1
    seen = np.bincount(history // width)
    fitted = np.zeros(len(seen))
    for table, days in zip(demand.tables, np.bincount(weekday % demand.period), strict=True):
        fitted += days * np.bincount(np.arange(len(table)) // width, table, len(seen))[: len(seen)]
    by_weekday = history.groupby(weekday).mean().reindex(range(7)).to_numpy()
    return {
        "demand_candidates": pd.DataFrame(fit.candidates),
        "demand_frequencies": pd.DataFrame(
            {"units": np.arange(len(seen)) * width, "width": width, "seen": seen, "fitted": fitted}
        ),
        "demand_weekdays": pd.DataFrame(
            {"weekday": WEEKDAYS, "seen": by_weekday, "fitted": np.resize(demand.means, 7)}
        ),
        "demand_history": pd.DataFrame(
            {"date": history.index, "units": history.to_numpy(), "recent": history.rolling("28D", 14).mean().to_numpy()}
        ),
    }


def doubts(history: pd.Series, fit: DemandFit) -> list[str]:
    """Where the history is unlike the independent, unchanging weeks that are simulated."""
    days, table = len(history), history.index.day_of_week % fit.demand.period
    residuals = history - fit.demand.means[table]
    seen, fitted = float(np.sqrt((residuals**2).mean())), float(np.sqrt(fit.demand.variances[table].mean()))
    found = []
    if days < SHORT_HISTORY:
        found.append(f"Demand is fitted to only {days} days, and the intervals leave out the error of that fit.")
    span = (history.index[-1] - history.index[0]).days + 1
    if days < 0.8 * span:
        found.append(
            f"Demand is unknown on {1 - days / span:.0%} of the history's days. If they were quiet, it is overstated."
        )
    if seen < 1e-9:
        return found
    if abs(np.log(seen / fitted)) > max(0.2, SIGNIFICANT / np.sqrt(2 * days)):
        found.append(
            f"Daily demand varies by {seen:,.2f} units (standard deviation) in the history, but by {fitted:,.2f} in "
            f"the fit. Look for outliers (the busiest day is {history.idxmax():%Y-%m-%d}, with {history.max():,}), "
            'or try family = "table".'
        )
    recent = days // 4
    shift = residuals.iloc[-recent:].mean()
    if abs(shift) > max(0.15 * history.mean(), SIGNIFICANT * seen / np.sqrt(recent)):
        found.append(
            f"Demand in the last quarter of the history is {abs(shift) / history.mean():.0%} "
            f"{'above' if shift > 0 else 'below'} its overall mean. The simulation uses the overall mean."
        )
    carry_over = (residuals * residuals.shift(freq="D")).mean() / seen**2
    if carry_over > max(0.25, SIGNIFICANT / np.sqrt(days)):
        found.append(
            f"Busy days come in runs (correlation {carry_over:.2f} from one day to the next), but simulated days "
            "are independent. Real shortages will be more frequent."
        )
    return found
