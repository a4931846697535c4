"""Labels that cannot all be true."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from regrasp.check.log import CheckedLog
from regrasp.core.labels.kinds import NO_FAILURE
from regrasp.core.labels.precedence import (
    BY_PEOPLE,
    RANK,
    REVIEWED_KINDS,
    clip,
    in_force,
    labels_of_episodes,
)
from regrasp.core.records import Finding, Label, LabelSource, Severity
from regrasp.core.units import NS_PER_S

EDGE_SLACK_NS = NS_PER_S // 2
OVERLAP_SLACK_NS = NS_PER_S // 10
SAME_EVENT_NS = NS_PER_S
ONE_AT_A_TIME = ("phase", "failure", "recovery", "outcome")
ONE_FOR_A_LOG = ("group", "split")


def find_label_conflicts(checked: CheckedLog) -> Iterator[Finding]:
    """Labels outside the log, overlaps and contradictions, within a source and between sources."""
    labels, (start_ns, end_ns) = checked.labels, checked.log.span_ns
    standing = set(in_force(labels))
    stated = [label for label in labels if label.source in BY_PEOPLE and label in standing]
    reviews = [label for label in labels if label.source == "review"]
    if all(clip(reviews, episode.start_ns, episode.end_ns) for episode in checked.episodes):
        # Reviews cover every episode, so they also replace imports that lie outside the log.
        stated = [
            label
            for label in stated
            if label.source == "review" or label.kind not in REVIEWED_KINDS
        ]
    yield from _out_of_span(stated, start_ns, end_ns)
    # Two causes without times may well have followed each other.
    placed = [label for label in stated if label.kind != "failure" or label.start_ns is not None]
    yield from _overlaps(clip(placed, start_ns, end_ns))
    yield from _contradictions(stated, start_ns, end_ns)
    inside = clip(list(standing), start_ns, end_ns)
    yield from _recoveries_without_failure(inside)
    # What a person says of one episode overrules nothing in another.
    spans = [(episode.start_ns, episode.end_ns) for episode in checked.episodes]
    held = {label for own in labels_of_episodes(labels, spans) for label in own}
    overruled = [label for label in labels if label not in held]
    yield from _disagreements(overruled, inside, start_ns, end_ns)


def _conflict(
    severity: Severity, message: str, start_ns: int, end_ns: int, value: float
) -> Finding:
    return Finding("label_conflict", severity, message, None, start_ns, end_ns, value)


def _span(label: Label) -> tuple[int, int]:
    """The times of a label that has been clipped, and so has both."""
    return label.start_ns or 0, label.end_ns or 0


def _name(label: Label) -> str:
    return f'{label.kind} "{label.value}"'


def _out_of_span(labels: Sequence[Label], log_start_ns: int, log_end_ns: int) -> Iterator[Finding]:
    """A failure that misses its log would be learned as a run without one, so that is an error."""
    for label in labels:
        start_ns = log_start_ns if label.start_ns is None else label.start_ns
        end_ns = max(log_end_ns, start_ns) if label.end_ns is None else label.end_ns
        beyond_ns = max(log_start_ns - start_ns, end_ns - log_end_ns)
        misses = start_ns > log_end_ns or end_ns < log_start_ns
        is_failure = label.kind == "failure" and label.value != NO_FAILURE
        if end_ns < start_ns:
            message = f"The {_name(label)} ends before it starts. Swap its times."
            severity: Severity = "error" if is_failure else "warning"
            yield _conflict(severity, message, end_ns, start_ns, (start_ns - end_ns) / NS_PER_S)
        elif misses or beyond_ns > EDGE_SLACK_NS:
            message = (
                f"The {_name(label)} reaches {beyond_ns / NS_PER_S:.4g} s outside the log. Its "
                "times must be on the log's own clock: look at their origin and time zone."
            )
            severity = "error" if misses and is_failure else "warning"
            span = min(start_ns, log_end_ns), max(end_ns, log_start_ns)
            yield _conflict(severity, message, *span, beyond_ns / NS_PER_S)


def _overlaps(labels: Sequence[Label]) -> Iterator[Finding]:
    """Of labels in order, those that start before the one of their kind before has ended."""
    latest: dict[str, Label] = {}
    for label in labels:
        if label.kind not in ONE_AT_A_TIME or label.value == NO_FAILURE:
            continue
        earlier = latest.get(label.kind)
        start_ns, end_ns = _span(label)
        if earlier is None or end_ns >= _span(earlier)[1]:
            latest[label.kind] = label
        if earlier is None:
            continue
        shared_ns = min(end_ns, _span(earlier)[1]) - start_ns
        together = start_ns == _span(earlier)[0]
        if shared_ns > OVERLAP_SLACK_NS or (together and label.kind != "phase"):
            contradicts = label.value != earlier.value
            spoils = contradicts and (
                label.kind == "outcome" or (together and label.kind == "failure")
            )
            advice = "Keep the one that is true." if contradicts else "Join them, or delete one."
            message = f"The {_name(earlier)} and the {_name(label)} cover the same time. {advice}"
            span = start_ns, start_ns + shared_ns
            yield _conflict("error" if spoils else "warning", message, *span, shared_ns / NS_PER_S)


def _contradictions(labels: Sequence[Label], start_ns: int, end_ns: int) -> Iterator[Finding]:
    for kind in ONE_FOR_A_LOG:
        values = sorted(
            {label.value for label in labels if label.kind == kind and label.start_ns is None}
        )
        if len(values) > 1:
            message = f"The log has more than one {kind}: {', '.join(values)}. Keep one."
            yield _conflict("warning", message, start_ns, end_ns, len(values))
    inside = clip(labels, start_ns, end_ns)
    failures = _failures(inside)
    recovered_ns = max(
        (_span(label)[1] for label in inside if label.kind == "recovery"), default=None
    )
    successes = [
        _span(label) for label in inside if (label.kind, label.value) == ("outcome", "success")
    ]
    for failure in failures:
        onset_ns = _span(failure)[0]
        is_recovered = recovered_ns is not None and recovered_ns >= onset_ns
        if not is_recovered and any(first <= onset_ns <= last for first, last in successes):
            message = (
                f"The outcome is success, though no recovery follows the {_name(failure)}. "
                "Label the recovery, or correct the outcome."
            )
            yield _conflict("warning", message, *_span(failure), 1)


def _failures(labels: Sequence[Label]) -> list[Label]:
    return [label for label in labels if label.kind == "failure" and label.value != NO_FAILURE]


def _recoveries_without_failure(labels: Sequence[Label]) -> Iterator[Finding]:
    first_ns = min((_span(failure)[0] for failure in _failures(labels)), default=None)
    for label in labels:
        if label.kind != "recovery" or label.value == NO_FAILURE:
            continue
        start_ns, end_ns = _span(label)
        if first_ns is None or first_ns > max(end_ns, start_ns + SAME_EVENT_NS):
            message = (
                f"No failure comes before the {_name(label)}. Label the failure that it answers, "
                "or delete it if it answered a false alarm."
            )
            yield _conflict("warning", message, start_ns, end_ns, (end_ns - start_ns) / NS_PER_S)


def _disagreements(
    labels: Sequence[Label], standing: Sequence[Label], start_ns: int, end_ns: int
) -> Iterator[Finding]:
    """Overruled failures and outcomes. A rule's or model's is only `info`."""
    trusted: dict[str, list[Label]] = defaultdict(list)
    ranks: dict[str, LabelSource] = {}
    for label in sorted(standing, key=lambda label: RANK[label.source]):
        trusted[label.kind].append(label)
        ranks[label.kind] = label.source
    for label in clip(labels, start_ns, end_ns):
        winner = ranks.get(label.kind, label.source)
        is_overruled = RANK[winner] > RANK[label.source] and label.value != NO_FAILURE
        if label.kind not in ("failure", "outcome") or not is_overruled:
            continue
        first_ns, last_ns = _span(label)
        said = {
            other.value
            for other in trusted[label.kind]
            if _span(other)[0] <= last_ns + SAME_EVENT_NS
            and _span(other)[1] >= first_ns - SAME_EVENT_NS
        }
        is_guess = label.source not in BY_PEOPLE
        # Rules have their own names for causes, so to them any failure at that time is agreement.
        agrees = label.value in said or (
            label.source == "rule" and label.kind == "failure" and said - {NO_FAILURE}
        )
        if not agrees:
            message = (
                f"The {label.source} says {_name(label)}, and the {winner}, which holds, says "
                f"{', '.join(sorted(said)) or NO_FAILURE}. Look at the episode."
            )
            yield _conflict(
                "info" if is_guess else "warning", message, first_ns, last_ns, label.confidence
            )
