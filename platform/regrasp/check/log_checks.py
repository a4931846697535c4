"""Check one log, and measure what the checks across logs need to know of it."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from regrasp.check.after_failure import downgrade_outages_after_failure
from regrasp.check.figures import measure
from regrasp.check.findings import check_samples
from regrasp.check.log import CheckedLog
from regrasp.core.records import Episode, Finding, Label, Log
from regrasp.profile.schema import Profile

MOST_ALIKE = 8
"""Further findings of one kind and severity in a stream are merged into one."""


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
        findings = dict.fromkeys(check_samples(checked))
        figures = measure(checked)
    return LogCheckResult(
        tuple(_condense(downgrade_outages_after_failure(findings, checked), episodes)), figures
    )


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
        alike.sort(key=lambda finding: _start(finding) - _end(finding))
        yield from sorted(alike[:MOST_ALIKE], key=_start)
        if rest := alike[MOST_ALIKE:]:
            yield _merge(rest)


def _merge(findings: list[Finding]) -> Finding:
    longest, *others = findings
    if not others:
        return longest
    return replace(
        longest,
        message=f"{len(findings)} more of this kind in this span. The longest: {longest.message}",
        start_ns=min(map(_start, findings)),
        end_ns=max(map(_end, findings)),
    )


def _start(finding: Finding) -> int:
    return finding.start_ns or 0


def _end(finding: Finding) -> int:
    return finding.end_ns or 0
