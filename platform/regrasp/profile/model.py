"""The `[model]` section."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from regrasp.core.spelling import plain_word
from regrasp.profile.section import Section

FamilyName = Annotated[str, AfterValidator(plain_word)]
MotionMethod = Literal["awr", "imitation"]


class ModelSettings(Section):
    """How the model is trained, and when it raises an alarm."""

    seed: int = Field(default=0, ge=0, lt=2**31)
    """The same seed and release give the same model."""
    families: tuple[FamilyName, ...] = ()
    """The [families](models.md#the-comparison) to compare. Left out, regrasp's own that suit."""
    model: str | None = None
    """[Your own](own-model.md) instead: its registered name, `"file.py:Class"` in the home's
    `models` or `plugins`, or `"package.module:Class"`."""
    workers: int = Field(default=2, ge=1)
    """The number of Ray Train workers that train the temporal network."""
    gpus: float = Field(default=0, ge=0, le=1)
    """The share of a GPU that each worker takes."""
    false_alarm_rate: float = Field(default=0.05, gt=0, lt=1)
    """The share of failure-free executions that may raise an alarm."""
    idle_phases: tuple[str, ...] = ("idle", "stopped", "waiting")
    """Phases in which the robot is not at work. They are no executions."""
    commands: tuple[str, ...] = ()
    """Channels, as `stream:channel`, whose course in a recovery the model learns to give."""
    motion: MotionMethod = "awr"
    """How it learns them: by advantage-weighted regression, or by imitating what worked."""
