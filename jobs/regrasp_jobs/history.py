"""Delete what Dagster remembers of a profile's runs, whose previews and messages quote its logs."""

import os
import sqlite3
from collections.abc import Collection
from contextlib import closing

import dagster as dg
from dagster._core.storage.event_log.schema import AssetCheckExecutionsTable, AssetKeyTable
from dagster._core.storage.event_log.sql_event_log import SqlEventLogStorage

from regrasp.core.errors import RegraspError
from regrasp.releases.garbage import delete
from regrasp.storage.home import Home
from regrasp_jobs.instance import POSTGRES, open_instance
from regrasp_jobs.own_runs import PARTITION_TAG, is_ours

BUSY_TIMEOUT_S = 60


def forget_runs(home: Home, profiles: Collection[str]) -> None:
    """Each run goes last, so that it can still be found if this is killed and done again."""
    if not profiles or not (home.dagster.exists() or os.environ.get(POSTGRES)):
        return
    with open_instance(home) as instance:
        runs = instance.get_runs(dg.RunsFilter(tags={PARTITION_TAG: list(profiles)}))
        for run in runs:
            if is_ours(instance, run):
                instance.event_log_storage.delete_events(run.run_id)
                _forget_copies(instance, run.run_id)
                delete([home.dagster / "storage" / run.run_id])
                instance.delete_run(run.run_id)
    # SQLite keeps a deleted row's bytes until the file is rebuilt.
    for path in home.dagster.rglob("*.db"):
        with closing(sqlite3.connect(path, BUSY_TIMEOUT_S, isolation_level=None)) as database:
            database.execute("VACUUM")
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _forget_copies(instance: dg.DagsterInstance, run_id: str) -> None:
    """Dagster keeps a copy of each check's result, and of each asset's last event.

    Its own `wipe_assets` would take other profiles' history too, and that of another team's asset
    of the same name. Without the copy, Dagster looks for the last event that is left.
    """
    storage = instance.event_log_storage
    if not isinstance(storage, SqlEventLogStorage):
        raise RegraspError("Dagster's history can be erased only on SQLite and PostgreSQL.")
    assets, checks = AssetKeyTable, AssetCheckExecutionsTable
    quoting = assets.c.last_materialization.contains(run_id)
    with storage.index_transaction() as database:
        database.execute(checks.delete().where(checks.c.run_id == run_id))
        database.execute(assets.update().where(quoting).values(last_materialization=None))
        database.execute(
            assets.update().where(assets.c.last_run_id == run_id).values(last_run_id=None)
        )
        # Which partitions are materialised is then worked out again.
        database.execute(assets.update().values(cached_status_data=None))
