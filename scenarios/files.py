"""Read a user's file, with errors that say what to do."""

from pathlib import Path

from policysim.sim.errors import InputError


def named_in(folder: Path, name: str) -> Path:
    """The file that a scenario there names. Backslashes count as slashes, so that one from Windows runs anywhere."""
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
        return read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
