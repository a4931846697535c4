"""A release's episodes as a model sees them: with its cameras, and with what came before each."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import get_args, overload

import numpy as np

from regrasp.align.examples import Examples
from regrasp.align.grid import grid_steps
from regrasp.core.records import Episode, Example, Frame, Signals, Split
from regrasp.core.roles import IMAGE_ROLES, Role
from regrasp.core.units import NS_PER_S
from regrasp.embed.channels import CameraEncoder, CameraSeries, with_series
from regrasp.models.cameras import Vision, cell_series
from regrasp.privacy.motion_only import is_from_start
from regrasp.storage.embeddings import read_embeddings
from regrasp.storage.files import read_files
from regrasp.storage.media import frames_between
from regrasp.storage.release import Release
from regrasp.storage.signals import read_signals
from regrasp_runtime.image_figures import CELLS

LEARNING_SPLITS = ("train", "validation")
MOST_CAMERAS = 4
EPISODES_SEARCHED, LOGS_TIMED = 20, 200
MOST_VALUES_REMEMBERED = 32_000_000
HISTORY_STEPS = 2700
"""No built-in family looks back further."""


def as_on_the_robot(release: Release) -> Release:
    """Without the channels that were made from places, which a robot does not send."""
    channels = tuple(name for name in release.manifest.channels if not is_from_start(name))
    return replace(release, manifest=replace(release.manifest, channels=channels))


@dataclass(frozen=True)
class ReleaseExamples(Sequence[Example]):
    """Read one at a time. Each de-identified frame is decoded once."""

    stored: Examples
    cameras: Mapping[str, Role]
    """Those whose cell means are read."""
    history_from_ns: Mapping[str, int]
    """For each episode that does not begin its log, the earliest time of its history."""
    vision: Vision | None = None
    """Without one, no embeddings are read."""
    _cells: dict[str, list[CameraSeries]] = field(default_factory=dict)
    _embedded: dict[str, list[CameraSeries]] = field(default_factory=dict)

    @classmethod
    def of(cls, release: Release, splits: Collection[str]) -> "ReleaseExamples":
        stored = Examples.of(as_on_the_robot(release), splits)
        starts_ns = _history_starts(release, stored.episodes, "test" in splits)
        return cls(stored, _cameras_of(release), starts_ns)

    @property
    def episodes(self) -> tuple[Episode, ...]:
        return self.stored.episodes

    def only(self, episodes: Sequence[Episode]) -> "ReleaseExamples":
        """Some of the episodes, with nothing of the others, so that a worker gets no more."""
        ids = [episode.episode_id for episode in episodes]
        log_ids = {episode.log_id for episode in episodes}
        labels = {key: self.stored.labels[key] for key in ids}
        files = {key: self.stored.files[key] for key in log_ids}
        stored = replace(self.stored, episodes=tuple(episodes), labels=labels, files=files)
        starts_ns = {key: self.history_from_ns[key] for key in ids if key in self.history_from_ns}
        cells, embedded = (
            {key: remembered[key] for key in ids if key in remembered}
            for remembered in (self._cells, self._embedded)
        )
        return ReleaseExamples(stored, self.cameras, starts_ns, self.vision, cells, embedded)

    def with_fitted_vision(self, weights_folder: str | None) -> "ReleaseExamples":
        """With the cameras' embeddings, if there are any, by components of these episodes alone."""
        stored, allowed = self.stored, _allowed_cameras(self.stored.channels)
        encoder = CameraEncoder.fit(stored.lake, stored.episodes, stored.files, allowed)
        vision = Vision.of(encoder, weights_folder) if encoder else None
        return replace(self, vision=vision, _embedded={})

    def seen_with(self, cameras: Mapping[str, Role], vision: Vision | None) -> "ReleaseExamples":
        """With the channels of cameras that a trained model reads, whichever release it is of."""
        cells = self._cells if cameras == self.cameras else {}
        embedded = self._embedded if vision is self.vision else {}
        return replace(self, cameras=cameras, vision=vision, _cells=cells, _embedded=embedded)

    @property
    def channels(self) -> tuple[str, ...]:
        """Those of each example's signals."""
        cells = (f"{stream}:{cell}" for stream in self.cameras for cell in CELLS)
        embedded = self.vision.encoder.channels if self.vision else ()
        return (*self.stored.channels, *cells, *embedded)

    def of_groups(self, groups: Collection[str]) -> "ReleaseExamples":
        return self.only([episode for episode in self.episodes if episode.group in groups])

    def stream_rates(self) -> dict[str, list[float]]:
        """Each stream's messages per second, in each of a sample of the logs."""
        log_ids = sorted({episode.log_id for episode in self.episodes})
        sampled = log_ids[:: len(log_ids) // LOGS_TIMED + 1]
        files = [file for log_id in sampled for file in self.stored.files[log_id]]
        rates = defaultdict(list)
        for row in read_files(self.stored.lake, "streams", files).to_pylist():
            if row["count"] > 1 and (span_ns := row["end_ns"] - row["start_ns"]):
                rates[row["stream"]].append((row["count"] - 1) * NS_PER_S / span_ns)
        return dict(rates)

    def __len__(self) -> int:
        return len(self.stored)

    @overload
    def __getitem__(self, index: int) -> Example: ...
    @overload
    def __getitem__(self, index: slice) -> "ReleaseExamples": ...
    def __getitem__(self, index: int | slice) -> "Example | ReleaseExamples":
        if isinstance(index, slice):
            return self.only(self.episodes[index])
        example = self.stored[index]
        return self.with_cameras(replace(example, history=self._history(example.episode)))

    def with_cameras(self, example: Example) -> Example:
        """One of these episodes with the cameras' channels. Its history gets no cell means."""
        episode, history = example.episode, example.history
        cells = self._remembered(self._cells, episode, self._cell_series)
        embedded = self._remembered(self._embedded, episode, self._embedded_series)
        signals = with_series(example.signals, [*cells, *embedded])
        return replace(example, signals=signals, history=history and with_series(history, embedded))

    def _remembered(
        self,
        memory: dict[str, list[CameraSeries]],
        episode: Episode,
        work_out: Callable[[Episode], list[CameraSeries]],
    ) -> list[CameraSeries]:
        series = memory.get(episode.episode_id) or work_out(episode)
        if 0 < sum(own.values.size for own in series) * len(self) <= MOST_VALUES_REMEMBERED:
            memory[episode.episode_id] = series
        return series

    def _cell_series(self, episode: Episode) -> list[CameraSeries]:
        if not self.cameras:
            return []
        media = read_files(self.stored.lake, "media", self.stored.files[episode.log_id])
        return [
            cell_series(stream, frames_between(media, stream, *episode.span_ns), role)
            for stream, role in self.cameras.items()
        ]

    def _embedded_series(self, episode: Episode) -> list[CameraSeries]:
        """From the start of the episode's history, so that its first changes are as in the log."""
        if self.vision is None:
            return []
        lake, files = self.stored.lake, self.stored.files[episode.log_id]
        span_ns = self.history_from_ns.get(episode.episode_id, episode.start_ns), episode.end_ns

        def frames(stream: str) -> Iterator[Frame]:
            return frames_between(read_files(lake, "media", files), stream, *span_ns)

        return [
            self.vision.series(
                stream, read_embeddings(lake, files, stream, *span_ns), partial(frames, stream)
            )
            for stream in self.vision.cameras
        ]

    def _history(self, episode: Episode) -> Signals | None:
        if (from_ns := self.history_from_ns.get(episode.episode_id)) is None:
            return None
        stored = self.stored
        files, until_ns = stored.files[episode.log_id], episode.start_ns - 1
        return read_signals(stored.lake, files, from_ns, until_ns, stored.channels)


def _history_starts(
    release: Release, episodes: Sequence[Episode], may_see_test: bool
) -> dict[str, int]:
    """Where each episode's history may begin. In training it never reaches into a test episode."""
    logs = release.part("logs")
    log_starts_ns = dict(zip(logs["log_id"].to_pylist(), logs["start_ns"].to_pylist(), strict=True))
    test_ends_ns = defaultdict(list)
    for episode in () if may_see_test else Examples.of(release, ["test"]).episodes:
        test_ends_ns[episode.log_id].append(episode.end_ns)
    reach_ns, starts_ns = HISTORY_STEPS * grid_steps(release.profile)[0], {}
    for episode in episodes:
        ends_ns = test_ends_ns[episode.log_id]
        earlier = ends_ns[: bisect_left(ends_ns, episode.start_ns)]
        bounds = [log_starts_ns[episode.log_id], episode.start_ns - reach_ns]
        from_ns = int(np.max([*bounds, *(end_ns + 1 for end_ns in earlier[-1:])]))
        if from_ns < episode.start_ns:
            starts_ns[episode.episode_id] = from_ns
    return starts_ns


def _allowed_cameras(channels: Sequence[str]) -> set[str]:
    """The streams whose figures the profile lets a model see."""
    parts = (name.rpartition(":") for name in channels)
    return {stream for stream, _, channel in parts if channel == "brightness"}


def _cameras_of(release: Release) -> dict[str, Role]:
    """The first few of the cameras that have stored frames, and that a model may see."""
    allowed = _allowed_cameras(release.manifest.channels)
    episodes = Examples.of(release, get_args(Split)).episodes if allowed else ()
    cameras = {}
    for episode in episodes[:: max(1, len(episodes) // EPISODES_SEARCHED)]:
        for row in release.media(episode).select(["stream", "role"]).to_pylist():
            if row["stream"] in allowed and row["role"] in IMAGE_ROLES:
                cameras[row["stream"]] = Role(row["role"])
    return dict(sorted(cameras.items())[:MOST_CAMERAS])
