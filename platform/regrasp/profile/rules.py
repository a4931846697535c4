"""The `[rules]` section."""

from regrasp.profile.section import Section


class RuleSettings(Section):
    """The physical rules that label contact, slip and outcome without examples."""
