"""The `[fleet]` section."""

from typing import Literal

from pydantic import Field, PositiveFloat

from regrasp.profile.section import Section

Coefficient = Literal["backlash", "friction", "lag", "jitter"]


class FleetSettings(Section):
    """What `regrasp fleet` takes for usual, and for worn out."""

    reference_cycles: int = Field(default=30, ge=5, le=1000)
    """How many of the first good cycles of a robot and program show what is usual."""
    least_delay_s: float = Field(default=0.2, gt=0)
    """A step that is late by less is never reported."""
    wear_limit: float = Field(default=2, gt=1)
    """How many times its usual size a coefficient of wear may become."""
    limits: dict[Coefficient, PositiveFloat] = {}
    """Limits in the joints' own units instead, such as `{ backlash = 0.002 }`."""
