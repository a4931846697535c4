"""From the arguments of `Dataset.windows` to a torch Dataset, with its caches written."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Literal, get_args, overload

import numpy as np
import pyarrow.compute as pc

from regrasp.align.examples import Examples
from regrasp.core.arrays import Int64Array
from regrasp.core.errors import UsageError, list_choices
from regrasp.core.records import Episode, Example, Split
from regrasp.core.signals import select
from regrasp.core.spelling import fits_name
from regrasp.releases.channel_order import Channel
from regrasp.releases.loading.cache import build_all
from regrasp.releases.loading.cameras import CameraFrames, Size, find_cameras
from regrasp.releases.loading.channels import choose, ordered_channels, usual_actions
from regrasp.releases.loading.embedded import cameras_with_embeddings
from regrasp.releases.loading.extended import ActionField, ExtendedWindows, HeldField
from regrasp.releases.loading.vectors import Vectors, action_vectors, embedding_vectors
from regrasp.releases.windows import Windows, offsets_of
from regrasp.storage.release import Release
from regrasp.storage.stored import content_key

Names = str | Sequence[str]
FrameSteps = int | Sequence[int] | Literal["all"]
Sizes = int | Size | Mapping[str, int | Size]


@dataclass(frozen=True)
class Completion:
    """How a dataset adds channels to the stored ones."""

    channels: tuple[str, ...]
    complete: Callable[[Example], Example]
    key: str


@dataclass(frozen=True)
class _CompletedExamples(Sequence[Example]):
    stored: Examples
    completion: Completion
    channels: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.stored)

    @overload
    def __getitem__(self, index: int) -> Example: ...
    @overload
    def __getitem__(self, index: slice) -> "_CompletedExamples": ...
    def __getitem__(self, index: int | slice) -> "Example | _CompletedExamples":
        if isinstance(index, slice):
            return replace(self, stored=self.stored[index])
        example = self.completion.complete(self.stored[index])
        return replace(example, signals=select(example.signals, self.channels))


@dataclass(frozen=True)
class WindowRequest:
    """What `Dataset.windows` was asked for. It describes the fields."""

    release: Release
    completion: Completion | None
    seconds: float
    splits: Sequence[str]
    channels: Names | None
    frames: bool | Names
    frame_steps: FrameSteps
    size: Sizes | None
    lossless: bool
    embeddings: bool | Names
    actions: int
    action_channels: Names | None
    first_action: int

    def windows(self) -> Windows | ExtendedWindows:
        self._require_no_idle_option()
        windows = self._signal_windows()
        if not (self.frames or self.embeddings or self.actions):
            return windows
        frames, embeddings = self._frame_field(windows), self._embedding_field(windows)
        actions = self._action_field(windows) if self.actions else None
        sources: dict[str, Iterable[CameraFrames | Vectors]] = {
            "actions": [actions.source] if actions else [],
            "embeddings": embeddings.sources.values(),
            "frames": frames.sources.values(),
        }
        for kind, own in sources.items():
            files = {file.path: file for source in own for file in source.files.values()}
            build_all(list(files.values()), f"Caching {kind}")
        return ExtendedWindows(windows, frames, embeddings, actions)

    @cached_property
    def _whole(self) -> Release:
        """Names and shapes come from all logs, so that each split and each fold has the same."""
        return replace(self.release, episode_ids=None)

    @cached_property
    def _examples(self) -> Examples:
        return Examples.of(self.release, self.splits)

    @cached_property
    def _usual(self) -> Examples:
        return Examples.of(self.release, ["train"]) or Examples.of(self.release, get_args(Split))

    @property
    def _episodes(self) -> Sequence[Episode]:
        return self._examples.episodes

    @property
    def _all_signals(self) -> tuple[str, ...]:
        return (self.completion or self.release.manifest).channels

    @cached_property
    def _ordered(self) -> list[Channel]:
        return ordered_channels(self._whole, self._all_signals)

    @cached_property
    def _commands(self) -> list[Channel]:
        if self.action_channels is None:
            return usual_actions(self._ordered, self.release.pin)
        recorded = [channel for channel in self._ordered if channel.is_recorded]
        return choose(recorded, _listed(self.action_channels), "action_channels")

    def _require_no_idle_option(self) -> None:
        _require_whole(self.actions, 0, "actions", "how many steps of actions to give, such as 16")
        _require_whole(self.first_action, 0, "first_action", "steps after the window's last")
        has_frame_option = self.size is not None or self.lossless
        if not self.frames and (has_frame_option or not np.array_equal(self.frame_steps, 1)):
            raise UsageError("`size`, `frame_steps` and `lossless` need frames=True, or cameras.")
        if not self.actions and (self.action_channels is not None or self.first_action != 1):
            raise UsageError("`action_channels` and `first_action` need `actions`, such as 16.")

    def _signal_windows(self) -> Windows:
        release, channels = self.release, self._signal_channels()
        key, only = release.digest, release.episode_ids
        if only is not None or self.completion or channels != release.manifest.channels:
            added = self.completion.key if self.completion else None
            key = content_key(key, None if only is None else sorted(only), channels, added)
        split = self.splits[0] if len(self.splits) == 1 else "all"
        cache_file = release.folder.cache / f"windows-{key}-{split}.npy"
        failures = release.part("labels").filter(pc.field("kind") == "failure")["value"]
        causes = sorted(set(failures.to_pylist()) - {"none"})
        examples, usual = (self._with(own, channels) for own in (self._examples, self._usual))
        return Windows(examples, self.seconds, cache_file, causes, usual)

    def _with(self, examples: Examples, channels: tuple[str, ...]) -> Sequence[Example]:
        if self.completion:
            return _CompletedExamples(examples, self.completion, channels)
        return replace(examples, channels=channels)

    def _signal_channels(self) -> tuple[str, ...]:
        """If the actions begin at the window's last step, its commands would be the answer."""
        names = self._all_signals
        answers = set()
        if self.first_action == 0:
            answers = {channel.name for channel in self._commands}
        if self.channels is None:
            if answers:
                answers |= {channel.name for channel in self._ordered if channel.is_command}
            names = tuple(name for name in names if name not in answers)
            if answers and not names:
                raise UsageError("With first_action=0 no channel is left to predict from. Give 1.")
            return names
        signals = [channel for channel in self._ordered if channel.name in names]
        chosen = tuple(one.name for one in choose(signals, _listed(self.channels), "channels"))
        if given_away := [name for name in chosen if name in answers]:
            raise UsageError(
                f'With first_action=0, "{given_away[0]}" would be both a signal and the action to '
                "predict from it. Take it out of `channels`, or give first_action=1."
            )
        return chosen

    def _frame_field(self, windows: Windows) -> HeldField:
        if not self.frames:
            return HeldField({}, np.empty(0, np.int64))
        steps, footage = _frame_steps(self.frame_steps, windows.steps), find_cameras(self._whole)
        if not footage:
            raise UsageError(
                f"{self.release.pin} has stored no camera's frames. If its logs have a camera, "
                "the run's report says why it was left out."
            )
        names = _cameras(self.frames, list(footage), "frames")
        sizes = _sizes(self.size, names)
        sources = {
            name: CameraFrames(
                self.release, self._episodes, name, footage[name], sizes.get(name), self.lossless
            )
            for name in names
        }
        return HeldField(sources, steps)

    def _embedding_field(self, windows: Windows) -> HeldField:
        names = []
        if self.embeddings:
            names = _cameras(self.embeddings, cameras_with_embeddings(self._whole), "embeddings")
        sources = {name: embedding_vectors(self._whole, self._episodes, name) for name in names}
        return HeldField(sources, np.arange(windows.steps))

    def _action_field(self, windows: Windows) -> ActionField:
        names = tuple(channel.name for channel in self._commands)
        source = action_vectors(
            self.release, self._episodes, windows.spans, windows.step_ns, self._commands
        )
        steps = windows.steps - 1 + self.first_action + np.arange(self.actions)
        is_too_fine = offsets_of(self._usual, names).any()
        return ActionField(source, names, steps, np.float64 if is_too_fine else np.float32)


def _listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _is_whole(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _require_whole(value: Any, least: int, argument: str, meaning: str) -> None:
    if not _is_whole(value) or value < least:
        raise UsageError(f"`{argument}` is {meaning}: a whole number from {least}, not {value!r}.")


def _cameras(wanted: bool | Names, cameras: Sequence[str], argument: str) -> list[str]:
    if wanted is True:
        return list(cameras)
    if not isinstance(wanted, Iterable):
        hint = " For several frames of each window, give `frame_steps`." * (argument == "frames")
        raise UsageError(f"`{argument}` is True or a list of cameras, not {wanted!r}.{hint}")
    chosen = []
    for pattern in _listed(wanted):
        fitting = [camera for camera in cameras if fits_name(camera, [str(pattern)])]
        if not fitting:
            raise UsageError(
                f'`{argument}`: there is no camera "{pattern}". '
                f"Choose: {list_choices(str(pattern), cameras)}."
            )
        chosen += [pattern] if pattern in cameras else fitting
    return list(dict.fromkeys(chosen))


def _frame_steps(wanted: Any, steps: int) -> Int64Array:
    """Counted from the window's first step."""
    if _is_whole(wanted) and 1 <= wanted <= steps:
        return np.linspace(steps - 1, 0, wanted).round().astype(np.int64)[::-1]
    if isinstance(wanted, str) and wanted == "all":
        return np.arange(steps)
    listed = list(wanted) if isinstance(wanted, Iterable) else []
    if listed and all(_is_whole(step) and -steps <= step < steps for step in listed):
        return np.array(listed, np.int64) % steps
    raise UsageError(
        f'A window has {steps} steps, so `frame_steps` is "all", a count from 1 to {steps}, or a '
        f"list of steps from {-steps} to {steps - 1}, where -1 is the newest. It is not {wanted!r}."
    )


def _sizes(wanted: Sizes | None, cameras: Sequence[str]) -> dict[str, Size]:
    if wanted is None:
        return {}
    if not isinstance(wanted, Mapping):
        return dict.fromkeys(cameras, _size(wanted))
    return {
        camera: _size(size)
        for pattern, size in wanted.items()
        for camera in _cameras(pattern, cameras, "size")
    }


def _size(wanted: Any) -> Size:
    sides = list(wanted) if isinstance(wanted, Iterable) else [wanted, wanted]
    if len(sides) != 2 or not all(_is_whole(side) and side > 0 for side in sides):
        raise UsageError(f"`size` is (height, width), or a square's side, not {wanted!r}.")
    return int(sides[0]), int(sides[1])
