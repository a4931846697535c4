"""The `[rules]` section."""

from typing import Literal

from pydantic import Field

from regrasp.profile.section import Section

RuleKind = Literal["contact", "slip", "outcome"]


class RuleSettings(Section):
    """The physical rules that label contact, slip and outcome without examples."""

    use: tuple[RuleKind, ...] = ("contact", "slip", "outcome")
    """The rules to apply. Slip and outcome assume that the task is to grasp, carry and let go."""
    contact_sigmas: float = Field(default=12.0, gt=0)
    """How far touch must rise above rest to be a contact, in standard deviations of its noise."""
    shortest_contact_s: float = Field(default=0.1, gt=0, le=60)
    """Briefer contacts are dropped, and briefer interruptions of a contact are bridged."""
    slip_share: float = Field(default=0.06, gt=0, lt=1)
    """The share of a tactile pad's load that must move to other taxels to count as a slip."""
