"""The routing controllers that a scenario can name."""

from policysim.policies.options import Options, UserOptions


class Optimal(Options):
    module = "policysim.policies.routing.optimal"


class QLearning(Options):
    module = "policysim.policies.routing.q_learning"


class Nearest(Options):
    module = "policysim.policies.routing.nearest"


class AisleRule(Options):
    module = "policysim.policies.routing.aisle_rules"


class UserRouting(UserOptions):
    module = "policysim.policies.routing.user"


KINDS: dict[str, type[Options]] = {
    "optimal": Optimal,
    "q_learning": QLearning,
    "nearest": Nearest,
    "s_shape": AisleRule,
    "largest_gap": AisleRule,
}
