"""Plain facts about a model: what it learned from, when it alarms, and what it cannot do."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

Basis = Literal["failure-free episodes", "failure-free executions", "unlabelled episodes"]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class RecoveryRecord(_Record):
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
    """What recoveries are chosen by: a cautious chance, less the risk."""


class Threshold(_Record):
    """The score above which the model alarms, and what that rests on."""

    score: float
    false_alarm_rate: float
    """The share of failure-free cases expected to exceed it."""
    calibrated_on: Basis
    cases: int


class Card(_Record):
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
