"""No optimum is known for a warehouse. The report gives free-flow trip times, which no traffic system can beat."""

from policysim.scenarios.study.cases import ResolvedCase
from policysim.scenarios.study.tasks import Contender


def optimum(case: ResolvedCase, contenders: dict[str, Contender]) -> None:
    return None


def lower_bound(case: ResolvedCase) -> None:
    return None
