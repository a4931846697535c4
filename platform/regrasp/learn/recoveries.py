"""Which recovery is most likely to work after each cause."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from regrasp.learn.card import UNKNOWN, RecoveryRecord
from regrasp.learn.evaluation.truth import Truth
from regrasp.records import Example

PRIOR_TRIALS = 2


@dataclass(frozen=True)
class Trial:
    """A recovery tried after a failure. Whether it worked may be unknown."""

    cause: str
    recovery: str
    worked: bool | None


def trials_of(example: Example, truth: Truth | None) -> Iterator[Trial]:
    """The recoveries of an episode, each put down to the last failure before it.

    Without an outcome of its own, a recovery takes the episode's if it was the last, and has
    failed if another was tried for the same failure.
    """
    if truth is None:
        return
    labels = [label for label in example.labels if label.source != "rule"]
    outcomes = {each.end_ns: each.value for each in labels if each.kind == "recovery_outcome"}
    final = next((each.value for each in reversed(labels) if each.kind == "outcome"), None)
    recoveries = [each for each in labels if each.kind == "recovery"]
    tried = []
    for recovery in sorted(recoveries, key=lambda each: each.start_ns or 0):
        start_ns = recovery.start_ns or 0
        before = [each for each in truth.failures if (each.onset_ns or 0) <= start_ns]
        if before:
            tried.append((before[-1], recovery))
    for position, (failure, recovery) in enumerate(tried):
        outcome = outcomes.get(recovery.end_ns)
        if outcome is None and position == len(tried) - 1:
            outcome = final
        elif outcome is None and tried[position + 1][0] is failure:
            outcome = "failure"
        worked = {"success": True, "failure": False}.get(outcome or "")
        yield Trial(failure.cause or UNKNOWN, recovery.value, worked)


def tally(trials: Sequence[Trial]) -> tuple[RecoveryRecord, ...]:
    """Each pair of cause and recovery that was tried, with the chance that it works.

    The chance is the mean of a beta posterior, so one lucky trial does not beat nine in ten.
    """
    records = []
    for cause, recovery in sorted({(each.cause, each.recovery) for each in trials}):
        results = [
            each.worked for each in trials if (each.cause, each.recovery) == (cause, recovery)
        ]
        worked, failed = results.count(True), results.count(False)
        chance = (worked + PRIOR_TRIALS / 2) / (worked + failed + PRIOR_TRIALS)
        records.append(
            RecoveryRecord(
                cause=cause,
                recovery=recovery,
                tried=len(results),
                worked=worked,
                failed=failed,
                chance=chance,
            )
        )
    return tuple(records)


def choose_recovery(records: Sequence[RecoveryRecord], cause: str) -> str | None:
    """The likeliest of the recoveries tried for a cause, unless each failed every time."""
    hopeful = [each for each in records if each.cause == cause and each.failed < each.tried]
    best = max(hopeful, key=lambda each: (each.chance, each.tried), default=None)
    return best.recovery if best else None
