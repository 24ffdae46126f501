"""Progress and notes, on standard error so that standard output holds results alone."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import TypeVar

from rich import progress
from rich.console import Console
from rich.markup import escape

T = TypeVar("T")

console = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)


_quieted: list[None] = []


def note(message: str) -> None:
    console.print(message)


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Yield `items` under a progress bar; a log gets the bar's last state as one line."""
    if _quieted:
        yield from items
        return
    yield from progress.track(
        items, escape(description), total=total, console=console, transient=console.is_terminal
    )


@contextmanager
def working(description: str) -> Iterator[None]:
    """Show a spinner during a step whose length is unknown."""
    with nullcontext() if _quieted else console.status(escape(description)):
        yield


@contextmanager
def quiet_steps() -> Iterator[None]:
    """Hide the bars and spinners of every thread, under a display of the whole job."""
    _quieted.append(None)
    try:
        yield
    finally:
        _quieted.pop()
