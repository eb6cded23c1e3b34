"""The assortment controllers of the chain example, in the season alone and in the whole chain."""

import tomllib

import policysim
from policysim.scenarios import examples

EXAMPLE = tomllib.loads(examples.path("chain").read_text(encoding="utf-8"))
CHOICES = {
    "lagrangian": "lagrangian",
    "greedy": "greedy",
    "thompson": "thompson",
    "reluctant": {"kind": "caro_gallien", "swap_hurdle": 500},
}

if __name__ == "__main__":
    for title, tables, others, replications in (
        ("The season alone", {"season": EXAMPLE["season"]}, {}, 4000),
        ("The chain", EXAMPLE, EXAMPLE["policies"]["optimised"], 400),
    ):
        policies = {name: others | {"assortment": choice} for name, choice in CHOICES.items()}
        settings = tables | {
            "run": {"replications": replications, "seed": 1},
            "baseline": "lagrangian",
            "policies": policies,
        }
        print(f"\n{title}\n{policysim.run(policysim.Scenario(settings)).comparisons.round(0).to_string()}")
