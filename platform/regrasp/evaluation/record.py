"""An evaluation, as it is stored with a model and printed."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Literal

from pydantic import computed_field

from regrasp.core.records import Episode
from regrasp.core.units import NS_PER_S
from regrasp.models.card import FrozenRecord

MISSED = "(missed)"
NO_CAUSE = "(no cause given)"
TAG_DIGITS = 8
DETECTORS = ("model", "forest", "elapsed_time")


class Estimate(FrozenRecord):
    """A figure with its 95% interval, and the number of cases that it rests on."""

    value: float
    low: float
    high: float
    cases: int


class Measures(FrozenRecord):
    """The figures for a set of episodes. One that the data cannot support is None."""

    executions: int
    failures: int
    auroc: Estimate | None
    late_auroc: Estimate | None
    caught: Estimate | None
    named: Estimate | None
    recall: Estimate | None
    false_alarm_share: Estimate | None
    false_alarms_per_hour: Estimate | None
    alarms_outside_per_hour: Estimate | None
    delay_s: Estimate | None
    recovery_worked: Estimate | None
    whole_auroc: Estimate | None = None
    step_auroc: Estimate | None = None
    noticed: Estimate | None = None
    early_alarm_share: Estimate | None = None
    alarms_after_per_hour: Estimate | None = None


class CalibrationBin(FrozenRecord):
    """Executions of similar score, and the share of them that failed."""

    mean_score: float
    failed: Estimate


class Scores(FrozenRecord):
    """One detector's figures, overall and broken down."""

    overall: Measures
    by_cause: dict[str, Measures]
    """Each cause's failures, set against all executions without one."""
    by_group: dict[str, Measures]
    confusion: dict[str, dict[str, int]]
    """For each true cause, how often each cause was named."""
    calibration: tuple[CalibrationBin, ...]
    calibration_error: float | None
    roc: tuple[tuple[float, float], ...]
    """Shares of clean and of failed executions above a falling threshold."""


class BaselineComparison(FrozenRecord):
    """The model and the baselines on the same episodes. Baselines need labelled failures."""

    episodes: int
    model: Scores
    forest: Scores | None
    elapsed_time: Scores | None

    def detectors(self) -> dict[str, Scores]:
        """Those of `DETECTORS` that have scores."""
        return {name: scores for name in DETECTORS if (scores := getattr(self, name))}


class Evaluation(FrozenRecord):
    """Held-out scores. The headline figures never rest on labels made by rules or models."""

    format: Literal[1, 2] = 2
    """Format 1 lacks the measures that have a default, and counts `alarms_after` as outside."""
    folds: int | None = None
    """The number of folds, if this is a cross-validation."""
    held_out_episodes: int
    against_labels: BaselineComparison | None
    """On the episodes with imported or reviewed labels."""
    against_rules: BaselineComparison | None
    """On the episodes that only rules labelled, from the sensors that the model reads too."""
    warnings: tuple[str, ...]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def auroc(self) -> float | None:
        """How well scores up to the onset tell failed executions from clean ones."""
        return self._headline("auroc")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def caught(self) -> float | None:
        """The share of failures with an alarm in time, of those whose labels give a time."""
        return self._headline("caught")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def named(self) -> float | None:
        """The share of failures that were caught and given the right cause."""
        return self._headline("named")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def false_alarms_per_hour(self) -> float | None:
        """Alarms for each hour of executions without failure."""
        return self._headline("false_alarms_per_hour")

    @property
    def failures_by_cause(self) -> dict[str, int]:
        """The failures behind the headline figures, without those that were given no cause."""
        by_cause = self.against_labels.model.by_cause if self.against_labels else {}
        return {cause: own.failures for cause, own in by_cause.items() if cause != NO_CAUSE}

    def _headline(self, measure: str) -> float | None:
        if self.against_labels is None:
            return None
        estimate: Estimate | None = getattr(self.against_labels.model.overall, measure)
        return estimate.value if estimate else None


def group_tags(episodes: Iterable[Episode]) -> dict[str, str]:
    """For each group, the day and id of its first episode.

    A group may be named after a person or a log, and no erasure can change a registered file.
    """
    tags: dict[str, str] = {}
    for episode in sorted(episodes, key=lambda episode: (episode.start_ns, episode.episode_id)):
        day = datetime.fromtimestamp(episode.start_ns // NS_PER_S, UTC)
        tags.setdefault(episode.group, f"{day:%Y-%m-%d} {episode.episode_id[:TAG_DIGITS]}")
    return tags


def with_groups_named(evaluation: Evaluation, names: Mapping[str, str]) -> Evaluation:
    """A group that `names` lacks stays as it is."""
    renamed = evaluation.model_dump()
    for comparison in filter(None, (renamed["against_labels"], renamed["against_rules"])):
        for scores in filter(None, map(comparison.get, DETECTORS)):
            by_group = scores["by_group"].items()
            scores["by_group"] = {names.get(group, group): measures for group, measures in by_group}
    return Evaluation.model_validate(renamed)
