"""A step's results as Dagster metadata. Previews are tables, so users' text stays text."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import is_dataclass
from itertools import islice
from typing import Any, TypeVar, cast

import dagster as dg
import pyarrow as pa

from regrasp.check.steps import ALL_FINDINGS, VERDICT
from regrasp.core import schemas
from regrasp.deidentify.shares import kinds_in_words, percent
from regrasp.deidentify.step import MASKING
from regrasp.embed.step import EMBEDDED
from regrasp.engine.data import Page, Records, Summary
from regrasp.engine.execution import Tally
from regrasp.engine.graph import AnyStep
from regrasp.engine.results import Results
from regrasp.evaluation.summary import TextTable, comparison_table, summary
from regrasp.flow import steps
from regrasp.flow.status import masked_streams
from regrasp.ingest.copies.step import COPIES
from regrasp.ingest.missing import missing_notices
from regrasp.label.steps import LABELS_IN_FORCE
from regrasp.releases.step import RELEASE
from regrasp.report.step import REPORT
from regrasp.storage.published import OF_RELEASES, RELEASES, RELEASES_SCHEMA
from regrasp.storage.release import find_release, manifest_path
from regrasp.storage.tables import EPISODES, LABELS, STREAMS
from regrasp.storage.versions import versions_of
from regrasp_assets.links import Links

PREVIEW_ROWS, MOST_REFUSALS_SHOWN = 15, 200
COLUMN_SCHEMA = "dagster/column_schema"
Metadata = dict[str, Any]


def column_schema(step: AnyStep) -> Metadata:
    """That of the first table that the step writes. Its other tables' stand beside it."""
    named = {table.name: table.schema for table in step.delta_tables}
    if RELEASE in step.writes:
        named |= {RELEASES: RELEASES_SCHEMA, **OF_RELEASES}
    keys = [COLUMN_SCHEMA, *(f"columns of {name}" for name in list(named)[1:])]
    return {
        key: dg.TableSchema(list(map(_column, schema)))
        for key, schema in zip(keys, named.values(), strict=False)
    }


def _column(column: pa.Field) -> dg.TableColumn:
    description = (column.metadata or {}).get(schemas.COMMENT.encode(), b"").decode()
    return dg.TableColumn(column.name, str(column.type), description or None)


def metadata_of(step: AnyStep, results: Results, tally: Tally) -> Metadata:
    """What every step tells: its work, its tables, its pages and where it failed."""
    folder, metadata = results.folder, Metadata()
    if step.tables or any(isinstance(output, Records) for output in step.writes):
        metadata = {"logs done": tally.done, "logs cached": tally.cached}
        metadata["logs failed"] = tally.failed
    if step.delta_tables:
        name = step.delta_tables[0].name
        metadata["delta table"] = dg.MetadataValue.path(str(folder.lake / name))
        metadata["dagster/partition_row_count"] = results.ledger.row_count(name, step.name)
    for page in (output for output in step.writes if isinstance(output, Page)):
        metadata[page.name] = _link(results, page)
    if tally.failed:
        failures = (failure for failure in results.ledger.failures() if failure.step == step.name)
        name_of = results.intake.name_of
        rows = ({"log": name_of(failure.log_id), "reason": failure.error} for failure in failures)
        metadata["refused" if step.blocking else "failed"] = preview(rows, MOST_REFUSALS_SHOWN)
    return metadata | _PARTICULARS.get(step.asset_name, _summaries)(step, results)


def refusals(results: Results) -> Metadata:
    """The logs that any step has set aside."""
    refused = results.refusals()
    return {"logs refused": len(refused), "refused": preview(refused, MOST_REFUSALS_SHOWN)}


def preview(rows: Iterable[Any], limit: int = PREVIEW_ROWS) -> dg.MetadataValue[Any]:
    """The first dictionaries, records or sentences. As text, or a browser would round a time."""
    first = [_as_row(row) for row in islice(rows, limit)]
    if not first:
        return dg.MetadataValue.text("none")
    records = [
        dg.TableRecord({name: "" if value is None else str(value) for name, value in row.items()})
        for row in first
    ]
    return dg.MetadataValue.table(records, dg.TableSchema(list(map(dg.TableColumn, first[0]))))


def _as_row(row: Any) -> Mapping[str, Any]:
    return vars(row) if is_dataclass(row) else row if isinstance(row, Mapping) else {"text": row}


def _counts(table: pa.Table, *columns: str) -> dg.MetadataValue[Any]:
    """How many rows have each combination of values, the commonest first."""
    counted = table.group_by(columns, use_threads=False).aggregate([([], "count_all")])
    counted = counted.rename_columns([*columns, "count"]).sort_by([("count", "descending")])
    return preview(counted[:PREVIEW_ROWS].to_pylist())


def _link(results: Results, page: Page) -> dg.MetadataValue[Any]:
    return dg.MetadataValue.url(Links.of(results.folder.home).file(page.path(results.folder)))


def _table(table: TextTable) -> dg.MetadataValue[Any]:
    return preview(dict(zip(table.header, row, strict=True)) for row in table.rows)


def _summaries(step: AnyStep, results: Results) -> Metadata:
    """For a step with no particulars below: the fields of its first summary, and its labels."""
    metadata = Metadata()
    if first := next((output for output in step.writes if isinstance(output, Summary)), None):
        content = results.summary(first)
        fields = vars(content) if is_dataclass(content) else {first.name: content}
        for name, value in fields.items():
            if isinstance(value, bool | int | float | str):
                metadata[name.replace("_", " ")] = value
            elif isinstance(value, list | tuple):
                metadata[name.replace("_", " ")] = preview(value)
            elif is_dataclass(value):
                metadata[name.replace("_", " ")] = preview([value])
    for output in step.writes:
        if isinstance(output, Records) and output.is_shown:
            counted = Counter(text for texts in results.records(output).values() for text in texts)
            rows = ({"why": text, "logs": count} for text, count in counted.most_common())
            metadata[output.name.replace("_", " ")] = preview(rows)
    if LABELS in step.writes:
        metadata["by kind"] = _counts(results.rows(LABELS.of(step.name)), "kind")
    return metadata


def _logs(step: AnyStep, results: Results) -> Metadata:
    arrivals = results.intake.arrivals
    rows = ({"log": log.name, "format": log.format, "sha256": log.log_id} for log in arrivals)
    notices = missing_notices(results.folder)
    return {"logs": len(arrivals), "preview": preview(rows), "notices": preview(notices)}


def _streams(step: AnyStep, results: Results) -> Metadata:
    streams = results.rows(STREAMS)
    return {
        "messages": sum(streams["count"].to_pylist()),
        "logs by stream": _counts(streams, "stream", "type", "role"),
        **refusals(results),
    }


def _copies(step: AnyStep, results: Results) -> Metadata:
    copies = _held(results, COPIES)
    return {"with a copy": len(copies.twins), "with an overlap": len(copies.overlaps)}


def _episodes(step: AnyStep, results: Results) -> Metadata:
    episodes = results.rows(EPISODES)
    first = episodes.drop_columns("log_id")[:PREVIEW_ROWS].to_pylist()
    by_split = _counts(episodes, "split")
    return {"episodes": len(episodes), "by split": by_split, "preview": preview(first)}


def _media(step: AnyStep, results: Results) -> Metadata:
    applied = [
        {"log": results.intake.name_of(log_id), **vars(stream)}
        for log_id, streams in results.records(MASKING).items()
        for stream in streams
    ]
    cameras = masked_streams(results)
    rows = (
        {
            "camera": camera.stream,
            "mean": percent(camera.masked_share),
            "worst frame": percent(camera.worst_frame_share),
            "as": kinds_in_words(camera.masked_as),
            "treatment": camera.treatment,
        }
        for camera in cameras
    )
    return {
        "streams": len(applied),
        "largest masked share": max(
            (float(camera.masked_share) for camera in cameras), default=0.0
        ),
        "pixels masked": preview(rows),
        "applied": preview(applied),
    }


def _embeddings(step: AnyStep, results: Results) -> Metadata:
    cameras = [
        {"log": results.intake.name_of(log_id), **vars(camera)}
        for log_id, of_log in results.records(EMBEDDED).items()
        for camera in of_log
    ]
    return {"frames": sum(camera["frames"] for camera in cameras), "cameras": preview(cameras)}


def _labels(step: AnyStep, results: Results) -> Metadata:
    labels = _held(results, LABELS_IN_FORCE)
    return {"labels": len(labels), "by kind and source": _counts(labels, "kind", "source")}


def _quality(step: AnyStep, results: Results) -> Metadata:
    verdict, findings = _held(results, VERDICT), _held(results, ALL_FINDINGS)
    quarantined = ({"episode": key, "reason": why} for key, why in verdict.quarantined.items())
    return {
        "report": _link(results, REPORT),
        "findings": len(findings),
        "by kind": _counts(findings, "severity", "kind"),
        "episodes quarantined": len(verdict.quarantined),
        "quarantined": preview(quarantined),
        **refusals(results),
        "record next": preview(verdict.coverage.record_next),
    }


def _release(step: AnyStep, results: Results) -> Metadata:
    folder = results.folder
    release = find_release(folder.home, _held(results, RELEASE).pin)
    address = Links.of(folder.home).file(manifest_path(folder, release.manifest.version))
    made = versions_of(release)
    in_delta = made.by_folder() if made else {}
    return {
        "release": release.pin,
        "digest": release.digest,
        "delta table": dg.MetadataValue.path(str(folder.lake / RELEASES)),
        "delta versions": dg.MetadataValue.json(in_delta),
        "manifest": dg.MetadataValue.url(address),
        "episodes": release.manifest.episodes,
        "channels": len(release.manifest.channels),
        "by split and group": _counts(release.part("episodes"), "split", "group"),
        "plug-ins": preview(release.manifest.plugins),
        "open with": f'regrasp.dataset("{release.pin}")',
    }


def _model(step: AnyStep, results: Results) -> Metadata:
    trained = _held(results, steps.MODEL)
    about = {"release": trained.release, "why": trained.why}
    compared = {"compared": _table(comparison_table(trained.card))}
    return about | trained.settings.model_dump(mode="json") | compared


def _evaluation(step: AnyStep, results: Results) -> Metadata:
    scores = _held(results, steps.EVALUATION)
    headline = scores.model_dump(include={"auroc", "caught", "named", "false_alarms_per_hour"})
    return {
        **{name: value for name, value in headline.items() if value is not None},
        **{table.title: _table(table) for table in summary(scores)},
        "warnings": preview(scores.warnings),
    }


def _registration(step: AnyStep, results: Results) -> Metadata:
    entry, mlflow = _held(results, steps.REGISTRATION), Links.of(results.folder.home).mlflow
    # A team's own MLflow would else open them in its view for language models.
    view = "?workflowType=machine_learning"
    run = f"{mlflow}/#/experiments/{entry.experiment_id}/runs/{entry.run_id}{view}"
    model = f"{mlflow}/#/models/{entry.name}/versions/{entry.version}{view}"
    return {
        "model": entry.reference,
        "release": entry.release,
        "digest": entry.digest,
        "code version": entry.code_version,
        "MLflow run": dg.MetadataValue.url(run),
        "MLflow model": dg.MetadataValue.url(model),
    }


def _candidate(step: AnyStep, results: Results) -> Metadata:
    screening = _held(results, steps.SCREENING)
    gates = (
        {"gate": gate.name, "result": gate.verdict, "detail": gate.detail}
        for gate in screening.gates
    )
    return {
        "model": _held(results, steps.REGISTRATION).reference,
        "candidate": screening.is_candidate,
        "gates": preview(gates),
    }


Content = TypeVar("Content")


def _held(results: Results, written: Summary[Content]) -> Content:
    """A summary that its step has just written."""
    return cast(Content, results.summary(written))


_PARTICULARS: dict[str, Callable[[AnyStep, Results], Metadata]] = {
    "logs": _logs,
    "streams": _streams,
    "copies": _copies,
    "episodes": _episodes,
    "redacted_media": _media,
    "embeddings": _embeddings,
    "labels": _labels,
    "quality": _quality,
    "release": _release,
    "model": _model,
    "evaluation": _evaluation,
    "registration": _registration,
    "candidate": _candidate,
}
"""By asset."""
