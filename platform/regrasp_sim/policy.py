"""The interface of a policy: the messages that it receives, and the decisions that it returns."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from regrasp.core.arrays import Float32Array, Float64Array

DECISION_S = 0.02
"""A policy is asked this often."""
MOST_RECOVERIES = 3
"""In one attempt. Further ones are ignored."""
GIVE_UP = "give_up"
"""Stop, and leave the task to a person. The attempt has then failed."""
RETRY = "retry"
"""Repeat the step that failed, and change nothing."""


class Message(NamedTuple):
    """One message, with the channels that reading it from the log gives. Cameras add pixels."""

    stream: str
    log_time_ns: int
    stamp_ns: int
    channels: tuple[str, ...]
    values: Float32Array
    pixels: NDArray[Any] | None = None


@dataclass(frozen=True)
class Decision:
    """One of the scenario's recoveries, `RETRY` or `GIVE_UP`.

    It replaces a recovery under way, unless it is the same. With `motion`, which is steps x the
    scenario's `commands`, the robot follows those rows instead of the recovery's own path. A new
    chunk replaces what is left of the last, and once none is left the task goes on from there.
    """

    recovery: str
    motion: Float32Array | Float64Array | None = None
    step_s: float = DECISION_S


class Policy(Protocol):
    """Watches one attempt through the robot's messages alone."""

    def receive(self, message: Message) -> None:
        """Take a message. They come in order of arrival."""

    def decide(self, time_ns: int, recovering: str | None) -> Decision | None:
        """Answer, or None to let the robot go on. `recovering` is the recovery under way."""
