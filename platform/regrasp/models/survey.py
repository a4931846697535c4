"""A first pass over a release: what it holds, and so what model it can support."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from regrasp.align.inputs import fair_share
from regrasp.arrays import BoolArray
from regrasp.errors import ProfileError, TooLittleDataError, list_choices
from regrasp.labels.truth import Failure, Truth
from regrasp.models.network.features import Timing
from regrasp.models.recovery import Trial, trials_of
from regrasp.models.segments import USUAL, segments_of, trusted_truth
from regrasp.profile.model import ModelSettings
from regrasp.records import Episode, Example
from regrasp.units import NS_PER_S

FEWEST_EPISODES = 4
FEWEST_USUAL_STEPS = 50
FEWEST_FAILURES = 3
MOST_CHANNELS = 256


@dataclass(frozen=True)
class Entry:
    """One episode, without its signals. `index` is its place among the examples."""

    index: int
    episode: Episode
    truth: Truth | None
    steps: int
    usual_steps: int
    lessons: int


@dataclass(frozen=True)
class Survey:
    """The episodes in order of log and time, and the channels worth reading."""

    entries: tuple[Entry, ...]
    channels: tuple[str, ...]
    unused_channels: tuple[str, ...]
    rate_hz: float
    labels_by_source: dict[str, int]
    trials: tuple[Trial, ...]

    @property
    def failures(self) -> list[Failure]:
        return [each for entry in self.entries if entry.truth for each in entry.truth.failures]

    @property
    def is_supervised(self) -> bool:
        """Whether there are enough failures to learn from, and clean steps to set them against."""
        has_clean_steps = any(entry.truth and entry.usual_steps for entry in self.entries)
        return has_clean_steps and len(self.failures) >= FEWEST_FAILURES

    @property
    def causes(self) -> tuple[str, ...]:
        named = {failure.cause for failure in self.failures if failure.cause}
        return tuple(sorted(named)) if self.is_supervised else ()

    @property
    def timing(self) -> Timing:
        steps = float(np.median([entry.steps for entry in self.entries]))
        return Timing.suited_to(steps, self.rate_hz)


def take_survey(examples: Sequence[Example], settings: ModelSettings) -> Survey:
    """Read each example once. Raises TooLittleDataError if no model can be made of them."""
    entries: list[Entry] = []
    trials: list[Trial] = []
    sources: Counter[str] = Counter()
    steps_ns = []
    channels: tuple[str, ...] = ()
    lowest = highest = np.float32("nan")
    for index, example in enumerate(examples):
        signals = example.signals
        if len(signals.time_ns) < 2:
            continue
        truth = trusted_truth(example, settings.idle_phases)
        lessons = segments_of(example, truth)
        usual_steps = sum(len(each.steps) for each in lessons if each.part in USUAL)
        steps = len(signals.time_ns)
        entries.append(Entry(index, example.episode, truth, steps, usual_steps, len(lessons)))
        trials += trials_of(example, truth)
        sources.update(label.source for label in example.labels)
        steps_ns.append(np.median(np.diff(signals.time_ns)))
        channels = signals.channels
        lowest = np.fmin(lowest, np.fmin.reduce(signals.low))
        highest = np.fmax(highest, np.fmax.reduce(signals.high))

    _require_enough(entries)
    if absent := [name for name in settings.commands if name not in channels]:
        raise ProfileError(
            f'There is no channel "{absent[0]}", which `commands` under [model] names. '
            f"There are: {list_choices(absent[0], channels)}."
        )
    kept = {*_varying(channels, np.asarray(highest > lowest)), *settings.commands}
    used = tuple(name for name in channels if name in kept)
    entries.sort(key=lambda entry: (entry.episode.log, entry.episode.start_ns))
    return Survey(
        entries=tuple(entries),
        channels=used,
        unused_channels=tuple(name for name in channels if name not in used),
        rate_hz=NS_PER_S / float(np.median(steps_ns)),
        labels_by_source=dict(sorted(sources.items())),
        trials=tuple(trials),
    )


def _require_enough(entries: Sequence[Entry]) -> None:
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
            "that went well, or label when each failure began."
        )


def _varying(channels: tuple[str, ...], varies: BoolArray) -> tuple[str, ...]:
    if not varies.any():
        raise TooLittleDataError(
            "No channel that a model may see ever changes. Check the roles, `channels` and "
            "`exclude` of the profile's streams."
        )
    return fair_share(list(compress(channels, varies)), MOST_CHANNELS)
