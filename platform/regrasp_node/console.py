"""What the node says in its terminal."""

import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Full, Queue

from regrasp.core.journal import (
    Alarmed,
    Event,
    ModelLoaded,
    RecoveryBegan,
    RecoveryChosen,
    RecoveryOutcome,
    Takeover,
    Verdict,
    ZoneEntered,
)
from regrasp_node.observer import Message
from regrasp_node.wording import about_verdict, clock_time

MOST_WAITING_LINES = 1000
DIGEST_DIGITS = 12
LAST_WORDS_S = 1.0


def said_of(event: Event) -> str | None:
    """A sentence for each event that a person beside the robot should know of."""
    match event:
        case ModelLoaded():
            mode = "In shadow mode with" if event.shadow else "Serving"
            return f"{mode} {event.model}, of {event.release} ({event.digest[:DIGEST_DIGITS]})."
        case Alarmed():
            drivers = f", driven by {event.channels.replace(',', ', ')}" * bool(event.channels)
            return f"ALARM: {event.cause}, with a score of {event.score:.2f}{drivers}."
        case RecoveryChosen():
            return f"The model advises: {event.recovery}."
        case RecoveryBegan():
            return f"The robot tries: {event.recovery}."
        case RecoveryOutcome():
            return f"{event.recovery} {'worked' if event.worked else 'failed'}."
        case Takeover():
            return "An operator has taken over." if event.on else "The robot has control again."
        case Verdict():
            return about_verdict(event)
        case ZoneEntered():
            return f"ALERT: {event.what} entered {event.zone}."
    return None


class Console:
    """An observer. A terminal that is paused or gone loses lines, and never holds the node up."""

    def __init__(self, on_swap: Callable[[], object] = lambda: None) -> None:
        self._on_swap = on_swap
        self._lines: Queue[str | None] = Queue(MOST_WAITING_LINES)
        self._thread = threading.Thread(target=self._write, name="console", daemon=True)
        self._thread.start()

    def say(self, text: str) -> None:
        """A topic's text may hold a terminal's escape codes, so those are left out."""
        with suppress(Full):
            self._lines.put_nowait(
                "".join(filter(lambda own: own.isprintable() or own == "\n", text))
            )

    def message(self, message: Message) -> None:
        pass

    def score(self, time_ns: int, score: float) -> None:
        pass

    def event(self, event: Event) -> None:
        if isinstance(event, ModelLoaded):
            self._on_swap()
        if text := said_of(event):
            self.say(f"{clock_time(event.time_ns)}  {text}")

    def close(self) -> None:
        with suppress(Full):
            self._lines.put_nowait(None)
        self._thread.join(LAST_WORDS_S)

    def _write(self) -> None:
        with suppress(OSError):
            while (line := self._lines.get()) is not None:
                print(line, file=sys.stdout, flush=True)
