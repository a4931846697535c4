"""Measures that move away from what was usual: wear, a limp, and new vibration."""

from dataclasses import dataclass, replace
from operator import attrgetter
from typing import get_args

import numpy as np
from scipy.stats import theilslopes

from regrasp.core.arrays import Float64Array
from regrasp.core.robust import FEWEST_FOR_USUAL, usual
from regrasp.core.units import NS_PER_S, SECONDS_PER_DAY
from regrasp.profile.flow import Coefficient, FleetSettings
from regrasp_fleet.cycles import Alert, Cycles, FleetComparison, Trend, noise_of

RECENT = 5
"""Wear and a limp last, so they are judged by the median of this many cycles."""
WEAR_SIGMAS, LEAST_WEAR = 4.0, 0.25
LIMP_SIGMAS, LEAST_LIMP = 2.5, 0.05
LOUD_SIGMAS, LEAST_DB = 6.0, 6.0
MOST_FITTED = 300


@dataclass(frozen=True)
class _History:
    """One measure of one channel, over the cycles that have it."""

    measure: str
    channel: str
    cycles: Cycles
    values: Float64Array
    reference_cycles: int

    @property
    def at_first(self) -> float:
        count = min(self.reference_cycles, max(RECENT, len(self.values) // 3))
        return float(np.median(self.values[:count]))

    @property
    def now(self) -> float:
        return float(np.median(self.values[-RECENT:]))

    @property
    def noise(self) -> float:
        return float(noise_of(self.values))

    def trend(self, centre: float, slack: float, is_alerting: bool, note: str = "") -> Trend:
        robot, band = self.cycles[0].robot, (centre - slack, centre + slack)
        return Trend(robot, self.measure, self.channel, self.values, band, is_alerting, note)


def compare_measures(cycles: Cycles, settings: FleetSettings, found: FleetComparison) -> None:
    """The cycles must share one program and one payload, and be in order of time."""
    loudest: dict[tuple[str, str], Alert] = {}
    for measure, channel in sorted({key for cycle in cycles for key in cycle.measures}):
        having = [cycle for cycle in cycles if (measure, channel) in cycle.measures]
        if len(having) < FEWEST_FOR_USUAL:
            continue
        values = np.array([cycle.measures[measure, channel] for cycle in having])
        history = _History(measure, channel, having, values, settings.reference_cycles)
        if measure in get_args(Coefficient):
            _wear(history, settings, found)
        elif measure == "asymmetry":
            _limp(history, found)
        elif measure.startswith("band"):
            for alert in _vibration(history, found):
                place = alert.episode_id, alert.channel
                loudest[place] = max(alert, loudest.get(place, alert), key=attrgetter("value"))
    found.alerts += loudest.values()


def _wear(history: _History, settings: FleetSettings, found: FleetComparison) -> None:
    centre, note = history.at_first, ""
    rounding = float(np.finfo(np.float32).eps)
    slack = max(WEAR_SIGMAS * history.noise, LEAST_WEAR * abs(centre), rounding)
    if is_worn := history.now - centre > slack and history.now > 0:
        stated = settings.model_dump()["limits"].get(history.measure)
        limit = stated or settings.wear_limit * max(centre, slack)
        now, note = _forecast(history.cycles, history.values, centre + slack / 2, limit)
        message = f"Its {history.measure} is {now:.3g}, and was {centre:.3g}. {note}"
        found.alert("wear", history.cycles[-1], history.channel, now, message)
    found.trends.append(history.trend(centre, slack, is_worn, note))


def _forecast(
    cycles: Cycles, values: Float64Array, risen: float, limit: float
) -> tuple[float, str]:
    """The present value and the time left, by a robust line through the cycles since it rose."""
    first = min(len(values) - RECENT, int(np.flatnonzero(values <= risen).max(initial=0)))
    rows = np.unique(np.linspace(first, len(values) - 1, MOST_FITTED).astype(int))
    slope, now, *_ = theilslopes(values[rows], rows - rows[-1], method="joint")
    if now >= limit:
        return now, f"That is past the limit of {limit:.3g}: service it."
    if slope <= 0:
        return now, f"It has stopped growing, below the limit of {limit:.3g}."
    left = (limit - now) / slope
    span_s = (cycles[-1].episode.start_ns - cycles[first].episode.start_ns) / NS_PER_S
    days = left * span_s / (len(values) - 1 - first) / SECONDS_PER_DAY
    note = f"It will reach the limit of {limit:.3g} in {left:.0f} cycles, or {days:.2g} days."
    return now, note


def _limp(history: _History, found: FleetComparison) -> None:
    share, slack = abs(history.now), max(LEAST_LIMP, LIMP_SIGMAS * history.noise)
    if is_limping := share > slack:
        longer, spared = ("left", "right") if history.now > 0 else ("right", "left")
        message = (
            f"It stands {share:.0%} longer on the {longer}, and at first the sides differed "
            f"by {abs(history.at_first):.0%}. Look at the {spared} leg."
        )
        found.alert("limp", history.cycles[-1], history.channel, share, message)
    found.trends.append(history.trend(0, slack, is_limping))


def _vibration(history: _History, found: FleetComparison) -> list[Alert]:
    centre, band = history.at_first, history.measure
    spread = float(usual(history.values[: history.reference_cycles])[1])
    slack = max(LOUD_SIGMAS * max(history.noise, spread / 2), LEAST_DB)
    alerts = []
    for cycle, rise in zip(history.cycles, (history.values - centre).tolist(), strict=True):
        if rise > slack:
            advice = "Look for a loose or dry part."
            message = f"The {band} is {rise:.0f} dB louder than usual. {advice}"
            alerts.append(Alert.of("vibration", cycle, history.channel, rise, message))
    if alerts:
        found.trends.append(replace(history.trend(centre, slack, True), measure=f"{band}, dB"))
    return alerts
