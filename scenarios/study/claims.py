"""Choose where a run goes, so that it destroys nothing."""

import os
from itertools import count
from pathlib import Path

from policysim.scenarios.study.cases import Study
from policysim.scenarios.study.findings import FORMAT_VERSION
from policysim.scenarios.study.folder import PUBLISHING, RECORD, REPORTS, RESULTS, WORK, is_edited, record_at
from policysim.scenarios.study.record import contents
from policysim.sim.errors import InputError

DEFAULT_PARENT = Path("runs")


def claim(folder: Path, study: Study, overwrite: bool) -> Path:
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir():
        raise InputError(f"{existing} is a file, not a folder. Choose another place for the results.")
    if not os.access(existing, os.W_OK):
        raise InputError(f"{existing} cannot be written to. Choose another place for the results.")
    if not overwrite and (found := _obstacle(folder, study)):
        raise InputError(f"{folder} holds {found}. Choose another folder, or add --overwrite to replace it.")
    return folder


def claim_all(studies: list[Study], out: Path | None, overwrite: bool) -> list[Path]:
    """A folder for each. Without `out`, a changed scenario moves on to NAME-2, NAME-3 and so on."""
    if out is not None and len(studies) == 1:
        return [claim(out, studies[0], overwrite)]
    folders: list[Path] = []
    for study in studies:
        names = (study.scenario.stem + f"-{number}" * (number > 1) for number in count(1))
        folder = next(
            path
            for name in names
            if (path := (out or DEFAULT_PARENT) / name) not in folders
            and (out or overwrite or not (path.is_file() or _obstacle(path, study)))
        )
        folders.append(claim(folder, study, overwrite))
    return folders


def _obstacle(folder: Path, study: Study) -> str | None:
    """What would be lost. Nothing is when a run repeats the one before, or adds replications, policies or cases."""
    taken = [name for name in (RECORD, *REPORTS, *RESULTS) if os.path.lexists(folder / name)]
    if not taken:
        return None
    for name in taken:
        if name.endswith((".csv", *REPORTS)) and is_edited(folder / name):
            return f"{name}, which has been edited"
    if RECORD not in taken and (folder / WORK / PUBLISHING).exists():
        return None
    earlier = record_at(folder / RECORD)
    if earlier is None:
        return f"{taken[0]}, which is not from a policysim run"
    wanted = contents(study)
    if earlier["format_version"] > FORMAT_VERSION or any(
        wanted.get(key, 0) < replications for key, replications in earlier["contents"].items()
    ):
        return "the results of a different run"
    return None
