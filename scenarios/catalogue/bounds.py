"""A catalogue's optimum is not solved for unasked, since that takes as long as a `dp` policy. List one to see it."""

from policysim.scenarios.study.cases import ResolvedCase
from policysim.scenarios.study.tasks import Contender


def optimum(case: ResolvedCase, contenders: dict[str, Contender]) -> None:
    return None


def lower_bound(case: ResolvedCase) -> None:
    return None
