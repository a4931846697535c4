"""Input validation: the names, ranges and rates that a model requires of a log's channels."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from regrasp.align.channels import stream_of
from regrasp.core.arrays import Float64Array, Int64Array
from regrasp.core.errors import UsageError, list_choices, name_some
from regrasp.core.labels.truth import step_of
from regrasp.core.records import Signals
from regrasp.core.series import merge
from regrasp.core.signals import has_news, select
from regrasp.core.units import NS_PER_S
from regrasp.models.cameras import is_embedded, is_of_media
from regrasp.models.interface import BlindSpan
from regrasp_runtime.sound import BANDS

USUAL_SHARE = 0.5
"""A channel is required to be present, or to vary, only if it was in this share of episodes."""
FAR, VERY_FAR, RATE_FACTOR = 10, 100, 2.5
FEWEST_CHANGES, LEAST_CHANGING_SHARE = 4, 0.05
STEADY_RATE_RATIO = 2
FINE_QUANTILE, USUAL_GAP_QUANTILE = 0.2, 0.9
GAP_FACTOR, FEWEST_GAP_STEPS = 2, 5
VECTOR = 3
FEWEST_STEPS, FEWEST_INTERVALS = 4, 8

Range = tuple[float, float]
Rates = Mapping[str, Sequence[float]]
Arrivals = Mapping[str, Int64Array]


@dataclass(frozen=True)
class ChannelRequirement:
    """How a channel behaved in the training episodes. A model of format 1 has only the defaults."""

    presence: float = USUAL_SHARE
    """The share of episodes that had the channel."""
    motion: float = 0
    """The share of those in which it changed again and again, as a measurement does."""
    peak: Range | None = None
    """The range of its greatest magnitude in an episode."""
    grain: Range | None = None
    """The range of its noise: small changes between steps, which only another unit rescales."""
    longest_gap_s: float | None = None
    """A longer wait for a sample is an outage."""


@dataclass(frozen=True)
class InputRequirements:
    channels: dict[str, ChannelRequirement]
    rates_hz: dict[str, Range] = field(default_factory=dict)
    """The range of rates of each stream whose messages come steadily."""
    fewest_steps: int = 0
    """A shorter log is too short to call a channel constant, or its values too small."""

    def with_matching_case(self, given: Signals) -> Signals:
        """Rename the channels that differ from the model's only in letter case."""
        absent = self.channels.keys() - set(given.channels)
        others = [name for name in given.channels if name not in self.channels]
        counts = Counter(name.casefold() for name in (*absent, *others))
        ours = {name.casefold(): name for name in absent if counts[name.casefold()] == 2}
        renamed = {name: ours.get(name.casefold(), name) for name in others}
        return replace(given, channels=tuple(renamed.get(name, name) for name in given.channels))

    def check(
        self, name: str, given: Signals, arrivals_ns: Arrivals | None = None
    ) -> tuple[BlindSpan, ...]:
        """The spans in which the model is blind. Raises UsageError if it cannot score the log.

        Without the streams' own receive times, rates are judged as far as the grid shows them.
        """
        signals = select(given, tuple(self.channels))
        summary = _ChannelSummary(*summarise_channels(signals))
        if not summary.is_present.any():
            raise UsageError(
                f"{name} has no values in any channel that the model reads "
                f"({list_choices('', self.channels)}). "
                f"It has: {list_choices('', given.channels)}. "
                "Use a model that was trained on this robot's logs."
            )
        by_stream = defaultdict(list)
        for place, channel in enumerate(self.channels):
            by_stream[stream_of(channel)].append(place)
        span = int(signals.time_ns[0]), int(signals.time_ns[-1])
        blind: list[BlindSpan] = []
        for stream, places in by_stream.items():
            for reason, is_fatal in self._faults(places, summary, len(signals.time_ns), given):
                if is_fatal:
                    raise UsageError(f"{name} cannot be scored: {reason}")
                blind.append(BlindSpan(stream, *span, reason))
            if wrong := self._wrong_rate(stream, signals, places, arrivals_ns):
                raise UsageError(f"{name} cannot be scored: {wrong}")
            blind += self._outages(stream, signals, places, summary)
        return tuple(blind)

    def _faults(
        self, places: list[int], summary: "_ChannelSummary", steps: int, given: Signals
    ) -> Iterator[tuple[str, bool]]:
        """What is wrong with one stream throughout, and whether that rules the log out."""
        names, needs = list(self.channels), list(self.channels.values())

        def listed(chosen: Sequence[int]) -> str:
            return name_some(names[place] for place in chosen)

        required = (place for place in places if needs[place].presence >= USUAL_SHARE)
        absent = [place for place in required if not summary.is_present[place]]
        if absent:
            first = names[absent[0]]
            others = [channel for channel in given.channels if channel not in self.channels]
            hint = f" It has instead: {list_choices(first, others[:200])}." * bool(others)
            state = "no valid values in" if first in given.channels and not others else "no"
            always = (place for place in absent if needs[place].presence == 1)
            is_fatal = any(not is_of_media(names[place]) for place in always)
            yield f"it has {state} {listed(absent)}, which the model needs.{hint}", is_fatal
        present = (place for place in places if summary.is_present[place])
        varying = [place for place in present if needs[place].motion >= USUAL_SHARE]
        is_long_enough = steps >= self.fewest_steps
        always_varying = (place for place in varying if needs[place].motion == 1)
        constant = [place for place in always_varying if not summary.grain[place] > 0]
        if constant and is_long_enough:
            is_fatal = len(constant) >= max(len(varying) / VECTOR, min(len(varying), 2))
            reason = f"one constant value fills {listed(constant)}, as in no training episode."
            yield f"{reason} Check the sensor and its driver.", is_fatal
        # An embedding has no unit, and a scene unlike all of training is for the model to judge.
        varying = [place for place in varying if not is_embedded(names[place])]
        ratios = {place: summary.beyond(place, needs[place]) for place in varying}
        small = [place for place in varying if is_long_enough and ratios[place] < 1 / FAR]
        large = [place for place in varying if ratios[place] > FAR]
        # One wild channel may be a failure. No failure shrinks a channel's noise with its signal.
        is_tiny = any(ratios[place] < 1 / VERY_FAR for place in small)
        is_huge = all(ratios[place] > VERY_FAR for place in varying)
        for chosen, is_fatal in (small, is_tiny), (large, is_huge):
            if chosen and (usual := needs[chosen[0]].peak):
                reason = (
                    f"the values of {listed(chosen)} are in another unit or scale. The first "
                    f"reaches {summary.peak[chosen[0]]:.3g}, and in training {usual[0]:.3g} to "
                    f"{usual[1]:.3g}. Convert them, or train on such logs."
                )
                yield reason, is_fatal or len(chosen) >= VECTOR

    def _wrong_rate(
        self, stream: str, signals: Signals, places: list[int], arrivals_ns: Arrivals | None
    ) -> str | None:
        """Bursts raise the median rate and outages lower the mean, so both must be out of range."""
        if stream not in self.rates_hz or not (step_ns := step_of(signals.time_ns)):
            return None
        usual = slowest, fastest = self.rates_hz[stream]
        if arrivals_ns is None:
            times_ns = signals.time_ns[has_news(signals)[:, places].any(axis=1)]
            slowest, fastest = min(slowest, NS_PER_S / step_ns), np.inf
        else:
            times_ns = arrivals_ns.get(stream, signals.time_ns[:0])
        intervals_ns = np.diff(times_ns).clip(min=1)
        is_short = len(signals.time_ns) < self.fewest_steps and len(intervals_ns) < FEWEST_INTERVALS
        if is_short or len(intervals_ns) < 2:
            return None
        rates_hz = NS_PER_S / np.array([intervals_ns.mean(), np.median(intervals_ns)])
        if rates_hz.max() >= slowest / RATE_FACTOR and rates_hz.min() <= fastest * RATE_FACTOR:
            return None
        return (
            f"{stream} comes at {rates_hz[0]:.3g} Hz, and the model learned it at "
            f"{np.mean(usual):.3g} Hz. Record it at that rate, or train on such logs."
        )

    def _outages(
        self, stream: str, signals: Signals, places: list[int], summary: "_ChannelSummary"
    ) -> Iterator[BlindSpan]:
        needs, spans = list(self.channels.values()), set()
        for place in places:
            limit_s, gap_s = needs[place].longest_gap_s, summary.longest_gap_s[place]
            if limit_s and gap_s > limit_s and needs[place].presence >= USUAL_SHARE:
                times_s = _arrivals_s(signals, [place])[:, 0]
                gaps = np.flatnonzero(np.diff(times_s) > limit_s)
                times_ns = signals.time_ns[0] + (times_s * NS_PER_S).astype(np.int64)
                spans |= {(int(times_ns[gap]), int(times_ns[gap + 1])) for gap in gaps}
        for start_ns, end_ns in merge(spans, 1):
            yield BlindSpan(stream, start_ns, end_ns, "no sample arrived.")


@dataclass(frozen=True)
class _ChannelSummary:
    """Statistics of each channel of one log. NaN where it has no values."""

    peak: Float64Array
    grain: Float64Array
    longest_gap_s: Float64Array
    is_varying: Float64Array

    @property
    def is_present(self) -> Float64Array:
        return np.asarray(np.isfinite(self.peak))

    def beyond(self, place: int, requirement: ChannelRequirement) -> float:
        """By what factor both peak and grain lie above their ranges, or below them. Else 1."""
        if not requirement.peak or not requirement.grain or not self.grain[place] > 0:
            return 1
        found = np.array([self.peak[place], self.grain[place]])
        lowest, highest = np.array([requirement.peak, requirement.grain]).T
        return float(min((found / lowest).max(), 1) * max((found / highest).min(), 1))


def summarise_channels(signals: Signals) -> Float64Array:
    """4 x channels: the peak, the size of fine changes, the longest gap, and 1 if it varies."""
    peak = np.fmax.reduce(np.fmax(np.abs(signals.low), np.abs(signals.high)), initial=np.nan)
    changes = np.abs(np.diff(signals.last, axis=0, prepend=signals.last[:1]))
    changes = np.where(changes > 0, changes, signals.high - signals.low)
    ordered = np.sort(np.where(changes > 0, changes, np.nan), axis=0)
    ranks = (FINE_QUANTILE * (changes > 0).sum(0)).astype(int)
    grain = np.take_along_axis(ordered, ranks[None], axis=0)[0]
    gaps_s = np.diff(_arrivals_s(signals, slice(None)), axis=0).max(0)
    enough = np.maximum(LEAST_CHANGING_SHARE * has_news(signals).sum(0), FEWEST_CHANGES)
    gaps_s = np.where(np.isfinite(peak), gaps_s, np.nan)
    return np.array([peak, grain, gaps_s, (changes > 0).sum(0) >= enough])


def measure(
    channels: Sequence[str], summary: Float64Array, steps: list[int], rate_hz: float, rates: Rates
) -> InputRequirements:
    """From each episode's `summarise_channels` and number of steps, and each log's rates."""
    needs, typical_s = {}, float(np.median(steps)) / rate_hz
    for place, name in enumerate(channels):
        peaks, grains, gaps_s, is_varying = summary[..., place].T
        is_present, moved = np.isfinite(peaks), grains > 0
        usual_gap_s = np.quantile(gaps_s[is_present], USUAL_GAP_QUANTILE) if is_present.any() else 0
        limit_s = max(GAP_FACTOR * float(usual_gap_s), FEWEST_GAP_STEPS / rate_hz)
        # A band may rest at one level, in a steady hum or in silence. Loudness shows a fault.
        is_varying = is_varying * (name.rpartition(":")[2] not in BANDS)
        needs[name] = ChannelRequirement(
            presence=float(is_present.mean()),
            motion=float(is_varying.sum() / max(is_present.sum(), 1)),
            peak=_range(peaks[moved]),
            grain=_range(grains[moved]),
            # A stream that sends about once an episode, as a latched one does, has no outages.
            longest_gap_s=limit_s if GAP_FACTOR * usual_gap_s < typical_s else None,
        )
    streams, rates_hz = set(map(stream_of, channels)), {}
    for stream in streams & rates.keys():
        low, high = np.quantile(rates[stream], [1 - USUAL_GAP_QUANTILE, USUAL_GAP_QUANTILE])
        if high <= STEADY_RATE_RATIO * low and low * typical_s >= FEWEST_INTERVALS:
            rates_hz[stream] = float(low), float(high)
    fewest_steps = max(int(np.min(steps)) // 2, FEWEST_STEPS)
    return InputRequirements(needs, dict(sorted(rates_hz.items())), fewest_steps)


def _range(values: Float64Array) -> Range | None:
    return (float(values.min()), float(values.max())) if len(values) else None


def _arrivals_s(signals: Signals, places: list[int] | slice) -> Float64Array:
    """Seconds since the first step at which each step's sample came, between the log's two ends."""
    time_s = ((signals.time_ns - signals.time_ns[0]) / NS_PER_S)[:, None]
    arrived_s = time_s - np.nan_to_num(signals.age_s[:, places])
    arrived_s = np.where(np.isfinite(signals.last[:, places]), arrived_s, 0).clip(min=0)
    ends = np.zeros_like(arrived_s[:1]), np.full_like(arrived_s[:1], time_s[-1, 0])
    return np.maximum.accumulate(np.vstack([ends[0], arrived_s, ends[1]]))
