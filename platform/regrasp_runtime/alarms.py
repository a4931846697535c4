"""Decide at which steps to speak, and what cause to give."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from regrasp_runtime.arrays import BoolArray, Float32Array, Int64Array

UNKNOWN = "unknown"
REMINDER_S = 2.0
REVISION_S = 0.15
CAUSE_MEMORY_S = 0.5
FEWEST_REMINDER_STEPS = 4
MOST_DRIVERS = 3
LEAST_SHARE_OF_FIRST_DRIVER = 0.25


@dataclass(frozen=True)
class Alarm:
    """A model's call that a failure is under way, with the channels that drove it most."""

    time_ns: int
    score: float
    cause: str
    recovery: str | None = None
    channels: tuple[str, ...] = ()


@dataclass(frozen=True)
class Prediction:
    """A failure score between 0 and 1 for each grid step, and the alarms raised."""

    time_ns: Int64Array
    score: Float32Array
    alarms: tuple[Alarm, ...]


@dataclass
class AlarmFilter:
    """Turns steps above the threshold into few alarms. It is fed in order, and never looks ahead.

    It speaks when the score first exceeds the threshold, when it changes its mind about the
    cause, and every 2 s for as long as the score stays high. After a failure that it has named,
    forecasts made before it go wrong too, so for `aftermath_steps` it raises no unknown one.
    """

    rate_hz: float
    aftermath_steps: int
    _belief: Float32Array | None = None
    _believed_at: int = 0
    _spoken_at: float = -np.inf
    _spoken_cause: int | None = None

    def hear(
        self, steps: list[int], causes: Float32Array, recognised: BoolArray
    ) -> Iterator[tuple[int, int | None]]:
        """Of some steps above the threshold, the places of those that alarm, each with its cause.

        `causes` has a row of probabilities for each step, which count only where the failure is
        recognised as one of the known. A cause of None is an unknown one.
        """
        reminder = max(REMINDER_S * self.rate_hz, FEWEST_REMINDER_STEPS)
        for place, step in enumerate(steps):
            if recognised[place]:
                cause = self._update_belief(step, causes[place])
            elif self._belief is None or step - self._believed_at > self.aftermath_steps:
                cause = None
            else:
                continue
            silence = step - self._spoken_at
            is_revised = cause != self._spoken_cause and silence >= REVISION_S * self.rate_hz
            if is_revised or silence >= reminder:
                self._spoken_at, self._spoken_cause = step, cause
                yield place, cause

    def _update_belief(self, step: int, causes: Float32Array) -> int | None:
        fading = np.exp((self._believed_at - step) / (CAUSE_MEMORY_S * self.rate_hz))
        self._belief = causes if self._belief is None else causes + fading * self._belief
        self._believed_at = step
        return int(self._belief.argmax()) if len(causes) else None


def driving_channels(parts: Float32Array, channels: Sequence[str]) -> tuple[str, ...]:
    """The few channels with most part in a score."""
    places = np.argsort(-parts, kind="stable")[:MOST_DRIVERS]
    least = LEAST_SHARE_OF_FIRST_DRIVER * parts.max()
    return tuple(channels[place] for place in places if parts[place] >= least)
