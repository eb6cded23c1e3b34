"""Set a season against the history that it was fitted to."""

import math

import numpy as np
import pandas as pd
from scipy.special import gammaincc, gammainccinv, gammaincinv

from policysim.scenarios.season.fit import SeasonFit
from policysim.scenarios.study.findings import Tables
from policysim.scenarios.study.wording import counted, listed, number, percent

FEW_PRODUCTS = 30
TOP_SHARE = 0.1
POINTS = 200


def facts(fit: SeasonFit) -> dict[str, str]:
    sales = fit.sales
    length = f" of {counted(sales.period_days, 'day')}" if sales.period_days else ""
    return {
        "History": f"{counted(len(fit.rates), 'product')} over {counted(sales.periods, 'period')}{length}, "
        f"as {'running totals' if sales.is_cumulative else 'sales in each period'}",
        "Read as": sales.layout[0].upper() + sales.layout[1:],
    }


def doubts(fit: SeasonFit) -> list[str]:
    count, found = len(fit.rates), []
    if count < FEW_PRODUCTS:
        found.append(f"The prior rests on {count} products, so it is rough. The intervals do not include that doubt.")
    if fit.is_floored:
        found.append(
            "The products' sales differ no more than chance would make them. That does not prove them equal, so the "
            "prior's variance is set to what could have gone unnoticed."
        )
    if fit.sales.spans.groupby("product").size().max() == 1:
        found.append("With one figure for each product, sales are taken to be Poisson and not to fade.")
    if fit.growth:
        found.append(f"Sales grew by {percent(fit.growth)} a period. The season is simulated at their mean level.")
    trend = _by_age(fit, fit.fade)
    stray = trend[
        (trend.level > 50 * fit.dispersion) & (np.log(trend.observed.clip(0.01) / trend.modelled).abs() > np.log(2))
    ]
    if len(stray) and not fit.growth:
        found.append(
            f"In {listed('period', stray.period.astype(int).tolist())}, sales were over twice or under half the trend. If a "
            "sale or a closure was the cause, blank those figures, since they distort the fit."
        )
    if count >= FEW_PRODUCTS and not fit.is_floored:
        seen, modelled = np.sort(fit.rates)[-math.ceil(TOP_SHARE * count) :].mean(), _mean_of_the_best(fit)
        if abs(modelled / seen - 1) > 0.2:
            found.append(
                f"The best tenth of the products sold {number(seen)} a period, where the Gamma prior gives "
                f"{number(modelled)}. So the gain from finding them is {'over' if modelled > seen else 'under'}stated."
            )
    return found


def fit_tables(fit: SeasonFit, mean: float, variance: float, fade: float) -> Tables:
    """Against the given figures, which are the fitted ones unless the scenario has others."""
    rates = np.sort(fit.rates)
    ranks = np.unique(np.rint(np.geomspace(1, len(rates), POINTS)).astype(int))
    shape, rate = _as_seen(fit, mean, variance)
    ranked = {
        "rank": ranks,
        "observed": rates[-ranks],
        "modelled": gammaincinv(shape, 1 - (ranks - 0.5) / len(rates)) / rate,
    }

    return {"history_rates": pd.DataFrame(ranked), "history_trend": _by_age(fit, fade).assign(by=fit.fade_by)}


def _by_age(fit: SeasonFit, fade: float) -> pd.DataFrame:
    """Sales as a share of each product's own opening level, so that products coming and going pass for no trend."""
    spans = fit.sales.spans
    product = np.unique(spans["product"], return_inverse=True)[1]
    launch = spans.time.groupby(product).transform("min") - fit.sales.is_cumulative
    age = (spans.time - launch * (fit.fade_by == "showing")).round().rename("period")
    sums = pd.DataFrame({"units": spans.units, "level": spans.length * fit.rates[product]}).groupby(age + 1).sum()
    sums = sums[sums.level > 0].reset_index()
    return sums.assign(observed=sums.units / sums.level, modelled=(1 - fade) ** (sums.period - 1))


def _as_seen(fit: SeasonFit, mean: float, variance: float) -> tuple[float, float]:
    """The Gamma distribution of the estimates, which chance spreads wider than the true rates."""
    spread = variance + fit.dispersion * mean / float(np.median(fit.exposures))
    return mean**2 / spread, mean / spread


def _mean_of_the_best(fit: SeasonFit) -> float:
    shape, _ = _as_seen(fit, fit.mean, fit.variance)
    return fit.mean * gammaincc(shape + 1, gammainccinv(shape, TOP_SHARE)) / TOP_SHARE
