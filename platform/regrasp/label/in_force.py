"""The labels in force in each episode, once precedence is applied to what all sources say."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrasp.align.steps import CHANNELS
from regrasp.core import schemas
from regrasp.core.labels.precedence import EVER, labels_of_episodes
from regrasp.core.records import Episode, Frame, Label, Log, Signals
from regrasp.core.series import last_until
from regrasp.engine.results import Results
from regrasp.storage.files import DataFile
from regrasp.storage.media import read_frames
from regrasp.storage.rows import as_records, numbered
from regrasp.storage.samples import read_log
from regrasp.storage.signals import read_signals
from regrasp.storage.tables import EPISODES, LABELS

InForce = dict[Episode, tuple[Label, ...]]


def labels_in_force(stated: pa.Table, episodes: pa.Table) -> InForce:
    """The episodes must come log by log."""
    by_log = defaultdict(list)
    for log_id, label in zip(stated["log_id"].to_pylist(), as_records(stated, Label), strict=True):
        by_log[log_id].append(label)
    in_force: InForce = {}
    for log_id, of_log in groupby(as_records(episodes, Episode), attrgetter("log_id")):
        own = list(of_log)
        spans = [(episode.start_ns, episode.end_ns) for episode in own]
        in_force.update(zip(own, labels_of_episodes(by_log[log_id], spans), strict=True))
    return in_force


def as_table(in_force: InForce) -> pa.Table:
    """One row for each label and each episode that it touches."""
    owners = [episode for episode, labels in in_force.items() for _ in labels]
    labels = [label for labels in in_force.values() for label in labels]
    of_episode = ("episode_id", "log_id", "log")
    columns = {
        name: list(map(attrgetter(name), owners if name in of_episode else labels))
        for name in schemas.LABELS.names
    }
    return pa.table(columns, schemas.LABELS)


def marked(stated: pa.Table, in_force: pa.Table) -> pa.Table:
    """What each source says, with `in_force`: whether the label stands in any episode.

    A label in force is a stated one, cut to an episode. It says the same, within the same span.
    """
    in_force = in_force.sort_by([("end_ns", "descending")])
    said, cut = numbered(_statements(stated), _statements(in_force))
    starts_ns = stated["start_ns"].fill_null(-EVER.max).to_numpy()
    ends_ns = stated["end_ns"].fill_null(EVER.max).to_numpy()
    # With time reversed, this is the first and shortest in force to say the same from its start on.
    first = last_until(cut, -in_force["start_ns"].to_numpy(), said, -starts_ns)
    stands = (first >= 0) & (np.append(in_force["end_ns"].to_numpy(), 0)[first] <= ends_ns)
    return stated.append_column("in_force", pa.array(stands))


def _statements(labels: pa.Table) -> pa.ChunkedArray:
    """Each label without its times, as one text."""
    names = ("log_id", "kind", "value", "source", "version", "confidence")
    columns = (labels[name].cast(pa.string()).fill_null("") for name in names)
    return pc.binary_join_element_wise(*columns, "\0")


@dataclass(frozen=True)
class CurrentEpisodes:
    """A profile's episodes as the last run left them, the quarantined among them."""

    results: Results
    episodes: list[Episode]
    labels: dict[str, list[Label]]
    """Those in force, by episode."""

    @classmethod
    def of(cls, results: Results) -> "CurrentEpisodes":
        in_force = labels_in_force(results.rows(LABELS), results.rows(EPISODES))
        labels = {episode.episode_id: list(own) for episode, own in in_force.items()}
        return cls(results, list(in_force), labels)

    def files(self, episode: Episode) -> list[DataFile]:
        return self.results.ledger.files(episode.log_id)

    def log(self, episode: Episode) -> Log:
        stored = read_log(self.results.folder.lake, self.files(episode), episode.log, "")
        return self.results.profile.assign_roles(stored)

    def signals(self, episode: Episode) -> Signals:
        channels = self.results.records_of(CHANNELS, episode.log_id)
        span = episode.start_ns, episode.end_ns
        return read_signals(self.results.folder.lake, self.files(episode), *span, channels)

    def frames(self, episode: Episode, stream: str) -> Iterator[Frame]:
        return read_frames(self.results.folder.lake, self.files(episode), stream, episode.span_ns)
