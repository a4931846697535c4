"""Choose a recovery, watch it, and try another or ask for help if the failure goes on."""

from dataclasses import dataclass, field

import numpy as np

from regrasp_runtime.arrays import Float32Array

CALL_FOR_HELP = "give_up"
MOST_TRIES = 3
UNKNOWN_PATIENCE_S = 2.0
"""How long something unusual, and unlike any known failure, may last before it stops the robot."""
DOUBTFUL_PATIENCE = 2
"""After a recovery, the evidence must last this many times as long as before the first."""
CLEAR_SHARE = 0.9
"""A recovery is chosen at once if its expected merit reaches this share of the best possible."""
HESITATION = 3
"""Otherwise the required share falls to 0 over this many deliberation periods."""
SETTLED_S = 10.0
"""After this long without trouble, the next failure is a new one."""


def best_recovery(merits: Float32Array, belief: Float32Array, tried: set[int]) -> int | None:
    """The untried recovery of most merit, given each cause's probability. None if none has any."""
    expected = belief @ merits
    expected[list(tried)] = 0
    return int(expected.argmax()) if expected.size and expected.max() > 0 else None


@dataclass
class Responder:
    """Decides on recoveries. Call `watch` at every step, and `respond` when the robot can act."""

    recoveries: tuple[str, ...]
    merits: Float32Array
    """Causes x recoveries. They may be changed before each `respond`."""
    deliberation_steps: int
    rate_hz: float
    _tried: list[int] = field(default_factory=list)
    _has_helped: bool = False
    """Whether the trouble went quiet after the last recovery, which may then be used again."""
    _evidence: list[Float32Array] = field(default_factory=list)
    _doubting_steps: int = 0
    _unusual_steps: int = 0
    _quiet_steps: int = 0

    def watch(self, is_alarming: bool, is_recognised: bool, causes: Float32Array) -> None:
        """Each quiet step cancels one alarming step, so a brief flicker triggers no recovery."""
        if is_alarming and is_recognised:
            self._doubting_steps += self.has_evidence
            self._evidence.append(causes)
            self._quiet_steps = 0
            del self._evidence[: -DOUBTFUL_PATIENCE * self.deliberation_steps]
        else:
            del self._evidence[:1]
            self._doubting_steps *= bool(self._evidence)
            self._quiet_steps += 1
        self._unusual_steps = self._unusual_steps + 1 if is_alarming else 0
        self._has_helped |= self._quiet_steps >= self.deliberation_steps
        if self._quiet_steps > SETTLED_S * self.rate_hz:
            self._tried.clear()

    def respond(self, is_recovering: bool) -> str | None:
        """A recovery to begin, `CALL_FOR_HELP`, or None to go on. One under way is given time."""
        if is_recovering:
            self._evidence.clear()
            self._unusual_steps = self._quiet_steps = 0
            self._has_helped = False
            return None
        needed = self._needed_steps
        if not self.has_evidence:
            is_strange = self._unusual_steps > UNKNOWN_PATIENCE_S * self.rate_hz
            return CALL_FOR_HELP if is_strange and not self._tried else None
        # The newer half: a failure's first steps say least about its cause.
        belief = np.mean(self._evidence[-needed // 2 :], axis=0)
        if not len(belief):
            # A detector that names no cause holds each to be as likely.
            belief = np.ones(len(self.merits), np.float32) / max(len(self.merits), 1)
        belief, unknown = belief[: len(self.merits)], belief[len(self.merits) :].sum()
        if unknown > belief.sum() and not self._tried:
            return self._wait_or_give_up()
        in_vain = set(self._tried[:-1] if self._has_helped else self._tried)
        choice = best_recovery(self.merits, belief, in_vain)
        if choice is not None and not self._tried and self._is_worth_waiting(belief, choice):
            return None
        self._evidence.clear()
        self._doubting_steps = 0
        if choice is None or len(self._tried) == MOST_TRIES:
            return CALL_FOR_HELP
        self._tried.append(choice)
        self._has_helped = False
        return self.recoveries[choice]

    @property
    def has_evidence(self) -> bool:
        """Whether it has watched a failure for long enough to choose."""
        return len(self._evidence) >= self._needed_steps

    @property
    def _needed_steps(self) -> int:
        return self.deliberation_steps * (DOUBTFUL_PATIENCE if self._tried else 1)

    def _wait_or_give_up(self) -> str | None:
        """A failure of no known cause gets no guess, but time to turn out as a known one."""
        if self._doubting_steps < HESITATION * self.deliberation_steps:
            return None
        self._evidence.clear()
        self._doubting_steps = 0
        return CALL_FOR_HELP

    def _is_worth_waiting(self, belief: Float32Array, choice: int) -> bool:
        """Whether causes that are still likely would call for another recovery."""
        patience_left = 1 - self._doubting_steps / (HESITATION * self.deliberation_steps)
        promised, attainable = belief @ self.merits[:, choice], belief @ self.merits.max(1)
        return bool(promised < CLEAR_SHARE * patience_left * attainable)
