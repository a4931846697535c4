"""A release, as researchers open it."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, get_args

import pyarrow as pa
import pyarrow.compute as pc

from regrasp.align.examples import Clock, Examples, read_examples, wide_rows
from regrasp.core.errors import UsageError, list_choices
from regrasp.core.records import Episode, Example, Frame, Label, Log, Split
from regrasp.releases.corrected import frame_times, labels_on, timed_frames
from regrasp.releases.episode_names import find_episode
from regrasp.releases.loading.channels import choose, ordered_channels
from regrasp.releases.loading.embedded import cameras_with_embeddings
from regrasp.releases.statistics import statistics_of
from regrasp.storage.embeddings import Embeddings, read_embeddings
from regrasp.storage.files import read_parquet
from regrasp.storage.release import Release
from regrasp.storage.rows import among, as_records, without
from regrasp.storage.samples import read_tables
from regrasp.storage.signals import no_signals

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from regrasp.releases.loading.extended import ExtendedWindows
    from regrasp.releases.loading.request import FrameSteps, Names, Sizes
    from regrasp.releases.windows import Windows


class Dataset:
    """A release. Whatever happens to the profile later, it gives the same rows.

    Wherever a method takes an episode, its log's name does as well as its id.
    """

    def __init__(self, release: Release) -> None:
        self._release = release
        self.name = release.pin
        self.digest = release.digest
        self.channels = release.manifest.channels

    def __repr__(self) -> str:
        episodes = len(self.episodes)
        return f"<Dataset {self.name}: {episodes} episodes, {len(self.channels)} channels>"

    @cached_property
    def episodes(self) -> pa.Table:
        """A row for each episode, with its log, span, group and split."""
        return self._release.part("episodes")

    @cached_property
    def labels(self) -> pa.Table:
        """A row for each label in force, cut to its episode. An instant ends where it starts."""
        return self._release.part("labels")

    def labels_on(self, clock: Clock) -> pa.Table:
        """`labels`, which are in receive time, on the clock that `signals` was given."""
        _require(clock, get_args(Clock), "clock")
        return labels_on(self._release, clock)

    @cached_property
    def findings(self) -> pa.Table:
        """What the checks found, in quarantined episodes too."""
        return self._release.part("findings")

    @cached_property
    def statistics(self) -> pa.Table:
        """Each channel's count, mean, std, min, max and quantiles, on the training split alone."""
        training = map(self._completed, Examples.of(self._release, ["train"]))
        return statistics_of(self.channels, (example.signals.last for example in training))

    def signals(
        self, split: Split | None = None, clock: Clock = "received", *, episode: str | None = None
    ) -> pa.Table:
        """One episode, a split or all, on one grid: `episode_id`, `time_ns` and the channels.

        By the received clock a row holds only what had arrived, as a model on the robot sees it.
        The corrected clock puts samples at the time they were measured, which looks ahead. Its
        labels are `labels_on("corrected")`.
        """
        _require(clock, get_args(Clock), "clock")
        splits, release = _splits(split), self._release
        if episode is not None:
            found = self._episode(episode)
            if found.split not in splits:
                raise UsageError(f'"{episode}" is in the split {found.split}. Leave out `split`.')
            release = release.only([found.episode_id])
        examples = map(self._completed, read_examples(release, splits, clock))
        tables = [wide_rows(example.episode.episode_id, example.signals) for example in examples]
        return pa.concat_tables(tables or [wide_rows("", no_signals(self.channels))])

    def plot(
        self, episode: str, channels: "Names | None" = None, clock: Clock = "received"
    ) -> "Figure":
        """A matplotlib figure of an episode's signals and labels. `savefig` writes it to a file.

        `channels` are streams or channels, with `*` as a wildcard. Left out, as many as fit.
        """
        from regrasp.releases.plot import plot_episode

        _require(clock, get_args(Clock), "clock")
        found = self._episode(episode)
        release = self._release.only([found.episode_id])
        [example] = map(self._completed, read_examples(release, [found.split], clock))
        example = replace(example, labels=tuple(as_records(labels_on(release, clock), Label)))
        names = set(self.channels)
        shown = [own for own in ordered_channels(release, self.channels) if own.name in names]
        if channels is not None:
            shown = choose(shown, [channels] if isinstance(channels, str) else channels, "channels")
        return plot_episode(example, shown, are_chosen=channels is not None)

    def windows(
        self,
        seconds: float = 1.0,
        split: Split | None = None,
        *,
        channels: "Names | None" = None,
        frames: "bool | Names" = False,
        frame_steps: "FrameSteps" = 1,
        size: "Sizes | None" = None,
        lossless: bool = False,
        embeddings: "bool | Names" = False,
        actions: int = 0,
        action_channels: "Names | None" = None,
        first_action: int = 1,
    ) -> "Windows | ExtendedWindows":
        """A torch Dataset of every window that lies within one episode.

        A window has `signals`, `failure` and `cause`. With `frames`, `embeddings` or `actions` it
        is an `ExtendedWindow`, which has those too, and marks where they are missing.

        Args:
            channels: The streams or channels of `signals`, each stream in the robot's own order.
                Left out, all channels by name.
            frames: True for every camera, or some cameras' names.
            frame_steps: The steps that have a frame: 1 for the newest, a greater count to spread
                them over the window, a list such as [-2, -1], or "all".
            size: The (height, width) to scale frames to, a square's side, or either by camera.
            lossless: Cache the frames exactly, which takes more space and time.
            embeddings: True for every embedded camera, or some cameras' names.
            actions: How many steps of actions to give.
            action_channels: The streams or channels that are actions. Left out, the source's
                `action`, or else every command.
            first_action: How many steps after the window's last the actions begin. LeRobot's
                pairing is 0, which takes the commands out of `signals`.
        """
        from regrasp.releases.loading.request import Completion, WindowRequest

        key = self._completion_key()
        return WindowRequest(
            self._release,
            Completion(self.channels, self._completed, key) if key else None,
            seconds,
            _splits(split),
            channels=channels,
            frames=frames,
            frame_steps=frame_steps,
            size=size,
            lossless=lossless,
            embeddings=embeddings,
            actions=actions,
            action_channels=action_channels,
            first_action=first_action,
        ).windows()

    def log(self, episode_id: str) -> Log:
        """An episode's streams at their native rates."""
        episode = self._episode(episode_id)
        log = self._release.log(episode.log_id)
        return replace(log, streams=_within(episode, log.streams))

    def derived(self, episode_id: str) -> dict[str, pa.Table]:
        """What was worked out from an episode: `skeleton`, `objects`, `cleaned:STREAM` and more."""
        episode, release = self._episode(episode_id), self._release
        files = release.files[episode.log_id]
        return _within(episode, read_tables(release.folder.lake, "derived", files))

    def table(self, name: str) -> pa.Table:
        """The rows that a table, such as a plug-in's, holds of the release's logs.

        The plug-in need not be installed. Where its versions differ in columns, the rest are null.
        """
        release, lake = self._release, self._release.folder.lake
        files = [file for of_log in release.files.values() for file in of_log]
        _require(name, sorted({file.table for file in files}), f"table in {self.name} called")
        tables = [read_parquet(file.path(lake)) for file in files if file.table == name]
        rows = pa.concat_tables(tables, promote_options="permissive")
        return rows if release.episode_ids is None else self._without_held_out(name, rows)

    def query(self, sql: str) -> pa.Table:
        """The answer to a SELECT on the views `episodes`, `labels`, `readings` and others."""
        from regrasp.releases.query.database import ask
        from regrasp.releases.query.sources import of_release

        return ask(of_release(self._release), sql)

    def frames(self, episode_id: str, stream: str, clock: Clock = "received") -> Iterator[Frame]:
        """An episode's de-identified frames from one camera, cloud or microphone."""
        episode = self._episode(episode_id)
        streams = self._release.media(episode)["stream"].unique().to_pylist()
        _require(stream, streams, "stream with media")
        _require(clock, get_args(Clock), "clock")
        timed = timed_frames(self._release, episode, stream, clock)
        return (replace(frame, log_time_ns=time_ns) for frame, time_ns in timed)

    def embeddings(self, episode_id: str, stream: str, clock: Clock = "received") -> Embeddings:
        """What the backbone made of an episode's frames from one camera: `time_ns`, `vectors`..."""
        episode, release = self._episode(episode_id), self._release
        _require(clock, get_args(Clock), "clock")
        files = release.files[episode.log_id]
        found = read_embeddings(release.folder.lake, files, stream, *episode.span_ns)
        if found is None:
            _require(stream, cameras_with_embeddings(release), "camera with embeddings called")
            raise UsageError(
                f'{episode.log}: no frame of "{stream}" within episode {episode_id} was embedded. '
                "Skip it, or use `windows(embeddings=True)`, which marks what is missing."
            )
        if clock == "received":
            return found
        return replace(found, time_ns=frame_times(release, episode.log_id, stream, found.time_ns))

    def _completed(self, example: Example) -> Example:
        """An example with all of `channels`. A subclass adds those that the lake does not hold."""
        return example

    def _completion_key(self) -> str | None:
        """A hash of all that decides what `_completed` adds, if it adds anything."""
        return None

    def _without_held_out(self, name: str, rows: pa.Table) -> pa.Table:
        """A model's `fit` sees only some episodes, and a log may hold others that will score it."""
        if "episode_id" in rows.column_names:
            return among(rows, "episode_id", self.episodes["episode_id"])
        every_episode = replace(self._release, episode_ids=None).part("episodes")
        held_out = without(every_episode, "episode_id", self.episodes["episode_id"])
        kept = without(rows, "log_id", held_out["log_id"])
        if len(kept) < len(rows):
            warnings.warn(
                f'Rows of the table "{name}" are left out, since their logs also have held-out '
                "episodes. Give the table an `episode_id` column to keep them.",
                stacklevel=1,
            )
        return kept

    def _episode(self, episode_id: str) -> Episode:
        return find_episode(self._release, self.episodes, episode_id)


def _within(episode: Episode, tables: Mapping[str, pa.Table]) -> dict[str, pa.Table]:
    time_ns = pc.field("log_time_ns")
    within = (time_ns >= episode.start_ns) & (time_ns <= episode.end_ns)
    return {name: table.filter(within) for name, table in tables.items()}


def _splits(split: Split | None) -> tuple[str, ...]:
    if split is not None:
        _require(split, get_args(Split), "split")
    return (split,) if split else get_args(Split)


def _require(value: str, choices: Sequence[str], what: str) -> None:
    if value not in choices:
        raise UsageError(f'There is no {what} "{value}". Choose: {list_choices(value, choices)}.')
