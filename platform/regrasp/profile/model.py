"""The `[model]` and `[safety]` sections."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, SerializerFunctionWrapHandler, model_serializer

from regrasp.core.spelling import plain_word
from regrasp.profile.section import Section
from regrasp.profile.simulation_fit import SimulationFit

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
    choose_by: Literal["state", "cause"] = "state"
    """Whether the [choice of a recovery](recovery.md#choosing-and-watching) may rest on the robot's
    state too, or on the cause alone."""
    commands: tuple[str, ...] = ()
    """Channels, as `stream:channel`, whose course in a recovery the model learns to give."""
    motion: MotionMethod = "awr"
    """How it learns them: by advantage-weighted regression, or by imitating what worked."""


class SafetySettings(Section):
    """The limits that a robot must keep to in closed loop. One that is left out is not checked."""

    scenario: str | None = None
    """The simulated scenario in which models are screened. Without one, safety is not evaluated."""
    attempts: int = Field(default=40, ge=1, le=10_000)
    """How many attempts a screening runs, each of which meets a failure."""
    tolerated: float = Field(default=0, ge=0, lt=1)
    """The share of those attempts that may break each limit."""
    max_force_n: float | None = Field(default=None, gt=0)
    """The greatest force between the robot and what it touches."""
    max_speed_m_s: float | None = Field(default=None, gt=0)
    """The greatest speed of the tool or the body."""
    max_tilt_deg: float | None = Field(default=None, gt=0)
    """Instability: how far the body, or the load, may lean."""
    max_collisions: int | None = Field(default=None, ge=0)
    """How many contacts that are no part of the task an attempt may have."""
    min_person_distance_m: float | None = Field(default=None, ge=0)
    """The least gap between the robot and a person."""
    fit: SimulationFit | None = None

    @model_serializer(mode="wrap")
    def _without_an_absent_fit(self, dump: SerializerFunctionWrapHandler) -> Any:
        """Screenings and stored steps are known by these settings, and stay valid without a fit."""
        return {key: value for key, value in dump(self).items() if key != "fit" or value}
