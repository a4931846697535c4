"""Gather the small tables of all of a profile's logs."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache
from itertools import groupby
from operator import attrgetter

import pyarrow as pa

from regrasp.core import schemas
from regrasp.core.labels.precedence import labels_of_episodes
from regrasp.core.records import Episode, Finding, Frame, Label, Log, Signals
from regrasp.core.schemas import Curated
from regrasp.flow.names import StoredNames
from regrasp.flow.recordings import overlapping_the_erased, overlaps_among
from regrasp.flow.state import State
from regrasp.storage.files import read_files
from regrasp.storage.media import frames_between
from regrasp.storage.rows import as_records, labels_by_episode
from regrasp.storage.samples import read_log
from regrasp.storage.signals import read_signals


@dataclass(frozen=True)
class Current:
    """A profile's episodes as the last run left them, the quarantined among them."""

    state: State
    episodes: list[Episode]
    labels: defaultdict[str, list[Label]]
    """Those in force, by episode."""

    @classmethod
    def of(cls, state: State, through: str = "rules", steps: Collection[str] = ()) -> "Current":
        """Of the logs that got through a step, with the labels of some steps or of all."""
        log_ids = state.passed(through)
        episodes = state.read("episodes", log_ids)
        labels = _labels_in_force(state.read("labels", log_ids, steps), episodes)
        return cls(state, as_records(episodes, Episode), labels_by_episode(labels))

    def log(self, episode: Episode) -> Log:
        state, files = self.state, self.state.ledger.files(episode.log_id)
        return state.profile.assign_roles(read_log(state.folder.lake, files, episode.log, ""))

    def signals(self, episode: Episode) -> Signals:
        aligned = self.state.ledger.of_log(episode.log_id)["align"]
        span, channels = (episode.start_ns, episode.end_ns), aligned.details["channels"]
        return read_signals(self.state.folder.lake, aligned.files, *span, channels)

    def frames(self, episode: Episode, stream: str) -> Iterator[Frame]:
        media = read_files(self.state.folder.lake, "media", self.state.ledger.files(episode.log_id))
        return frames_between(media, stream, episode.start_ns, episode.end_ns)


def curate(state: State) -> Curated:
    """All that is known of the logs that got through every step."""
    return _curate_once(state, state.ledger.revision)


@lru_cache(maxsize=1)
def _curate_once(state: State, revision: int) -> Curated:
    log_ids = state.passed("check")
    episodes = state.read("episodes", log_ids)
    findings = [state.read("findings", log_ids), _flow_findings(state, log_ids)]
    return Curated(
        logs=_logs(state, log_ids),
        streams=_streams(state, log_ids),
        episodes=episodes,
        labels=_labels_in_force(state.read("labels", log_ids), episodes),
        findings=pa.concat_tables(findings),
        figures=state.read("figures", log_ids),
        twins=overlaps_among(state, log_ids),
    )


def _logs(state: State, log_ids: Sequence[str]) -> pa.Table:
    ingested = state.ledger.receipts("ingest")
    names, rows = StoredNames(state), []
    for log_id in log_ids:
        source = state.logs[log_id].source
        values = (log_id, names.of_log(log_id), source.format, *ingested[log_id].details["span_ns"])
        rows.append(dict(zip(schemas.LOGS.names, values, strict=True)))
    return pa.Table.from_pylist(rows, schemas.LOGS)


def _streams(state: State, log_ids: Sequence[str]) -> pa.Table:
    """The streams with the profile's roles."""
    streams = state.read("streams", log_ids)
    guesses = zip(streams["stream"].to_pylist(), streams["role"].to_pylist(), strict=True)
    assigned = state.profile.roles
    roles = pa.array([str(assigned.get(name, guess)) for name, guess in guesses], pa.string())
    return streams.set_column(streams.column_names.index("role"), "role", roles)


def _labels_in_force(stated: pa.Table, episodes: pa.Table) -> pa.Table:
    """One row for each label in force and each episode that it touches."""
    by_log = defaultdict(list)
    for log_id, label in zip(stated["log_id"].to_pylist(), as_records(stated, Label), strict=True):
        by_log[log_id].append(label)
    rows = []
    for log_id, group in groupby(as_records(episodes, Episode), attrgetter("log_id")):
        own = list(group)
        standing = labels_of_episodes(by_log[log_id], [(x.start_ns, x.end_ns) for x in own])
        for episode, labels in zip(own, standing, strict=True):
            about = {"episode_id": episode.episode_id, "log_id": log_id, "log": episode.log}
            rows += [about | vars(label) for label in labels]
    return pa.Table.from_pylist(rows, schemas.LABELS)


def _flow_findings(state: State, log_ids: Sequence[str]) -> pa.Table:
    """What no step could report itself: copies, erased parts, and steps that failed on a log."""
    names, found = StoredNames(state), []
    for copy in state.copies():
        message = f"{names.of(copy.source.name)} holds the same bytes. The recording is used once."
        found.append((copy.log_id, Finding("duplicate_log", "warning", message)))
    for log_id in overlapping_the_erased(state, log_ids):
        message = "It holds a part of a recording that was erased. Cut that out, or erase it too."
        found.append((log_id, Finding("erased_part", "error", message)))
    for log_id, receipt in state.ledger.receipts("redact").items():
        if receipt.error:
            message = f"The log has no media, as it could not be de-identified. {receipt.error}"
            found.append((log_id, Finding("no_media", "warning", message)))
    for step, what in (("spatial", "labels in space"), ("labeller", "labels by example")):
        for log_id, receipt in state.ledger.receipts(step).items():
            if receipt.error:
                message = f"The log has no {what}. {receipt.error}"
                found.append((log_id, Finding("unlabelled", "warning", message)))
    wanted = set(log_ids)
    rows = [
        asdict(each)
        | {"log_id": log_id, "message": names.within(each.message, state.name_of(log_id))}
        for log_id, each in found
        if log_id in wanted
    ]
    return pa.Table.from_pylist(rows, schemas.FINDINGS)
