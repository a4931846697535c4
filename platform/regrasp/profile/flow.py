"""The `[flow]` and `[fleet]` sections, which govern what runs unattended."""

from typing import Literal

from pydantic import Field, PositiveFloat

from regrasp.profile.section import Section

Coefficient = Literal["backlash", "friction", "lag", "jitter"]


class FlowSettings(Section):
    """How the flow runs when nobody is watching."""

    timeout_s: float = Field(default=7200, gt=0)
    """A step that takes longer than this on one log is taken to hang, and the log is set aside.
    For decoding a video file, masking and embedding, the time counts from the last frame."""
    stale_after_h: float = Field(default=72, gt=0)
    """The check `fresh` warns when the newest log is older than this."""
    retrain_share: float = Field(default=0.1, ge=0)
    """Sensors and schedules retrain once this share of the episodes is new, gone or relabelled."""
    drift_sigmas: float = Field(default=4, gt=0)
    """Or once a channel's level or spread in the new episodes has moved by this many deviations."""
    most_missing: float = Field(default=0.25, ge=0, le=1)
    """A run waits for a person if more than this share of the logs, or of their labels, went."""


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
