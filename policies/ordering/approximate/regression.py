"""Update: regress the difference in cost between rival orders on the difference in their features.

Plain temporal-difference learning fits levels, which hardly bear on the choice of order, and can diverge.
"""

import numpy as np

from policysim.policies.ordering.approximate.rivals import Evidence
from policysim.policies.ordering.approximate.values import FEATURE_COUNT
from policysim.sim.arrays import Floats

MEMORY = 0.5  # the weight of one round's evidence in the next
RIDGE = 1e-4
WEEKDAY_RIDGE = 1e-2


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

    def fit(self) -> Floats:
        """Ends a round. Each weekday's weights are drawn towards those of the whole week."""
        weights = _ridge(self._gram.sum(axis=0), self._moment.sum(axis=0), np.zeros(FEATURE_COUNT), RIDGE)[None]
        if len(self._gram) > 1:
            days = zip(self._gram, self._moment, strict=True)
            weights = np.array([_ridge(gram, moment, weights[0], WEEKDAY_RIDGE) for gram, moment in days])
        self._gram *= MEMORY
        self._moment *= MEMORY
        return weights


def _ridge(gram: Floats, moment: Floats, centre: Floats, strength: float) -> Floats:
    size = np.diag(gram)
    floor = np.median(size[size > 0]) / 10 if size.any() else 1  # so that a feature which hardly varies gets no weight
    penalty = strength * (size + floor)
    return centre + np.linalg.solve(gram + np.diag(penalty), moment - gram @ centre)
