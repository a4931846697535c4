"""Debounce scores into alarms, and decide which cause each one names."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from regrasp_runtime.arrays import BoolArray, Float32Array

UNKNOWN = "unknown"
MOST_DRIVERS = 3
LEAST_SHARE_OF_FIRST_DRIVER = 0.25


@dataclass(frozen=True)
class ImageRegion:
    """A part of one camera's picture."""

    stream: str
    box: tuple[float, float, float, float]
    """Left, top, right and bottom, in shares of the picture from 0 to 1."""

    def __str__(self) -> str:
        left, top, right, bottom = self.box
        if (right - left) * (bottom - top) == 1:
            return f"{self.stream}: the whole picture"
        return f"{self.stream}: {left:.0%} to {right:.0%} across, {top:.0%} to {bottom:.0%} down"


@dataclass(frozen=True)
class Alarm:
    """A model's call that a failure is under way, with the channels that drove it most."""

    time_ns: int
    score: float
    cause: str
    recovery: str | None = None
    channels: tuple[str, ...] = ()
    regions: tuple[ImageRegion, ...] = ()
    """If cameras drove it, where in their pictures."""


@dataclass(frozen=True)
class AlarmTiming:
    """In steps of the grid."""

    reminder: float
    """After this long an alarm is repeated, if the score is still high."""
    revision: float
    """The least time between an alarm and one that names another cause."""
    cause_memory: float
    """The time constant with which earlier evidence of the cause fades."""
    aftermath: int
    """For this long after a named failure, what is merely unusual raises no further alarm."""


@dataclass
class AlarmFilter:
    """Turns steps above the threshold into few alarms. It is fed in order, and never looks ahead.

    It gives one when the score first exceeds the threshold, when the likeliest cause changes, and
    as a reminder for as long as the score stays high.
    """

    timing: AlarmTiming
    known_causes: int | None = None
    """How many of the probabilities are of known causes, if one more may follow them."""
    _familiar_steps: int = 0
    _belief: Float32Array | None = None
    _believed_at: int = 0
    _alarmed_at: float = -np.inf
    _alarmed_cause: int | None = None

    def alarms(
        self, steps: list[int], causes: Float32Array, recognised: BoolArray
    ) -> Iterator[tuple[int, int | None]]:
        """Of some steps above the threshold, the places of those that alarm, each with its cause.

        `causes` has a row of probabilities for each step, which count only where the failure is
        recognised as one of the known. A cause of None is an unknown one.
        """
        timing = self.timing
        for place, step in enumerate(steps):
            if recognised[place]:
                cause = self._update_belief(step, causes[place])
            elif self._belief is None or step - self._believed_at > timing.aftermath:
                cause = None
            else:
                continue
            silence = step - self._alarmed_at
            is_revised = cause != self._alarmed_cause and silence >= timing.revision
            if is_revised or silence >= timing.reminder:
                self._alarmed_at, self._alarmed_cause = step, cause
                yield place, cause

    def _update_belief(self, step: int, causes: Float32Array) -> int | None:
        """A failure that has looked like a known one for as long as `revision` stays known.

        For once it runs its course, it looks unlike all those that were answered in time.
        """
        if step - self._believed_at > self.timing.reminder:
            self._familiar_steps = 0
        known = causes[: self.known_causes]
        if len(known) < len(causes):
            self._familiar_steps += bool(known.sum() > causes[-1])
            if self._familiar_steps > self.timing.revision:
                causes = np.append(known / known.sum(), np.float32(0))
        fading = np.exp((self._believed_at - step) / self.timing.cause_memory)
        self._belief = causes if self._belief is None else causes + fading * self._belief
        self._believed_at = step
        return int(self._belief.argmax()) if len(causes) else None


def cause_named(place: int | None, causes: Sequence[str]) -> str:
    """The place after the last cause stands for a failure that is of none of them."""
    return UNKNOWN if place in (None, len(causes)) else causes[place or 0]


def driving_channels(parts: Float32Array, channels: Sequence[str]) -> tuple[str, ...]:
    """The few channels with most part in a score."""
    parts = np.nan_to_num(parts)
    places = np.argsort(-parts, kind="stable")[:MOST_DRIVERS]
    least = LEAST_SHARE_OF_FIRST_DRIVER * parts.max()
    return tuple(channels[place] for place in places if 0 < parts[place] >= least)
