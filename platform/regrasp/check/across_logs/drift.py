"""Sensor drift: a zero offset that changes from day to day.

A channel's baseline is what it reads at the start of an episode, before any contact. Its bias on a
day is that day's median baseline less the first day's. The scatter between one episode and the next
tells how much of that is chance: start poses differ, and so does what gravity adds to a force.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import pyarrow as pa

from regrasp.check.dataset import CheckedDataset, Located
from regrasp.core.arrays import Float64Array, Int64Array
from regrasp.core.errors import name_some
from regrasp.core.records import Finding, group_by
from regrasp.core.robust import SIGMA_PER_MEDIAN_DEVIATION
from regrasp.core.roles import Quantity
from regrasp.core.units import NS_PER_DAY

EPOCH = date(1970, 1, 1)
FIRST_WALL_CLOCK_DAY = (date(2000, 1, 1) - EPOCH).days
FEWEST_EPISODES = 4
MEDIAN_EFFICIENCY = 1.25
SIGMAS = 5
NOISE_STEPS = 2
RANGE_SHARE = 0.02
DRIFTING = (Quantity.FORCE, Quantity.INERTIAL, Quantity.TOUCH, Quantity.EFFORT)


@dataclass(frozen=True)
class BiasCorrection:
    """What to subtract from a channel on a day (UTC) to make it read as on the first day."""

    stream: str
    channel: str
    day: date
    subtract: float


def estimate_biases(dataset: CheckedDataset) -> list[BiasCorrection]:
    """The biases that are beyond chance, beyond the noise, and a notable part of the signal."""
    corrections = []
    for stream, channel, figures in dataset.channels(*DRIFTING):
        days = figures["min_ns"].to_numpy() // NS_PER_DAY
        dated = days >= FIRST_WALL_CLOCK_DAY
        if np.count_nonzero(dated) >= FEWEST_EPISODES and np.ptp(days[dated]) > 0:
            for day, bias in _biases(days[dated], figures.filter(dated)):
                corrections.append(BiasCorrection(stream, channel, EPOCH + timedelta(day), bias))
    return corrections


def find_drift(dataset: CheckedDataset) -> Iterator[Located]:
    """A finding for each stream and day, on the first log of that day."""
    of_day = group_by(estimate_biases(dataset), lambda bias: (bias.stream, bias.day))
    for (stream, day), biases in of_day.items():
        biases.sort(key=lambda bias: -abs(bias.subtract))
        amounts = name_some(f"{bias.subtract:+.3g} from {bias.channel}" for bias in biases)
        message = (
            f"The sensor's zero on {day} is not that of the first day. In all logs of the day, "
            f"subtract {amounts}. Tare the sensor before each session."
        )
        recorded = _episodes_on(day, dataset.episode_table)
        span = recorded["start_ns"][0].as_py(), recorded["end_ns"][-1].as_py()
        finding = Finding("sensor_drift", "warning", message, stream, *span, biases[0].subtract)
        yield recorded["log_id"][0].as_py(), finding


def _episodes_on(day: date, episodes: pa.Table) -> pa.Table:
    """The episodes that start or end on a day, or all of them if none does."""
    days = np.array([episodes["start_ns"].to_numpy(), episodes["end_ns"].to_numpy()]) // NS_PER_DAY
    is_on_day = (days == (day - EPOCH).days).any(axis=0)
    return episodes.filter(is_on_day) if is_on_day.any() else episodes


def _biases(days: Int64Array, figures: pa.Table) -> Iterator[tuple[int, float]]:
    baselines = figures["baseline"].to_numpy()
    scatter = _scatter(days, baselines)
    ranges = figures["max"].to_numpy() - figures["min"].to_numpy()
    noise = np.median(figures["step"].to_numpy())
    notable = max(NOISE_STEPS * noise, RANGE_SHARE * np.median(ranges))
    first, *later = np.unique(days)
    reference = baselines[days == first]
    for day in later:
        today = baselines[days == day]
        bias = float(np.median(today) - np.median(reference))
        spread = max(scatter, float(np.median(np.abs(today - np.median(today)))))
        chance = MEDIAN_EFFICIENCY * spread * np.sqrt(1 / len(today) + 1 / len(reference))
        if abs(bias) > max(SIGMAS * chance, notable):
            yield int(day), bias


def _scatter(days: Int64Array, baselines: Float64Array) -> float:
    """The spread within a day or, with one episode a day, around the trend."""
    steps = np.diff(baselines)
    within = steps[np.diff(days) == 0]
    if len(within) < FEWEST_EPISODES - 1:
        within = steps - np.median(steps)
    return float(SIGMA_PER_MEDIAN_DEVIATION * np.median(np.abs(within)) / np.sqrt(2))
