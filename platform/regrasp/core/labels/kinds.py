"""The kinds of label, and the values that have a fixed meaning."""

from collections.abc import Iterable

from regrasp.core.records import Label

NO_FAILURE = "none"
UNKNOWN_CAUSE = "unknown"
STOP_CAUSES = PROTECTIVE_STOP, EMERGENCY_STOP = "protective_stop", "emergency_stop"
BY_FLAGS = "flags"
"""The version of a `failure: none` that says no more than that a log's own flags stayed off."""
EXPORTED = " (exported)"
"""It ends the version of a guess that came with an export, and was made from the raw logs."""
KEEPS_PHASES = "(keeps phases)"
"""It ends the version of a review that was shown no phases and gave none, so it overrules none."""
CLIP, ALARM, VERDICT, TAKEOVER = SERVICE_KINDS = "clip", "alarm", "verdict", "takeover"
"""Why a node kept a log, its model's alarms, an engineer's word on those, an operator's control."""
OPERATOR = "operator"
IN_JOURNAL = "journal"
"""The version of what a node reported as a fact, such as a recovery that the controller made."""
IN_CLIPS_COLUMN = "column of a clip"
"""The version of a failure that a clip's own flag states. It says nothing of the other alarms."""
NODES_JOURNAL = "the node's journal"
AT_THE_ROBOT = "(at the robot)"
"""It ends the version of a verdict, which speaks of one incident and not of a whole episode."""
EVENT_KINDS = ("failure", "phase", "recovery", "recovery_outcome")
WOULD_WORK, WOULD_FAIL, WOULD_HARM = COUNTERFACTUALS = "would_work", "would_fail", "would_harm"
"""What a simulator found when it began the recovery of the label's value at the label's instant."""
KNOWN_KINDS = (*EVENT_KINDS, *COUNTERFACTUALS, "outcome", "group", "split", "note")
USUAL_WORDS = {
    "phase": "approach reach grasp lift transport place insert weld press idle abort",
    "failure": "slip drop missed_grasp collision jam obstacle fall other",
    "severity": "minor major critical",
    "recovery": "retry regrasp grip_harder slow_down reverse stop call_for_help",
    "recovery_outcome": "success failure",
    "outcome": "success failure",
}
"""What reviewers are offered for a kind that has no vocabulary in the profile."""


def is_failure(label: Label) -> bool:
    """`failure: none` says that there was none."""
    return label.kind == "failure" and label.value != NO_FAILURE


def is_at_robot(label: Label) -> bool:
    return label.source == "review" and label.version.endswith(AT_THE_ROBOT)


def speaks_of_its_span_alone(label: Label) -> bool:
    return label.version == IN_CLIPS_COLUMN or is_at_robot(label)


def is_takeover(label: Label) -> bool:
    return (label.kind, label.value) == (TAKEOVER, OPERATOR)


def is_of_clip(labels: Iterable[Label]) -> bool:
    """Whether these are the labels of an episode that a node recorded."""
    return any((label.kind, label.version) == (CLIP, IN_JOURNAL) for label in labels)
