"""What a study found. Reports are written from this alone, whether it is fresh or read from a folder."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

Tables = dict[str, pd.DataFrame]

FORMAT_VERSION = 1
COLUMNS = {
    "summary": ["case", "policy", "metric", "mean", "low", "high"],
    "differences": [
        *("case", "policy", "baseline", "metric", "difference", "low", "high", "verdict"),
        *("share", "replications_needed"),
    ],
    "requirements": ["case", "policy", "metric", "side", "limit", "mean", "low", "high", "met", "close", "where"],
    "backtest": ["case", "policy", "metric", "replayed", "expected", "low", "high", "outside"],
}


@dataclass
class Findings:
    record: dict[str, Any]  # the content of run.json
    tables: Tables  # those in COLUMNS, and a catalogue's `products`
    replications: pd.DataFrame
    gather_evidence: Callable[[], Tables]
    pack_policies: Callable[[], bytes | None] = lambda: None  # for `decide`

    @cached_property
    def evidence(self) -> Tables:
        """Sample paths, the distance from the optimum and the like, which a caller may never ask for."""
        return self.gather_evidence()

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        differences = self.tables["differences"]
        return differences.loc[differences["verdict"] != "", :"verdict"].reset_index(drop=True)
