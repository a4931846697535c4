"""Choose and compress a robot's channels by what they carry, and pair commands with responses."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from regrasp.core.angles import angle_periods, centre_of, recentred
from regrasp.core.arrays import BoolArray, Float32Array, Float64Array
from regrasp.core.precision import Levels
from regrasp.core.records import Signals, group_by
from regrasp.core.roles import words_of
from regrasp.core.spelling import in_natural_order
from regrasp_runtime.inputs import POOL_FIGURES, Difference, InputMap
from regrasp_runtime.sound import BANDS, SPECTRUM

KEPT_SHARE = 0.4
"""The share of a wide robot's inputs that are single channels. The rest are pooled."""
MOST_WHOLE_POOLS = 4
STRUCTURE_WEIGHT = 0.1
LEAST_STANDARD_ERRORS = 4
"""Of a hundred bands, hardly one differs by so many by chance."""
ROWS_REMEMBERED = 4096
MOST_COMMAND_PAIRS, MOST_OTHER_PAIRS = 32, 8
LEAST_COMMAND_CORRELATION, LEAST_OTHER_CORRELATION = 0.3, 0.98
GAIN_TOLERANCE = 0.1
TOGETHER_SHARE, TOGETHER_WITHIN, ROWS_COMPARED = 0.25, 0.1, 512
"""Two channels move together if in this share of the usual steps their difference stays within
that part of their own deviation."""
FEWEST_ROWS_TOGETHER = 32
COMMAND_WORDS = {
    *("action", "actions", "cmd", "command", "commanded", "commands", "demand", "des", "desired"),
    *("goal", "ref", "reference", "setpoint", "target"),
}
TINY = 1e-30


class ChannelStatistics:
    """Running moments of each channel in usual and in failing steps, and a sample of usual rows."""

    def __init__(self, channels: Sequence[str]) -> None:
        self.channels = tuple(channels)
        self._origin = np.full(len(channels), np.nan)
        self._lowest, self._highest = self._origin.copy(), self._origin.copy()
        self._sums = np.zeros((2, 4, len(channels)))
        self._episodes = np.zeros(2, np.int64)
        """How many had usual steps, and how many failing ones."""
        self._rows = np.empty((0, len(channels)))
        self._levels = Levels(len(channels))
        self._periods = np.zeros(len(channels))
        self._sample_keys = np.empty(0)
        self._random = np.random.default_rng(0)

    def add(self, signals: Signals, usual: BoolArray, failing: BoolArray) -> None:
        """Take an episode, with a mark for each of its steps of either kind."""
        self._episodes += usual.any(), failing.any()
        self._levels.add(signals.last)
        self._periods = np.maximum(self._periods, angle_periods(self.channels, signals.last))
        lowest = np.fmin.reduce(signals.low)
        self._lowest = np.fmin(self._lowest, lowest)
        self._highest = np.fmax(self._highest, np.fmax.reduce(signals.high))
        self._origin = np.where(np.isnan(self._origin), lowest, self._origin)
        change = np.abs(np.diff(signals.last, axis=0, prepend=signals.last[:1]))
        activity = np.nan_to_num(change + signals.high - signals.low)
        for sums, steps in zip(self._sums, (usual, failing), strict=True):
            level = signals.last[steps] - self._origin
            sums += [
                np.isfinite(level).sum(0),
                np.nansum(level, axis=0),
                np.nansum(level**2, axis=0),
                np.square(activity[steps], dtype=np.float64).sum(0),
            ]
        keys = self._random.random(len(usual))
        is_full = len(self._sample_keys) >= ROWS_REMEMBERED
        drawn = usual & (keys < (self._sample_keys.max() if is_full else 1))
        if drawn.any():
            keys = np.append(self._sample_keys, keys[drawn])
            kept = np.argsort(keys)[:ROWS_REMEMBERED]
            self._sample_keys = keys[kept]
            self._rows = np.vstack([self._rows, signals.last[drawn]])[kept]

    @property
    def varying(self) -> tuple[str, ...]:
        """The channels that ever change, as far as a model can see."""
        offsets = self._levels.offsets(for_arithmetic=True)
        lowest, highest = np.array([self._lowest - offsets, self._highest - offsets], np.float32)
        return tuple(np.array(self.channels, object)[highest > lowest])

    def input_map(self, channels: Sequence[str], most: int, needed: Sequence[str] = ()) -> InputMap:
        """How to read some of the channels as at most `most` inputs, with the `needed` kept whole.

        Beside other sensors, most bands of a microphone are pooled or left out.
        """
        places = np.array(self._places(channels), np.intp)
        offsets = self._levels.offsets(for_arithmetic=True)
        # The robot's controller is sent the `needed` commands, and expects them within its turn.
        periods = self._periods * ~np.isin(self.channels, needed)
        for place in np.flatnonzero(periods):
            offsets[place] = centre_of(self._rows[:, place], periods[place])
        all_kept = InputMap(
            tuple(range(len(channels))),
            offsets=tuple(offsets[places].tolist()),
            periods=tuple(periods[places].tolist()) if periods[places].any() else (),
        )
        folded, pools = self._folded_bands(channels)
        kept = [place for place in range(len(channels)) if place not in folded]
        if len(kept) > (left := max(most - len(POOL_FIGURES) * len(pools), most // 2)):
            kept, of_wide = self._narrowed({at: channels[at] for at in kept}, left, needed)
            pools += of_wide
        if not pools:
            return replace(all_kept, kept=tuple(kept))
        pooled = places[np.concatenate(pools)]
        mean, variance, _ = self._moments(self._sums.sum(0))
        for place in np.flatnonzero(periods * np.isfinite(self._rows).any(axis=0)):
            on_arc = recentred(self._rows[:, place], periods[place])
            mean[place] = np.nanmean(on_arc) - self._origin[place]
            variance[place] = np.nanvar(on_arc)
        return replace(
            all_kept,
            kept=tuple(kept),
            pools=tuple(map(tuple, pools)),
            centres=tuple(np.nan_to_num(mean + self._origin - offsets)[pooled].tolist()),
            scales=tuple(self._scales(variance)[pooled].tolist()),
        )

    def with_differences(self, inputs: InputMap, channels: Sequence[str]) -> InputMap:
        """Add each command less its response: the channel that follows it best in usual steps.

        A command is known by its name. A few other channels that are nearly equal are
        paired too, as a fault may part them. So are those of two sensors that move together for a
        part of the time, as a hand and its load do.
        """
        rows = self._rows[:, self._places(channels)]
        for place in np.flatnonzero(inputs.periods):
            rows[:, place] = recentred(rows[:, place], inputs.periods[place])
        rows = rows[:, inputs.kept]
        known = np.isfinite(rows)
        centred = np.where(known, rows - np.nansum(rows, axis=0) / known.sum(0).clip(min=1), 0)
        products = centred.T @ centred
        sizes = np.sqrt(products.diagonal()) + TINY
        correlation = np.abs(products / sizes / sizes[:, None]) * ~np.eye(len(sizes), dtype=bool)
        is_command = np.array([bool(words_of(channels[at]) & COMMAND_WORDS) for at in inputs.kept])
        commanded = correlation * is_command[:, None] * ~is_command
        pairs = _best_pairs(commanded, LEAST_COMMAND_CORRELATION, MOST_COMMAND_PAIRS)
        is_free = ~is_command & ~np.isin(np.arange(len(sizes)), pairs)
        gains = products / sizes[:, None] ** 2
        has_unit_gain = abs(gains - 1) < GAIN_TOLERANCE
        others = np.triu(correlation) * is_free[:, None] * is_free * has_unit_gain
        pairs += _best_pairs(others, LEAST_OTHER_CORRELATION, MOST_OTHER_PAIRS)
        kept = inputs.kept
        found = [Difference(kept[led], kept[lead], float(gains[lead, led])) for lead, led in pairs]
        streams = np.array([stream_of(channels[at]) for at in kept])
        is_free = ~is_command & ~np.isin(np.arange(len(sizes)), pairs)
        may_pair = np.triu(is_free[:, None] & is_free & (streams[:, None] != streams))
        together = _togetherness(rows[:ROWS_COMPARED], may_pair)
        pairs = _best_pairs(together, 1 / TOGETHER_WITHIN, MOST_OTHER_PAIRS)
        found += [Difference(kept[led], kept[lead], 1.0) for lead, led in pairs]
        return replace(inputs, differences=tuple(found))

    def _folded_bands(self, channels: Sequence[str]) -> tuple[set[int], list[list[int]]]:
        """The bands of microphones that are no inputs of their own, and a pool of each spectrum.

        Background noise differs between episodes, so a model with dozens of bands learns to tell
        episodes apart and overlooks the robot's other sensors. Beside those, a band is an input of
        its own only if it differs in failures by more than so few episodes would give by chance.
        The pool still shows a new tone at any pitch. Loudness does as much for the broad bands.
        """
        bands = [at for at, name in enumerate(channels) if name.rpartition(":")[2] in BANDS]
        if {stream_of(channels[at]) for at in bands} == set(map(stream_of, channels)):
            return set(), []
        contrast = self._contrast()[self._places(channels)] * np.sqrt(self._episodes.min())
        folded = {at for at in bands if contrast[at] < LEAST_STANDARD_ERRORS}
        fine = (at for at in bands if channels[at].rpartition(":")[2] in SPECTRUM.channels)
        spectra = group_by(fine, lambda at: stream_of(channels[at])).values()
        return folded, [spectrum for spectrum in spectra if not folded.isdisjoint(spectrum)]

    def _narrowed(
        self, channels: Mapping[int, str], most: int, needed: Sequence[str]
    ) -> tuple[list[int], list[list[int]]]:
        """The places of those that stay single, of too many channels, and the pools.

        Narrow streams stay whole. Of the others the most informative ones stay, and all are pooled
        with their neighbours, so that none goes unread. The widest streams are also pooled whole,
        so that what is learned at one place holds at any other.
        """
        room, widths = int(KEPT_SHARE * most), Counter(map(stream_of, channels.values()))
        contested = [
            place
            for place, name in channels.items()
            if widths[stream_of(name)] > room / len(widths) and name not in needed
        ]
        whole = sorted(channels.keys() - set(contested))
        information = dict(zip(self.channels, self._information(), strict=True))
        best = sorted(contested, key=lambda place: -information[channels[place]])
        contested.sort(key=lambda place: in_natural_order(channels[place]))
        wide = [name for name, width in widths.most_common(MOST_WHOLE_POOLS) if width > room]
        pools = [[at for at in contested if stream_of(channels[at]) == name] for name in wide]
        count = min((most - room) // len(POOL_FIGURES) - len(pools), len(contested))
        pools += [block.tolist() for block in np.array_split(contested, count)]
        return sorted(whole + best[: max(room - len(whole), 0)]), pools

    def _places(self, channels: Sequence[str]) -> list[int]:
        place_of = {name: place for place, name in enumerate(self.channels)}
        return [place_of[name] for name in channels]

    def _scales(self, variance: Float64Array) -> Float64Array:
        """The deviation, or for a channel that moves only within steps its range."""
        scales = np.where(variance > TINY, np.sqrt(variance), self._highest - self._lowest)
        return np.where(scales > 0, scales, 1.0)

    def _information(self) -> Float64Array:
        """How much a channel differs in failures, and a little for being more than white noise."""
        _, variance, activity = self._moments(self._sums.sum(0))
        return np.asarray(self._contrast() + STRUCTURE_WEIGHT * np.log1p(variance / activity))

    def _contrast(self) -> Float64Array:
        """How much a channel's level and spread differ in failures, in its own deviations."""
        if not self._episodes.all():
            return np.zeros(len(self.channels))
        _, variance, activity = self._moments(self._sums.sum(0))
        usual, failing = map(self._moments, self._sums)
        shift = np.abs(failing[0] - usual[0]) / np.sqrt(variance)
        spreads = [(failing[1], usual[1], variance), (failing[2], usual[2], activity)]
        ratios = sum(np.abs(np.log((one + both) / (other + both))) for one, other, both in spreads)
        return np.asarray(shift + ratios)

    @staticmethod
    def _moments(sums: Float64Array) -> tuple[Float64Array, Float64Array, Float64Array]:
        """The mean, the variance, and the mean square of the change within a step."""
        mean, square, activity = sums[1:] / sums[0].clip(min=1)
        return mean, (square - mean**2).clip(min=TINY), activity.clip(min=TINY)


def stream_of(channel: str) -> str:
    """Of a name `stream:channel`."""
    return channel.rpartition(":")[0]


def held_values(signals: Signals, inputs: InputMap) -> Float32Array:
    """3 x steps x channels: last, lowest and highest values, as the map's `apply` takes them."""
    return inputs.centred([signals.last, signals.low, signals.high])


def _togetherness(rows: Float64Array, may_pair: BoolArray) -> Float64Array:
    """For each pair of columns, in the rows where their difference is most alike: the lesser of
    their deviations over the range of that difference. Standing still together counts for nothing.
    """
    found, count = np.zeros(may_pair.shape), int(TOGETHER_SHARE * len(rows))
    if count < FEWEST_ROWS_TOGETHER:
        return found
    for column in np.flatnonzero(may_pair.any(axis=1)):
        others = rows[:, may_pair[column]]
        gaps = others - rows[:, [column]]
        order = np.argsort(gaps, axis=0)
        gaps = np.take_along_axis(gaps, order, axis=0)
        widths = np.nan_to_num(gaps[count:] - gaps[:-count], nan=np.inf)
        closest = np.take_along_axis(order, widths.argmin(0) + np.arange(count)[:, None], axis=0)
        moved = np.take_along_axis(others, closest, axis=0).std(0), rows[closest, column].std(0)
        ratios = np.minimum(*moved) / (widths.min(0) + TINY)
        found[column, may_pair[column]] = np.nan_to_num(ratios) * (widths.min(0) > 0)
    return found


def _best_pairs(correlation: Float64Array, least: float, most: int) -> list[tuple[int, int]]:
    """Rows with columns, the most alike first, and no channel twice."""
    correlation = correlation.copy()
    pairs: list[tuple[int, int]] = []
    while len(pairs) < most and correlation.max() >= least:
        row, column = divmod(int(correlation.argmax()), len(correlation))
        pairs.append((row, column))
        correlation[[row, column]] = correlation[:, [row, column]] = 0
    return pairs
