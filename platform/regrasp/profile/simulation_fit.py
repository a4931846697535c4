"""The `[safety.fit]` section: how a scenario is changed to be like a real robot."""

from typing import Annotated, Literal

from pydantic import Field

from regrasp.profile.section import Section

MOST_NAMES, LONGEST_NAME = 4096, 300
LONGEST_DELAY_S, SLOWEST_HZ, FASTEST_HZ, GREATEST = 1, 1, 100_000, 10_000


class StreamFit(Section):
    """One simulated stream. What is left out stays as the scenario has it."""

    delay_s: float | None = Field(default=None, ge=0, le=LONGEST_DELAY_S)
    """The least time from a stamp to the recorder, on a usual day."""
    jitter_s: float | None = Field(default=None, ge=0, le=LONGEST_DELAY_S)
    """The mean of the further time that each message takes."""
    rate_hz: float | None = Field(default=None, ge=SLOWEST_HZ, le=FASTEST_HZ)
    """How often it is sent. It is rounded to whole steps of the scenario."""
    noise: dict[str, Annotated[float, Field(ge=0, le=GREATEST)]] = Field(
        default={}, max_length=MOST_NAMES
    )
    """Each channel's standard deviation in SI units, up to 10,000. Each day has a factor on it."""


class JointFit(Section):
    """The friction in one simulated joint. Each attempt's `wear` is a factor on it."""

    dry: float = Field(ge=0, le=GREATEST)
    """In N m, or in N for a joint that slides."""
    viscous: float = Field(ge=0, le=GREATEST)
    """The same for each rad/s, or for each m/s."""


class SimulationFit(Section):
    """A scenario's [fit to a real release](sim-to-real.md), as `simulate --like` writes it."""

    format: Literal[1]
    """The version of this section's format."""
    scenario: str = Field(max_length=LONGEST_NAME)
    """The scenario that was fitted. No other uses the fit."""
    release: str = Field(max_length=LONGEST_NAME)
    """The pin of the real release."""
    digest: str = Field(pattern=r"^[0-9a-f]{64}$")
    """That release's digest."""
    streams: dict[str, StreamFit] = Field(default={}, max_length=MOST_NAMES)
    joints: dict[str, JointFit] = Field(default={}, max_length=MOST_NAMES)
