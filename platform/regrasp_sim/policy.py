"""The interface of a policy, and the kind of policy that is told when a failure begins."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from regrasp.core.arrays import Float32Array, Float64Array

DECISION_S = 0.02
"""A policy is asked this often."""
GIVE_UP = "give_up"
"""Stop, and leave the task to a person. The attempt has then failed."""
RETRY = "retry"
"""Repeat the step that failed, and change nothing."""
CALL_FOR_HELP = "call_for_help"
"""A recovery of this name brings a person, so what follows is not the robot's own success."""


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
    world's `commands`, the robot follows those rows instead of the recovery's own path. A new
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


@dataclass(frozen=True)
class ReferencePolicy:
    """Sees each true failure, and answers after `reaction_s` unless a recovery is under way."""

    reaction_s: float
    opening: tuple[str, ...] = ()
    """What it tries first, in turn, whatever the cause."""
    remedies: Mapping[str, str] = field(default_factory=dict)
    """What it then tries after each cause."""
    otherwise: str | None = None
    """What it tries after any other."""
    repeats: bool = True
    """Whether it tries again what it has just tried."""

    def choose(self, cause: str, tried: Sequence[str]) -> str | None:
        if len(tried) < len(self.opening):
            return self.opening[len(tried)]
        choice = self.remedies.get(cause, self.otherwise)
        return choice if self.repeats or choice not in tried[-1:] else None
