"""Channels whose scale, noise or calibration in one episode differs from the other episodes'."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from regrasp.check.dataset import CheckedDataset, Located
from regrasp.check.log import SIGNAL_STEPS
from regrasp.check.per_log.calibration import differs
from regrasp.core.errors import name_some
from regrasp.core.records import Finding
from regrasp.core.roles import MEASURED, Quantity
from regrasp.core.units import NS_PER_S

FEWEST_EPISODES = 3
FEWEST_SAMPLES = 20
USUAL_SHARE = 0.6
NEARLY_ALL = 0.75
CONVERSIONS = {
    180 / np.pi: "degrees for radians",
    np.pi / 180: "radians for degrees",
    1000: "thousandths, such as mm for m",
    1 / 1000: "thousands, such as m for mm",
}
CONVERSION_TOLERANCE = 4
ORDINARY_RATIO = 4
AXES = 3
NEVER_STILL = (Quantity.FORCE, Quantity.INERTIAL, Quantity.EFFORT, Quantity.TOUCH)


def find_other_units(dataset: CheckedDataset) -> Iterator[Located]:
    """Channels in another unit, which scales their magnitude, spread and noise alike.

    A collision raises the spread alone, and a pose far from zero the magnitude alone. Two kinds of
    channel can grow in all three without a change of unit: one that usually holds only noise, and
    one axis of a transform. These count only if three channels of the stream agree.
    """
    found: dict[tuple[str, str, float], list[str]] = defaultdict(list)
    idle: set[tuple[str, str]] = set()
    for stream, channel, figures in dataset.channels(*MEASURED, Quantity.COMMAND):
        sizes = np.array([figures[name].to_numpy() for name in ("magnitude", "std", "step")])
        has_enough = figures["count"].to_numpy() >= FEWEST_SAMPLES
        usable = np.flatnonzero((sizes > 0).all(axis=0) & has_enough)
        if len(usable) < FEWEST_EPISODES:
            continue
        logs = np.log(sizes[:, usable])
        ratios = logs - np.median(logs, axis=1, keepdims=True)
        middle = np.median(ratios, axis=0)
        all_scaled = np.abs(ratios).min(axis=0) > np.log(ORDINARY_RATIO * 2)
        all_scaled &= np.abs(np.sign(ratios).sum(axis=0)) == len(ratios)
        is_ordinary = np.abs(middle) < np.log(ORDINARY_RATIO)
        # Where a channel takes every size in between, a large one says nothing of its unit.
        if is_ordinary.mean() < USUAL_SHARE or np.mean(~is_ordinary & ~all_scaled) > 1 - NEARLY_ALL:
            continue
        can_rest = figures["quantity"][0].as_py() not in (Quantity.FORCE, Quantity.INERTIAL)
        magnitude, _, step = np.median(sizes[:, usable], axis=1)
        if magnitude < SIGNAL_STEPS * step or "->" in channel:
            idle.add((stream, channel))
        for index in np.flatnonzero(all_scaled):
            factor = min(CONVERSIONS, key=lambda known: abs(np.log(known) - middle[index]))
            fits = abs(np.log(factor) - middle[index]) < np.log(CONVERSION_TOLERANCE)
            if fits and not (can_rest and factor < 1):
                found[figures["episode_id"][usable[index]].as_py(), stream, factor].append(channel)
    for (episode_id, stream, factor), channels in found.items():
        if len(channels) < AXES and all((stream, channel) in idle for channel in channels):
            continue
        message = (
            f"{name_some(channels)}: about {factor:.3g} times as large as in most episodes, which "
            f"suggests {CONVERSIONS[factor]}. Convert the log, or move it to a profile of its own."
        )
        finding = Finding("unit_mismatch", "error", message, stream, value=factor)
        yield dataset.locate(episode_id, finding)


def find_dead_channels(dataset: CheckedDataset) -> Iterator[Located]:
    """One reading for a whole episode, from a sensor that is noisy in nearly all others."""
    found: dict[tuple[str, str], list[str]] = defaultdict(list)
    for stream, channel, figures in dataset.channels(*NEVER_STILL):
        noisy = figures["noisy"].to_numpy()
        lowest, highest = figures["min"].to_numpy(), figures["max"].to_numpy()
        dead = (lowest == highest) & (figures["count"].to_numpy() >= FEWEST_SAMPLES)
        if figures["quantity"][0].as_py() in (Quantity.TOUCH, Quantity.EFFORT):
            dead &= lowest != 0  # nothing touched, or the motor was off
        if len(figures) >= FEWEST_EPISODES and noisy.mean() >= USUAL_SHARE:
            for index in np.flatnonzero(dead):
                found[figures["episode_id"][index].as_py(), stream].append(channel)
    for (episode_id, stream), channels in found.items():
        message = (
            f"{name_some(channels)}: one reading for the whole episode, and noisy in the others. "
            "Look at whether the sensor was connected."
        )
        seconds = dataset.episodes[episode_id].length_ns / NS_PER_S
        yield dataset.locate(episode_id, Finding("frozen", "error", message, stream, value=seconds))


def find_changed_calibration(dataset: CheckedDataset) -> Iterator[Located]:
    """The first episode after each change of a camera's intrinsics or of a fixed transform."""
    found: dict[tuple[str, str], list[tuple[str, float, float]]] = defaultdict(list)
    for stream, channel, figures in dataset.channels(Quantity.CALIBRATION):
        values = figures["baseline"].to_numpy()
        changes = np.flatnonzero(differs(values[1:], values[:-1])) + 1
        usual = np.median(values)
        for index in changes:
            is_back = len(changes) > 1 and index != changes[0] and not differs(values[index], usual)
            if not is_back:
                key = figures["episode_id"][index].as_py(), stream
                found[key].append((channel, values[index - 1], values[index]))
    for (episode_id, stream), changed in found.items():
        channel, before, after = changed[0]
        channels = name_some(change[0] for change in changed)
        message = (
            f"{channels} changed since the episode before ({channel} "
            f"from {before:.5g} to {after:.5g}). If the set-up was not changed, restore it."
        )
        finding = Finding("calibration", "warning", message, stream, value=after - before)
        yield dataset.locate(episode_id, finding)
