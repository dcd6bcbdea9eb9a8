"""Progress on standard error: a live line in a terminal, plain lines in a CI log."""

import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")
LOG_LINE_SECONDS = 10
_is_quiet = ContextVar("is_quiet", default=False)


def announced(parts: Iterable[str]) -> Iterator[str]:
    """The names of a model's networks. That of each part is printed as its turn comes."""
    for name in parts:
        if name:
            say(f"  Part {name}")
        yield name


def say(text: str) -> None:
    if not _is_quiet.get():
        print(text, file=sys.stderr, flush=True)


@contextmanager
def quiet() -> Iterator[None]:
    """Shows none of the block's own steps."""
    before = _is_quiet.set(True)
    try:
        yield
    finally:
        _is_quiet.reset(before)


@contextmanager
def working(description: str) -> Iterator[None]:
    """Shows the description while the block runs: with a spinner in a terminal, and as one line elsewhere."""
    if _is_quiet.get() or not sys.stderr.isatty():
        say(f"  {description}")
        yield
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        progress.add_task(description)
        yield


def counted(items: Sequence[T], description: str) -> Iterator[T]:
    """Yields the items, and shows how many are done if that takes long."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import track

        yield from track(items, escape(description), console=Console(stderr=True), transient=True)
        return
    last = time.monotonic()
    for done, item in enumerate(items):
        if time.monotonic() - last > LOG_LINE_SECONDS:
            say(f"  {description}: {done} of {len(items)}")
            last = time.monotonic()
        yield item
