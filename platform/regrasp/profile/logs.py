"""The `[logs]` section."""

from regrasp.profile.section import Section


class LogSettings(Section):
    """Where the logs are, and how to read those that do not describe themselves."""

    source: str | None = None
    """The folder or file that holds the logs. `regrasp run` fills it in."""
