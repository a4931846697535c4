"""Channels that are in another unit in some episodes than in the others."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from regrasp.check.dataset import CheckedDataset, Located
from regrasp.check.log import SIGNAL_STEPS
from regrasp.core.arrays import Float64Array, Int64Array
from regrasp.core.errors import name_some
from regrasp.core.records import Finding
from regrasp.core.roles import MEASURED, Quantity, words_of

FEWEST_EPISODES = 3
FEWEST_SAMPLES = 20
USUAL_SHARE = 0.6
NEARLY_ALL = 0.75
DEGREES, HUNDRED, THOUSAND, MILLION = 180 / np.pi, 100, 1000, 1_000_000
CONVERSIONS = {
    DEGREES: "degrees for radians",
    1 / DEGREES: "radians for degrees",
    HUNDRED: "hundredths, such as cm for m",
    1 / HUNDRED: "hundreds, such as m for cm",
    THOUSAND: "thousandths, such as mm for m",
    1 / THOUSAND: "thousands, such as m for mm",
    MILLION: "millionths, such as a sensor's counts for newtons",
    1 / MILLION: "millions, such as newtons for a sensor's counts",
}
ANGLE_WORDS = {"angle", "euler", "orientation", "quat", "quaternion", "rot", "rotation", "theta"}
CONVERSION_TOLERANCE = 4
DEGREE_TOLERANCE, THOUSAND_TOLERANCE = 2.5, 6
"""For each size alone, of a channel that may be small because the robot rests."""
EXACT_TOLERANCE = 2
ORDINARY_RATIO = 4
AXES = 3
BEYOND_NOISE_STEPS, MOVING_STEPS = 2.5, 6
"""The magnitude and the spread of white noise are about one of its steps."""
SIZES = ("magnitude", "std", "step")
NEVER_AT_REST = (Quantity.FORCE, Quantity.INERTIAL)
NO_ANGLES = (Quantity.FORCE, Quantity.EFFORT, Quantity.TOUCH)
LOADS = (*NEVER_AT_REST, Quantity.EFFORT, Quantity.TOUCH)


@dataclass(frozen=True)
class Scaled:
    """Some episodes in which a channel is `factor` times as large as in the others."""

    rows: Int64Array
    factor: float
    needed: int
    """How many channels of its stream must agree to prove it."""
    is_split: bool = False
    """Whether the others are no majority, so that neither unit is the usual one."""


def find_other_units(dataset: CheckedDataset) -> Iterator[Located]:
    """Channels in another unit, which scales their magnitude, spread and noise alike.

    A collision raises the spread alone, and a pose far from zero the magnitude alone. Some
    channels can change in all three without a change of unit: one that usually holds only noise,
    one axis of a transform, or a joint that hardly moves. These count only if three channels of
    the stream agree, or if a load is a thousand times as large in every respect. Without a clear
    majority the episodes of both units are errors.
    """
    found: dict[tuple[str, str, float, bool], dict[str, int]] = defaultdict(dict)
    channels = list(dataset.channels(*MEASURED, Quantity.COMMAND))
    alike = Counter((stream, figures["quantity"][0].as_py()) for stream, _, figures in channels)
    for stream, channel, figures in channels:
        siblings = alike[stream, figures["quantity"][0].as_py()]
        for scaled in _scaled_episodes(channel, figures, siblings):
            for episode_id in figures["episode_id"].take(scaled.rows).to_pylist():
                key = episode_id, stream, scaled.factor, scaled.is_split
                found[key][channel] = AXES if "->" in channel else scaled.needed
    for (episode_id, stream, factor, is_split), needed in found.items():
        if len(needed) >= min(needed.values()):
            message = _describe(name_some(needed), factor, is_split)
            finding = Finding("unit_mismatch", "error", message, stream, value=factor)
            yield dataset.locate(episode_id, finding)


def _describe(channels: str, factor: float, is_split: bool) -> str:
    size = f"{channels}: about {factor:.4g} times as large as in"
    if is_split:
        return (
            f"{size} half of the episodes, which suggests {CONVERSIONS[factor]}. Nothing tells "
            "which half is right, so both are left out. Convert one half, or move it to a "
            "profile of its own."
        )
    return (
        f"{size} most episodes, which suggests {CONVERSIONS[factor]}. Convert the log, or move it "
        "to a profile of its own."
    )


def _scaled_episodes(name: str, figures: pa.Table, siblings: int) -> Iterator[Scaled]:
    """Of one channel's figures. Its stream has `siblings` channels of its quantity, with it."""
    sizes = np.array([figures[size].to_numpy() for size in SIZES])
    has_enough = figures["count"].to_numpy() >= FEWEST_SAMPLES
    usable = np.flatnonzero((sizes > 0).all(axis=0) & has_enough)
    logs = np.log(sizes[:, usable])
    if len(usable) < 2 or np.ptp(logs[0]) < np.log(ORDINARY_RATIO * 2):
        return
    quantity, words = Quantity(figures["quantity"][0].as_py()), words_of(name)
    is_length = quantity is Quantity.POSITION and words & set("xyz") and not words & ANGLE_WORDS
    factors = [HUNDRED if is_length or quantity in NO_ANGLES else DEGREES, THOUSAND]
    if quantity is Quantity.FORCE:  # A simulated robot at rest moves a millionth as much.
        factors.append(MILLION)
    channel = _ChannelSizes(usable, logs, quantity, siblings, factors)
    yield from channel.halves() or channel.outliers()


@dataclass(frozen=True)
class _ChannelSizes:
    rows: Int64Array
    logs: Float64Array
    """The logarithms of `SIZES`, with a column for each of `rows`."""
    quantity: Quantity
    siblings: int
    factors: list[float]
    """By which another unit of it may be larger or smaller."""

    def outliers(self) -> list[Scaled]:
        """The episodes that differ from a clear majority by a known factor."""
        usual = np.median(self.logs, axis=1)
        ratios = self.logs - usual[:, None]
        middle = np.median(ratios, axis=0)
        is_ordinary = np.abs(middle) < np.log(ORDINARY_RATIO)
        in_between = ~is_ordinary & ~_are_scaled(ratios)
        candidates = np.flatnonzero(_are_scaled(ratios[:2])).tolist()
        factors = {index: self._factor(self.logs[:, index], usual) for index in candidates}
        in_between[[index for index, factor in factors.items() if factor]] = False
        # Where a channel takes every size in between, a large one says nothing of its unit.
        has_majority = is_ordinary.mean() >= USUAL_SHARE and in_between.mean() <= 1 - NEARLY_ALL
        if len(self.rows) < FEWEST_EPISODES or not has_majority:
            return []
        return [
            Scaled(
                self.rows[[index]],
                factor,
                1 if self._is_exact(index, factor, usual) else self._needed(factor, usual),
            )
            for index, factor in factors.items()
            if factor
        ]

    def halves(self) -> list[Scaled]:
        """Both sides, if the episodes fall into two units and neither has a clear majority."""
        size = self.logs[:2].mean(axis=0)
        order = np.argsort(size)
        sides = np.split(order, [int(np.diff(size[order]).argmax()) + 1])
        if max(map(len, sides)) >= USUAL_SHARE * len(order):
            return []
        for side in sides:
            is_ordinary = np.abs(size[side] - np.median(size[side])) < np.log(ORDINARY_RATIO)
            if is_ordinary.mean() < NEARLY_ALL:
                return []
        small, large = (np.median(self.logs[:, side], axis=1) for side in sides)
        if not (factor := self._factor(small, large)):
            return []
        if self.quantity is Quantity.FORCE and not _is_thousandfold(factor):
            return []  # Half of the attempts may well make contact, and half not.
        needed = self._needed(factor, large)
        factors = factor, self._nearest_factor(-np.log(factor))
        return [
            Scaled(self.rows[side], own, needed, is_split=True)
            for side, own in zip(sides, factors, strict=True)
        ]

    def _factor(self, own: Float64Array, usual: Float64Array) -> float | None:
        """The conversion that turns the usual sizes into these, if any does."""
        if self.quantity not in NEVER_AT_REST and _is_noise(usual) and _moves(own):
            return None  # Noise stays noise in any unit.
        ratios = own - usual
        factor = self._nearest_factor(float(np.median(ratios)))
        errors = np.abs(ratios - np.log(factor))
        fits = _are_scaled(ratios) and np.median(errors) < np.log(CONVERSION_TOLERANCE)
        if fits and not _is_vast(factor) and (factor > 1 or self.quantity in NEVER_AT_REST):
            return factor
        # At rest only noise is left. A smaller unit keeps the motion, though rounding may
        # coarsen its steps.
        smaller = own if factor < 1 else usual
        if _is_noise(smaller):
            return None
        may_be_rounded = _is_thousandfold(factor) or self.quantity is Quantity.POSITION
        judged = errors[:2] if may_be_rounded and _moves(smaller) else errors
        tolerance = THOUSAND_TOLERANCE if _is_thousandfold(factor) else DEGREE_TOLERANCE
        return factor if judged.max() < np.log(tolerance) else None

    def _is_exact(self, index: int, factor: float, usual: Float64Array) -> bool:
        """Whether a load's noise grew a thousand times with all else, as it does in no contact."""
        errors = np.abs(self.logs[:, index] - usual - np.log(factor))
        is_load = self.quantity in LOADS
        return is_load and factor == THOUSAND and bool(errors.max() < np.log(EXACT_TOLERANCE))

    def _nearest_factor(self, log_ratio: float) -> float:
        nearest = min(self.factors, key=lambda known: abs(np.log(known) - abs(log_ratio)))
        return nearest if log_ratio > 0 else 1 / nearest

    def _needed(self, factor: float, usual: Float64Array) -> int:
        if _is_vast(factor):
            return AXES
        if self.quantity in NO_ANGLES and not _is_thousandfold(factor):
            return AXES  # A heavy load raises one or two as much.
        magnitude, _, step = np.exp(usual)
        if factor > 1 or self.quantity in NEVER_AT_REST:
            return 1 if magnitude >= SIGNAL_STEPS * step else AXES
        if not _is_thousandfold(factor):
            return 1 if self.siblings == 1 else AXES
        may_be_length = self.quantity in (Quantity.POSITION, Quantity.UNKNOWN)
        return 1 if may_be_length else min(self.siblings, AXES)


def _is_noise(log_sizes: Float64Array) -> bool:
    magnitude, spread, step = np.exp(log_sizes)
    return bool(max(magnitude, spread) < BEYOND_NOISE_STEPS * step)


def _moves(log_sizes: Float64Array) -> bool:
    _, spread, step = np.exp(log_sizes)
    return bool(spread >= MOVING_STEPS * step)


def _are_scaled(ratios: Float64Array) -> np.ndarray:
    """Whether all the sizes, along the first axis, are far from usual in one direction."""
    are_far = np.abs(ratios).min(axis=0) > np.log(ORDINARY_RATIO * 2)
    return np.asarray(are_far & (np.abs(np.sign(ratios).sum(axis=0)) == len(ratios)))


def _is_thousandfold(factor: float) -> bool:
    return max(factor, 1 / factor) >= THOUSAND


def _is_vast(factor: float) -> bool:
    return factor in (MILLION, 1 / MILLION)
