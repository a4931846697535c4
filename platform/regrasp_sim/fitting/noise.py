"""Fit each channel's noise. The measure takes some motion for noise, on both sides."""

from collections.abc import Callable, Mapping

import numpy as np
from scipy.optimize import brentq

from regrasp.core.roles import Role
from regrasp.profile.simulation_fit import GREATEST
from regrasp.report.sensor_statistics import ChannelFigures, Samples, noise_of
from regrasp_sim.fitting.evidence import Evidence, Note, Notes, rounded
from regrasp_sim.fitting.trial import Trial

SLOWEST_FOR_NOISE_HZ = 5
SMOOTH_GROWTH = 2
"""At half the rate noise measures the same, and smooth motion four times as much."""
MOST_MOTION = 0.95
"""If the simulated motion makes up more of the real figure, the noise is lost in it."""
WIDEST_SEARCH = 10
TOLERANCE = 1e-3


def noisy_channels(
    evidence: Evidence, trial: Trial, noises: Mapping[str, Mapping[str, float]], notes: Notes
) -> dict[str, float]:
    """The channels whose noise the real logs can show, each with the noise that it has now."""
    roles, chosen = trial.attempts[0].log.roles, {}
    for name in evidence.simulated:
        stream, _, channel = name.rpartition(":")
        if not noises.get(stream) or roles[stream] is Role.COMMAND:
            continue
        if channel not in noises[stream]:
            if evidence.figures(name):
                notes.not_fitted.append(
                    Note("noise", name, "the simulated sensor does not read it")
                )
        elif why_not := _why_no_noise(evidence, name):
            notes.not_fitted.append(Note("noise", name, why_not))
        else:
            chosen[name] = noises[stream][channel]
    return chosen


def fit_noise(
    evidence: Evidence, usual: Mapping[str, float], silent: Trial, notes: Notes
) -> dict[str, float]:
    """In the `silent` trial these channels have no noise, which is then added until it fits."""
    fitted = {}
    for name, noise in usual.items():
        found, remark = _fit_channel(evidence, name, noise, silent)
        if found is None:
            notes.not_fitted.append(Note("noise", name, remark))
            continue
        fitted[name] = rounded(found)
        if remark:
            notes.caveats.append(Note("noise", name, remark))
    return fitted


def _why_no_noise(evidence: Evidence, name: str) -> str | None:
    if not (real := evidence.figures(name)):
        return "no real channel is paired with it; pair one with --match"
    if wrong_unit := evidence.wrong_unit(name):
        return wrong_unit
    if real.rate_hz < SLOWEST_FOR_NOISE_HZ:
        return f"below {SLOWEST_FOR_NOISE_HZ} Hz the real noise cannot be told from motion"
    noise = real.noise_at(min(real.rate_hz, evidence.simulated[name].rate_hz))
    if not noise:
        return "the real values mostly stand still, or move in steps coarser than their noise"
    return "the real noise is too great for SI units" if noise > GREATEST / WIDEST_SEARCH else None


def _fit_channel(
    evidence: Evidence, name: str, usual: float, silent: Trial
) -> tuple[float | None, str]:
    """The noise and any caveat, or else None and the reason."""
    real = evidence.real.channels[evidence.pairing.counterpart(name)]
    logs = [(Samples.of(own.log, name), own.tags["noise"]) for own in silent.attempts]
    if not (measured := [(samples, factor) for samples, factor in logs if samples]):
        return None, "the simulated attempts hold too few of its samples"
    own_hz = ChannelFigures.of(measured[0][0]).rate_hz
    rate_hz = min(own_hz, real.rate_hz)
    wanted, shown = real.noise_at(rate_hz), _noise_shown(measured, round(own_hz / rate_hz))
    if not shown(0) < MOST_MOTION * wanted:
        why = "the simulated motion alone is as rough as the real signal"
        return (wanted, f"{why}, so this is an upper bound") if wanted < usual else (None, why)
    found = brentq(lambda noise: shown(noise) - wanted, 0, WIDEST_SEARCH * wanted, rtol=TOLERANCE)
    if real.noise_at(rate_hz / 2) > SMOOTH_GROWTH * wanted:
        why = "the real figure is mostly motion"
        return (found, f"{why}, so this is an upper bound") if found < usual else (None, why)
    return found, ""


def _noise_shown(logs: list[tuple[Samples, float]], lag: int) -> Callable[[float], float]:
    """What `dataset compare` would measure, for each noise. A log comes with its day's factor."""
    random = np.random.default_rng(0)
    parts = [(own.values, day * random.standard_normal(len(own.values))) for own, day in logs]

    def shown(noise: float) -> float:
        figures = np.array([noise_of(motion + noise * error, lag) for motion, error in parts])
        return float(np.median(figures[np.isfinite(figures)]))

    return shown
