"""The `[safety]` section."""

from pydantic import Field

from regrasp.profile.section import Section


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
