"""Verdicts by key press in the node's terminal. Rerun's viewer cannot send a key back."""

import os
import re
import select
import signal
import termios
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from copy import deepcopy
from types import FrameType
from typing import Any, Self, TypeVar

from regrasp.core.errors import RegraspError
from regrasp.core.journal import Judgement, Verdict
from regrasp_node.node import Node

Result = TypeVar("Result")

JUDGEMENTS: dict[str, Judgement] = {"c": "confirmed", "r": "rejected", "m": "missed"}
PRESSES = re.compile(r"(?P<judgement>[crm]?)(?:(?P<digit>[1-9])|n(?P<typed>.*))?", re.DOTALL)
"""What may come at once. Any other text was pasted, or is the code of a special key."""
ESCAPE_CODE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|O?.)?")
MOST_NUMBERED = 9
NAMING_S = 30
"""A cause belongs to a verdict of the last seconds, and never to one that is long forgotten."""
POLL_S, BETWEEN_KEYS_S = 0.1, 0.02
READ_BYTES, MOST_UNREAD, STANDARD_INPUT = 4096, 1000, 0
LOCAL_MODES, SPECIAL_CHARACTERS = 3, 6
FATAL_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


class Keys:
    """A context in which keys are read, if `terminal` is one. The console tells each verdict.

    `call` is the loop's. In the background it leaves the terminal alone, which would stop the node.
    """

    def __init__(
        self,
        call: Callable[[Callable[[Node], Any]], Future[Any]],
        say: Callable[[str], None],
        *,
        by: str = "",
        is_recorded: bool = True,
        terminal: int = STANDARD_INPUT,
    ) -> None:
        self._call, self._say, self._by = call, say, by
        self._is_recorded, self._terminal = is_recorded, terminal
        self._original: list[Any] | None = None
        self._typed: str | None = None
        """The cause so far, while one is being typed."""
        self._unread = deque[str](maxlen=MOST_UNREAD)
        self._nameable: Verdict | None = None
        self._judged_s = 0.0
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="keys", daemon=True)
        self._handled: list[signal.Signals] = []

    def __enter__(self) -> Self:
        if os.isatty(self._terminal):
            if threading.current_thread() is threading.main_thread():
                unhandled = (
                    own for own in FATAL_SIGNALS if signal.getsignal(own) == signal.SIG_DFL
                )
                self._handled = list(unhandled)
            for number in self._handled:
                signal.signal(number, self._die)
            try:
                self._thread.start()
            except KeyboardInterrupt:
                self.__exit__()
                raise
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()
        for number in self._handled:
            if signal.getsignal(number) == self._die:
                signal.signal(number, signal.SIG_DFL)

    def _stop(self) -> None:
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join()

    def _die(self, number: int, _: FrameType | None) -> None:
        self._stop()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    def _run(self) -> None:
        # A thread that blocks these gets an error in the background, and does not stop the process.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTTIN, signal.SIGTTOU])
        with suppress(OSError, termios.error, CancelledError):
            try:
                self._read_keys()
            finally:
                if self._original and self._is_foreground():
                    termios.tcsetattr(self._terminal, termios.TCSANOW, self._original)

    def _read_keys(self) -> None:
        while not self._stopping.is_set():
            if not self._is_foreground():
                self._stopping.wait(POLL_S)
                continue
            is_first = self._original is None
            self._set_mode()
            if is_first:
                self._explain()
            self._listen(0 if self._unread else POLL_S)
            if self._unread:
                pressed = self._unread.popleft()
                if not pressed and self._typed is None:
                    return
                try:
                    self._take(ESCAPE_CODE.sub("", pressed) if pressed else "\n")
                except RegraspError as error:
                    self._say(f"No verdict was recorded. {error}")

    def _listen(self, patience_s: float) -> None:
        if select.select([self._terminal], [], [], patience_s)[0] and self._is_foreground():
            self._unread.append(os.read(self._terminal, READ_BYTES).decode(errors="replace"))

    def _is_foreground(self) -> bool:
        try:
            return os.tcgetpgrp(self._terminal) in (0, os.getpgrp())
        except OSError:  # It is not this process's controlling terminal.
            return True

    def _set_mode(self) -> None:
        """Single keys, or the terminal's own line editing for a cause. A shell may reset it."""
        now = termios.tcgetattr(self._terminal)
        self._original = self._original or now
        wanted = deepcopy(self._original)
        if self._typed is None:
            wanted[LOCAL_MODES] &= ~(termios.ICANON | termios.ECHO)
            wanted[SPECIAL_CHARACTERS][termios.VMIN] = 1
            wanted[SPECIAL_CHARACTERS][termios.VTIME] = 0
        if now[LOCAL_MODES] != wanted[LOCAL_MODES]:
            termios.tcsetattr(self._terminal, termios.TCSANOW, wanted)

    def _take(self, pressed: str) -> None:
        if self._typed is not None:
            self._type(pressed)
        elif pressed == "?":
            self._explain()
        elif pressed == "u":
            self._take_back()
        elif keys := PRESSES.fullmatch(pressed):
            if keys["judgement"]:
                self._judge(JUDGEMENTS[keys["judgement"]])
            if keys["digit"]:
                self._name(self._to_name(), self._numbered(int(keys["digit"])))
            elif keys["typed"] is not None:
                self._to_name()
                self._typed = ""
                self._set_mode()
                self._say("Type the cause and press Enter. An empty line leaves it unnamed.")
                self._type(keys["typed"])
        elif len(pressed.strip()) > 1:
            raise RegraspError("Several keys came at once, as if pasted. Press one at a time.")

    def _type(self, pressed: str) -> None:
        line, ending, _ = f"{self._typed}{pressed}".replace("\r", "\n").partition("\n")
        self._typed = None if ending else line
        cause = "_".join("".join(filter(str.isprintable, word)) for word in line.split())
        if ending and cause and self._nameable:
            self._name(self._nameable, cause)

    def _judge(self, judgement: Judgement) -> None:
        self._nameable = None
        if not self._is_recorded:
            raise RegraspError("This node records nothing. Start it with --record FOLDER.")
        verdict = self._ask(lambda node: node.judge(judgement, by=self._by))
        if judgement != "rejected":
            self._nameable, self._judged_s = verdict, time.monotonic()

    def _take_back(self) -> None:
        """The flow takes a rejection at the time of a mark to withdraw it."""
        mark, self._nameable = self._nameable, None
        if not mark or mark.judgement != "missed":
            raise RegraspError(
                "u takes back the last m. To change any other verdict, give another."
            )
        self._ask(lambda node: node.judge("rejected", None, self._by, mark.about_ns))
        self._say("The mark of a missed failure is taken back.")

    def _to_name(self) -> Verdict:
        if not self._nameable or time.monotonic() - self._judged_s > NAMING_S:
            raise RegraspError(f"Press c or m first, and name the cause within {NAMING_S} s.")
        return self._nameable

    def _name(self, verdict: Verdict, cause: str) -> None:
        """A newer alarm may have come since, so the verdict's own time is given."""
        self._ask(lambda node: node.judge(verdict.judgement, cause, self._by, verdict.about_ns))

    def _numbered(self, number: int) -> str:
        causes: tuple[str, ...] = self._ask(lambda node: node.causes)
        if number > len(causes):
            raise RegraspError(f"The model knows no cause {number}. Press ? for the list.")
        return causes[number - 1]

    def _explain(self) -> None:
        causes = self._ask(lambda node: node.causes)[:MOST_NUMBERED]
        numbered = "".join(f"{number} {cause}, " for number, cause in enumerate(causes, start=1))
        self._say(
            "Keys: c confirms the last alarm, r rejects it, m marks a missed failure, and u takes "
            "that back.\n"
            f"After c or m, name the cause: {numbered}n to type one. ? repeats this."
        )

    def _ask(self, work: Callable[[Node], Result]) -> Result:
        """Keys that are pressed while a busy node answers must not pile up like pasted text."""
        answer: Future[Result] = self._call(work)
        while not self._stopping.is_set():
            with suppress(TimeoutError):
                return answer.result(BETWEEN_KEYS_S)
            self._listen(0)
        raise CancelledError
