"""Update: regress the difference in cost between rival orders on the difference in their features.

Plain temporal-difference learning fits levels, which hardly bear on the choice of order, and can diverge.
"""

import numpy as np

from policysim.policies.ordering.approximate.rivals import Evidence
from policysim.policies.ordering.approximate.values import FEATURE_COUNT
from policysim.sim.arrays import Floats

MEMORY = 0.5  # the weight of one round's evidence in the next
WEEKDAY_CAUTION = 3e-2


class Regression:
    """With a row of weights for each weekday, or one for all."""

    def __init__(self, rows: int) -> None:
        self._gram, self._moment = np.zeros((rows, FEATURE_COUNT, FEATURE_COUNT)), np.zeros((rows, FEATURE_COUNT))

    def add(self, evidence: Evidence, weights: Floats) -> None:
        row, weighted = evidence.day % len(weights), evidence.features * evidence.weight[:, None]
        # einsum, because a threaded BLAS product could round differently in a worker.
        gram = np.einsum("pf,pg->fg", weighted, evidence.features)
        self._gram[row] += gram
        self._moment[row] += gram @ weights[row] + np.einsum("pf,p->f", weighted, evidence.surprise)

    def fit(self, weights: Floats, caution: float) -> Floats:
        """Drawn towards the present weights (Levenberg and Marquardt), and each weekday's towards the week's."""
        grams, gradients = self._gram, self._moment - np.einsum("rfg,rg->rf", self._gram, weights)
        fitted = weights + _ridge(grams.sum(axis=0), gradients.sum(axis=0), caution)
        if len(weights) > 1:
            rest = self._moment - np.einsum("rfg,rg->rf", grams, fitted)
            fitted += [_ridge(*day, max(caution, WEEKDAY_CAUTION)) for day in zip(grams, rest, strict=True)]
        return fitted

    def age(self) -> None:
        self._gram *= MEMORY
        self._moment *= MEMORY


def _ridge(gram: Floats, gradient: Floats, strength: float) -> Floats:
    size = np.diag(gram)
    floor = np.median(size[size > 0]) / 10 if size.any() else 1  # so that a feature which hardly varies gets no weight
    return np.linalg.solve(gram + np.diag(strength * (size + floor)), gradient)
