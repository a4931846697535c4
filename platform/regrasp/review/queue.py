"""Active learning by uncertainty sampling: which episodes most need a person's review."""

from collections.abc import Collection, Mapping, Sequence

from regrasp.core.labels.precedence import BY_PEOPLE
from regrasp.core.labels.verdict import verdict_of
from regrasp.core.records import Episode, Label

DECISIVE_KINDS = ("failure", "outcome")
TRUST_IN_RULES = 0.5
"""Discounts a rule's confidence, which covers what it saw and not what it missed."""


def doubt_of(labels: Sequence[Label]) -> float:
    """The chance that the labels are wrong about whether and how it failed. 1 if there are none."""
    by_people = [label for label in verdict_of(labels) if label.source in BY_PEOPLE]
    by_model = [
        label for label in labels if label.source == "model" and label.kind in DECISIVE_KINDS
    ]
    chances = [label.confidence for label in by_people or by_model] or [
        TRUST_IN_RULES * label.confidence for label in labels if label.kind in DECISIVE_KINDS
    ]
    return 1 - min(chances, default=0.0)


def in_order(
    episodes: Sequence[Episode], labels: Mapping[str, Sequence[Label]], disputed: Collection[str]
) -> list[Episode]:
    """Disputes first, then by doubt. Ties alternate between groups, so a few cover every day."""
    turns: dict[str, int] = {}
    ranked = []
    for episode in sorted(episodes, key=lambda episode: episode.episode_id):
        turns[episode.group] = turns.get(episode.group, 0) + 1
        doubt = doubt_of(labels[episode.episode_id])
        ranked.append(((episode.episode_id not in disputed, -doubt, turns[episode.group]), episode))
    return [episode for _, episode in sorted(ranked, key=lambda pair: pair[0])]
