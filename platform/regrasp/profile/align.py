"""The `[align]` and `[episodes]` sections."""

from typing import Literal

from pydantic import Field

from regrasp.profile.section import Section


class AlignSettings(Section):
    """The grid that models see, and the corrections of each stream's clock."""

    rate_hz: float | None = Field(None, gt=0, le=2000)
    """Steps per second. Left out, `regrasp run` chooses it from the logs and writes it here."""


class EpisodeSettings(Section):
    """How a log is cut into attempts."""

    by: Literal["log", "column", "topic", "labels", "idle"] = "log"
    """What marks an attempt."""
    stream: str | None = None
    """The stream that marks attempts. A column that only one stream has needs none."""
    column: str | None = None
    """The column whose every change starts an attempt."""
