"""The table of rules, and their application to a log."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from regrasp.labels.rules import actions, grasping, limits, states, story, teleop
from regrasp.labels.rules.evidence import Evidence
from regrasp.profile.schema import Profile
from regrasp.records import Label, Log
from regrasp.series import Span

VERSION = "1"

RULES: dict[str, Callable[[Evidence], Iterable[Label]]] = {
    "contact": grasping.contact,
    "slip": grasping.slip,
    "failure": story.failure,
    "outcome": story.outcome,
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
