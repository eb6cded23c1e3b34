"""No optimum is known for a chain, and a stage's own bounds do not hold in one."""


def optimum(case: object, contenders: object) -> None:
    return None


def lower_bound(case: object) -> None:
    return None
