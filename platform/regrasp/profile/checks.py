"""The `[checks]` section."""

from regrasp.profile.section import Section


class CheckSettings(Section):
    """What the data must satisfy to be released."""
