"""Gather the small tables of all of a profile's logs."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa

from regrasp.core import schemas
from regrasp.core.records import Finding
from regrasp.core.schemas import Curated
from regrasp.engine.data import FAILURES, ROLES
from regrasp.engine.results import Refusal
from regrasp.engine.step import Step
from regrasp.engine.task import DatasetTask
from regrasp.ingest.bans import HOLDS_ERASED
from regrasp.ingest.copies.step import COPIES
from regrasp.ingest.decode import EXTENTS
from regrasp.ingest.stored_names import NAMES, StoredNames
from regrasp.label.steps import LABELS_IN_FORCE
from regrasp.storage.manifest import PARTS
from regrasp.storage.rows import among
from regrasp.storage.tables import CAMERA_VIEWS, EPISODES, FIGURES, FINDINGS, STREAMS

STEP_FAILED = "step_failed"
CURATED = (
    *(STREAMS, EPISODES, FINDINGS, FIGURES, CAMERA_VIEWS, EXTENTS, LABELS_IN_FORCE, COPIES),
    *(*NAMES, ROLES, FAILURES),
)
"""What a step reads to `curate`."""


def curate(task: DatasetTask[Any]) -> Curated:
    """All that is known of the logs that got through every step."""
    episodes, kept = task.rows(EPISODES), set(task.log_ids)
    overlaps = task.get(COPIES).overlaps
    noted = [{"log_id": log_id, **vars(found)} for log_id, found in _flow_findings(task)]
    return Curated(
        logs=logs_of(task, episodes),
        streams=_streams(task),
        episodes=episodes,
        labels=labels_of(task, episodes),
        findings=pa.concat_tables(
            [task.rows(FINDINGS), pa.Table.from_pylist(noted, FINDINGS.schema)]
        ),
        figures=task.rows(FIGURES),
        twins={key: frozenset(kept.intersection(overlaps[key])) for key in overlaps if key in kept},
        views=task.rows(CAMERA_VIEWS),
    )


def logs_of(task: DatasetTask[Any], episodes: pa.Table) -> pa.Table:
    """The logs of some episodes, as rows of `schemas.LOGS`."""
    names = dict(zip(episodes["log_id"].to_pylist(), episodes["log"].to_pylist(), strict=True))
    extents, arrivals = task.records(EXTENTS), task.intake.logs
    columns = {
        "log_id": list(names),
        "log": list(names.values()),
        "format": [arrivals[log_id].format for log_id in names],
        "start_ns": [extents[log_id][0].start_ns for log_id in names],
        "end_ns": [extents[log_id][0].end_ns for log_id in names],
    }
    return pa.table(columns, schemas.LOGS)


def labels_of(task: DatasetTask[Any], episodes: pa.Table) -> pa.Table:
    """The labels in force in some episodes."""
    return among(task.get(LABELS_IN_FORCE), "episode_id", episodes["episode_id"])


def refusals_of(task: DatasetTask[Any]) -> list[Refusal]:
    return task.intake.refusals([failure for _, failure in task.failures()])


def refused_logs(task: DatasetTask[Any]) -> pa.Table:
    """The logs that were set aside. An erased one is not named, though its file may still exist."""
    log_ids = {arrival.name: arrival.log_id or None for arrival in task.intake.arrivals}
    names = StoredNames(task)
    rows = [
        {
            "log_id": log_ids[refusal.name],
            "log": names.of(refusal.name),
            "reason": names.within(refusal.reason, refusal.name),
        }
        for refusal in refusals_of(task)
        if not refusal.reason.startswith(HOLDS_ERASED)
    ]
    return pa.Table.from_pylist(rows, PARTS["excluded"])


def with_reasons(episodes: pa.Table, quarantined: Mapping[str, str]) -> pa.Table:
    """The quarantined among some episodes, each with its reason."""
    found = among(episodes, "episode_id", quarantined.keys())
    reasons = [quarantined[episode_id] for episode_id in found["episode_id"].to_pylist()]
    return found.append_column("reason", pa.array(reasons, pa.string()))


def _streams(task: DatasetTask[Any]) -> pa.Table:
    """The streams with the profile's roles."""
    streams, profile = task.rows(STREAMS), task.get(ROLES)
    guesses = zip(streams["stream"].to_pylist(), streams["role"].to_pylist(), strict=True)
    roles = [str(profile.stream(name).role or guess) for name, guess in guesses]
    place = streams.column_names.index("role")
    return streams.set_column(place, "role", pa.array(roles, pa.string()))


def _flow_findings(task: DatasetTask[Any]) -> Iterator[tuple[str, Finding]]:
    """What no step could report itself: copies, erased parts, and steps that failed on a log."""
    names, found, kept = StoredNames(task), [], set(task.log_ids)
    for copy in task.intake.copies():
        message = f"{names.of(copy.name)} holds the same bytes. The recording is used once."
        found.append((copy.log_id, Finding("duplicate_log", "warning", message)))
    for log_id in task.get(COPIES).with_erased_part:
        message = "It holds a part of a recording that was erased. Cut that out, or erase it too."
        found.append((log_id, Finding("erased_part", "error", message)))
    for step, failure in task.failures():
        lacking = Finding(STEP_FAILED, "warning", f"The log has no rows from the step {step.name}.")
        finding = (step.on_failure if isinstance(step, Step) else None) or lacking
        found.append(
            (failure.log_id, replace(finding, message=f"{finding.message} {failure.error}"))
        )
    for log_id, finding in found:
        if log_id in kept:
            message = names.within(finding.message, task.intake.name_of(log_id))
            yield log_id, replace(finding, message=message)
