"""Phrases for what was found in a file."""

from collections.abc import Sequence


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (int(count) != 1)}"


def listed(noun: str, values: Sequence[object]) -> str:
    shown = ", ".join(map(str, values[:5]))
    return f"{noun}{'s' * (len(values) > 1)} {shown}{f' and {len(values) - 5:,} more' * (len(values) > 5)}"
