"""Read a user's file, with errors that say what to do."""

from io import BytesIO, TextIOWrapper
from pathlib import Path

from policysim.sim.errors import InputError


def named_in(folder: Path, name: str) -> Path:
    """The file that a scenario there names. Backslashes count as slashes, so that one from Windows runs anywhere."""
    if any(letter < " " for letter in name):  # TOML reads the \t of "data\till.csv" as a tab
        raise InputError(f"{name!r} holds a backslash that was read as an escape. Write the path with / instead.")
    return folder / Path(name.replace("\\", "/")).expanduser()


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        if (size := path.stat().st_size) > limit:
            raise InputError(f"{path} is {size / 1e6:,.0f} MB, and the limit is {limit / 1e6:,.0f} MB.")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None


def read_text(path: Path, limit: int) -> str:
    try:
        return TextIOWrapper(BytesIO(read_bytes(path, limit)), encoding="utf-8-sig").read()
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
