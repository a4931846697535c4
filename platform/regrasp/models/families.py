"""The built-in families. A new one is a module, and a line here."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from regrasp.models import linear, novelty, temporal, trees
from regrasp.models.family import Fitted, Scorer, TrainingSet
from regrasp.models.network import family as network
from regrasp.models.segments import LabelReading
from regrasp.profile.model import FamilyName


@dataclass(frozen=True)
class Family:
    fit: Callable[[TrainingSet, LabelReading], Fitted | None]
    """Gives None if the release has nothing for it."""
    restore: Callable[[dict[str, Any]], Scorer]
    needs_labels: bool = True
    tries_both_readings: bool = False
    """Whether it is cheap enough to find out how open labels are best read, for all families."""
    needs_much_data: bool = False
    """Whether it is worth its cost only on more than the other families can hold."""


FAMILIES: dict[FamilyName, Family] = {
    "network": Family(network.fit, network.NetworkScorer.restore, needs_labels=False),
    "forest": Family(trees.fit_forest, trees.Trees.restore, tries_both_readings=True),
    "recent_forest": Family(trees.fit_recent_forest, trees.Trees.restore),
    "boosting": Family(trees.fit_boosting, trees.Trees.restore),
    "linear": Family(linear.fit, linear.Linear.restore, tries_both_readings=True),
    "temporal": Family(temporal.fit, temporal.TemporalScorer.restore, needs_much_data=True),
    "neighbours": Family(novelty.fit_neighbours, novelty.Neighbours.restore, needs_labels=False),
    "shift": Family(novelty.fit_shift, novelty.Shift.restore, needs_labels=False),
}
"""Of two that are equally good, the earlier is kept."""
