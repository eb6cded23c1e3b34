"""Figures as the cells of a table."""

NO_BREAK = "\u00a0"


def bracketed(value: str, low: str, high: str) -> str:
    """A figure and its interval, which is kept on one line."""
    return f"{value} ({f'{low} to {high}'.replace(' ', NO_BREAK)})"
