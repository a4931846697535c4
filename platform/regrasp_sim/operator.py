"""A scripted operator, who watches a served robot, takes over, and judges the model's alarms."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from regrasp.core.journal import Judgement
from regrasp.core.labels.truth import EARLY_PER_LATE, LATEST_NS
from regrasp.core.units import NS_PER_S
from regrasp_sim.policy import DECISION_S, GIVE_UP
from regrasp_sim.world import World

PATIENCE = 3
"""The operator lets a failure last this many of the expert's reaction times."""
EARLY_NS = EARLY_PER_LATE * LATEST_NS
"""An alarm so long before a failure is a warning of it, as in evaluation."""

TakeoverReason = Literal["gave_up", "no_recovery", "wrong_recovery"]


@dataclass
class SeenFailure:
    """An attempt's first failure, from which later ones follow."""

    cause: str
    onset_ns: int
    last_seen_ns: int

    def explains(self, alarm_ns: int) -> bool:
        return self.onset_ns - EARLY_NS <= alarm_ns <= self.last_seen_ns + LATEST_NS


@dataclass(frozen=True)
class OperatorVerdict:
    judgement: Judgement
    cause: str | None
    about_ns: int


class Operator:
    """Knows each cause and its recovery, as the expert does, but leaves the model time to act."""

    def __init__(self, remedies: Mapping[str, str], reaction_s: float) -> None:
        self.took_over: TakeoverReason | None = None
        """Why the operator first took control."""
        self.has_control = False
        self._hands_back = False
        self._remedies, self._reaction_s = remedies, reaction_s
        self._tried: set[str] = set()
        self._unanswered_s = 0.0

    def watch(self, world: World, choice: str | None) -> str | None:
        """The recovery to begin now: the model's `choice`, or the operator's own.

        They give control back once their recovery is over, but take it again rather than let the
        model undo their work. Call this as often as a policy is asked.
        """
        if world.recovering:
            self._tried.add(world.recovering)
        elif self._hands_back:
            self.has_control = self._hands_back = False
        remedy = self._remedies.get(world.failure or "")
        if remedy in self._tried:
            remedy = None
        self._unanswered_s += max(DECISION_S, world.tick_s) if remedy else 0
        if choice == GIVE_UP or (choice and self.took_over):
            self._take_over("gave_up")
        if remedy and self._unanswered_s >= PATIENCE * self._reaction_s:
            self._take_over("wrong_recovery" if self._tried else "no_recovery")
        if not self.has_control:
            return choice
        self._hands_back |= bool(remedy)
        return remedy

    def _take_over(self, reason: TakeoverReason) -> None:
        self.has_control, self.took_over = True, self.took_over or reason

    def verdicts(
        self, failure: SeenFailure | None, incidents: Sequence[Sequence[int]]
    ) -> Iterator[OperatorVerdict]:
        """One for each incident, given by the times of its alarms, and one for a missed failure.

        The operator dates a missed failure by when they noticed it, and not by its true onset.
        """
        is_caught = False
        for alarms_ns in incidents:
            if failure and any(map(failure.explains, alarms_ns)):
                is_caught = True
                yield OperatorVerdict("confirmed", failure.cause, alarms_ns[0])
            else:
                yield OperatorVerdict("rejected", None, alarms_ns[0])
        if failure and not is_caught:
            noticed_ns = failure.onset_ns + round(self._reaction_s * NS_PER_S)
            yield OperatorVerdict("missed", failure.cause, min(noticed_ns, failure.last_seen_ns))
