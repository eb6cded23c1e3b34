"""The run folder: finished tasks as they come, then the results, all at once or not at all."""

import json
import re
import shutil
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from policysim.scenarios.study.export import as_csv, write_atomically
from policysim.scenarios.study.findings import COLUMNS, FORMAT_VERSION, Findings
from policysim.scenarios.study.keys import digest, engine
from policysim.scenarios.study.stored_policies import FILE as POLICIES
from policysim.scenarios.study.tasks import Arrays
from policysim.sim.errors import InputError

RECORD = "run.json"
REPORTS = ("report.html", "report.pdf")
RESULTS = ("summary.csv", "comparisons.csv", "by_product.csv", "replications.parquet", "tables", POLICIES)
WORK = ".policysim"
PUBLISHING = "publishing"  # present while the results are being moved into place
WRITTEN = "written"  # an empty file named by the hash of each result that was written here


class WorkStore:
    """Finished tasks, by a hash of their inputs and of the code that computed them."""

    def __init__(self, folder: Path, reuse: bool) -> None:
        self.folder, self.work, self._reuse = folder, folder / WORK, reuse
        self.reused = 0
        self._used: set[Path] = set()

    def get(self, key: str) -> Arrays | None:
        if not self._reuse:
            return None
        try:
            with self._path(key).open("rb") as file, np.load(file) as stored:
                arrays = dict(stored)
        except (OSError, ValueError, EOFError, zipfile.BadZipFile):  # absent or damaged: compute it again
            return None
        self.reused += 1
        return arrays

    def put(self, key: str, arrays: Arrays) -> None:
        write_atomically(self._path(key), lambda path: np.savez(path, **arrays))  # type: ignore[arg-type]

    def drop_unused(self) -> None:
        for path in set(self.work.glob("*.npz")) - self._used:
            path.unlink(missing_ok=True)

    def _path(self, key: str) -> Path:
        path = self.work / f"{digest(engine(), key)}.npz"
        self._used.add(path)
        return path


def publish(findings: Findings, store: WorkStore) -> None:
    """Everything is written aside first. run.json goes last, so a folder that has one is whole."""
    tables = findings.tables | findings.evidence
    folder, staged = store.folder, store.work / "staged"
    shutil.rmtree(staged, ignore_errors=True)
    (staged / "tables").mkdir(parents=True)
    (staged / "summary.csv").write_bytes(as_csv(findings.tables["summary"]))
    (staged / "comparisons.csv").write_bytes(as_csv(findings.comparisons))
    if "products" in tables:
        (staged / "by_product.csv").write_bytes(as_csv(tables["products"]))
    findings.replications.to_parquet(staged / "replications.parquet", index=False, use_dictionary=["case", "policy"])
    for name, table in tables.items():
        table.to_parquet(staged / "tables" / f"{name}.parquet", index=False)
    if policies := findings.pack_policies():
        (staged / POLICIES).write_bytes(policies)
    record = findings.record | {"tables": list(tables)}
    (staged / RECORD).write_text(json.dumps(record, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
    for path in staged.glob("*.csv"):
        vouch_for(folder, path.read_bytes())

    earlier = record_at(folder / RECORD) or {}
    outdated = [f"tables/{name}.parquet" for name in earlier.get("tables", []) if re.fullmatch(r"\w+", name)]
    outdated += ["by_product.csv"] * ("products" in earlier.get("tables", []))
    if earlier != record or not store.reused:
        outdated += REPORTS
    (store.work / PUBLISHING).touch()
    for name in (RECORD, *outdated, *[POLICIES] * bool(earlier)):
        (folder / name).unlink(missing_ok=True)
    (folder / "tables").mkdir(exist_ok=True)
    for path in [*staged.glob("*.csv"), *staged.glob(POLICIES), *staged.rglob("*.parquet"), staged / RECORD]:
        path.replace(folder / path.relative_to(staged))
    (store.work / PUBLISHING).unlink()
    shutil.rmtree(staged)
    store.drop_unused()


def vouch_for(folder: Path, content: bytes) -> None:
    """Note, before it is written into a run folder, that a file with this content is not the user's work."""
    if (folder / WORK).is_dir():
        (folder / WORK / WRITTEN).mkdir(exist_ok=True)
        (folder / WORK / WRITTEN / digest(content)).touch()


def is_edited(path: Path) -> bool:
    written = path.parent / WORK / WRITTEN
    return written.is_dir() and path.is_file() and not (written / digest(path.read_bytes())).exists()


def readable_record(folder: Path) -> dict[str, Any]:
    record = record_at(folder / RECORD)
    if record is None:
        mend = "It did not finish: run it again to resume." if (folder / WORK).is_dir() else "Name a run folder."
        raise InputError(f"{folder} has no readable {RECORD}. {mend}")
    if record["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{folder} is in format {record['format_version']}, from a later policysim. Upgrade to open it."
        )
    return record


def load(folder: Path) -> Findings:
    record = readable_record(folder)
    tables = {name: _read(folder / "tables" / f"{name}.parquet") for name in record.pop("tables")}
    statistics = {name: tables.pop(name, pd.DataFrame(columns=columns)) for name, columns in COLUMNS.items()}
    statistics |= {"products": tables.pop("products")} if "products" in tables else {}
    return Findings(record, statistics, _read(folder / "replications.parquet"), lambda: tables)


def _read(path: Path) -> pd.DataFrame:
    try:
        return pd.read_parquet(path)
    except (OSError, ValueError):
        raise InputError(f"{path} is missing or damaged. Run the scenario again to restore it.") from None


def record_at(path: Path) -> dict[str, Any] | None:
    try:
        record = json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return None
    return record if isinstance(record, dict) and {"format_version", "versions"} <= record.keys() else None
