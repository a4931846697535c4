"""Drift of a microphone: bands whose level on some day is not that of the first day.

Episodes that failed are left out, since a failure may well be loud.
"""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date, timedelta

import numpy as np
import pyarrow as pa

from regrasp.check.dataset import CheckedDataset, Located
from regrasp.core.errors import name_some
from regrasp.core.labels.kinds import NO_FAILURE
from regrasp.core.records import Finding, Label
from regrasp.core.robust import SIGMA_PER_MEDIAN_DEVIATION
from regrasp.core.roles import Quantity
from regrasp.core.units import NS_PER_DAY
from regrasp.storage.rows import among
from regrasp_runtime.sound import BANDS

EPOCH = date(1970, 1, 1)
FIRST_WALL_CLOCK_DAY = (date(2000, 1, 1) - EPOCH).days
FEWEST_EPISODES_OF_A_DAY = 3
NOTABLE_DB = 6
"""Twice the amplitude."""
SIGMAS = 4
"""In the scatter between one day's episodes, so that the two days hardly overlap."""


def find_sound_drift(dataset: CheckedDataset) -> Iterator[Located]:
    """A finding for each microphone and day, on the first episode of that day."""
    bands = [figures for figures in dataset.channels(Quantity.OTHER) if figures[1] in BANDS]
    if not bands:
        return
    usual = [key for key, labels in dataset.labels.items() if not any(map(_is_failure, labels))]
    changes: defaultdict[tuple[str, int], dict[str, float]] = defaultdict(dict)
    first_episodes: dict[tuple[str, int], str] = {}
    for stream, band, figures in bands:
        for day, episode_id, change_db in _changes(among(figures, "episode_id", usual)):
            changes[stream, day][band] = change_db
            first_episodes.setdefault((stream, day), episode_id)
    for (stream, day), by_band in sorted(changes.items()):
        largest = sorted(by_band, key=lambda band: -abs(by_band[band]))
        amounts = name_some(f"{by_band[band]:+.0f} dB in {band}" for band in largest)
        message = (
            f"The microphone does not sound on {EPOCH + timedelta(day)} as on the first day: "
            f"{amounts}. Look at its gain and its place, and listen for wear or a new noise."
        )
        finding = Finding("sensor_drift", "warning", message, stream, value=by_band[largest[0]])
        yield dataset.locate(first_episodes[stream, day], finding)


def _is_failure(label: Label) -> bool:
    if label.kind == "outcome":
        return label.value == "failure"
    return label.kind == "failure" and label.value != NO_FAILURE


def _changes(figures: pa.Table) -> Iterator[tuple[int, str, float]]:
    """The days on which one band has changed, each with its first episode and the decibels."""
    days, levels = figures["min_ns"].to_numpy() // NS_PER_DAY, figures["mean"].to_numpy()
    held, counts = np.unique(days[days >= FIRST_WALL_CLOCK_DAY], return_counts=True)
    by_day = {int(day): levels[days == day] for day in held[counts >= FEWEST_EPISODES_OF_A_DAY]}
    if len(by_day) < 2:
        return
    steps = np.concatenate([np.diff(own) for own in by_day.values()])
    scatter = SIGMA_PER_MEDIAN_DEVIATION * np.median(np.abs(steps)) / np.sqrt(2)
    first, *later = by_day
    for day in later:
        change_db = float(np.median(by_day[day]) - np.median(by_day[first]))
        if abs(change_db) > max(NOTABLE_DB, SIGMAS * scatter):
            yield day, figures["episode_id"][int(np.argmax(days == day))].as_py(), change_db
