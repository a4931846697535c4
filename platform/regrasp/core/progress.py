"""Progress on standard error: bars on a terminal, and plain lines where a command is piped.

Only the outermost step gets a line when it begins. What goes on within it shows in the lines
that a long step adds, which come ever more seldom.
"""

import os
import re
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import TypeVar

Item = TypeVar("Item")

STANDARD_ERROR = 2
CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]")
SHORTEST_SILENCE_S, LONGEST_SILENCE_S = 15.0, 300.0
"""Between these, a step stays silent for half as long as it has lasted."""


@dataclass(eq=False)
class _Step:
    description: str
    how_far: str = ""


@dataclass
class _Narrator:
    """Writes the lines of one command."""

    began_s: float = field(default_factory=time.monotonic)
    step_began_s: float = field(default_factory=time.monotonic)
    spoke_s: float = field(default_factory=time.monotonic)
    steps: list[_Step] = field(default_factory=list)
    """Those under way, the outermost first."""
    ended: threading.Event = field(default_factory=threading.Event)

    def say(self, text: str) -> None:
        self.spoke_s = time.monotonic()
        minutes, seconds = divmod(int(self.spoke_s - self.began_s), 60)
        line = f"[{minutes}:{seconds:02}] {CONTROL_CHARACTERS.sub(' ', text)}\n"
        # A log file on a full disk, or a reader that has gone, must not end the work.
        with suppress(OSError):
            os.write(STANDARD_ERROR, line.encode(errors="backslashreplace"))

    def break_long_silences(self) -> None:
        while not self.ended.wait(SHORTEST_SILENCE_S / 10):
            silence_s = max(SHORTEST_SILENCE_S, (self.spoke_s - self.step_began_s) / 2)
            is_due = time.monotonic() - self.spoke_s > min(silence_s, LONGEST_SILENCE_S)
            if is_due and (steps := self.steps[:]):
                names = dict.fromkeys([steps[0].description, steps[-1].description])
                self.say(f"  {': '.join(names)}, {steps[-1].how_far or 'still going'}")


_narrator: _Narrator | None = None
_is_command = False


@contextmanager
def narrating() -> Iterator[None]:
    """For the command line: if standard error is no terminal, each step writes a line there."""
    global _narrator, _is_command
    narrator, _is_command = _Narrator(), True
    if not sys.stderr.isatty():
        _narrator = narrator
        threading.Thread(target=narrator.break_long_silences, daemon=True).start()
    try:
        yield
    finally:
        narrator.ended.set()
        _narrator, _is_command = None, False


def is_command() -> bool:
    """Whether the command line is at work, and not somebody's own program."""
    return _is_command


def notify(text: str) -> None:
    """A line that is written wherever standard error goes, even from within a step."""
    if _narrator:
        _narrator.say(text)
    else:
        with suppress(OSError):
            print(text, file=sys.stderr, flush=True)


@contextmanager
def announced(description: str) -> Iterator[Callable[[str], None]]:
    """A step that shows only in a piped command. The function given says how far it is."""
    step, narrator = _Step(description), _narrator
    steps = narrator.steps if narrator else []
    if narrator and not steps:
        narrator.step_began_s = time.monotonic()
        narrator.say(description)
    steps.append(step)
    try:
        yield lambda text: setattr(step, "how_far", text)
    finally:
        steps.remove(step)


def track(items: Iterable[Item], description: str, total: int) -> Iterable[Item]:
    """The same items, with a bar that advances as they are taken."""
    if total and _narrator:
        return _counted(items, description, total)
    if not total or not sys.stderr.isatty():
        return items
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    return progress.track(items, description, total, console=console, transient=True)


@contextmanager
def activity(description: str) -> Iterator[Callable[[str], None]]:
    """A spinner for work of unknown length. The function given says how far it is."""
    if not sys.stderr.isatty():
        with announced(description) as show:
            yield show
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status(Text(description)) as status:
        yield lambda text: status.update(Text(f"{description}, {text}"))


def _counted(items: Iterable[Item], description: str, total: int) -> Iterator[Item]:
    with announced(description) as show:
        show(f"0 of {total:,}")
        for count, item in enumerate(items, 1):
            yield item
            show(f"{count:,} of {total:,}")
