"""Which recovery is most likely to work after each cause, and at what risk."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import median

from regrasp.core.labels.kinds import (
    ALARM,
    COUNTERFACTUALS,
    IN_JOURNAL,
    VERDICT,
    WOULD_HARM,
    WOULD_WORK,
    is_takeover,
)
from regrasp.core.labels.precedence import BY_PEOPLE
from regrasp.core.labels.truth import LATEST_NS, Failure, Truth
from regrasp.core.records import Example, Label, group_by, times_of
from regrasp.core.units import NS_PER_S
from regrasp.models.card import RecoveryRecord
from regrasp_runtime.alarms import UNKNOWN
from regrasp_runtime.situation import LEAST_MERIT

PRIOR_TRIALS = 2
LATER_TRY_WEIGHT = 0.25
"""A second try starts from a worse state, so it says less about a recovery."""
DELIBERATION_SHARE = 0.5
"""The share of the recorded reaction time that the model may take to choose a recovery."""
LONGEST_DELIBERATION_S = 0.5


@dataclass(frozen=True)
class RecoveryTrial:
    """A recovery tried after a failure. Whether it worked may be unknown."""

    cause: str
    recovery: str
    worked: bool | None
    unsafe: bool
    """Whether it was the first try, and the severity is critical or a safety violation followed."""
    reaction_ns: int | None
    """Since the onset, if that is known and this was the first try. None if a model chose when."""
    is_first: bool
    start_ns: int
    end_ns: int


def trials_of(example: Example, truth: Truth | None) -> Iterator[RecoveryTrial]:
    """The recoveries of an episode, each put down to the last failure before it.

    Without an outcome of its own, a recovery takes the episode's if it was the last, and has
    failed if another was tried for the same failure or an operator took over. In service a model
    asks for the next try, so that says nothing.
    """
    if truth is None:
        return
    untrusted = ("rule",) if truth.is_whole else ("rule", "model")
    labels = [label for label in example.labels if label.source not in untrusted]
    outcomes = {label.end_ns: label.value for label in labels if label.kind == "recovery_outcome"}
    final = next((label for label in reversed(labels) if label.kind == "outcome"), None)
    takeovers_ns = [times_of(label)[0] for label in labels if is_takeover(label)]
    is_critical = any((label.kind, label.value) == ("severity", "critical") for label in labels)
    violations = [label for label in example.labels if label.kind == "safety_violation"]
    recoveries = [label for label in labels if label.kind == "recovery"]
    tried = []
    for recovery in sorted(recoveries, key=lambda label: label.start_ns or 0):
        start_ns = recovery.start_ns or 0
        before = [failure for failure in truth.failures if (failure.onset_ns or 0) <= start_ns]
        if before and _answers(recovery, before[-1], example.labels, truth):
            tried.append((before[-1], recovery, start_ns))
    for position, (failure, recovery, start_ns) in enumerate(tried):
        outcome = outcomes.get(recovery.end_ns)
        is_in_service = recovery.version == IN_JOURNAL
        is_cut_off = any(start_ns < taken_ns <= times_of(recovery)[1] for taken_ns in takeovers_ns)
        if outcome is None and is_cut_off:
            outcome = "failure"
        elif outcome is None and position == len(tried) - 1:
            is_known = final and (final.source in BY_PEOPLE or not is_in_service)
            outcome = final.value if final and is_known else None
        elif outcome is None and tried[position + 1][0] is failure and not is_in_service:
            outcome = "failure"
        is_timed = failure.onset_ns and not (is_in_service or failure.is_by_verdict)
        is_violated = any((label.start_ns or 0) >= start_ns for label in violations)
        is_first = not position or tried[position - 1][0] is not failure
        trial = RecoveryTrial(
            cause=failure.cause or UNKNOWN,
            recovery=recovery.value,
            worked={"success": True, "failure": False}.get(outcome or ""),
            unsafe=is_first and (is_critical or is_violated),
            reaction_ns=start_ns - (failure.onset_ns or 0) if is_first and is_timed else None,
            is_first=is_first,
            start_ns=start_ns,
            end_ns=recovery.end_ns or start_ns,
        )
        yield from _with_counterfactuals(trial, labels)


def _with_counterfactuals(trial: RecoveryTrial, labels: Sequence[Label]) -> list[RecoveryTrial]:
    """The trial, and the recoveries that a simulator tried from the same state, with no course.

    What it found holds for the trial too, so that all are judged alike.
    """
    found = {trial.recovery: trial}
    for label in labels:
        if label.kind in COUNTERFACTUALS and label.start_ns == trial.start_ns:
            other = replace(trial, recovery=label.value, end_ns=trial.start_ns)
            worked, unsafe = label.kind == WOULD_WORK, label.kind == WOULD_HARM
            found[label.value] = replace(
                found.get(label.value, other), worked=worked, unsafe=unsafe
            )
    return list(found.values())


def _answers(recovery: Label, failure: Failure, labels: Sequence[Label], truth: Truth) -> bool:
    """Whether no alarm came between the two that was rejected, or that may be of another failure.

    After a try that is known to have failed, an alarm is taken to be of the same failure.
    """
    between = (failure.onset_ns or 0) + LATEST_NS, times_of(recovery)[0]
    later = [label for label in labels if between[0] < times_of(label)[0] <= between[1]]
    if any((label.kind, label.value) == (VERDICT, "rejected") for label in later):
        return False
    earlier = [tried for tried in failure.attempts if tried.start_ns < between[1]]
    is_unmended = bool(earlier) and not earlier[-1].worked
    return truth.is_whole or is_unmended or all(label.kind != ALARM for label in later)


def recovery_records(trials: Sequence[RecoveryTrial]) -> tuple[RecoveryRecord, ...]:
    """A record for each pair of cause and recovery that was tried."""
    pairs = group_by(trials, lambda trial: (trial.cause, trial.recovery))
    return tuple(_record(*pair, pairs[pair]) for pair in sorted(pairs))


@dataclass(frozen=True)
class RecoveryTable:
    """What to try after each cause: what a user's model states, else what the records favour."""

    records: Sequence[RecoveryRecord]
    stated: Mapping[str, str] = field(default_factory=dict)

    @property
    def names(self) -> tuple[str, ...]:
        """The names of all recoveries, sorted."""
        return tuple(sorted({*(record.recovery for record in self.records), *self.stated.values()}))

    def choose(self, cause: str) -> str | None:
        """The recovery of most merit for a cause, or None if all that were tried always failed."""
        hopeful = [record for record in self.records if record.cause == cause and record.merit > 0]
        best = max(hopeful, key=lambda record: (record.merit, record.tried), default=None)
        return self.stated.get(cause, best.recovery if best else None)

    def merits(self, causes: Sequence[str]) -> list[list[float]]:
        """Causes x `names`. A pair that was never tried has no merit."""
        merits = {(record.cause, record.recovery): record.merit for record in self.records}
        merits |= dict.fromkeys(self.stated.items(), 1.0)
        return [[merits.get((cause, name), 0.0) for name in self.names] for cause in causes]


def deliberation_s(trials: Sequence[RecoveryTrial]) -> float:
    """For how long to gather evidence of the cause before choosing."""
    reactions_ns = [trial.reaction_ns for trial in trials if trial.reaction_ns and trial.worked]
    usual_s = median(reactions_ns) / NS_PER_S if reactions_ns else math.inf
    return min(DELIBERATION_SHARE * usual_s, LONGEST_DELIBERATION_S)


def lower_bound(chance: float, risk: float, trials: float) -> float:
    """The chance less its deviation and the risk, so a few lucky trials do not beat nine in ten."""
    return chance - math.sqrt(chance * (1 - chance) / (trials + PRIOR_TRIALS + 1)) - risk


def _record(cause: str, recovery: str, trials: Sequence[RecoveryTrial]) -> RecoveryRecord:
    """The chance is a beta posterior's mean."""
    known = [trial for trial in trials if trial.worked is not None]
    weights = [1 if trial.is_first else LATER_TRY_WEIGHT for trial in known]
    count = sum(weights) + PRIOR_TRIALS
    successes = sum(weight for weight, trial in zip(weights, known, strict=True) if trial.worked)
    chance = (successes + PRIOR_TRIALS / 2) / count
    risk = sum(trial.unsafe for trial in trials) / count
    merit = max(lower_bound(chance, risk, sum(weights)), LEAST_MERIT)
    worked = sum(bool(trial.worked) for trial in known)
    failed = len(known) - worked
    return RecoveryRecord(
        cause=cause,
        recovery=recovery,
        tried=len(trials),
        worked=worked,
        failed=failed,
        chance=chance,
        risk=risk,
        unsafe=sum(trial.unsafe for trial in trials),
        merit=merit if failed < len(trials) else 0,
    )
