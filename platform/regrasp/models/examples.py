"""A release's episodes as a model sees them: with its cameras, and with what came before each."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import get_args, overload

import numpy as np

from regrasp.align.examples import Examples
from regrasp.align.grid import grid_steps
from regrasp.core.records import Episode, Example, Signals, Split
from regrasp.core.roles import IMAGE_ROLES, Role
from regrasp.core.units import NS_PER_S
from regrasp.models.camera_features import CameraFeatures, camera_features, with_camera_features
from regrasp.privacy.motion_only import is_from_start
from regrasp.storage.files import read_files
from regrasp.storage.media import frames_between
from regrasp.storage.release import Release
from regrasp.storage.signals import read_signals

LEARNING_SPLITS = ("train", "validation")
MOST_CAMERAS = 4
EPISODES_SEARCHED, LOGS_TIMED = 20, 200
MOST_FRAMES_REMEMBERED = 2_000_000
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
    history_from_ns: Mapping[str, int]
    """For each episode that does not begin its log, the earliest time of its history."""
    _remembered: dict[str, dict[str, CameraFeatures]] = field(default_factory=dict)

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
        by_camera = {key: self._remembered[key] for key in ids if key in self._remembered}
        return ReleaseExamples(stored, self.cameras, starts_ns, by_camera)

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
        episode, signals = example.episode, example.signals
        if self.cameras:
            signals = with_camera_features(signals, self._camera_features(episode))
        return replace(example, signals=signals, history=self._history(episode))

    def _camera_features(self, episode: Episode) -> dict[str, CameraFeatures]:
        if remembered := self._remembered.get(episode.episode_id):
            return remembered
        media = read_files(self.stored.lake, "media", self.stored.files[episode.log_id])
        by_camera = {}
        for stream, role in self.cameras.items():
            within = frames_between(media, stream, episode.start_ns, episode.end_ns)
            by_camera[stream] = camera_features(within, role)
        frames = sum(len(time_ns) for time_ns, _ in by_camera.values())
        if frames * len(self) <= MOST_FRAMES_REMEMBERED:
            self._remembered[episode.episode_id] = by_camera
        return by_camera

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


def _cameras_of(release: Release) -> dict[str, Role]:
    """The cameras that have stored frames, and whose figures the profile lets a model see."""
    parts = (name.rpartition(":") for name in release.manifest.channels)
    allowed = {stream for stream, _, channel in parts if channel == "brightness"}
    episodes = Examples.of(release, get_args(Split)).episodes if allowed else ()
    cameras = {}
    for episode in episodes[:: max(1, len(episodes) // EPISODES_SEARCHED)]:
        for row in release.media(episode).select(["stream", "role"]).to_pylist():
            if row["stream"] in allowed and row["role"] in IMAGE_ROLES:
                cameras[row["stream"]] = Role(row["role"])
    return dict(sorted(cameras.items())[:MOST_CAMERAS])
