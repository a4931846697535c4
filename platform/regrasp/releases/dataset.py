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
from regrasp.core.records import Episode, Frame, Log, Split
from regrasp.releases.corrected import labels_on, timed_frames
from regrasp.releases.statistics import statistics_of
from regrasp.storage.files import read_parquet
from regrasp.storage.release import Release
from regrasp.storage.rows import among, as_records, without
from regrasp.storage.samples import read_tables
from regrasp.storage.signals import no_signals
from regrasp.storage.stored import content_key

if TYPE_CHECKING:
    from regrasp.releases.windows import Windows


class Dataset:
    """A release. Whatever happens to the profile later, it gives the same rows."""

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
        training = Examples.of(self._release, ["train"])
        return statistics_of(self.channels, (example.signals.last for example in training))

    def signals(self, split: Split | None = None, clock: Clock = "received") -> pa.Table:
        """The episodes of a split, or all, on one grid: `episode_id`, `time_ns` and the channels.

        By the received clock a row holds only what had arrived, as a model on the robot sees it.
        The corrected clock puts samples at the time they were measured, which looks ahead. Its
        labels are `labels_on("corrected")`.
        """
        _require(clock, get_args(Clock), "clock")
        examples = read_examples(self._release, _splits(split), clock)
        tables = [wide_rows(example.episode.episode_id, example.signals) for example in examples]
        return pa.concat_tables(tables or [wide_rows("", no_signals(self.channels))])

    def windows(self, seconds: float = 1.0, split: Split | None = None) -> "Windows":
        """A torch Dataset of every window that lies within one episode."""
        from regrasp.releases.windows import Windows

        examples = Examples.of(self._release, _splits(split))
        only = self._release.episode_ids
        key = self.digest if only is None else content_key(self.digest, sorted(only))
        cache_file = self._release.folder.cache / f"windows-{key}-{split or 'all'}.npy"
        failures = self.labels.filter(pc.field("kind") == "failure")["value"].to_pylist()
        usual = Examples.of(self._release, ["train"]) or Examples.of(self._release, _splits(None))
        return Windows(examples, seconds, cache_file, sorted(set(failures) - {"none"}), usual)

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
        found = as_records(self.episodes.filter(pc.field("episode_id") == episode_id), Episode)
        if not found:
            raise UsageError(f'{self.name}: no episode "{episode_id}". See `episodes` for the ids.')
        return found[0]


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
