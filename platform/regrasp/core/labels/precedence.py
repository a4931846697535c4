"""Label precedence: which labels are in force when several sources speak of the same thing."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import attrgetter

import numpy as np

from regrasp.core.labels.kinds import (
    BY_FLAGS,
    EXPORTED,
    KEEPS_PHASES,
    NO_FAILURE,
    STOP_CAUSES,
    UNKNOWN_CAUSE,
    VERDICT,
    is_at_robot,
    is_failure,
)
from regrasp.core.records import Label, LabelSource, times_of
from regrasp.core.units import NS_PER_S

RANK: dict[LabelSource, int] = {"rule": 0, "model": 1, "import": 2, "review": 3}
BY_PEOPLE = ("import", "review")
SURE = 0.7
"""From this confidence on, what the labeller or a rule says of a failure is acted on."""
EVER = np.iinfo(np.int64)
FEW_LABELS = 32
"""Up to so many, a plain loop finds those of an episode sooner than NumPy does."""
SAME_FAILURE_NS = 2 * NS_PER_S
"""A failure that begins this close to the span of a verdict is the one that it speaks of."""
IN_ORDER = attrgetter("start_ns", "kind", "value")

OF_A_FAILURE = ("failure", "severity", "recovery", "recovery_outcome")
"""These describe a failure, and so they fall with one that is overruled."""
REVIEWED_KINDS = (*OF_A_FAILURE, "phase", "outcome")
"""What a review states anew, in the episode reviewed and in no other."""


def says_whether_it_failed(label: Label) -> bool:
    """A failure, `failure: none`, or how a person says that the task ended."""
    is_outcome = label.kind == "outcome" and label.value in ("success", "failure")
    return label.kind == "failure" or (is_outcome and label.source in BY_PEOPLE)


def in_force(labels: Sequence[Label], episode: tuple[int, int] | None = None) -> list[Label]:
    """For each kind, the labels of the most trusted source that speaks of it.

    A review replaces what its reviewer saw. A label that reaches into another part of the
    `episode` stands. A verdict at the robot replaces only what others say of its own span.
    """
    said = [label for label in labels if label.source == "review"]
    reviews = [label for label in said if not is_at_robot(label)]
    others = [label for label in labels if label.source != "review"]
    others = _without_refuted(_without_repeated_guesses(others))
    best: dict[str, int] = {}
    for label in others:
        rank = RANK[label.source]
        for kind in OF_A_FAILURE if label.kind == "failure" else (label.kind,):
            if rank > best.get(kind, -1):
                best[kind] = rank
    standing = [label for label in others if RANK[label.source] == best[label.kind]]
    for review in reviews:
        if review.kind == "reviewed":
            standing = [label for label in standing if not _was_reviewed(label, review, episode)]
    if len(said) == len(reviews):
        return standing + reviews
    seen = [times_of(review) for review in reviews if review.kind == "reviewed"]
    at_robot = [
        label
        for label in filter(is_at_robot, said)
        if not any(_overlap(label, *span) for span in seen)
    ]
    return _with_verdicts(standing, at_robot) + reviews


def speaks_of(review: Label, kind: str) -> bool:
    """Whether the review that a `reviewed` label stands for states a kind anew."""
    return kind in REVIEWED_KINDS and not (
        kind == "phase" and review.version.endswith(KEEPS_PHASES)
    )


def labels_of_episode(labels: Sequence[Label], start_ns: int, end_ns: int) -> tuple[Label, ...]:
    """Of one log's labels, those in force that touch an episode, cut to its span and in order.

    A label overrules others only in the episodes that it touches. `failure: none` for a whole log
    speaks only for those of its episodes that have no failure.
    """
    touching = [label for label in labels if _overlap(label, start_ns, end_ns)]
    standing = in_force(touching, (start_ns, end_ns))
    if any(map(is_failure, standing)):
        standing = [kept for kept in standing if kept.start_ns is not None or not _says_none(kept)]
    return clip(standing, start_ns, end_ns)


def labels_of_episodes(
    labels: Sequence[Label], spans: Iterable[tuple[int, int]]
) -> Iterator[tuple[Label, ...]]:
    """The same for each of a log's episodes, of which a long log may have thousands."""
    if len(labels) <= FEW_LABELS:
        for start_ns, end_ns in spans:
            yield labels_of_episode(labels, start_ns, end_ns)
        return
    starts = [EVER.min if label.start_ns is None else label.start_ns for label in labels]
    ends = [EVER.max if label.end_ns is None else label.end_ns for label in labels]
    starts_ns, ends_ns = np.array(starts), np.array(ends)
    for start_ns, end_ns in spans:
        touching = np.flatnonzero((starts_ns <= end_ns) & (ends_ns >= start_ns))
        yield labels_of_episode([labels[place] for place in touching.tolist()], start_ns, end_ns)


def clip(labels: Sequence[Label], start_ns: int, end_ns: int) -> tuple[Label, ...]:
    """The labels that touch a span, each with both its times and within the span, in order."""
    clipped = []
    for label in labels:
        span = _overlap(label, start_ns, end_ns)
        if span == (label.start_ns, label.end_ns):
            clipped.append(label)
        elif span:
            # Twice as quick as `replace`, and every run does this for every log.
            clipped.append(
                Label(label.kind, label.value, *span, label.source, label.version, label.confidence)
            )
    return tuple(sorted(clipped, key=IN_ORDER))


def _overlap(label: Label, start_ns: int, end_ns: int) -> tuple[int, int] | None:
    """The part of a span that a label covers. Only an instant counts if it just meets an end."""
    first = start_ns if label.start_ns is None or label.start_ns < start_ns else label.start_ns
    last = end_ns if label.end_ns is None or label.end_ns > end_ns else label.end_ns
    is_covered = first < last or (first == last and label.start_ns == label.end_ns)
    return (first, last) if is_covered else None


def _was_reviewed(label: Label, review: Label, episode: tuple[int, int] | None) -> bool:
    if not speaks_of(review, label.kind):
        return False
    seen = times_of(review)
    if episode is None:
        return _overlap(label, *seen) is not None
    seen_of_episode = max(seen[0], episode[0]), min(seen[1], episode[1])
    return _overlap(label, *seen_of_episode) == _overlap(label, *episode)


def _with_verdicts(standing: list[Label], at_robot: list[Label]) -> list[Label]:
    """An imported failure knows its onset, so it stays if the engineer says nothing against it."""
    failures = [label for label in standing if is_failure(label) and label.start_ns is not None]
    dropped = set(filter(_says_none, standing) if any(map(is_failure, at_robot)) else ())
    for verdict in (label for label in at_robot if label.kind == VERDICT):
        start_ns, end_ns = times_of(verdict)
        first_ns, last_ns = start_ns - SAME_FAILURE_NS, end_ns + SAME_FAILURE_NS
        rivals = {label for label in failures if first_ns <= times_of(label)[0] <= last_ns}
        for own in filter(is_failure, clip(at_robot, start_ns, end_ns)):
            imported = {rival for rival in rivals if rival.source == "import"}
            if agreeing := {
                rival for rival in imported if own.value in (rival.value, UNKNOWN_CAUSE)
            }:
                dropped.add(own)
                rivals -= agreeing
        dropped |= rivals
    return [label for label in (*standing, *at_robot) if label not in dropped]


def _without_repeated_guesses(labels: list[Label]) -> list[Label]:
    """Where an export brings what a step or a rule said of a kind, that does not speak again."""

    def kind_and_maker(label: Label) -> tuple[str, str]:
        return label.kind, label.version.partition(" ")[0]

    if not (said := {kind_and_maker(own) for own in labels if own.version.endswith(EXPORTED)}):
        return labels
    return [
        label
        for label in labels
        if label.version.endswith(EXPORTED) or kind_and_maker(label) not in said
    ]


def _without_refuted(labels: list[Label]) -> list[Label]:
    """A `failure: none` is refuted by a rule that saw something in its source's blind spot."""
    blind_spots = {_blind_spot(label) for label in labels if _says_none(label)}
    refuted = {
        is_hidden
        for is_hidden in filter(None, blind_spots)
        if any(label.source == "rule" and is_hidden(label) for label in labels)
    }
    if not refuted:
        return labels
    return [label for label in labels if not (_says_none(label) and _blind_spot(label) in refuted)]


def _blind_spot(says_none: Label) -> Callable[[Label], bool] | None:
    """What the source of a `failure: none` cannot have seen. A person has no blind spot.

    The labeller knows only the failures that it was shown, and a log's own flags say nothing of
    the controller's stops.
    """
    if says_none.source == "model":
        return _is_sure_failure
    return _is_stop if (says_none.source, says_none.version) == ("import", BY_FLAGS) else None


def _says_none(label: Label) -> bool:
    return label.kind == "failure" and label.value == NO_FAILURE


def _is_sure_failure(label: Label) -> bool:
    return is_failure(label) and label.confidence >= SURE


def _is_stop(label: Label) -> bool:
    return label.value in STOP_CAUSES
