"""Scores from Gamma beliefs, in margin per period. Arrays are by (replication, product)."""

import math
from functools import lru_cache

import numpy as np
from numba import njit
from scipy.special import gammaincinv, ndtr

from policysim.sim.arrays import Floats

QUANTILE_STEPS = 1024


@njit(cache=True, error_model="numpy")
def means(shape: Floats, rate: Floats, margin: Floats, more_units: float = 0.0) -> Floats:
    scores = np.empty_like(shape)
    for row in range(len(shape)):
        for product in range(len(margin)):
            scores[row, product] = margin[product] * (shape[row, product] + more_units) / rate[row, product]
    return scores


@lru_cache(maxsize=4096)
def exploration_factor(periods_left: float) -> float:
    """What a standard normal unknown is worth beyond its mean: the z at which (periods - 1) x NormalLoss(z) = z."""
    z = 0.0
    for _ in range(100):  # Newton's method rises steadily to the root of a convex, falling function
        beyond = math.erfc(z / math.sqrt(2)) / 2
        loss = math.exp(-z * z / 2) / math.sqrt(2 * math.pi) - z * beyond
        z += ((periods_left - 1) * loss - z) / ((periods_left - 1) * beyond + 1)
    return z


@njit(cache=True, error_model="numpy")
def caro_gallien(shape: Floats, rate: Floats, margin: Floats, factor: float) -> Floats:
    scores = np.empty_like(shape)
    for row in range(len(shape)):
        for product in range(len(margin)):
            mean = shape[row, product] / rate[row, product]
            variance = mean / rate[row, product]
            scores[row, product] = margin[product] * (mean + factor * variance / math.sqrt(variance + mean))
    return scores


def caro_gallien_after_swap(shape: Floats, rate: Floats, margin: Floats, periods_left: float, cost: float) -> Floats:
    """The index of a product that must first pay to come in: (periods - 1) x NormalLoss(z) = z + cost / spread."""
    worth = means(shape, rate, margin)
    spread = margin * np.sqrt(shape / (rate + 1)) / rate
    z = np.linspace(exploration_factor(periods_left), -6, 200)
    gains = (periods_left - 1) * (np.exp(-z * z / 2) / math.sqrt(2 * math.pi) - z * ndtr(-z)) - z
    # Far below 0 the product is sure to stay, and the cost is spread over all the periods.
    rest = np.maximum(cost - gains[-1] * spread, 0) / periods_left
    return worth + spread * np.interp(cost / spread, gains, z) - rest


def quantiles(shape: Floats, rate: Floats, margin: Floats, level: float) -> Floats:
    """Of each product's margin per period."""
    return _quantiles(shape, rate, margin, _standard_scores(level))


@lru_cache(maxsize=1024)
def _standard_scores(level: float) -> Floats:
    """How many standard deviations the quantile lies above the mean, at even steps of root / (1 + root) of the shape.

    That is smooth enough to interpolate, at a hundredth of the cost of inverting the distribution every time.
    """
    along = np.clip(np.linspace(0, 1, QUANTILE_STEPS + 1), 1e-4, 1 - 1e-4)
    root = along / (1 - along)
    found = (gammaincinv(root**2, level) - root**2) / root
    return np.append(found, found[-1])


@njit(cache=True, error_model="numpy")
def _quantiles(shape: Floats, rate: Floats, margin: Floats, standard: Floats) -> Floats:
    scores, places = np.empty_like(shape), np.empty(len(margin))
    roots, scales = np.empty(len(margin)), np.empty(len(margin))
    for row in range(len(shape)):
        for product in range(len(margin)):  # vectorises, apart from the look-up
            roots[product] = math.sqrt(shape[row, product])
            places[product] = QUANTILE_STEPS * roots[product] / (1 + roots[product])
            scales[product] = margin[product] / rate[row, product]
        for product in range(len(margin)):
            step = np.uint32(places[product])
            low, high = standard[step], standard[step + np.uint32(1)]
            above = (low + (places[product] - step) * (high - low)) * roots[product]
            scores[row, product] = (shape[row, product] + above) * scales[product]
    return scores
