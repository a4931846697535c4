"""What a reviewer is told of a model in service, and cannot edit."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from regrasp.core.labels.kinds import UNKNOWN_CAUSE, VERDICT, is_at_robot, is_takeover
from regrasp.core.labels.truth import awaiting_verdict
from regrasp.core.records import Label, times_of

NOTICE = "info"
"""The kind of their rows in a sheet."""
UNNAMED_CAUSE = "other"
VERDICTS = {
    "confirmed": "An alarm was confirmed at the robot.",
    "rejected": "An alarm was rejected at the robot.",
    "missed": "A failure without an alarm was marked at the robot.",
}


def notices_in(labels: Sequence[Label]) -> list[Label]:
    """A sentence for each alarm and takeover, with its span, in order."""
    return sorted(_notices(labels), key=times_of)


def as_shown(labels: Sequence[Label]) -> list[Label]:
    """A review has the word `other` for a failure that was confirmed without a cause."""
    return [
        replace(label, value=UNNAMED_CAUSE)
        if is_at_robot(label) and label.value == UNKNOWN_CAUSE
        else label
        for label in labels
    ]


def _notices(labels: Sequence[Label]) -> Iterator[Label]:
    for alarm in awaiting_verdict(labels):
        text = (
            f"An alarm of {alarm.version} awaits a verdict. Its guess: {alarm.value}. "
            "Add a failure if there was one. Without one, the alarm counts as false."
        )
        yield Label(NOTICE, text, *times_of(alarm))
    for label in labels:
        if label.kind == VERDICT and is_at_robot(label):
            yield Label(NOTICE, VERDICTS[label.value], *times_of(label))
        elif is_takeover(label):
            yield Label(NOTICE, "An operator had control.", *times_of(label))
