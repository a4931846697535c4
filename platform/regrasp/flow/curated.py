"""Gather the small tables of all of a profile's logs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict

import pyarrow as pa

from regrasp import schemas
from regrasp.flow.state import State
from regrasp.labels.force import clip, in_force
from regrasp.lake.rows import as_records
from regrasp.records import Episode, Finding, Label
from regrasp.schemas import Curated


def curate(state: State) -> Curated:
    """All that is known of the logs that got through every step."""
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
    )


def _logs(state: State, log_ids: Sequence[str]) -> pa.Table:
    ingested = state.ledger.receipts("ingest")
    rows = []
    for log_id in log_ids:
        source = state.logs[log_id].source
        values = (log_id, source.name, source.format, *ingested[log_id].details["span_ns"])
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
    binding = {log_id: in_force(labels) for log_id, labels in by_log.items()}
    rows = [
        {"episode_id": episode.episode_id, "log_id": episode.log_id, "log": episode.log}
        | asdict(label)
        for episode in as_records(episodes, Episode)
        for label in clip(binding.get(episode.log_id, ()), episode.start_ns, episode.end_ns)
    ]
    return pa.Table.from_pylist(rows, schemas.LABELS)


def _flow_findings(state: State, log_ids: Sequence[str]) -> pa.Table:
    """What no step could report itself: copies of a file, and de-identification that failed."""
    found = []
    for copy in state.copies():
        message = f"{copy.source.name} holds the same bytes. The recording is used once."
        found.append((copy.log_id, Finding("duplicate_log", "warning", message)))
    for log_id, receipt in state.ledger.receipts("redact").items():
        if receipt.error:
            message = f"The log has no media, as it could not be de-identified. {receipt.error}"
            found.append((log_id, Finding("no_media", "warning", message)))
    wanted = set(log_ids)
    rows = [{"log_id": log_id, **asdict(each)} for log_id, each in found if log_id in wanted]
    return pa.Table.from_pylist(rows, schemas.FINDINGS)
