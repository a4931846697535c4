"""Measures that move away from what was usual: wear, a limp, and new vibration."""

from collections.abc import Sequence
from typing import get_args

import numpy as np
from scipy.stats import theilslopes

from regrasp.arrays import Float64Array
from regrasp.fleet.cycles import FEWEST_CYCLES, Alert, Cycle, Findings, Key, Trend, usual
from regrasp.profile.fleet import Coefficient, FleetSettings
from regrasp.units import NS_PER_S, SECONDS_PER_DAY

RECENT = 5
"""Wear and a limp last, so they are judged by the median of this many cycles."""
WEAR_SIGMAS, LEAST_WEAR = 4.0, 0.25
LEAST_LIMP = 0.05
LOUD_SIGMAS, LEAST_DB = 6.0, 6.0
MOST_FITTED = 300


def compare_measures(cycles: Sequence[Cycle], settings: FleetSettings, found: Findings) -> None:
    """Of cycles that have one program and one payload, in order."""
    loudest: dict[tuple[str, str], Alert] = {}
    for key in sorted({key for each in cycles for key in each.measures}):
        having = [each for each in cycles if key in each.measures]
        if len(having) < FEWEST_CYCLES:
            continue
        values = np.array([each.measures[key] for each in having])
        if key[0] in get_args(Coefficient):
            _wear(key, having, values, settings, found)
        elif key[0] == "asymmetry":
            _limp(key, having, values, settings, found)
        elif key[0].startswith("band"):
            for alert in _vibration(key, having, values, settings, found):
                place = alert.episode_id, alert.channel
                loudest[place] = max(alert, loudest.get(place, alert), key=lambda each: each.value)
    found.alerts += loudest.values()


def _early(values: Float64Array, settings: FleetSettings) -> tuple[float, float]:
    """What was usual, and the noise, which is taken from cycle to cycle so that a trend is none."""
    count = min(settings.reference_cycles, max(RECENT, len(values) // 3))
    return float(np.median(values[:count])), float(usual(np.diff(values))[1] / np.sqrt(2))


def _wear(
    key: Key,
    cycles: Sequence[Cycle],
    values: Float64Array,
    settings: FleetSettings,
    found: Findings,
) -> None:
    centre, noise = _early(values, settings)
    slack = max(WEAR_SIGMAS * noise, LEAST_WEAR * abs(centre), float(np.finfo(np.float32).eps))
    now = float(np.median(values[-RECENT:]))
    is_worn, note = now - centre > slack and now > 0, ""
    if is_worn:
        limit = settings.model_dump()["limits"].get(key[0]) or settings.wear_limit * max(
            centre, slack
        )
        now, note = _outlook(cycles, values, centre + slack / 2, limit)
        message = f"Its {key[0]} is {now:.3g}, and was {centre:.3g}. {note}"
        found.alerts.append(Alert.of("wear", cycles[-1], key[1], now, message))
    band = centre - slack, centre + slack
    found.trends.append(Trend(cycles[0].robot, *key, values, band, is_worn, note))


def _outlook(
    cycles: Sequence[Cycle], values: Float64Array, risen: float, limit: float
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
    return (
        now,
        f"It will reach the limit of {limit:.3g} in {left:.0f} cycles, or {days:.2g} days.",
    )


def _limp(
    key: Key,
    cycles: Sequence[Cycle],
    values: Float64Array,
    settings: FleetSettings,
    found: Findings,
) -> None:
    centre, noise = _early(values, settings)
    now, slack = float(np.median(values[-RECENT:])), max(LEAST_LIMP, 2.5 * noise)
    if is_limping := abs(now) > slack:
        longer, spared = ("left", "right") if now > 0 else ("right", "left")
        message = (
            f"It stands {abs(now):.0%} longer on the {longer}, and at first the sides differed "
            f"by {abs(centre):.0%}. Look at the {spared} leg."
        )
        found.alerts.append(Alert.of("limp", cycles[-1], key[1], abs(now), message))
    found.trends.append(Trend(cycles[0].robot, *key, values, (-slack, slack), is_limping))


def _vibration(
    key: Key,
    cycles: Sequence[Cycle],
    values: Float64Array,
    settings: FleetSettings,
    found: Findings,
) -> list[Alert]:
    centre, noise = _early(values, settings)
    slack = max(
        LOUD_SIGMAS * max(noise, float(usual(values[: settings.reference_cycles])[1]) / 2), LEAST_DB
    )
    alerts = []
    for cycle, rise in zip(cycles, (values - centre).tolist(), strict=True):
        if rise > slack:
            message = (
                f"The {key[0]} is {rise:.0f} dB louder than usual. Look for a loose or dry part."
            )
            alerts.append(Alert.of("vibration", cycle, key[1], rise, message))
    if alerts:
        found.trends.append(
            Trend(
                cycles[0].robot,
                f"{key[0]}, dB",
                key[1],
                values,
                (centre - slack, centre + slack),
                True,
            )
        )
    return alerts
