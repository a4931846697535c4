"""Add what the cameras show to the signals, as a few channels for each."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import get_args, overload

import numpy as np

from regrasp.arrays import Float32Array, Int64Array
from regrasp.lake.examples import Examples
from regrasp.lake.release import Release
from regrasp.records import Example, Frame, Signals, Split
from regrasp.roles import IMAGE_ROLES, Role
from regrasp_runtime.cells import CELLS, cells_of
from regrasp_runtime.hold import FIGURES, hold

MOST_CAMERAS = 4
EPISODES_SEARCHED = 20
MOST_FRAMES_REMEMBERED = 2_000_000

Footage = tuple[Int64Array, Float32Array]
"""When each frame arrived, and frames x cells."""


def footage_of(frames: Iterable[Frame], role: Role) -> Footage:
    seen = [(each.log_time_ns, cells_of(each.data, is_depth=role is Role.DEPTH)) for each in frames]
    cells = np.array([cells for _, cells in seen], np.float32).reshape(-1, len(CELLS))
    return np.array([time_ns for time_ns, _ in seen], np.int64), cells


def with_sight(signals: Signals, footage: Mapping[str, Footage]) -> Signals:
    """The signals with each camera's cells, held by receive time like any other channel."""
    held = np.empty((FIGURES, len(footage) * len(CELLS), len(signals.time_ns)), np.float32)
    for place, (time_ns, cells) in enumerate(footage.values()):
        hold(time_ns, cells.T, signals.time_ns, held[:, place * len(CELLS) :])
    names = (f"{stream}:{cell}" for stream in footage for cell in CELLS)
    known = signals.last, signals.low, signals.high, signals.age_s
    arrays = (np.hstack([old, new.T]) for old, new in zip(known, held, strict=True))
    return Signals(signals.time_ns, (*signals.channels, *names), *arrays)


@dataclass(frozen=True)
class SightedExamples(Sequence[Example]):
    """A release's examples with their de-identified frames, each of which is decoded once."""

    release: Release
    blind: Examples
    cameras: Mapping[str, Role]
    _remembered: dict[str, dict[str, Footage]] = field(default_factory=dict)

    @classmethod
    def of(cls, release: Release, splits: Collection[str]) -> "SightedExamples":
        return cls(release, Examples.of(release, splits), _cameras_of(release))

    def __len__(self) -> int:
        return len(self.blind)

    @overload
    def __getitem__(self, index: int) -> Example: ...
    @overload
    def __getitem__(self, index: slice) -> "SightedExamples": ...
    def __getitem__(self, index: int | slice) -> "Example | SightedExamples":
        if isinstance(index, slice):
            return replace(self, blind=self.blind[index])
        example = self.blind[index]
        if not self.cameras:
            return example
        episode = example.episode
        footage = self._remembered.get(episode.episode_id) or {
            stream: footage_of(self.release.frames(episode, stream), role)
            for stream, role in self.cameras.items()
        }
        frames = sum(len(time_ns) for time_ns, _ in footage.values())
        if frames * len(self) <= MOST_FRAMES_REMEMBERED:
            self._remembered[episode.episode_id] = footage
        return replace(example, signals=with_sight(example.signals, footage))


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
