"""A first pass over a release: what it holds, and so what model it can support."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, zip_longest

import numpy as np

from regrasp.align.channels import ChannelStatistics
from regrasp.core.errors import ProfileError, TooLittleDataError, list_choices
from regrasp.core.labels.kinds import ALARM, is_of_clip
from regrasp.core.labels.truth import Failure, Truth, step_of
from regrasp.core.records import Episode, Example
from regrasp.core.units import NS_PER_S, SECONDS_PER_HOUR
from regrasp.models.recovery import RecoveryTrial, trials_of
from regrasp.models.segments import (
    FAILED,
    USUAL,
    LabelledSegment,
    SegmentKind,
    segments_of,
    steps_of,
    trusted_truth,
)
from regrasp.profile.model import ModelSettings
from regrasp_runtime.inputs import InputMap

FEWEST_EPISODES = 4
FEWEST_USUAL_STEPS = 50
FEWEST_FAILURES = 3
MOST_INPUTS = 256
MOST_FOLDS = 6
AT_WORK = (SegmentKind.WORKING, SegmentKind.UNLABELLED, SegmentKind.UNREMARKED)
STRETCH_S, FEWEST_STRETCH_STEPS, MOST_STRETCH_STEPS = 900, 900, 8192
"""An episode of twice this length or more is cut into sequences."""
FEWEST_OCTAVES, MOST_OCTAVES = 3, 10


@dataclass(frozen=True)
class SurveyedEpisode:
    """An episode, or one sequence of a long one, without its signals."""

    index: int
    """The episode's place among the examples."""
    episode: Episode
    truth: Truth | None
    trials: tuple[RecoveryTrial, ...]
    start: int
    stop: int
    """With `start`, its steps of the episode."""
    usual_steps: int
    causes: frozenset[str | None]
    """The causes of the failures that show in it."""
    fold: int = 0
    is_clip: bool = False
    """Whether a node kept it, which makes it no fair sample of the robot's work."""

    @property
    def steps(self) -> int:
        return self.stop - self.start


@dataclass(frozen=True)
class TrainingSurvey:
    """The entries in order of time, and how to read the channels that ever change."""

    entries: tuple[SurveyedEpisode, ...]
    channels: tuple[str, ...]
    inputs: InputMap
    unused_channels: tuple[str, ...]
    rate_hz: float
    labels_by_source: dict[str, int]

    @property
    def episodes(self) -> list[SurveyedEpisode]:
        """The first entry of each episode."""
        return [entry for entry in self.entries if not entry.start]

    @property
    def failures(self) -> list[Failure]:
        return [found for entry in self.episodes if entry.truth for found in entry.truth.failures]

    @property
    def trials(self) -> list[RecoveryTrial]:
        return [trial for entry in self.episodes for trial in entry.trials]

    @property
    def is_supervised(self) -> bool:
        """Whether there are enough failures to learn from, and clean steps to set them against."""
        has_clean_steps = any(entry.truth and entry.usual_steps for entry in self.entries)
        has_failing_steps = any(entry.causes for entry in self.entries)
        return has_clean_steps and has_failing_steps and len(self.failures) >= FEWEST_FAILURES

    @property
    def is_timed(self) -> bool:
        """Whether most failures have an onset."""
        onsets_ns = [failure.onset_ns for failure in self.failures]
        return 2 * onsets_ns.count(None) < len(onsets_ns)

    @property
    def causes(self) -> tuple[str, ...]:
        named = {failure.cause for failure in self.failures if failure.cause}
        return tuple(sorted(named)) if self.is_supervised else ()

    @property
    def folds(self) -> int:
        return max(entry.fold for entry in self.entries) + 1

    @property
    def octaves(self) -> int:
        """A window of 2 ** octaves steps holds nearly any whole episode, up to a limit."""
        steps = np.quantile([entry.steps for entry in self.entries], 0.9)
        return min(max(math.ceil(math.log2(steps)), FEWEST_OCTAVES), MOST_OCTAVES)

    def hours(self, entries: Sequence[SurveyedEpisode]) -> float:
        return sum(entry.steps for entry in entries) / self.rate_hz / SECONDS_PER_HOUR

    def sample(self, most: int, most_steps: int, seed: int) -> list[SurveyedEpisode]:
        """A stratified sample of as many entries as fit in memory, which keeps the rare causes."""
        kinds: defaultdict[object, list[int]] = defaultdict(list)
        for place in np.random.default_rng(seed).permutation(len(self.entries)).tolist():
            entry = self.entries[place]
            kinds[entry.fold, entry.causes if entry.truth else None].append(place)
        turns = zip_longest(*kinds.values())
        in_turn = [place for turn in turns for place in turn if place is not None]
        steps = np.cumsum([self.entries[place].steps for place in in_turn])
        count = max(min(int(steps.searchsorted(most_steps, "right")), most), len(kinds))
        return [self.entries[place] for place in sorted(in_turn[:count])]


def take_survey(
    examples: Sequence[Example], settings: ModelSettings, unwanted: Collection[str] = ()
) -> TrainingSurvey:
    """Read each example once. Raises TooLittleDataError if no model can be made of them.

    The `unwanted` channels are no inputs.
    """
    entries: list[SurveyedEpisode] = []
    sources: Counter[str] = Counter()
    steps_ns, statistics = [], ChannelStatistics(())
    for index, example in enumerate(examples):
        signals, steps = example.signals, len(example.signals.time_ns)
        if steps < 2:
            continue
        truth = trusted_truth(example, settings.idle_phases)
        segments = segments_of(example, truth)
        if not entries:
            statistics = ChannelStatistics(signals.channels)
        failing = steps_of(segments, FAILED, steps)
        statistics.add(signals, steps_of(segments, USUAL, steps), failing)
        steps_ns.append(step_of(signals.time_ns))
        entries += _entries_of(index, example, truth, segments)
        sources.update(label.source for label in example.labels if label.kind != ALARM)

    _require_enough(entries)
    channels = tuple(
        name for name in _channels_to_read(statistics, settings) if name not in unwanted
    )
    inputs = statistics.input_map(channels, MOST_INPUTS, settings.commands)
    entries.sort(key=lambda entry: (entry.episode.start_ns, entry.episode.episode_id, entry.start))
    return TrainingSurvey(
        entries=tuple(assign_folds(entries, MOST_FOLDS)),
        channels=channels,
        inputs=statistics.with_differences(inputs, channels),
        unused_channels=tuple(sorted(set(statistics.channels) - set(channels))),
        rate_hz=NS_PER_S / float(np.median(steps_ns)),
        labels_by_source=dict(sorted(sources.items())),
    )


def assign_folds(entries: Sequence[SurveyedEpisode], most: int) -> list[SurveyedEpisode]:
    """Grouped, stratified k-fold: a group stays whole, unless there are too few to hold one out.

    Groups with the same causes go to the folds in turn, so that a rare cause is spread over them.
    """
    causes: defaultdict[str, set[str]] = defaultdict(set)
    for entry in entries:
        causes[entry.episode.group] |= set(map(str, entry.causes))
    if len(causes) > 2:
        groups = sorted(causes, key=lambda group: (sorted(causes[group]), group))
        fold_of = {group: place % most for place, group in enumerate(groups)}
        return [replace(entry, fold=fold_of[entry.episode.group]) for entry in entries]
    folds, count = min(most, len(entries)), len(entries)
    return [replace(entry, fold=place * folds // count) for place, entry in enumerate(entries)]


def segments_within(
    segments: Sequence[LabelledSegment], start: int, stop: int
) -> list[LabelledSegment]:
    """The part of each segment that lies in some steps, counted from the first of those."""
    found = []
    for segment in segments:
        first, last = segment.steps.searchsorted([start, stop])
        if first < last:
            found.append(replace(segment, steps=segment.steps[first:last] - start))
    return found


def _entries_of(
    index: int, example: Example, truth: Truth | None, segments: Sequence[LabelledSegment]
) -> Iterator[SurveyedEpisode]:
    steps, trials = len(example.signals.time_ns), tuple(trials_of(example, truth))
    episode, rate_hz = example.episode, NS_PER_S / step_of(example.signals.time_ns)
    length = int(np.clip(STRETCH_S * rate_hz, FEWEST_STRETCH_STEPS, MOST_STRETCH_STEPS))
    bounds = np.linspace(0, steps, max(steps // length, 1) + 1).astype(int).tolist()
    for start, stop in pairwise(bounds):
        own = segments_within(segments, start, stop)
        usual_steps = sum(len(segment.steps) for segment in own if segment.kind in AT_WORK)
        failing = (*FAILED, SegmentKind.FAILED_EARLIER)
        causes = frozenset(segment.cause for segment in own if segment.kind in failing)
        entry = SurveyedEpisode(index, episode, truth, trials, start, stop, usual_steps, causes)
        yield replace(entry, is_clip=is_of_clip(example.labels))


def _require_enough(entries: Sequence[SurveyedEpisode]) -> None:
    if len(entries) < FEWEST_EPISODES:
        raise TooLittleDataError(
            f"A model needs at least {FEWEST_EPISODES} episodes outside the test split, and there "
            f"are {len(entries)}. Add logs, or cut long ones into attempts with [episodes]."
        )
    usual_steps = [entry.usual_steps for entry in entries if entry.usual_steps]
    if len(usual_steps) < 2 or sum(usual_steps) < FEWEST_USUAL_STEPS:
        raise TooLittleDataError(
            f"A model needs at least {FEWEST_USUAL_STEPS} steps without failure, from 2 episodes "
            f"or more, and there are {sum(usual_steps)} from {len(usual_steps)}. Add attempts "
            "that went well without an operator, or label when each failure began."
        )


def _channels_to_read(statistics: ChannelStatistics, settings: ModelSettings) -> tuple[str, ...]:
    channels = statistics.channels
    if absent := [name for name in settings.commands if name not in channels]:
        raise ProfileError(
            f'There is no channel "{absent[0]}", which `commands` under [model] names. '
            f"There are: {list_choices(absent[0], channels)}."
        )
    if not statistics.varying:
        raise TooLittleDataError(
            "No channel that a model may see ever changes. Check the roles, `channels` and "
            "`exclude` of the profile's streams."
        )
    kept = {*statistics.varying, *settings.commands}
    return tuple(name for name in channels if name in kept)
