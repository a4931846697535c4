"""The table of rules, and their application to a log."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from regrasp.labels.rules import grasping
from regrasp.labels.rules.evidence import Evidence
from regrasp.profile.rules import RuleSettings
from regrasp.records import Label, Log

VERSION = "1"

RULES: dict[str, Callable[[Evidence], Iterable[Label]]] = {
    "contact": grasping.contact,
    "slip": grasping.slip,
    "outcome": grasping.outcome,
}


def apply_rules(
    log: Log, episodes: Sequence[tuple[int, int]], settings: RuleSettings
) -> list[Label]:
    """What the rules say of a log whose episodes are the given spans. They may look ahead."""
    evidence = Evidence(log, list(episodes), settings)
    return [
        replace(label, source="rule", version=VERSION)
        for name, rule in RULES.items()
        if name in settings.use
        for label in rule(evidence)
    ]
