"""For a sweep over the number of robots: the smallest fleet that meets the requirements, and the cheapest."""

from collections import defaultdict
from typing import Any

from policysim.scenarios.study.cases import Study
from policysim.scenarios.study.judgement import Judgement
from policysim.scenarios.study.wording import counted, money
from policysim.scenarios.sweep import case_values

KEY = "warehouse.robots"
MOST_GROUPS_TOLD = 4

Choice = tuple[int, str, Judgement]  # robots, policy, case


def conclude(study: Study, judged: list[Judgement]) -> dict[str, Any]:
    """Each combination of the other swept values is sized apart."""
    keys, groups = list(study.scenario.settings["sweep"]), defaultdict[str, list[Choice]](list)
    for values, resolved, judgement in zip(case_values(study.scenario.settings), study.cases, judged, strict=True):
        others = ", ".join(f"{key}={value}" for key, value in zip(keys, values, strict=True) if key != KEY)
        groups[others] += [(resolved.models["warehouse"].robots, policy, judgement) for policy in judgement.columns]
    aim = "meets the requirements" if study.cases[0].limits else "keeps up with the orders"
    told = {others: _sentences(choices, aim) for others, choices in groups.items()}
    fits = [choice for choices in groups.values() for choice in filter(_fits, choices)]
    if len(told) == 1:
        sentence, *remarks = next(iter(told.values()))
    else:
        sentence = f"The smallest fleet that {aim} is given for each of {len(told):,} settings."
        remarks = [f"With {others}: {found[0]}" for others, found in told.items() if len(told) <= MOST_GROUPS_TOLD]
    return {
        "kind": "fleet_size",
        "sentence": sentence,
        "remarks": remarks,
        "action": "switch" if fits else "none",
        "case": (min(fits, key=_size_then_cost)[2] if fits else judged[-1]).case.label,
        "smallest": [
            _smallest(others, policy, choices) for others, choices in groups.items() for policy in _policies(choices)
        ],
        "fleets": {
            judgement.case.label: {"others": others, "robots": robots}
            for others, choices in groups.items()
            for robots, _, judgement in choices
        },
    }


def _policies(choices: list[Choice]) -> list[str]:
    return list(dict.fromkeys(policy for _, policy, _ in choices))


def _fits(choice: Choice) -> bool:
    return choice[2].meets(choice[1])


def _cost(choice: Choice) -> float:
    return choice[2].cost(choice[1])


def _size_then_cost(choice: Choice) -> tuple[int, float]:
    return choice[0], _cost(choice)


def _smallest(others: str, policy: str, choices: list[Choice]) -> dict[str, Any]:
    fits = [choice for choice in choices if choice[1] == policy and _fits(choice)]
    robots, _, judged = min(fits, key=_size_then_cost, default=(None, policy, None))
    return {"others": others, "policy": policy, "robots": robots, "case": judged and judged.case.label}


def _sentences(choices: list[Choice], aim: str) -> list[str]:
    sizes, fits = sorted({robots for robots, _, _ in choices}), list(filter(_fits, choices))
    if not fits:
        return [f"No fleet of {sizes[0]:,} to {counted(sizes[-1], 'robot')} {aim}, under any policy."]

    def described(choice: Choice) -> str:
        cost = money(_cost(choice), choice[2].case.run.currency)
        return f'{counted(choice[0], "robot")}, under "{choice[1]}", at {cost} a day'

    smallest, cheapest = min(fits, key=_size_then_cost), min(fits, key=_cost)
    robots, policy, judged = smallest
    found = [f"The smallest fleet that {aim} is {described(smallest)}."]
    if cheapest is not smallest:
        found.append(f"The cheapest is larger: {described(cheapest)}.")
    if policy != (baseline := judged.case.baseline):
        needed = _smallest("", baseline, choices)["robots"]
        found.append(
            f'The baseline, "{baseline}", '
            + (
                f"needs {'as many' if needed == robots else f'{needed:,}'}."
                if needed
                else "fails with every fleet that was tried."
            )
        )
    if any(check.close for check in judged.checks[policy]):
        found.append("It meets a limit by less than its margin of error. Raise run.replications to be sure.")
    below = max((size for size in sizes if size < robots), default=0)
    if below < robots - 1:
        untried = (
            f"{below + 1:,} to {counted(robots - 1, 'robot')}" if below < robots - 2 else counted(below + 1, "robot")
        )
        found.append(f"A smaller fleet may do: the sweep did not try {untried}.")
    return found
