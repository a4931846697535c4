"""Which labels are in force, when several sources speak of the same thing."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from regrasp.core.labels.kinds import (
    BY_FLAGS,
    EMERGENCY_STOP,
    NO_FAILURE,
    PROTECTIVE_STOP,
    is_failure,
)
from regrasp.core.records import Label, LabelSource

RANK: dict[LabelSource, int] = {"rule": 0, "model": 1, "import": 2, "review": 3}
BY_PEOPLE = ("import", "review")
SURE = 0.7
"""From this confidence on, what the labeller or a rule says of a failure is acted on."""
ALL_TIME = np.iinfo(np.int64)

OF_A_FAILURE = ("failure", "severity", "recovery", "recovery_outcome")
"""These describe a failure, and so they fall with one that is overruled."""
REVIEWED_KINDS = (*OF_A_FAILURE, "phase", "outcome")
"""What a review states anew, in the episode reviewed and in no other."""


def says_whether_it_failed(label: Label) -> bool:
    """A failure, `failure: none`, or how a person says that the task ended."""
    is_outcome = label.kind == "outcome" and label.value in ("success", "failure")
    return label.kind == "failure" or (is_outcome and label.source in BY_PEOPLE)


def in_force(labels: Sequence[Label], episode: tuple[int, int] | None = None) -> list[Label]:
    """For each kind those of the most trusted source that speaks of it.

    A label that reaches into a part of the `episode` that its reviewer did not see stands.
    """
    reviews = [label for label in labels if label.source == "review"]
    others = [label for label in labels if label.source != "review"]
    if any(is_failure(x) and x.source == "rule" and x.confidence >= SURE for x in others):
        # The labeller knows only the failures that it was shown, and never sees a stop's flag.
        others = [
            x for x in others if (x.source, x.kind, x.value) != ("model", "failure", NO_FAILURE)
        ]
    if any(x.source == "rule" and x.value in (PROTECTIVE_STOP, EMERGENCY_STOP) for x in others):
        # A flag for a lost grip says nothing of the controller's stops.
        others = [x for x in others if (x.source, x.version) != ("import", BY_FLAGS)]
    best: dict[str, int] = {}
    for label in others:
        for kind in OF_A_FAILURE if label.kind == "failure" else (label.kind,):
            best[kind] = max(best.get(kind, 0), RANK[label.source])
    standing = [label for label in others if RANK[label.source] == best[label.kind]]
    for seen in (label for label in reviews if label.kind == "reviewed"):
        span = seen.start_ns or 0, seen.end_ns or 0
        standing = [
            x for x in standing if x.kind not in REVIEWED_KINDS or not _was_seen(x, span, episode)
        ]
    return standing + reviews


def _was_seen(label: Label, seen: tuple[int, int], episode: tuple[int, int] | None) -> bool:
    if episode is None:
        return bool(clip([label], *seen))
    return clip([label], max(seen[0], episode[0]), min(seen[1], episode[1])) == clip(
        [label], *episode
    )


def labels_of_episode(labels: Sequence[Label], start_ns: int, end_ns: int) -> tuple[Label, ...]:
    """Of one log's labels, those in force that touch an episode, cut to its span and in order.

    A label overrules others only in the episodes that it touches. `failure: none` for a whole log
    speaks only for those of its episodes that have no failure.
    """
    touching = [each for each in labels if clip([each], start_ns, end_ns)]
    standing = in_force(touching, (start_ns, end_ns))
    if any(map(is_failure, standing)):
        nothing_failed = ("failure", NO_FAILURE, None)
        standing = [
            each for each in standing if (each.kind, each.value, each.start_ns) != nothing_failed
        ]
    return clip(standing, start_ns, end_ns)


def labels_of_episodes(
    labels: Sequence[Label], spans: Iterable[tuple[int, int]]
) -> Iterator[tuple[Label, ...]]:
    """The same for each of a log's episodes, of which a long log may have thousands."""
    starts_ns = np.array([ALL_TIME.min if x.start_ns is None else x.start_ns for x in labels])
    ends_ns = np.array([ALL_TIME.max if x.end_ns is None else x.end_ns for x in labels])
    for start_ns, end_ns in spans:
        touching = np.flatnonzero((starts_ns <= end_ns) & (ends_ns >= start_ns))
        yield labels_of_episode([labels[place] for place in touching.tolist()], start_ns, end_ns)


def clip(labels: Sequence[Label], start_ns: int, end_ns: int) -> tuple[Label, ...]:
    """The labels that touch a span, each with both its times and within the span, in order."""
    clipped = []
    for label in labels:
        first = start_ns if label.start_ns is None else max(label.start_ns, start_ns)
        last = end_ns if label.end_ns is None else min(label.end_ns, end_ns)
        is_instant = label.start_ns == label.end_ns
        if first < last or (first == last and is_instant):
            clipped.append(replace(label, start_ns=first, end_ns=last))
    return tuple(sorted(clipped, key=lambda each: (each.start_ns, each.kind, each.value)))
