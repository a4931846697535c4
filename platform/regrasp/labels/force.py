"""Which labels are in force, when several sources speak of the same thing."""

from collections.abc import Sequence
from dataclasses import replace

from regrasp.labels.words import NO_FAILURE
from regrasp.records import Label, LabelSource

RANK: dict[LabelSource, int] = {"rule": 0, "model": 1, "import": 2, "review": 3}

# Whoever marks these has watched the log, so marking no failure says that there was none.
KINDS_THAT_RULE_OUT_FAILURE = ("phase", "outcome")


def in_force(labels: Sequence[Label]) -> list[Label]:
    """Of one log's labels, for each kind those of the most trusted source that speaks of it."""
    best: dict[str, int] = {}
    for label in labels:
        spoken_of = [label.kind]
        if label.kind in KINDS_THAT_RULE_OUT_FAILURE:
            spoken_of.append("failure")
        for kind in spoken_of:
            best[kind] = max(best.get(kind, 0), RANK[label.source])
    return [label for label in labels if RANK[label.source] == best[label.kind]]


def labels_of_episode(labels: Sequence[Label], start_ns: int, end_ns: int) -> tuple[Label, ...]:
    """Of one log's labels, those in force that touch an episode, cut to its span and in order.

    `failure: none` for a whole log speaks only for those of its episodes that have no failure.
    """
    standing = in_force(labels)
    failures = [each for each in standing if each.kind == "failure" and each.value != NO_FAILURE]
    if clip(failures, start_ns, end_ns):
        nothing_failed = ("failure", NO_FAILURE, None)
        standing = [
            each for each in standing if (each.kind, each.value, each.start_ns) != nothing_failed
        ]
    return clip(standing, start_ns, end_ns)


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
