"""Progress on standard error, shown only on a terminal."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")


def track(items: Iterable[Item], description: str, total: int) -> Iterable[Item]:
    """The same items, with a bar that advances as they are taken."""
    if not total or not sys.stderr.isatty():
        return items
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    return progress.track(items, description, total, console=console, transient=True)


@contextmanager
def activity(description: str = "") -> Iterator[Callable[[str], None]]:
    """A spinner for work of unknown length. The function given changes its text."""
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status(Text(description)) as status:
        yield lambda text: status.update(Text(text))
