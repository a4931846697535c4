"""A profile's logs as the checks across logs see them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from operator import attrgetter

import pyarrow as pa
import pyarrow.compute as pc

from regrasp.core.records import Episode, Finding, Label, group_by
from regrasp.core.roles import Quantity
from regrasp.core.schemas import Curated
from regrasp.profile.schema import Profile
from regrasp.storage.rows import as_records, labels_by_episode

FEWEST_FOR_A_RATE = 10
"""The `rate_hz` of fewer messages is not judged."""
Located = tuple[str | None, Finding]
"""A finding with the id of its log, or with None if it is about the whole dataset."""


@dataclass(frozen=True)
class CheckedDataset:
    """What a check across logs is given: tables about the logs, and none of their samples."""

    curated: Curated
    profile: Profile

    @cached_property
    def episode_table(self) -> pa.Table:
        """The episodes in the order of their recording."""
        order = [(column, "ascending") for column in ("start_ns", "log", "episode_id")]
        return self.curated.episodes.sort_by(order)

    @cached_property
    def episodes(self) -> dict[str, Episode]:
        """The episodes by id, in the order of their recording."""
        return {episode.episode_id: episode for episode in as_records(self.episode_table, Episode)}

    @cached_property
    def labels(self) -> dict[str, list[Label]]:
        """The labels in force, by the id of their episode."""
        labels = labels_by_episode(self.curated.labels)
        return {episode_id: labels[episode_id] for episode_id in self.episodes}

    @cached_property
    def episodes_of_log(self) -> dict[str, list[Episode]]:
        return group_by(self.episodes.values(), attrgetter("log_id"))

    @cached_property
    def stream_figures(self) -> pa.Table:
        """A row for each episode and stream of its log."""
        figures = self.curated.figures
        return self._in_order(pc.and_(figures["stream"].is_valid(), figures["channel"].is_null()))

    @cached_property
    def channel_figures(self) -> pa.Table:
        """A row for each episode and channel of its log."""
        return self._in_order(self.curated.figures["channel"].is_valid())

    def channels(self, *quantities: Quantity) -> Iterator[tuple[str, str, pa.Table]]:
        """Each stream and channel of these quantities, with a row for each episode that has it."""
        for figures in self._by_channel:
            is_wanted = pc.is_in(figures["quantity"], pa.array(list(quantities), pa.string()))
            if pc.any(is_wanted).as_py():
                stream, channel = figures["stream"][0].as_py(), figures["channel"][0].as_py()
                yield stream, channel, figures.filter(is_wanted)

    def locate(self, episode_id: str, finding: Finding) -> Located:
        """A finding about the whole of an episode."""
        episode = self.episodes[episode_id]
        return episode.log_id, replace(finding, start_ns=episode.start_ns, end_ns=episode.end_ns)

    def touched_by(self, log_id: str | None, finding: Finding) -> Iterator[Episode]:
        """The episodes of a log that share time with a finding. One without a span touches all."""
        for episode in self.episodes_of_log.get(log_id or "", []):
            starts_after = finding.start_ns is not None and finding.start_ns > episode.end_ns
            ends_before = finding.end_ns is not None and finding.end_ns < episode.start_ns
            if not (starts_after or ends_before):
                yield episode

    @cached_property
    def _by_channel(self) -> list[pa.Table]:
        figures = self.channel_figures
        return split_by(figures.filter(pc.greater(figures["count"], 0)), "stream", "channel")

    def _in_order(self, is_wanted: pa.ChunkedArray) -> pa.Table:
        figures = self.curated.figures.filter(is_wanted)
        ranks = pc.index_in(figures["episode_id"], self.episode_table["episode_id"])
        return figures.take(pc.sort_indices(ranks))


def split_by(table: pa.Table, *keys: str) -> list[pa.Table]:
    """A table for each value of some columns, sorted by that value. Rows keep their order."""
    order = [(key, "ascending") for key in keys]
    groups = table.select(keys).group_by(keys).aggregate([([], "count_all")]).sort_by(order)
    edges = accumulate(groups["count_all"].to_pylist(), initial=0)
    table = table.sort_by(order)
    return [table[start:stop] for start, stop in pairwise(edges)]
