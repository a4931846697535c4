"""The model card: what a model learned from, when it alarms, and what it cannot do."""

from collections.abc import Container, Mapping
from typing import Literal

from pydantic import BaseModel, ConfigDict

from regrasp.core.labels.kinds import UNKNOWN_CAUSE
from regrasp.core.units import counted

Basis = Literal[
    "failure-free episodes",
    "failure-free executions",
    "stretches of failure-free work",
    "unlabelled episodes",
]


class FrozenRecord(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class RecoveryRecord(FrozenRecord):
    """How one recovery fared after one cause. Some trials have no known outcome."""

    cause: str
    recovery: str
    tried: int
    worked: int
    failed: int
    chance: float
    unsafe: int
    risk: float
    """The chance that the episode turns critical."""
    merit: float
    """Recoveries are ranked by this: a lower bound on the chance of success, less the risk."""
    by_state: bool = False
    """Whether the merit rises and falls with the robot's state at the moment of choice."""


class Threshold(FrozenRecord):
    """The conformal threshold above which the model alarms, and what it was calibrated on."""

    score: float
    false_alarm_rate: float
    """The share of failure-free cases expected to exceed it."""
    calibrated_on: Basis
    cases: int
    typical_s: float | None = None
    """The median length of a case."""


class ComparedModel(FrozenRecord):
    """One row of the comparison: a family, or the blend, out of fold on the training groups."""

    name: str
    smoothing_s: float
    weight: float
    """Its share in the mean that the model's score rests on."""
    alarms_alone: bool = False
    """Whether it can raise an alarm by itself too."""
    names_causes: bool
    merit: float | None = None
    """The figure that candidates are ranked by. Without labelled failures there are no figures."""
    auroc: float | None = None
    noticed: float | None = None
    named: float | None = None


class ModelSource(FrozenRecord):
    """The code of a user's own model."""

    reference: str
    sha256: str


class BackboneUse(FrozenRecord):
    """The pretrained network through which a model sees some cameras."""

    name: str
    weights_sha256: str
    rate_hz: float
    """The most frames a second that it embeds of each."""
    cameras: tuple[str, ...]


class Card(FrozenRecord):
    """What a reader should know before trusting a model."""

    episodes: int
    groups: int
    hours: float
    rate_hz: float
    context_s: float
    """How far back the model looks."""
    labels_by_source: dict[str, int]
    failures_by_cause: dict[str, int]
    supervised: bool
    """Whether it learned from failures, beside learning what is usual."""
    threshold: Threshold
    recoveries: tuple[RecoveryRecord, ...]
    deliberation_s: float
    """For how long it gathers evidence of the cause before it chooses a recovery."""
    unused_channels: tuple[str, ...]
    limits: tuple[str, ...]
    """What the data could not support, a sentence each."""
    candidates: tuple[ComparedModel, ...] = ()
    source: ModelSource | None = None
    backbone: BackboneUse | None = None
    stated_recoveries: dict[str, str] = {}
    """For each cause, the recovery that a user's model names. These overrule the records."""


def never_learned(held_out: Mapping[str, int], learned: Container[str]) -> list[str]:
    """A sentence for each cause that only held-out failures have, from their counts by cause."""
    return [
        f"It never learned the cause {cause}, which occurs only in the test episodes "
        f"({counted(count, 'failure')}). It cannot name it, and may not notice it. Record {cause} "
        "in other groups, such as on other days, and train again."
        for cause, count in sorted(held_out.items())
        if cause not in learned and cause != UNKNOWN_CAUSE
    ]
