"""Simulate the parts of a catalogue, keeping each product's results as well as their total."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from policysim.scenarios.compute.keys import digest
from policysim.scenarios.compute.workers import Workers
from policysim.scenarios.study.tasks import Contender
from policysim.sim.arrays import Arrays, Floats
from policysim.sim.shop.metrics import METRICS

SHARES = {metric.name for metric in METRICS if metric.unit == "share"}
LEAST_BLOCK = 200  # replications, since each world must first build its products' samplers


def for_all(sums: dict[str, Floats], products: int) -> dict[str, Floats]:
    """From sums over the products. A share of the days is their mean."""
    return {name: total / products if name in SHARES else total for name, total in sums.items()}


@dataclass(frozen=True)
class EvaluatePart:
    part: Contender
    replications: range
    kept: tuple[str, ...]

    @property
    def key(self) -> str:
        return digest(self.part.key, self.kept)

    def __call__(self) -> Arrays:
        with self.part.world(self.replications) as world:
            measured = world.measure(self.part.warmup_days, self.part.days)
        # Stacked, since a stored block costs time for each of its arrays.
        return {
            "names": np.array(list(measured)),
            "totals": np.array([values.sum(axis=1) for values in measured.values()]),
            "kept": np.array([measured[name] for name in self.kept], np.float32).reshape(-1, *world.ledger.lanes.shape),
        }


def simulate(
    parts: Sequence[Contender],
    replications: int,
    workers: Workers,
    kept: tuple[str, ...] = (),
    block_size: int | None = None,
) -> tuple[dict[str, Floats], dict[str, Floats]]:
    """Every metric's total in each replication, and the kept ones by (replication, product)."""
    tasks, firsts = [], np.cumsum([0, *(len(part.products) for part in parts)])
    for part in parts:
        lanes = part.models["shop"].lanes_per_task(part.warmup_days + part.days)
        size = block_size or max(lanes // len(part.products), min(LEAST_BLOCK, lanes))
        blocks = workers.store.blocks(EvaluatePart(part, range(replications), kept), size)
        tasks += [EvaluatePart(part, block, kept) for block in blocks]
    columns = {id(part): slice(first, end) for part, first, end in zip(parts, firsts, firsts[1:], strict=False)}
    by_product, totals = np.empty((len(kept), replications, firsts[-1]), np.float32), dict[str, Floats]()
    for task, arrays in workers.in_order(f"Simulating {parts[0].name}", tasks):  # so that the sums are repeatable
        rows = slice(task.replications.start, task.replications.stop)
        by_product[:, rows, columns[id(task.part)]] = arrays["kept"]
        for name, values in zip(arrays["names"].tolist(), arrays["totals"], strict=True):
            totals.setdefault(name, np.zeros(replications))[rows] += values
    return for_all(totals, firsts[-1]), dict(zip(kept, by_product, strict=True))
