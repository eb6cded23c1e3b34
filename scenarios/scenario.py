"""A scenario: its settings, and where its files are."""

import re
import tomllib
from collections.abc import Mapping
from contextlib import AbstractContextManager
from os import PathLike
from pathlib import Path
from typing import Any

from policysim.scenarios import examples, sweep
from policysim.scenarios.files import read_text
from policysim.scenarios.schema import Case, case_from
from policysim.scenarios.validation import prefixed
from policysim.sim.errors import InputError
from policysim.sim.schema import suggestion

MAX_FILE_BYTES = 20_000_000


class Scenario:
    """`settings` has the shape of a scenario file. Paths in it are relative to `folder`."""

    def __init__(
        self,
        settings: Mapping[str, Any],
        folder: str | PathLike[str] = ".",
        *,
        source: str | None = None,
        changes: Mapping[str, Any] | None = None,
    ) -> None:
        self.source = source  # the file or example, as the user named it
        self.folder = Path(folder).absolute()
        self.changes = dict(changes or {})
        self._original = sweep.changed(settings, {})
        with prefixed(source or "scenario"):
            # A value set from outside replaces a sweep over the same key.
            swept = sweep.factors(settings.get("sweep", {}))
            kept = {key: values for key, values in swept.items() if key not in self.changes}
            self.settings = sweep.changed({"name": self.stem, **settings, "sweep": kept}, self.changes)
            variants = list(sweep.cases(self.settings))
        self.cases: list[Case] = []
        for label, case_settings in variants:
            with self.blaming(label):
                self.cases.append(case_from(case_settings, label))

    @classmethod
    def from_file(cls, source: str | PathLike[str], changes: Mapping[str, Any] | None = None) -> "Scenario":
        """Read a TOML file or, if there is no such file, the bundled example of that name."""
        path, name = Path(source), str(source)
        if not path.exists() and Path(f"{name}.toml").is_file():  # a user's copy comes before the example
            path, name = Path(f"{name}.toml"), f"{name}.toml"
        elif not path.is_file() and name in examples.names():
            path = examples.path(name)
        elif not path.exists():
            mend = "" if path.suffix or len(path.parts) > 1 else f" or example. {suggestion(name, examples.names())}"
            raise InputError(f"{name}: there is no such file{mend or '.'}")
        text = read_text(path, MAX_FILE_BYTES)
        try:
            settings = tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            # Quoting the line shows what the eye misses, such as a no-break space.
            line = re.search(r"at line (\d+)", str(error))
            quoted = f"\nThe line is: {text.splitlines()[int(line[1]) - 1][:200]!r}" if line else ""
            raise InputError(f"{name}: this is not valid TOML: {error}.{quoted}") from None
        return cls(settings, path.parent, source=name, changes=changes)

    def with_changes(self, changes: Mapping[str, Any]) -> "Scenario":
        """A copy with dotted keys set, as in `{"shop.lead_time_hours": 60}`."""
        return Scenario(self._original, self.folder, source=self.source, changes={**self.changes, **changes})

    @property
    def stem(self) -> str:
        return Path(self.source).stem if self.source else "scenario"

    def blaming(self, label: str) -> AbstractContextManager[None]:
        """Put the file and the case in front of any input error."""
        return prefixed((self.source or "scenario") + ("" if label == sweep.ONLY_CASE else f" (case {label})"))
