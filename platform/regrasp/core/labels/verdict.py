"""Whether an episode failed, by its labels in force. One that nobody has judged is not clean."""

from collections.abc import Sequence

from regrasp.core.labels.kinds import NO_FAILURE, is_failure
from regrasp.core.labels.precedence import BY_PEOPLE, RANK, SURE
from regrasp.core.records import Label

UNKNOWN_CAUSE = "unknown"


def verdict_of(labels: Sequence[Label]) -> list[Label]:
    """The failures and outcomes of the most trusted source that gives any.

    A task can succeed in spite of a failure. A success therefore does not count beside a
    failure that is sure, such as a protective stop that a rule read.
    """
    has_failure = any(is_failure(label) and _is_sure(label) for label in labels)
    statements = [
        label
        for label in labels
        if label.kind == "failure"
        or (label.kind == "outcome" and label.value == "failure")
        or (label.kind == "outcome" and label.value == "success" and not has_failure)
    ]
    best = max((RANK[label.source] for label in statements), default=None)
    return [label for label in statements if RANK[label.source] == best]


def causes_of(labels: Sequence[Label]) -> set[str]:
    """An episode's causes: `none` if it is clean, and `unknown` if it failed for no stated one.

    There are none unless a person, or the labeller where it is sure, has judged it. A rule can
    tell what it saw, and not that it missed nothing.
    """
    if causes := {label.value for label in labels if is_failure(label)}:
        return causes
    verdict = verdict_of(labels)
    if not verdict or verdict[0].source == "rule" or not all(map(_is_sure, verdict)):
        return set()
    if any((label.kind, label.value) == ("outcome", "failure") for label in verdict):
        return {UNKNOWN_CAUSE}
    return {NO_FAILURE}


def _is_sure(label: Label) -> bool:
    return label.source in BY_PEOPLE or label.confidence >= SURE
