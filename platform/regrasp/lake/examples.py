"""A release's episodes with their signals and labels, read one at a time."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import overload

from regrasp.lake.files import DataFile
from regrasp.lake.release import Release
from regrasp.lake.rows import as_records
from regrasp.lake.signals import read_signals
from regrasp.records import Episode, Example, Label


@dataclass(frozen=True)
class Examples(Sequence[Example]):
    """Holds no signals, so it is small enough to send to a worker however large the release."""

    lake: Path
    channels: tuple[str, ...]
    episodes: tuple[Episode, ...]
    labels: Mapping[str, Sequence[Label]]
    files: Mapping[str, Sequence[DataFile]]

    @classmethod
    def of(cls, release: Release, splits: Collection[str]) -> "Examples":
        """The episodes of some splits, in an order that does not depend on the logs' names."""
        episodes = as_records(release.part("episodes"), Episode)
        chosen = sorted(
            (episode for episode in episodes if episode.split in splits),
            key=lambda episode: (episode.start_ns, episode.episode_id),
        )
        rows = release.part("labels")
        labels = defaultdict(list)
        for owner, label in zip(rows["episode_id"], as_records(rows, Label), strict=True):
            labels[owner.as_py()].append(label)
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
