"""Estimates from replications. Tuning and the final statistics judge a metric in the same way."""

from collections.abc import Mapping

import numpy as np

from policysim.sim.arrays import Floats
from policysim.sim.metrics import Metric


def ratio(metric: Metric, numerator: Floats, denominator: Floats) -> Floats:
    empty = np.full_like(numerator, np.nan if metric.empty is None else metric.empty)
    return np.divide(numerator, denominator, out=empty, where=denominator != 0)


def contributions(metric: Metric, columns: Mapping[str, Floats]) -> Floats:
    """A value per replication (axis 0) whose mean is the estimate and whose spread gives its error.

    A ratio is one of totals, linearised by the delta method.
    """
    if metric.kind == "mean":
        return columns[metric.name]
    numerator, denominator = (columns[name] for name in metric.of)
    scale = np.asarray(denominator.mean(axis=0))
    estimate = ratio(metric, np.asarray(numerator.mean(axis=0)), scale)
    return estimate + (numerator - estimate * denominator) / np.where(scale == 0, 1, scale)


def mean_and_error(values: Floats) -> tuple[Floats, Floats]:
    """The mean along axis 0 and its standard error, which is NaN for one replication."""
    count = len(values)
    centred = values - values[0]  # so that equal values give exactly that mean, and no error
    shift = centred.mean(axis=0)
    centred -= shift
    variance = np.square(centred, out=centred).sum(axis=0) / (count - 1 if count > 1 else np.nan)
    return values[0] + shift, np.sqrt(variance / count)
