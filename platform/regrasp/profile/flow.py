"""The `[flow]` section."""

from pydantic import Field

from regrasp.profile.section import Section


class FlowSettings(Section):
    """How the flow runs when nobody is watching."""

    timeout_s: float = Field(default=7200, gt=0)
    """A step that takes longer than this on one log is taken to hang, and the log is set aside."""
    stale_after_h: float = Field(default=72, gt=0)
    """The check `fresh` warns when the newest log is older than this."""
    retrain_share: float = Field(default=0.1, ge=0)
    """Sensors and schedules retrain once this share of the episodes is new, gone or relabelled."""
    drift_sigmas: float = Field(default=4, gt=0)
    """Or once a channel's level or spread in the new episodes has moved by this many deviations."""
    most_missing: float = Field(default=0.25, ge=0, le=1)
    """A run waits for a person if more than this share of the logs, or of their labels, went."""
