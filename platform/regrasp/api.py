"""Releases and models, as researchers open them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

import pyarrow as pa
import pyarrow.compute as pc

from regrasp.align.grid import between, hold_signals, select
from regrasp.errors import UsageError, list_choices
from regrasp.home import Home
from regrasp.lake.examples import Examples
from regrasp.lake.files import read_files
from regrasp.lake.release import Release, open_release
from regrasp.lake.rows import as_records
from regrasp.lake.samples import read_clocks
from regrasp.lake.signals import no_signals
from regrasp.learn.lookup import find_model, open_registry
from regrasp.privacy.media import decode
from regrasp.records import Episode, Frame, Log, Signals, Split
from regrasp.wide import to_wide

if TYPE_CHECKING:
    from regrasp.learn.model import Model
    from regrasp.learn.windows import Windows

Clock = Literal["received", "corrected"]


def dataset(pin: str, home: str | Path | None = None) -> "Dataset":
    """Open the release `name@N`, or with a bare name the newest."""
    return Dataset(open_release(Home.at(home), pin))


def model(reference: str, home: str | Path | None = None) -> "Model":
    """Load the registered model `name/N` or `name/champion`."""
    chosen = Home.at(home)
    registered = find_model(chosen, reference)
    return open_registry(chosen).load(registered)


class Dataset:
    """A release. Whatever happens to the profile later, it gives the same rows."""

    def __init__(self, release: Release) -> None:
        self._release = release
        self.name = release.pin
        self.digest = release.digest
        self.channels = release.manifest.channels

    def __repr__(self) -> str:
        episodes = self._release.manifest.episodes
        return f"<Dataset {self.name}: {episodes} episodes, {len(self.channels)} channels>"

    @cached_property
    def episodes(self) -> pa.Table:
        """A row for each episode, with its log, span, group and split."""
        return self._release.part("episodes")

    @cached_property
    def labels(self) -> pa.Table:
        """A row for each label in force, cut to its episode. An instant ends where it starts."""
        return self._release.part("labels")

    @cached_property
    def findings(self) -> pa.Table:
        """What the checks found, in quarantined episodes too."""
        return self._release.part("findings")

    def signals(self, split: Split | None = None, clock: Clock = "received") -> pa.Table:
        """The episodes of a split, or all, on one grid: `episode_id`, `time_ns` and the channels.

        By the received clock a row holds only what had arrived, as a model on the robot sees it.
        The corrected clock puts samples at the time they were measured, which looks ahead.
        """
        _require(clock, get_args(Clock), "clock")
        examples = self._examples(split)
        held = (each.signals for each in examples)
        signals = held if clock == "received" else self._corrected(examples)
        tables = [
            _with_episode_id(episode.episode_id, each)
            for episode, each in zip(examples.episodes, signals, strict=True)
        ]
        return pa.concat_tables(tables or [_with_episode_id("", no_signals(self.channels))])

    def windows(self, seconds: float = 1.0, split: Split | None = None) -> "Windows":
        """A torch Dataset of every window that lies within one episode."""
        from regrasp.learn.windows import Windows

        examples = self._examples(split)
        cache_file = self._release.folder.cache / f"windows-{self.digest}-{split or 'all'}"
        failures = self.labels.filter(pc.field("kind") == "failure")["value"].to_pylist()
        return Windows(examples, seconds, cache_file, causes=sorted(set(failures) - {"none"}))

    def log(self, episode_id: str) -> Log:
        """An episode's streams at their native rates."""
        episode = self._episode(episode_id)
        log = self._release.log(episode.log_id)
        time_ns = pc.field("log_time_ns")
        within = (time_ns >= episode.start_ns) & (time_ns <= episode.end_ns)
        streams = {name: table.filter(within) for name, table in log.streams.items()}
        return replace(log, streams=streams)

    def frames(self, episode_id: str, stream: str) -> Iterator[Frame]:
        """An episode's de-identified frames from one camera, cloud or microphone."""
        episode = self._episode(episode_id)
        media = read_files(self._release.folder.lake, "media", self._release.files[episode.log_id])
        _require(stream, tuple(media["stream"].unique().to_pylist()), "stream with media")
        start_ns, end_ns = episode.start_ns, episode.end_ns
        touching = (pc.field("start_ns") <= end_ns) & (pc.field("end_ns") >= start_ns)
        frames = decode(media.filter((pc.field("stream") == stream) & touching))
        return (frame for frame in frames if start_ns <= frame.log_time_ns <= end_ns)

    def _episode(self, episode_id: str) -> Episode:
        found = as_records(self.episodes.filter(pc.field("episode_id") == episode_id), Episode)
        if not found:
            raise UsageError(f'{self.name}: no episode "{episode_id}". See `episodes` for the ids.')
        return found[0]

    def _examples(self, split: Split | None) -> Examples:
        if split is not None:
            _require(split, get_args(Split), "split")
        return Examples.of(self._release, [split] if split else get_args(Split))

    def _corrected(self, examples: Examples) -> Iterator[Signals]:
        release = self._release
        log_id, signals = None, no_signals(self.channels)
        for episode in examples.episodes:
            if episode.log_id != log_id:
                log_id = episode.log_id
                times = read_clocks(release.folder.lake, release.files[log_id])
                signals = hold_signals(release.log(log_id), release.profile, times)
            yield select(between(signals, episode.start_ns, episode.end_ns), self.channels)


def _with_episode_id(episode_id: str, signals: Signals) -> pa.Table:
    return to_wide(signals).add_column(0, "episode_id", pa.repeat(episode_id, len(signals.time_ns)))


def _require(value: str, choices: tuple[str, ...], what: str) -> None:
    if value not in choices:
        raise UsageError(f'There is no {what} "{value}". Choose: {list_choices(value, choices)}.')
