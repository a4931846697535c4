"""Check one log, and measure what the checks across logs need to know of it."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from operator import sub

import numpy as np
import pyarrow as pa

from regrasp.check.figures import measure
from regrasp.check.findings import run_checks
from regrasp.check.log import CheckedLog
from regrasp.core.labels.kinds import NO_FAILURE
from regrasp.core.labels.precedence import BY_PEOPLE, labels_of_episode
from regrasp.core.records import Episode, Finding, Label, Log, times_of
from regrasp.core.series import overlaps
from regrasp.profile.schema import Profile

MOST_ALIKE = 8
"""Further findings of one kind and severity in a stream are merged into one."""

OUTAGES = ("blank_frames", "frozen", "gap", "saturation")


@dataclass(frozen=True)
class LogCheckResult:
    """A log's defects, and its rows of `figures.FIGURES`."""

    findings: tuple[Finding, ...]
    figures: pa.Table


def check_log(
    log: Log, episodes: Sequence[Episode], labels: Sequence[Label], profile: Profile
) -> LogCheckResult:
    """Run every check on a log. `labels` are those of every source, before precedence."""
    checked = CheckedLog(profile.assign_roles(log), episodes, labels, profile)
    # Damaged values overflow or divide by zero. They are findings, and need no second warning.
    with np.errstate(all="ignore"):
        findings = dict.fromkeys(run_checks(checked))
        figures = measure(checked)
    condensed = _condense(_downgrade_outages(findings, checked), episodes)
    return LogCheckResult(tuple(condensed), figures)


def _condense(findings: Iterable[Finding], episodes: Sequence[Episode]) -> Iterator[Finding]:
    """Errors are merged within one episode only, so that no sound episode is quarantined."""
    starts_ns = sorted(episode.start_ns for episode in episodes)
    groups: dict[tuple[object, ...], list[Finding]] = defaultdict(list)
    for finding in findings:
        if finding.start_ns is None or finding.end_ns is None:
            yield finding
            continue
        episode = bisect_right(starts_ns, finding.start_ns) if finding.severity == "error" else None
        groups[finding.kind, finding.stream, finding.severity, episode].append(finding)
    for alike in groups.values():
        alike.sort(key=lambda finding: sub(*times_of(finding)))  # the longest first
        yield from sorted(alike[:MOST_ALIKE], key=lambda finding: finding.start_ns or 0)
        if rest := alike[MOST_ALIKE:]:
            yield _merge(rest)


def _merge(findings: list[Finding]) -> Finding:
    longest, *others = findings
    if not others:
        return longest
    starts_ns, ends_ns = zip(*map(times_of, findings), strict=True)
    message = f"{len(findings)} more of this kind in this span. The longest: {longest.message}"
    return replace(longest, message=message, start_ns=min(starts_ns), end_ns=max(ends_ns))


def _downgrade_outages(findings: Iterable[Finding], checked: CheckedLog) -> Iterator[Finding]:
    """The findings, with outages that follow an episode's last failure lowered to warnings.

    A hard collision may knock a force sensor out for seconds. Quarantine for that would leave the
    dataset without its worst failures, though all that leads up to them is sound.
    """
    for finding in findings:
        is_outage = finding.severity == "error" and finding.kind in OUTAGES
        if is_outage and (failure := _failure_before(finding, checked)):
            reason = f'The episode is kept, as this follows its failure "{failure.value}".'
            yield replace(finding, severity="warning", message=f"{finding.message} {reason}")
        else:
            yield finding


def _failure_before(finding: Finding, checked: CheckedLog) -> Label | None:
    """The episode's last failure, if it precedes the finding and no recovery follows it.

    Blank frames may precede a recovery: that can be learned without the camera of a fallen robot.
    """
    start_ns, end_ns = finding.start_ns, finding.end_ns
    if start_ns is None or end_ns is None:
        return None
    span = start_ns, end_ns
    touched = [episode for episode in checked.episodes if overlaps(span, [episode.span_ns])]
    if len(touched) != 1:
        return None
    [episode] = touched
    labels = labels_of_episode(checked.labels, *episode.span_ns)
    kinds = ("failure",) if finding.kind == "blank_frames" else ("failure", "recovery")
    events = [label for label in labels if label.kind in kinds and label.value != NO_FAILURE]
    if not events:
        return None
    last = events[-1]
    # A rule's failure may be the outage itself, and one without a time says nothing of the order.
    is_known = last.kind == "failure" and last.source in BY_PEOPLE
    return last if is_known and episode.start_ns < (last.start_ns or 0) <= start_ns else None
