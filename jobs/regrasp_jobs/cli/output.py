"""What a command prints: text for people, or one JSON object for scripts."""

import os
import re
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import TextIO

import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from regrasp.core.errors import RegraspError, UsageError
from regrasp.core.progress import narrating
from regrasp.core.units import NS_PER_S
from regrasp_jobs.cli.stopping import note_json, raise_if_stopping

ANSWER_IS_NO = 1
WRONG_USAGE = 2
MOST_ROWS = 20
PIPED_WIDTH = 200
CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


class Output:
    """Both forms of an answer are given to this, and it prints the one that was asked for."""

    def __init__(self, stream: TextIO, as_json: bool) -> None:
        self._stream = stream
        self._as_json, self._has_answered = as_json, False
        width = None if stream.isatty() else PIPED_WIDTH
        self._console = Console(file=stream, quiet=as_json, width=width)

    def json(self, answer: object) -> None:
        """Print an answer as JSON. Bytes are JSON already."""
        raise_if_stopping()
        if self._as_json and not self._has_answered:
            from pydantic_core import to_json

            if not isinstance(answer, bytes):
                answer = to_json(answer, inf_nan_mode="null", fallback=str)
            note_json()
            self._has_answered = True
            self._stream.buffer.writelines([answer, b"\n"])
            self._stream.flush()

    def say(self, text: str = "", style: str = "") -> None:
        self._console.print(_plain(text, style), soft_wrap=True)

    def facts(self, facts: dict[str, object]) -> None:
        """Names and values in two columns, without the values that are None."""
        shown = {name: value for name, value in facts.items() if value is not None}
        width = max(map(len, shown)) + 2
        for name, value in shown.items():
            self._console.print(_plain(name.ljust(width), "bold") + _plain(value), soft_wrap=True)

    def table(
        self,
        title: str,
        header: Sequence[str],
        rows: Iterable[Sequence[object]],
        limit: int | None = MOST_ROWS,
    ) -> None:
        """A table, unless it has no rows."""
        rows = list(rows)
        if not rows or self._as_json:
            return
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
        for heading in header:
            table.add_column(_plain(heading), overflow="fold")
        for row in rows[:limit]:
            table.add_row(*map(_plain, row))
        self.say(f"\n{title}", "bold")
        self._console.print(table)
        if limit and len(rows) > limit:
            self.say(f"... and {len(rows) - limit} more. --json lists them all.", "dim")

    def warn(self, warnings: Sequence[str]) -> None:
        for warning in warnings[:MOST_ROWS]:
            self.say(f"Note: {warning}", "yellow")
        if len(warnings) > MOST_ROWS:
            self.say(f"... and {len(warnings) - MOST_ROWS} more notes.", "dim")


@contextmanager
def answering(as_json: bool) -> Iterator[Output]:
    """Keep standard output for the answer, and turn a user's mistake into a sentence."""
    with _reserved_stdout() as stream, narrating():
        output = Output(stream, as_json)
        warnings.formatwarning = lambda message, *_, **__: f"{message}\n"
        try:
            yield output
        except (BrokenPipeError, typer.Exit):
            raise
        except Exception as error:
            raise_if_stopping()
            from regrasp.storage.outages import is_outage
            from regrasp.storage.places import readable
            from regrasp_jobs.cli.full_disk import full_disk_behind

            full = full_disk_behind(error, stream)
            if not (full or isinstance(error, RegraspError | OSError) or is_outage(error)):
                raise
            sentence = full or str(error)
            # Either may be a file on the disk that is full.
            with suppress(OSError):
                output.json({"error": readable(sentence)})
            with suppress(OSError):
                Console(stderr=True).print(_plain(sentence, "red"), soft_wrap=True)
            is_usage = isinstance(error, UsageError) and not full
            raise typer.Exit(WRONG_USAGE if is_usage else ANSWER_IS_NO) from None


def clock_time(time_ns: int | None) -> str:
    """A time as UTC, or as seconds where the clock counts from boot."""
    if time_ns is None:
        return ""
    seconds = time_ns / NS_PER_S
    moment = datetime.fromtimestamp(seconds, UTC)
    return f"{moment:%Y-%m-%d %H:%M:%S.%f}"[:-3] if moment.year > 2000 else f"{seconds:.3f} s"


@contextmanager
def _reserved_stdout() -> Iterator[TextIO]:
    """Send to standard error whatever libraries and their child processes print."""
    sys.stdout.flush()
    reserved = os.fdopen(os.dup(1), "w", buffering=1, errors="backslashreplace")
    os.dup2(2, 1)
    try:
        yield reserved
    finally:
        # Each line was flushed as it was written, so a failure here has been told already.
        with suppress(OSError):
            sys.stdout.flush()
        os.dup2(reserved.fileno(), 1)
        with suppress(OSError):
            reserved.close()


def _plain(value: object, style: str = "") -> Text:
    """Text that is neither markup nor a command to the terminal, whatever a log put in it."""
    return Text(CONTROL_CHARACTERS.sub(" ", "" if value is None else str(value)), style)
