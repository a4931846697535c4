"""The `[checks]` section."""

from typing import Literal, Self

from pydantic import Field, JsonValue, model_validator

from regrasp.profile.section import Section


class Range(Section):
    """The values that a working sensor can give. A collision must lie inside them."""

    stream: str = "*"
    """The streams that the range applies to, with `*` as a wildcard."""
    channel: str = "*"
    """Their channels, with `*` as a wildcard."""
    min: float | None = None
    """The lowest value allowed."""
    max: float | None = None
    """The highest value allowed."""

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give min, max or both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min ({self.min:g}) is above max ({self.max:g})")
        return self


class Expectation(Section):
    """One of Great Expectations' own expectations, on a table of figures."""

    type: str = "expect_column_values_to_be_between"
    """Its name in Great Expectations."""
    arguments: dict[str, JsonValue] = {}
    """Its arguments, such as `{ column = "duration_s", min_value = 5 }`."""
    table: Literal["episodes", "streams", "channels", "labels"] = "episodes"
    """The table that it reads. A row that fails quarantines its episode."""
    where: dict[str, str] = {}
    """The rows that it reads, such as `{ stream = "/wrench" }`, with `*` as a wildcard."""
    blocking: bool = False
    """Whether its failure stops training."""


class CheckSettings(Section):
    """What the data must satisfy to be released."""

    outage_s: float = Field(default=0.5, gt=0)
    """A sensor that is silent, frozen or blank for this long quarantines the episode."""
    rate_tolerance: float = Field(default=0.4, gt=0, lt=1)
    """The share by which a stream may fall short of its `rate_hz`."""
    most_quarantined: float = Field(default=0.5, ge=0, le=1)
    """Training stops if a greater share of the episodes is quarantined."""
    episodes_per_cell: int = Field(default=10, ge=1)
    """How many episodes each cause, severity, object and condition should have together."""
    severity: dict[str, Literal["ignore", "info", "warning", "error"]] = {}
    """Another severity for a kind of finding (`gap`), or for it in some streams (`"gap:/cam*"`)."""
    ranges: tuple[Range, ...] = ()
    """Limits of channels. An episode that leaves one is quarantined."""
    expect: tuple[Expectation, ...] = ()
    """Your own expectations."""
