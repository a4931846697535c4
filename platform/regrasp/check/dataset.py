"""A profile's logs as the checks across logs see them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from regrasp.core.quantities import Quantity
from regrasp.core.records import Episode, Finding, Label
from regrasp.core.schemas import Curated
from regrasp.profile.schema import Profile

Located = tuple[str | None, Finding]
"""A finding with the id of its log, or with None if it is about the whole dataset."""


@dataclass(frozen=True)
class CheckedDataset:
    """All that a check across logs may look at."""

    curated: Curated
    profile: Profile

    @cached_property
    def episodes(self) -> dict[str, Episode]:
        """The episodes by id, in the order of their recording."""
        order = [(column, "ascending") for column in ("start_ns", "log", "episode_id")]
        rows = self.curated.episodes.sort_by(order).to_pylist()
        return {row["episode_id"]: Episode(**row) for row in rows}

    @cached_property
    def labels(self) -> dict[str, list[Label]]:
        """The labels in force in each episode."""
        labels: dict[str, list[Label]] = {episode_id: [] for episode_id in self.episodes}
        fields = ["episode_id", "kind", "value", "start_ns", "end_ns", "source"]
        for row in self.curated.labels.select(fields).to_pylist():
            labels[row.pop("episode_id")].append(Label(**row))
        return labels

    @cached_property
    def episodes_of_log(self) -> dict[str, list[Episode]]:
        """Each log's episodes in order."""
        episodes = defaultdict(list)
        for episode in self.episodes.values():
            episodes[episode.log_id].append(episode)
        return dict(episodes)

    @cached_property
    def stream_figures(self) -> pa.Table:
        """A row for each episode and stream of its log."""
        is_stream = pc.field("stream").is_valid() & pc.field("channel").is_null()
        return self._in_order(self.curated.figures.filter(is_stream))

    @cached_property
    def channel_figures(self) -> pa.Table:
        """A row for each episode and channel of its log."""
        return self._in_order(self.curated.figures.filter(pc.field("channel").is_valid()))

    def channels(self, *quantities: Quantity) -> Iterator[tuple[str, str, pa.Table]]:
        """Each stream and channel of these quantities, with a row for each episode that has it."""
        wanted = pc.field("quantity").isin(list(quantities)) & (pc.field("count") > 0)
        figures = self.channel_figures.filter(wanted)
        keys = ["stream", "channel"]
        figures = figures.sort_by([(key, "ascending") for key in keys])
        sizes = figures.group_by(keys).aggregate([([], "count_all")])
        offset = 0
        for group in sizes.sort_by([(key, "ascending") for key in keys]).to_pylist():
            yield group["stream"], group["channel"], figures.slice(offset, group["count_all"])
            offset += group["count_all"]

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

    def _in_order(self, figures: pa.Table) -> pa.Table:
        ranks = pc.index_in(figures["episode_id"], pa.array(list(self.episodes), pa.string()))
        return figures.take(pc.sort_indices(ranks))
