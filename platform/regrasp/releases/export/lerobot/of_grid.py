"""Logs of any other format: their channels on the grid, as one state and one action."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress
from typing import get_args

import numpy as np
import pyarrow as pa

from regrasp.align.examples import Examples, on_clock
from regrasp.core.arrays import Int64Array
from regrasp.core.errors import name_some
from regrasp.core.precision import Levels
from regrasp.core.records import Episode, Example, Split
from regrasp.core.roles import Role
from regrasp.core.spelling import distinct_names, in_natural_order
from regrasp.ingest.containers.exports import MISSING
from regrasp.releases.channel_order import Channel, matching_state, state_and_action
from regrasp.releases.export.lerobot.cameras import Camera
from regrasp.releases.export.lerobot.content import (
    ACTION,
    CAMERA_PREFIX,
    CAMERA_SIDES,
    STATE,
    Described,
    EpisodeSteps,
    as_column,
    described,
    missing_flag,
    newest_at,
)
from regrasp.releases.export.lerobot.media import Media
from regrasp.releases.statistics import Statistics
from regrasp.storage.layouts import read_layout

DONE = "next.done"


class GridContent:
    """Split by split, and within one by the logs' names."""

    is_of_source = False

    def __init__(self, media: Media, channels: list[Channel], notes: list[str]) -> None:
        self._media, self._release = media, media.release
        self.fps = self._release.profile.align.rate_hz or 1.0
        self.robot_type: str | None = None
        self.tasks: dict[str, int] = {}
        self._vectors = self._find_vectors(channels, notes)
        self._channels = [name for names in self._vectors.values() for name in names]
        examples = Examples.of(self._release, get_args(Split))
        self.episodes: list[Episode] = sorted(examples.episodes, key=_place_of)
        self._examples = replace(
            examples, channels=tuple(self._channels), episodes=tuple(self.episodes)
        )
        self.features: dict[str, Described] = {}
        self._describe_signals()
        self.cameras = self._find_cameras(notes)
        self._flagged = {
            key for key, camera in self.cameras.items() if self._is_ever_absent(camera)
        }
        for key, camera in self.cameras.items():
            shape = [*camera.size, camera.channels]
            self.features[key] = described("video", shape, CAMERA_SIDES)
        self.features |= {missing_flag(key): described("bool") for key in sorted(self._flagged)}
        if self._flagged:
            notes.append(
                f"Some episodes have no frames of {name_some(sorted(self._flagged))}. Their video "
                f"is black, and flagged in {name_some(map(missing_flag, sorted(self._flagged)))}."
            )

    def steps(self) -> Iterator[EpisodeSteps]:
        for example in on_clock(self._release, self._examples, self._media.clock):
            episode, time_ns = example.episode, example.signals.time_ns
            columns = self._signals(example)
            columns[DONE] = pa.array(np.arange(len(time_ns)) == len(time_ns) - 1)
            for key in self._flagged:
                is_absent = self._is_absent(self.cameras[key], episode)
                columns[missing_flag(key)] = pa.array(np.full(len(time_ns), is_absent))
            yield EpisodeSteps(episode, time_ns, columns, self._tasks(episode, time_ns))

    def _find_vectors(self, channels: list[Channel], notes: list[str]) -> dict[str, list[str]]:
        state, as_sent = state_and_action(channels)
        if (action := matching_state(as_sent, state)) != as_sent:
            notes.append(
                f"The commands list their joints in another order than the state. `{ACTION}` has "
                "the state's order, which its `names` give."
            )
        vectors = {STATE: state, ACTION: action}
        return {key: [channel.name for channel in own] for key, own in vectors.items() if own}

    def _describe_signals(self) -> None:
        """Policies expect float32, which must not round away what a channel measures."""
        levels, training = Levels(len(self._channels)), Statistics(len(self._channels))
        for example in self._examples if self._channels else ():
            levels.add(example.signals.last)
            if example.episode.split == "train":
                training.update(example.signals.last)
        self._stand_ins = np.nan_to_num(training.figures()["mean"])
        too_fine = set(compress(self._channels, levels.is_too_fine))
        for key, names in self._vectors.items():
            dtype = "float64" if too_fine.intersection(names) else "float32"
            self.features[key] = described(dtype, [len(names)], names)
        if self._channels:
            self.features[MISSING] = described("bool", [len(self._channels)], self._channels)
        self.features[DONE] = described("bool")

    def _signals(self, example: Example) -> dict[str, pa.Array]:
        """Policies cannot learn from NaN, so the training mean stands in, and `missing` says so."""
        missing = np.isnan(example.signals.last)
        filled, first = np.where(missing, self._stand_ins, example.signals.last), 0
        columns = {MISSING: as_column(missing)} if self._channels else {}
        for key, names in self._vectors.items():
            values = filled[:, first : first + len(names)]
            columns[key] = as_column(values.astype(self.features[key]["dtype"]))
            first += len(names)
        return columns

    def _tasks(self, episode: Episode, time_ns: Int64Array) -> list[str]:
        layout = read_layout(self._release.folder.lake, self._release.files[episode.log_id])
        if layout is None:
            return [""] * len(time_ns)
        numbers = layout.task_index[newest_at(layout.time_ns, time_ns)]
        return [layout.tasks.get(number, "") for number in numbers.tolist()]

    def _find_cameras(self, notes: list[str]) -> dict[str, Camera]:
        """Each stream of 8-bit pictures, by its LeRobot key."""
        of_logs = self._media.by_log.values()
        roles = {name: stored.role for streams in of_logs for name, stored in streams.items()}
        cameras, others = [], []
        for stream in sorted(roles, key=in_natural_order):
            first = (
                self._media.sample(stream) if roles[stream] in (Role.RGB, Role.THERMAL) else None
            )
            if first is not None and first.dtype == np.uint8:
                cameras.append(Camera(self._media, stream, first))
            else:
                others.append(stream)
        if others:
            notes.append(
                f"Only cameras of 8 bits become videos, and so {name_some(others)} is left out. "
                "`dataset.frames()` gives it."
            )
        names = (
            re.sub(r"\W+", "_", camera.stream.removeprefix(CAMERA_PREFIX)) for camera in cameras
        )
        keys = distinct_names([CAMERA_PREFIX + (name.strip("_") or "camera") for name in names])
        return dict(zip(keys, cameras, strict=True))

    def _is_ever_absent(self, camera: Camera) -> bool:
        return any(self._is_absent(camera, episode) for episode in self.episodes)

    def _is_absent(self, camera: Camera, episode: Episode) -> bool:
        time_ns = self._media.times(episode.log_id, camera.stream)
        return not ((time_ns >= episode.start_ns) & (time_ns <= episode.end_ns)).any()


def _place_of(episode: Episode) -> tuple[int, tuple[str, ...], int]:
    return get_args(Split).index(episode.split), in_natural_order(episode.log), episode.start_ns
