"""The check `fresh` between runs, when a robot that has fallen silent starts none."""

import time
from collections.abc import Sequence
from typing import Any

import dagster as dg
from dagster._core.instance.utils import RUNLESS_RUN_ID
from dagster._core.storage.event_log.schema import AssetCheckExecutionsTable
from dagster._core.storage.event_log.sql_event_log import SqlEventLogStorage

from regrasp.core.errors import RegraspError
from regrasp.core.units import SECONDS_PER_HOUR
from regrasp.flow.polling import poll_source
from regrasp.ingest.scan import Freshness
from regrasp.profile.load import load_profile
from regrasp.storage.home import ProfileFolder
from regrasp.storage.outages import StoreError
from regrasp_assets.checks import FRESH, fresh_result, unknown_freshness

EMPTY = "its source holds no log."
UNREADABLE = (RegraspError, StoreError, OSError)


def freshness_of(
    folder: ProfileFolder, settle_s: float, budget_s: float
) -> dg.AssetCheckResult | None:
    """None while the source has not been listed far enough to tell."""
    try:
        source = poll_source(folder, settle_s, budget_s)
        settings = load_profile(folder.profile_file).flow
    except UNREADABLE as error:
        return unknown_freshness(folder.name, str(error))
    if source.newest_ns is None:
        return unknown_freshness(folder.name, EMPTY) if source.is_listed else None
    return fresh_result(folder.name, Freshness.of(source.newest_ns, settings))


def as_evaluation(
    result: dg.AssetCheckResult, asset: dg.AssetKey, profile: str
) -> dg.AssetCheckEvaluation:
    return dg.AssetCheckEvaluation(
        asset_key=asset,
        check_name=FRESH,
        passed=result.passed,
        metadata=result.metadata,
        severity=result.severity,
        description=result.description,
        partition=profile,
    )


def worth_reporting(
    found: Sequence[dg.AssetCheckEvaluation], told: dict[Any, Any], instance: dg.DagsterInstance
) -> list[dg.AssetCheckEvaluation]:
    """Those whose answer has changed, and else one an hour. `told` notes them by profile.

    An asset's page shows only the newest result of any profile, so a failure always comes last.
    """
    hour = time.time() // SECONDS_PER_HOUR
    news = [one for one in found if told.get(one.partition) != [one.passed, hour]]
    told |= {one.partition: [one.passed, hour] for one in news}
    news.sort(key=lambda one: not one.passed)
    if failure := next((one for one in found if not one.passed), None):
        record = instance.get_latest_asset_check_evaluation_record(failure.asset_check_key)
        last = news[-1] if news else record and record.evaluation
        if not isinstance(last, dg.AssetCheckEvaluation) or last.passed:
            news.append(failure)
    return news


def make_room(instance: dg.DagsterInstance, evaluation: dg.AssetCheckEvaluation) -> None:
    """Dagster's table takes one result without a run for each partition, and refuses the next."""
    if isinstance(storage := instance.event_log_storage, SqlEventLogStorage):
        earlier = AssetCheckExecutionsTable.delete().filter_by(
            asset_key=evaluation.asset_key.to_string(),
            check_name=evaluation.check_name,
            partition=evaluation.partition,
            run_id=RUNLESS_RUN_ID,
        )
        with storage.index_transaction() as database:
            database.execute(earlier)
