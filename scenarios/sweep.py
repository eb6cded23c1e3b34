"""Dotted keys, and the cases that a `[sweep]` makes of them."""

import copy
import json
import math
import tomllib
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

from policysim.sim.errors import InputError
from policysim.sim.schema import suggestion

MAX_CASES = 10_000
ONLY_CASE = "base"


def changed(settings: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    result = copy.deepcopy(dict(settings))
    for dotted, value in changes.items():
        *path, last = dotted.split(".", 1 if dotted.startswith("sweep.") else -1)
        table = result
        for depth, key in enumerate(path, 1):
            if isinstance(table.get(key), str) and path[0] == "policies":
                table[key] = {"kind": table[key]}  # a controller in its short form
            if depth == 2 < len(path) and path[0] == "policies" and key not in table and last != "kind":
                raise InputError(f"{dotted}: there is no policy {key!r}. {suggestion(key, table)}")
            table = table.setdefault(key, {})
            if not isinstance(table, dict):
                raise InputError(f"{dotted}: {'.'.join(path[:depth])} is a value, not a table.")
        table[last] = copy.deepcopy(value)
    return result


def factors(sweep: Any, at: str = "") -> dict[str, list[Any]]:
    """The lists by dotted key. TOML nests a key whose dots are not quoted."""
    if not isinstance(sweep, dict):
        if not at:
            raise InputError('sweep: it must be a table, with lines such as "shop.holding_cost" = [1, 2].')
        if not isinstance(sweep, list) or not sweep:
            raise InputError(f"sweep.{at}: give a list with at least one value, or remove the line.")
        if len(set(map(_shown, sweep))) < len(sweep):
            raise InputError(f"sweep.{at}: a value is listed twice. List each once.")
        return {at: sweep}
    return {k: v for key, value in sweep.items() for k, v in factors(value, f"{at}.{key}".lstrip(".")).items()}


def cases(settings: Mapping[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each case's label and settings."""
    swept = factors(settings.get("sweep", {}))
    count = math.prod(map(len, swept.values()))
    if count > MAX_CASES:
        raise InputError(f"sweep: it makes {count:,} cases, and the limit is {MAX_CASES:,}. Shorten the lists.")
    fixed = {key: value for key, value in settings.items() if key != "sweep"}
    for values in product(*swept.values()):
        changes = dict(zip(swept, values, strict=True))
        label = ", ".join(f"{key}={_shown(value)}" for key, value in changes.items())
        yield label or ONLY_CASE, changed(fixed, changes)


def case_values(settings: Mapping[str, Any]) -> Iterator[tuple[str, ...]]:
    """Each case's swept values, as they appear in its label."""
    return product(*([_shown(value) for value in values] for values in factors(settings["sweep"]).values()))


def parse_change(text: str) -> tuple[str, Any]:
    """KEY=VALUE, where the value is TOML or else plain text."""
    key, equals, value = (part.strip() for part in text.partition("="))
    key = key.replace('"', "")  # as in sweep."shop.order_cost"
    if not key or not equals:
        raise InputError(f"--set {text}: write it as KEY=VALUE, such as shop.holding_cost=2.")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError as error:
        if value.startswith(("{", "[")):
            raise InputError(f"--set {text}: the value is not valid TOML: {error}.") from None
        return key, value


def as_toml(value: Any) -> str:
    if isinstance(value, dict):
        pairs = (f"{key if key.isidentifier() else as_toml(key)} = {as_toml(item)}" for key, item in value.items())
        return f"{{ {', '.join(pairs)} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(as_toml, value))}]"
    return json.dumps(value, ensure_ascii=False, default=str)


def _shown(value: Any) -> str:
    return value if isinstance(value, str) else as_toml(value)
