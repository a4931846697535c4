"""Check one log, and measure what the checks across logs need to know of it."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from regrasp.check.aftermath import excuse_aftermath
from regrasp.check.figures import measure
from regrasp.check.per_log.calibration import find_calibration_faults
from regrasp.check.per_log.frames import find_blank_frames, find_frozen_frames
from regrasp.check.per_log.frozen import find_frozen
from regrasp.check.per_log.gaps import find_gaps
from regrasp.check.per_log.labels import find_label_conflicts
from regrasp.check.per_log.lost_frames import find_lost_frames
from regrasp.check.per_log.non_finite import find_non_finite
from regrasp.check.per_log.repeats import find_duplicate_times
from regrasp.check.per_log.rotations import find_unnormalised_rotations
from regrasp.check.per_log.saturation import find_saturation
from regrasp.check.per_log.tf_tree import find_broken_trees
from regrasp.check.per_log.units import find_unit_mismatches
from regrasp.check.subject import Subject
from regrasp.core.records import Episode, Finding, Label, Log
from regrasp.profile.schema import Profile

CHECKS: tuple[Callable[[Subject], Iterable[Finding]], ...] = (
    find_gaps,
    find_duplicate_times,
    find_non_finite,
    find_frozen,
    find_saturation,
    find_unit_mismatches,
    find_unnormalised_rotations,
    find_broken_trees,
    find_calibration_faults,
    find_blank_frames,
    find_frozen_frames,
    find_lost_frames,
    find_label_conflicts,
)
MOST_ALIKE = 8
"""Further findings of one kind and severity in a stream are summed up in one."""


@dataclass(frozen=True)
class LogCheck:
    """A log's defects, and its rows of `figures.FIGURES`."""

    findings: tuple[Finding, ...]
    figures: pa.Table


def check_log(
    log: Log, episodes: Sequence[Episode], labels: Sequence[Label], profile: Profile
) -> LogCheck:
    """Run every check on a log. `labels` are those of every source, before precedence."""
    subject = Subject(profile.assign_roles(log), episodes, labels, profile)
    # Damaged values overflow or divide by zero. They are findings, and need no second warning.
    with np.errstate(all="ignore"):
        findings = dict.fromkeys(finding for check in CHECKS for finding in check(subject))
        figures = measure(subject)
    return LogCheck(tuple(_condense(excuse_aftermath(findings, subject), episodes)), figures)


def _condense(findings: Iterable[Finding], episodes: Sequence[Episode]) -> Iterator[Finding]:
    """Errors are summed up for each episode apart, so that no sound one between is quarantined."""
    starts_ns = sorted(episode.start_ns for episode in episodes)
    groups: dict[tuple[object, ...], list[Finding]] = defaultdict(list)
    for finding in findings:
        if finding.start_ns is None:
            yield finding
            continue
        episode = bisect_right(starts_ns, finding.start_ns) if finding.severity == "error" else None
        groups[finding.kind, finding.stream, finding.severity, episode].append(finding)
    for alike in groups.values():
        alike.sort(key=lambda finding: _start(finding) - _end(finding))
        yield from sorted(alike[:MOST_ALIKE], key=_start)
        if rest := alike[MOST_ALIKE:]:
            yield _sum_up(rest)


def _sum_up(findings: list[Finding]) -> Finding:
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
