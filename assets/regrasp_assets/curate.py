"""From raw logs to de-identified episodes."""

from collections.abc import Iterator
from typing import Any

import dagster as dg
from pydantic import Field

from regrasp.flow.align import ALIGN, align
from regrasp.flow.episodes import CUT, make_episodes
from regrasp.flow.imports import import_warnings, store_imports
from regrasp.flow.ingest import INGEST, ingest
from regrasp.flow.intake import hours_since_newest, take_in
from regrasp.flow.missing import missing_notices
from regrasp.flow.redact import REDACT, redact
from regrasp.profile.load import load_profile
from regrasp_assets.metadata import counts, preview, records, version_of, work_done
from regrasp_assets.resources import HomeResource, profiles

MOST_REFUSALS_SHOWN = 200
Result = dg.MaterializeResult[Any]


class IntakeConfig(dg.Config):
    settle_s: float = Field(0, description="A log written to more recently than this must wait.")
    accept_missing: bool = Field(
        default=False, description="Go on however many logs or labels went."
    )


@dg.asset(
    partitions_def=profiles,
    group_name="collect",
    kinds={"file"},
    check_specs=[
        dg.AssetCheckSpec("fresh", asset="logs", description="The robots still send logs.")
    ],
)
def logs(
    context: dg.AssetExecutionContext, config: IntakeConfig, home: HomeResource
) -> Iterator[Result]:
    """The recordings in the profile's source, each known by its SHA-256. None is copied."""
    folder = home.lock(context.partition_key)
    arrivals = take_in(folder, config.settle_s, accept_missing=config.accept_missing)
    age_h = hours_since_newest(arrivals)
    fresh = dg.AssetCheckResult(
        passed=age_h <= load_profile(folder.profile_file).flow.stale_after_h,
        severity=dg.AssetCheckSeverity.WARN,
        metadata={"hours since the newest log": round(age_h, 1)},
    )
    rows = [
        {"log": each.source.name, "format": each.source.format, "sha256": each.log_id}
        for each in arrivals
    ]
    notices = [{"notice": each} for each in missing_notices(folder)]
    yield dg.MaterializeResult(
        metadata={"logs": len(rows), "preview": preview(rows), "notices": preview(notices)},
        check_results=[fresh],
    )


@dg.asset(partitions_def=profiles, deps=[logs], group_name="collect", kinds={"csv", "deltalake"})
def imported_labels(context: dg.AssetExecutionContext, home: HomeResource) -> Result:
    """The labels that users bring, in labels.csv or as the names of folders."""
    state = home.open(context.partition_key)
    tally = store_imports(state)
    rows = state.read("labels", list(state.logs), steps=["import"])
    warnings = [{"warning": each} for each in import_warnings(state.folder)]
    return dg.MaterializeResult(
        metadata=work_done(state, tally, "labels")
        | {"labels": len(rows), "by kind": counts(rows, "kind"), "warnings": preview(warnings)}
    )


@dg.asset(
    partitions_def=profiles,
    deps=[logs],
    group_name="collect",
    kinds={"ray", "deltalake"},
    code_version=version_of(INGEST),
)
def streams(context: dg.AssetExecutionContext, home: HomeResource) -> Result:
    """Each log's streams at their native rates. A bad file is refused, and the rest go on."""
    state = home.open(context.partition_key)
    tally = ingest(state)
    refusals = state.refusals()
    for refusal in refusals[:MOST_REFUSALS_SHOWN]:
        context.log.warning(f"Refused {refusal.name}: {refusal.reason}")
    rows = state.read("streams", state.passed("ingest"))
    return dg.MaterializeResult(
        metadata=work_done(state, tally, "samples")
        | {
            "messages": sum(rows["count"].to_pylist()),
            "logs by stream": counts(rows, "stream", "type", "role"),
            "refused": records(refusals, MOST_REFUSALS_SHOWN),
        }
    )


@dg.asset(
    partitions_def=profiles,
    deps=[streams, imported_labels],
    code_version=version_of(ALIGN, CUT),
    group_name="curate",
    kinds={"ray", "deltalake"},
)
def episodes(context: dg.AssetExecutionContext, home: HomeResource) -> Result:
    """Streams on one clock and one causal grid, cut into task attempts and split by group."""
    state = home.open(context.partition_key)
    tally = align(state)
    make_episodes(state)
    rows = state.read("episodes", state.passed("cut"))
    first_rows = rows.select(["episode_id", "log", "start_ns", "end_ns", "group", "split"])[:100]
    return dg.MaterializeResult(
        metadata=work_done(state, tally, "episodes")
        | {
            "episodes": len(rows),
            "grid rate, Hz": state.profile.align.rate_hz,
            "by split": counts(rows, "split"),
            "preview": preview(first_rows.to_pylist()),
        }
    )


@dg.asset(
    partitions_def=profiles,
    deps=[episodes],
    group_name="curate",
    kinds={"ray", "onnx"},
    code_version=version_of(REDACT),
)
def redacted_media(context: dg.AssetExecutionContext, home: HomeResource) -> Result:
    """Frames with faces, text and plates masked. If masking fails, the log has no media."""
    state = home.open(context.partition_key)
    tally = redact(state)
    receipts = state.ledger.receipts("redact")
    applied = [
        {"log": state.name_of(log_id), **each}
        for log_id, receipt in receipts.items()
        for each in receipt.details.get("lineage", ())
    ]
    failed = [
        {"log": state.name_of(log_id), "reason": receipt.error}
        for log_id, receipt in receipts.items()
        if receipt.error
    ]
    return dg.MaterializeResult(
        metadata=work_done(state, tally, "media")
        | {"streams": len(applied), "applied": preview(applied), "without media": preview(failed)}
    )
