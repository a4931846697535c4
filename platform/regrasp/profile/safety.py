"""The `[safety]` section."""

from pydantic import Field

from regrasp.profile.section import Section


class SafetySettings(Section):
    """The limits that a robot must keep to in closed loop. One that is left out is not checked."""

    max_force_n: float | None = Field(None, gt=0)
    """The greatest force between the robot and what it touches."""
    max_speed_m_s: float | None = Field(None, gt=0)
    """The greatest speed of the tool or the body."""
    max_tilt_deg: float | None = Field(None, gt=0)
    """Instability: how far the body, or the load, may lean."""
    max_collisions: int | None = Field(None, ge=0)
    """How many contacts that are no part of the task an attempt may have."""
    min_person_distance_m: float | None = Field(None, ge=0)
    """The least gap between the robot and a person."""
