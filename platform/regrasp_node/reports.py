"""What the robot tells the node: the recovery under way, whether it worked, and takeovers."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import isnan
from typing import Any

from regrasp.core.journal import (
    LONGEST_TEXT,
    NAMESPACE,
    Event,
    RecoveryBegan,
    RecoveryEnded,
    RecoveryOutcome,
    Takeover,
)
from regrasp.core.spelling import plain_name, plain_word
from regrasp.ingest.labels.columns import OFF_WORDS
from regrasp.ingest.labels.takeovers import HEADER, RELEASED_AFTER_NS
from regrasp_node.decoder import Reading

RECOVERING, RECOVERY_WORKED = f"{NAMESPACE}recovering", f"{NAMESPACE}recovery_worked"
TAKEOVER = f"{NAMESPACE}takeover"


@dataclass
class RobotReports:
    """Turns the messages that state these things into events when they change."""

    recovering: str | None = None
    _flags_on: frozenset[str] = frozenset()
    _latest: RecoveryBegan | None = None
    _outcome: bool | None = None
    _hands_off: tuple[str, int] | None = None
    """A joystick's topic, and when it will have been at rest for long enough."""

    @property
    def is_taken_over(self) -> bool:
        return bool(self._flags_on)

    def recovery(self, name: str, time_ns: int, model: str) -> Iterator[Event]:
        """`name` is empty when the controller carries none out."""
        recovery = name.strip()[:LONGEST_TEXT] or None
        if recovery == self.recovering:
            return
        if self.recovering and (began := self._latest):
            yield RecoveryEnded(time_ns=time_ns, **_about(began))
        self.recovering = recovery
        if recovery:
            self._latest = RecoveryBegan(time_ns=time_ns, model=model, recovery=recovery)
            self._outcome = None
            yield self._latest

    def outcome(self, worked: bool, time_ns: int) -> Iterator[Event]:
        if (began := self._latest) and worked != self._outcome:
            self._outcome = worked
            yield RecoveryOutcome(time_ns=time_ns, worked=worked, **_about(began))

    def takeover(
        self, reference: str, topic: str, reading: Reading, time_ns: int, model: str
    ) -> Iterator[Event]:
        """`reference` is as `takeover` under [labels] has it."""
        wanted, cells = plain_name(reference), reading.cells
        named = [name for name in cells if wanted in map(plain_name, (name, f"{topic}:{name}"))]
        is_whole_topic = wanted == plain_name(topic)
        readings = [name for name in reading.numbers if not name.startswith(HEADER)]
        own = readings or [name for name in reading.texts if name != "frame_id"]
        if named or (is_whole_topic and len(own) == 1):
            flag = cells[(named or own)[0]]
            if isinstance(flag, str):
                yield from self._set(topic, plain_word(flag) not in OFF_WORDS, time_ns, model)
            elif not isnan(flag):
                yield from self._set(topic, flag != 0, time_ns, model)
        elif is_whole_topic and any(abs(reading.numbers[name]) > 0 for name in readings):
            self._hands_off = topic, time_ns + RELEASED_AFTER_NS
            yield from self._set(topic, True, time_ns, model)

    def advance(self, time_ns: int, model: str) -> Iterator[Event]:
        if self._hands_off and time_ns >= self._hands_off[1]:
            topic, self._hands_off = self._hands_off[0], None
            yield from self._set(topic, False, time_ns, model)

    def _set(self, topic: str, is_on: bool, time_ns: int, model: str) -> Iterator[Event]:
        was_on = self.is_taken_over
        self._flags_on = self._flags_on | {topic} if is_on else self._flags_on - {topic}
        if self.is_taken_over != was_on:
            yield Takeover(time_ns=time_ns, model=model, on=is_on)


def _about(began: RecoveryBegan) -> dict[str, Any]:
    return {"model": began.model, "recovery": began.recovery, "began_ns": began.time_ns}
