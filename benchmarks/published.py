"""Published optima beside ours, as the tables of docs/validation.md."""

import runpy
import sys
from pathlib import Path

TESTS = Path(__file__).parents[1] / "tests"
sys.path.append(str(TESTS / "support"))
import policysim  # noqa: E402
from shops import BIKE_SHOP, optimal_cost, poisson, scenario  # noqa: E402

FIGURES = runpy.run_path(str(TESTS / "policies" / "test_published.py"))


def table(headings, rows):
    print("\n" + "\n".join(f"| {' | '.join(map(str, row))} |" for row in (headings, ["---"] * len(headings), *rows)))


if __name__ == "__main__":
    solved = policysim.solve(scenario({"dp": {"kind": "dp", "discount": 0.9}}, **BIKE_SHOP), "dp")
    states = [f"{row.on_hand}, {row.on_order}" for row in solved.itertuples()]
    table(["On hand, on order", *states], [["Theirs", *FIGURES["RAO_JELVIS"]], ["Ours", *solved.cost_to_go.round(4)]])

    rows = []
    for (kind, shortage), cases in FIGURES["ZIPKIN"].items():
        shop = {"demand": {"kind": kind, "mean": 5}, "shortage_cost": shortage}
        ours = [optimal_cost(**shop, lead_time_hours=12 + 24 * lead) for lead in (1, 2, 3, 4)]
        rows.append(
            [
                kind.capitalize(),
                shortage,
                *(f"{theirs:.2f}, {own:.3f}" for (theirs, _), own in zip(cases, ours, strict=True)),
            ]
        )
    table(["Demand", "Shortage cost", "36 hours", "60", "84", "108"], rows)

    shop = {"unmet_demand": "backorder", "lead_time_hours": 12, "order_cost": 64}
    pairs = [
        (mean, f"{cost:.3f}, {optimal_cost(demand=poisson(mean), **shop):.4f}")
        for mean, cost in FIGURES["ZHENG_FEDERGRUEN"].items()
    ]
    table(["Mean", "Cost"] * 2, [[*left, *right] for left, right in zip(pairs[:7], pairs[7:], strict=True)])
