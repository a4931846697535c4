"""Labels that cannot all be true."""

from collections.abc import Iterator, Sequence
from operator import attrgetter

from regrasp.check.log import CheckedLog
from regrasp.core.labels import precedence
from regrasp.core.labels.kinds import ALARM, NO_FAILURE, is_at_robot, is_failure
from regrasp.core.labels.precedence import BY_PEOPLE, RANK, REVIEWED_KINDS, clip, in_force
from regrasp.core.records import Finding, Label, Severity, group_by, times_of
from regrasp.core.series import Span, overlaps
from regrasp.core.units import NS_PER_S

EDGE_SLACK_NS = NS_PER_S // 2
OVERLAP_SLACK_NS = NS_PER_S // 10
SAME_EVENT_NS = NS_PER_S
ONE_AT_A_TIME = ("phase", "failure", "recovery", "outcome")
ONE_FOR_A_LOG = ("group", "split")
SOURCE = attrgetter("source")


def find_label_conflicts(checked: CheckedLog) -> Iterator[Finding]:
    """Labels outside the log, overlaps and contradictions, within a source and between sources."""
    labels, (start_ns, end_ns) = checked.labels, checked.work_ns
    standing = set(in_force(labels))
    stated = [label for label in labels if label.source in BY_PEOPLE and label in standing]
    reviews = [label for label in labels if label.source == "review" and not is_at_robot(label)]
    if all(clip(reviews, *episode.span_ns) for episode in checked.episodes):
        # Reviews cover every episode, so they also replace imports that lie outside the log.
        stated = [own for own in stated if own.source == "review" or own.kind not in REVIEWED_KINDS]
    yield from _out_of_span(stated, start_ns, end_ns)
    # Two causes without times may well have followed each other.
    placed = [label for label in stated if label.kind != "failure" or label.start_ns is not None]
    yield from _overlaps(clip(placed, start_ns, end_ns))
    yield from _contradictions(stated, start_ns, end_ns)
    inside = clip(list(standing), start_ns, end_ns)
    yield from _recoveries_without_failure(inside)
    # What a person says of one episode overrules nothing in another.
    spans = [episode.span_ns for episode in checked.episodes]
    held = {label for own in precedence.labels_of_episodes(labels, spans) for label in own}
    overruled = [label for label in labels if label not in held]
    yield from _disagreements(overruled, inside, start_ns, end_ns)


def _conflict(severity: Severity, message: str, span: Span, value: float) -> Finding:
    return Finding("label_conflict", severity, message, None, *span, value)


def _name(label: Label) -> str:
    return f'{label.kind} "{label.value}"'


def _out_of_span(labels: Sequence[Label], log_start_ns: int, log_end_ns: int) -> Iterator[Finding]:
    """A failure that misses its log would be learned as a run without one, so that is an error."""
    for label in labels:
        start_ns = log_start_ns if label.start_ns is None else label.start_ns
        end_ns = max(log_end_ns, start_ns) if label.end_ns is None else label.end_ns
        beyond_ns = max(log_start_ns - start_ns, end_ns - log_end_ns)
        misses = start_ns > log_end_ns or end_ns < log_start_ns
        if end_ns < start_ns:
            message = f"The {_name(label)} ends before it starts. Swap its times."
            severity: Severity = "error" if is_failure(label) else "warning"
            yield _conflict(severity, message, (end_ns, start_ns), (start_ns - end_ns) / NS_PER_S)
        elif misses or beyond_ns > EDGE_SLACK_NS:
            message = (
                f"The {_name(label)} reaches {beyond_ns / NS_PER_S:.4g} s outside the log. Its "
                "times must be on the log's own clock: look at their origin and time zone."
            )
            severity = "error" if misses and is_failure(label) else "warning"
            span = min(start_ns, log_end_ns), max(end_ns, log_start_ns)
            yield _conflict(severity, message, span, beyond_ns / NS_PER_S)


def _overlaps(labels: Sequence[Label]) -> Iterator[Finding]:
    """Of labels in order, those that start before the previous one of their kind has ended."""
    latest: dict[str, Label] = {}
    for label in labels:
        if label.kind not in ONE_AT_A_TIME or label.value == NO_FAILURE:
            continue
        earlier = latest.get(label.kind)
        start_ns, end_ns = times_of(label)
        if earlier is None or end_ns >= times_of(earlier)[1]:
            latest[label.kind] = label
        if earlier is None:
            continue
        shared_ns = min(end_ns, times_of(earlier)[1]) - start_ns
        together = start_ns == times_of(earlier)[0]
        if shared_ns > OVERLAP_SLACK_NS or (together and label.kind != "phase"):
            contradicts = label.value != earlier.value
            is_decisive = label.kind == "outcome" or (together and label.kind == "failure")
            severity: Severity = "error" if contradicts and is_decisive else "warning"
            advice = "Keep the one that is true." if contradicts else "Join them, or delete one."
            message = f"The {_name(earlier)} and the {_name(label)} cover the same time. {advice}"
            span = start_ns, start_ns + shared_ns
            yield _conflict(severity, message, span, shared_ns / NS_PER_S)


def _contradictions(labels: Sequence[Label], start_ns: int, end_ns: int) -> Iterator[Finding]:
    untimed = [label for label in labels if label.start_ns is None]
    for kind in ONE_FOR_A_LOG:
        values = sorted({label.value for label in untimed if label.kind == kind})
        if len(values) > 1:
            message = f"The log has more than one {kind}: {', '.join(values)}. Keep one."
            yield _conflict("warning", message, (start_ns, end_ns), len(values))
    inside = clip(labels, start_ns, end_ns)
    recoveries = (label for label in inside if label.kind == "recovery")
    recovered_ns = max((times_of(recovery)[1] for recovery in recoveries), default=None)
    outcomes = (label for label in inside if label.kind == "outcome")
    successes = [times_of(outcome) for outcome in outcomes if outcome.value == "success"]
    for failure in filter(is_failure, inside):
        onset_ns = times_of(failure)[0]
        is_recovered = recovered_ns is not None and recovered_ns >= onset_ns
        if not is_recovered and any(first <= onset_ns <= last for first, last in successes):
            message = (
                f"The outcome is success, though no recovery follows the {_name(failure)}. "
                "Label the recovery, or correct the outcome."
            )
            yield _conflict("warning", message, times_of(failure), 1)


def _recoveries_without_failure(labels: Sequence[Label]) -> Iterator[Finding]:
    """In service, a recovery may answer a false alarm, or one that nobody has judged."""
    reasons = (label for label in labels if is_failure(label) or label.kind == ALARM)
    first_ns = min((times_of(label)[0] for label in reasons), default=None)
    for label in labels:
        if label.kind != "recovery" or label.value == NO_FAILURE:
            continue
        span = start_ns, end_ns = times_of(label)
        if first_ns is None or first_ns > max(end_ns, start_ns + SAME_EVENT_NS):
            message = (
                f"No failure comes before the {_name(label)}. Label the failure that it answers, "
                "or delete it if it answered a false alarm."
            )
            yield _conflict("warning", message, span, (end_ns - start_ns) / NS_PER_S)


def _disagreements(
    labels: Sequence[Label], standing: Sequence[Label], start_ns: int, end_ns: int
) -> Iterator[Finding]:
    """Overruled failures and outcomes. A rule's or model's is only `info`."""
    trusted = group_by(standing, attrgetter("kind"))
    winners = {kind: max(map(SOURCE, own), key=RANK.__getitem__) for kind, own in trusted.items()}
    for label in clip(labels, start_ns, end_ns):
        winner = winners.get(label.kind, label.source)
        is_overruled = RANK[winner] > RANK[label.source] and label.value != NO_FAILURE
        if label.kind not in ("failure", "outcome") or not is_overruled:
            continue
        span = times_of(label)
        around = [(span[0] - SAME_EVENT_NS, span[1] + SAME_EVENT_NS)]
        said = {other.value for other in trusted[label.kind] if overlaps(times_of(other), around)}
        # Rules have their own names for causes, so to them any failure at that time is agreement.
        is_rules_failure = (label.source, label.kind) == ("rule", "failure")
        if label.value not in said and not (is_rules_failure and said - {NO_FAILURE}):
            message = (
                f"The {label.source} says {_name(label)}, and the {winner}, which holds, says "
                f"{', '.join(sorted(said)) or NO_FAILURE}. Look at the episode."
            )
            severity: Severity = "warning" if label.source in BY_PEOPLE else "info"
            yield _conflict(severity, message, span, label.confidence)
