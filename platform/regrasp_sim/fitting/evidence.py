"""What a real release shows of a scenario's channels, and the notes on what became of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from regrasp.core.roles import words_of
from regrasp.core.spelling import fits_name
from regrasp.profile.schema import Profile
from regrasp.report.domain_gap import Measurements
from regrasp.report.pairing import Pairing
from regrasp.report.sensor_statistics import ChannelFigures

Parameter = Literal["noise", "delay", "rate", "friction", "anything"]

SI_UNITS = {"m", "m/s", "m/s2", "rad", "rad/s", "rad/s2", "N", "Nm"}
IGNORED_IN_UNITS = str.maketrans("²", "2", " ^*·.-")
UNITS_BY_WORD = {
    **dict.fromkeys(["current", "currents", "amps", "amperes"], "amperes"),
    **dict.fromkeys(["deg", "degrees", "dps"], "degrees"),
    "mm": "millimetres",
    "rpm": "rpm",
}
DIGITS = 3


@dataclass(frozen=True)
class Note:
    parameter: Parameter
    of: str
    """A stream, a `stream:channel` or a joint of the scenario."""
    text: str


@dataclass
class Notes:
    not_fitted: list[Note] = field(default_factory=list)
    caveats: list[Note] = field(default_factory=list)
    """On what was fitted."""


@dataclass(frozen=True)
class Evidence:
    """It is asked by the scenario's names."""

    real: Measurements
    profile: Profile
    pairing: Pairing
    simulated: Mapping[str, ChannelFigures]
    """The scenario without a fit."""

    def figures(self, channel: str) -> ChannelFigures | None:
        return self.real.channels.get(self.pairing.counterpart(channel))

    def wrong_unit(self, channel: str) -> str | None:
        """Why the real channel's values cannot be taken as SI, if its name or profile says so."""
        theirs = self.pairing.counterpart(channel)
        if self.pairing.scale_of(theirs):
            return None
        stream, _, name = theirs.rpartition(":")
        units = self.profile.stream(stream).units
        stated = (unit for pattern, unit in units.items() if fits_name(name, [pattern]))
        named = (UNITS_BY_WORD[word] for word in sorted(words_of(name)) if word in UNITS_BY_WORD)
        unit = next(stated, None) or next(named, None)
        if unit is None or unit.translate(IGNORED_IN_UNITS) in SI_UNITS:
            return None
        return f"the real values are in {unit}; give the factor to SI units with --scale"


def rounded(value: float) -> float:
    """To as many digits as a person wants to read."""
    return float(f"{value:.{DIGITS}g}")
