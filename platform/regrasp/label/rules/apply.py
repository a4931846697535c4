"""The table of rules, and their application to a log."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from regrasp.core.records import Label, Log
from regrasp.core.series import Span
from regrasp.label.rules import actions, grasping, limits, outcomes, states, teleop
from regrasp.label.rules.evidence import Evidence
from regrasp.profile.schema import Profile

VERSION = "1"

RULES: dict[str, Callable[[Evidence], Iterable[Label]]] = {
    "contact": grasping.contact,
    "slip": grasping.slip,
    "failure": outcomes.failure,
    "outcome": outcomes.outcome,
    "state": states.phases,
    "action": actions.actions,
    "safety": limits.violations,
    "teleop": teleop.flaws,
}


def apply_rules(log: Log, episodes: Sequence[Span], profile: Profile) -> list[Label]:
    """What the rules say of a log whose episodes are the given spans. They may look ahead."""
    evidence = Evidence(log, list(episodes), profile)
    return [
        replace(label, source="rule", version=VERSION)
        for name, rule in RULES.items()
        if name in profile.rules.use
        for label in rule(evidence)
    ]
