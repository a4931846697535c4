"""A release's episodes with their signals and labels, read one at a time."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Literal, overload

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from regrasp.align.grid import hold_signals
from regrasp.core.records import Episode, Example, Label, Signals
from regrasp.core.signals import between, select, to_wide
from regrasp.storage.files import DataFile
from regrasp.storage.release import Release
from regrasp.storage.rows import as_records, labels_by_episode
from regrasp.storage.samples import read_clocks
from regrasp.storage.signals import read_signals

Clock = Literal["received", "corrected"]


@dataclass(frozen=True)
class Examples(Sequence[Example]):
    """Holds no signals, so it can be sent to a worker however large the release."""

    lake: Path
    channels: tuple[str, ...]
    episodes: tuple[Episode, ...]
    labels: Mapping[str, Sequence[Label]]
    files: Mapping[str, Sequence[DataFile]]

    @classmethod
    def of(cls, release: Release, splits: Collection[str]) -> "Examples":
        """The episodes of some splits, in an order that does not depend on the logs' names."""
        episodes = as_records(release.part("episodes"), Episode)
        chosen = [episode for episode in episodes if episode.split in splits]
        chosen.sort(key=lambda episode: (episode.start_ns, episode.episode_id))
        labels = labels_by_episode(release.part("labels"))
        return cls(
            release.folder.lake,
            release.manifest.channels,
            tuple(chosen),
            {episode.episode_id: labels[episode.episode_id] for episode in chosen},
            {episode.log_id: release.files[episode.log_id] for episode in chosen},
        )

    def __len__(self) -> int:
        return len(self.episodes)

    @overload
    def __getitem__(self, index: int) -> Example: ...

    @overload
    def __getitem__(self, index: slice) -> "Examples": ...

    def __getitem__(self, index: int | slice) -> "Example | Examples":
        if isinstance(index, slice):
            return replace(self, episodes=self.episodes[index])
        episode = self.episodes[index]
        files = self.files[episode.log_id]
        signals = read_signals(self.lake, files, episode.start_ns, episode.end_ns, self.channels)
        return Example(episode, signals, tuple(self.labels[episode.episode_id]))


def read_examples(release: Release, splits: Collection[str], clock: Clock) -> Iterator[Example]:
    """The episodes of some splits, with their samples placed on the grid by either clock."""
    return on_clock(release, Examples.of(release, splits), clock)


def on_clock(release: Release, examples: Examples, clock: Clock) -> Iterator[Example]:
    """Some of a release's examples in their own order, placed on the grid by either clock."""
    if clock == "received":
        yield from examples
        return
    for log_id, episodes in groupby(examples.episodes, key=lambda episode: episode.log_id):
        times = read_clocks(release.folder.lake, release.files[log_id])
        whole = hold_signals(release.log(log_id), release.profile_of(log_id), times)
        for episode in episodes:
            signals = select(between(whole, episode.start_ns, episode.end_ns), examples.channels)
            yield Example(episode, signals, tuple(examples.labels[episode.episode_id]))


def wide_rows(episode_id: str, signals: Signals, dtype: DTypeLike = np.float64) -> pa.Table:
    """An episode's signals as users get them: `episode_id`, `time_ns` and the channels."""
    ids = pa.repeat(episode_id, len(signals.time_ns))
    return to_wide(signals, dtype).add_column(0, "episode_id", ids)
