"""The `[split]` section."""

from typing import Literal

from pydantic import Field

from regrasp.profile.section import Section


class SplitSettings(Section):
    """How episodes are held out. A group keeps its split in every later release."""

    by: Literal["day", "log", "time"] | None = None
    """What groups the episodes that have no `group` label. Left out, the logs decide."""
    test: float = Field(default=0.2, ge=0, le=0.5)
    """The share of episodes held out for scoring."""
    validation: float = Field(default=0.1, ge=0, lt=0.5)
    """The share of episodes marked for tuning."""
