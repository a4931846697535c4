"""How much an episode's labels need a person's look."""

from collections.abc import Sequence

from regrasp.records import Label

DECISIVE_KINDS = ("failure", "outcome")
TRUST_IN_RULES = 0.5
"""A rule's confidence is of what it saw. It cannot tell what it missed."""


def is_human(label: Label) -> bool:
    return label.source in ("import", "review")


def doubt_of(labels: Sequence[Label]) -> float:
    """The chance that the labels are wrong about whether and how it failed. 1 if they say nothing."""
    if any(is_human(each) and each.kind == "phase" for each in labels):
        return 0.0
    chances = [
        each.confidence * (TRUST_IN_RULES if each.source == "rule" else 1)
        for each in labels
        if each.kind in DECISIVE_KINDS
    ]
    return 1 - min(chances, default=0.0)
