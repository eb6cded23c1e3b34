"""A season's bound is on its margin, and is one of its metrics. It has none on the cost in the long run."""

from policysim.scenarios.study.cases import ResolvedCase
from policysim.scenarios.study.tasks import Contender


def optimum(case: ResolvedCase, contenders: dict[str, Contender]) -> None:
    return None


def lower_bound(case: ResolvedCase) -> None:
    return None
