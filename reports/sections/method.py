"""What was assumed, and how to get the same results again."""

import shlex

from policysim.reports.document import Block, Facts, Section, Text
from policysim.reports.view import CaseView, Views
from policysim.scenarios.study.wording import counted, stated
from policysim.scenarios.sweep import as_toml


def assumptions(view: CaseView) -> Section:
    run = view.run
    steady = [
        ("Each run", f"{counted(run['days'], 'measured day')}, after {counted(run['warmup_days'], 'day')} of warm-up"),
        ("A year", f"{stated(run['days_per_year'])} days"),
    ]
    return Section(
        "Assumptions", [Facts([*view.record["assumptions"].items(), *steady * (view.span["name"] == "year")])]
    )


def reproduction(views: Views) -> Section:
    record = views.record
    blocks: list[Block] = [Text("This study was defined in Python. run.json holds its settings, under scenario.")]
    if record["source"]:
        changes = [word for key, value in record["changes"].items() for word in ("--set", f"{key}={as_toml(value)}")]
        blocks = [
            Text("With the same files and versions, this gives the same figures on any number of workers."),
            Text(shlex.join(["policysim", "run", record["source"], *changes]), "code"),
        ]
    pairs = [
        ("Seed", str(record["seed"])),
        ("Versions", ", ".join(f"{name} {version}" for name, version in record["versions"].items())),
        *(("Input", f"{name} (SHA-256 begins {digest[:16]})") for name, digest in record["inputs"].items()),
    ]
    return Section("How to reproduce it", [*blocks, Facts(pairs)])
