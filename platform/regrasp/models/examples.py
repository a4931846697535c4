"""A release's episodes as a model sees them: with its cameras, and with what came before each."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, get_args, overload

import numpy as np

from regrasp.align.examples import Examples
from regrasp.align.grid import grid_steps, hold_signals
from regrasp.core.labels.truth import Truth, truth_of
from regrasp.core.records import Episode, Example, Signals, Split
from regrasp.core.roles import IMAGE_ROLES, Role
from regrasp.core.series import Span
from regrasp.core.signals import between, select, take
from regrasp.core.units import NS_PER_S
from regrasp.embed.channels import CameraEncoder, CameraSeries, with_series
from regrasp.models.cameras import Vision, cell_series
from regrasp.privacy.motion_only import is_from_start
from regrasp.profile.schema import Profile
from regrasp.storage.embeddings import read_embeddings
from regrasp.storage.files import read_files
from regrasp.storage.media import read_frames
from regrasp.storage.release import Release
from regrasp.storage.signals import no_signals, read_signals
from regrasp_runtime.image_figures import CELLS

if TYPE_CHECKING:
    from regrasp.models.model import Model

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
    """These two are by log, since the histories of its episodes overlap."""
    test_causes: Mapping[str, int] = field(default_factory=dict)
    """With the learning splits, the test split's failures by cause. Only the card may use them."""
    _regridded: Callable[[str], Signals] | None = None
    """Gives a whole log's signals, where the stored ones are not those that a model reads."""

    @classmethod
    def of(cls, release: Release, splits: Collection[str]) -> "ReleaseExamples":
        stored = Examples.of(as_on_the_robot(release), splits)
        test = stored[:0] if "test" in splits else Examples.of(release, ["test"])
        starts_ns = _history_starts(release, stored.episodes, test.episodes, release.profile)
        return cls(stored, _cameras_of(release), starts_ns, test_causes=_failures_by_cause(test))

    def as_read_by(self, model: "Model", release: Release) -> "ReleaseExamples":
        """These episodes of a release, with the channels and on the grid of a model of any other.

        Where the release's own grid will not do, the stored samples are held as in `predict`.
        """
        seen = self.seen_with(model.cameras, model.vision)
        of_cameras = set(seen.channels) - set(self.stored.channels)
        channels = tuple(name for name in model.channels if name not in of_cameras)
        seen = replace(seen, stored=replace(self.stored, channels=channels))
        own, other = model.profile, release.profile
        is_alike = (grid_steps(own), own.logs.as_stored) == (
            grid_steps(other),
            other.logs.as_stored,
        )
        if is_alike and set(channels) <= set(release.manifest.channels):
            return seen

        @lru_cache(maxsize=1)
        def regridded(log_id: str) -> Signals:
            signals = hold_signals(own.assign_roles(release.log(log_id)), own, learned=channels)
            return select(model.needs.with_matching_case(signals), channels)

        starts_ns = _history_starts(release, self.episodes, (), own)
        return replace(
            seen, history_from_ns=starts_ns, _cells={}, _embedded={}, _regridded=regridded
        )

    @property
    def is_regridded(self) -> bool:
        return self._regridded is not None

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
            {key: remembered[key] for key in log_ids if key in remembered}
            for remembered in (self._cells, self._embedded)
        )
        return ReleaseExamples(
            stored, self.cameras, starts_ns, self.vision, cells, embedded, {}, self._regridded
        )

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
        episode = self.episodes[index]
        if self._regridded:
            signals = between(self._regridded(episode.log_id), *episode.span_ns)
            example = Example(episode, signals, tuple(self.stored.labels[episode.episode_id]))
        else:
            example = self.stored[index]
        return self.with_cameras(replace(example, history=self._history(example)))

    def with_cameras(self, example: Example) -> Example:
        """One of these episodes, and its history, with the cameras' channels."""
        log_id, span_ns = example.episode.log_id, self._span_with_history(example.episode)
        cells = self._remembered(self._cells, log_id, self._cell_series)
        embedded = self._remembered(self._embedded, log_id, self._embedded_series)
        added = [series.between(*span_ns) for series in (*cells, *embedded)]
        history = example.history and with_series(example.history, added)
        return replace(example, signals=with_series(example.signals, added), history=history)

    def _span_with_history(self, episode: Episode) -> Span:
        return self.history_from_ns.get(episode.episode_id, episode.start_ns), episode.end_ns

    @cached_property
    def _log_spans(self) -> dict[str, Span]:
        """For each log, the span that holds these episodes and their histories."""
        spans: dict[str, Span] = {}
        for episode in self.episodes:
            start_ns, end_ns = self._span_with_history(episode)
            first_ns, last_ns = spans.get(episode.log_id, (start_ns, end_ns))
            spans[episode.log_id] = min(start_ns, first_ns), max(end_ns, last_ns)
        return spans

    def _remembered(
        self,
        memory: dict[str, list[CameraSeries]],
        log_id: str,
        work_out: Callable[[str], list[CameraSeries]],
    ) -> list[CameraSeries]:
        """Once the memory is full, each new log takes the place of the one before it."""
        if log_id not in memory:
            series = work_out(log_id)
            values = sum(own.values.size for own in series)
            if values * (len(memory) + 1) > MOST_VALUES_REMEMBERED and memory:
                memory.popitem()
            memory[log_id] = series
        return memory[log_id]

    def _cell_series(self, log_id: str) -> list[CameraSeries]:
        lake, files, span_ns = self.stored.lake, self.stored.files[log_id], self._log_spans[log_id]
        return [
            cell_series(stream, read_frames(lake, files, stream, span_ns), role)
            for stream, role in self.cameras.items()
        ]

    def _embedded_series(self, log_id: str) -> list[CameraSeries]:
        if self.vision is None:
            return []
        lake, files, span_ns = self.stored.lake, self.stored.files[log_id], self._log_spans[log_id]
        return [
            self.vision.series(
                stream,
                read_embeddings(lake, files, stream, *span_ns),
                partial(read_frames, lake, files, stream, span_ns),
            )
            for stream in self.vision.cameras
        ]

    def _history(self, example: Example) -> Signals | None:
        episode, stored = example.episode, self.stored
        if (from_ns := self.history_from_ns.get(episode.episode_id)) is None:
            return None
        files, until_ns = stored.files[episode.log_id], episode.start_ns - 1
        if self._regridded:
            earlier = between(self._regridded(episode.log_id), from_ns, until_ns)
        else:
            earlier = read_signals(stored.lake, files, from_ns, until_ns, stored.channels)
        # Ages are too coarse to tell a sample at the episode's very start from one just before it.
        steps = np.count_nonzero(~np.isin(earlier.time_ns, example.signals.time_ns[:1]))
        return take(earlier, slice(steps)) if steps else None


def peoples_truth(examples: Examples, episode: Episode) -> Truth | None:
    """What an import or a review says of an episode. No signal is read."""
    labels = tuple(examples.labels[episode.episode_id])
    truth = truth_of(Example(episode, no_signals(()), labels), ())
    return truth if truth and truth.source != "rule" else None


def _failures_by_cause(examples: Examples) -> dict[str, int]:
    truths = filter(None, (peoples_truth(examples, episode) for episode in examples.episodes))
    causes = (failure.cause for truth in truths for failure in truth.failures)
    return dict(Counter(filter(None, causes)))


def _history_starts(
    release: Release, episodes: Sequence[Episode], hidden: Sequence[Episode], profile: Profile
) -> dict[str, int]:
    """Where each episode's history may begin. It never reaches into a `hidden` episode."""
    logs = release.part("logs")
    log_starts_ns = dict(zip(logs["log_id"].to_pylist(), logs["start_ns"].to_pylist(), strict=True))
    hidden_ends_ns = defaultdict(list)
    for episode in hidden:
        hidden_ends_ns[episode.log_id].append(episode.end_ns)
    reach_ns, starts_ns = HISTORY_STEPS * grid_steps(profile)[0], {}
    for episode in episodes:
        ends_ns = hidden_ends_ns[episode.log_id]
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
