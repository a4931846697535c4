"""Keep the episodes whose sensors fail only after the attempt has failed.

A hard collision may knock a force sensor out for seconds. Quarantine for that would leave the
dataset without its worst failures, though all that leads up to them is sound.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from regrasp.check.log import CheckedLog
from regrasp.core.labels.kinds import NO_FAILURE
from regrasp.core.labels.precedence import BY_PEOPLE, labels_of_episode
from regrasp.core.records import Finding, Label

OUTAGES = ("blank_frames", "frozen", "gap", "saturation")


def downgrade_outages_after_failure(
    findings: Iterable[Finding], checked: CheckedLog
) -> Iterator[Finding]:
    """The findings, with outages that follow an episode's last failure lowered to warnings."""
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
    touched = [
        episode
        for episode in checked.episodes
        if episode.start_ns <= end_ns and start_ns <= episode.end_ns
    ]
    if len(touched) != 1:
        return None
    [episode] = touched
    labels = labels_of_episode(checked.labels, episode.start_ns, episode.end_ns)
    kinds = ("failure",) if finding.kind == "blank_frames" else ("failure", "recovery")
    events = [label for label in labels if label.kind in kinds and label.value != NO_FAILURE]
    if not events:
        return None
    last = events[-1]
    # A rule's failure may be the outage itself, and one without a time says nothing of the order.
    is_known = last.kind == "failure" and last.source in BY_PEOPLE
    return last if is_known and episode.start_ns < (last.start_ns or 0) <= start_ns else None
