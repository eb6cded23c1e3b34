"""What the commands share: output, progress and exit status."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from policysim.sim.errors import InputError, RunError

FAILED, BAD_INPUT, GATE_FAILED = 1, 2, 3
PIPED_WIDTH = 120

Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what is already there.")]


def console() -> Console:
    return Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else PIPED_WIDTH)


@contextmanager
def plain_errors() -> Iterator[None]:
    """A message and an exit status, in place of a traceback."""
    try:
        yield
    except BrokenPipeError:  # as in `policysim trace ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, RunError, OSError, MemoryError) as error:
        typer.echo(f"Error: {str(error) or 'out of memory.'}", err=True)
        for note in filter(None, getattr(error, "__notes__", [])):
            typer.echo(note, err=True)
        raise typer.Exit(BAD_INPUT if isinstance(error, InputError) else FAILED) from None


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[str, int, int], None]]:
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task(title, total=None)

        def advance(step: str, done: int, total: int) -> None:
            (bar.update if done else bar.reset)(task, description=f"{title}: {step}", completed=done, total=total)

        yield advance
