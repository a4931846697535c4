"""Delete what Dagster remembers of a profile's runs, whose previews and messages quote its logs."""

import sqlite3
from collections.abc import Collection
from contextlib import closing

import dagster as dg

from regrasp.home import Home
from regrasp.lake.garbage import delete
from regrasp_jobs.launch import open_instance

PARTITION_TAG = "dagster/partition"
BUSY_TIMEOUT_S = 60


def forget_runs(home: Home, profiles: Collection[str]) -> None:
    """Each run goes last, so that it can still be found if this is killed and done again."""
    if not profiles or not home.dagster.exists():
        return
    with open_instance(home) as instance:
        runs = instance.get_run_ids(dg.RunsFilter(tags={PARTITION_TAG: list(profiles)}))
        if runs:
            # Each asset keeps a copy of its last event, and Dagster cannot wipe one partition.
            instance.wipe_assets(instance.all_asset_keys())
        for run_id in runs:
            instance.event_log_storage.delete_events(run_id)
            delete([home.dagster / "storage" / run_id])
            instance.delete_run(run_id)
    # SQLite keeps a deleted row's bytes until the file is rebuilt.
    for path in home.dagster.rglob("*.db"):
        with closing(sqlite3.connect(path, BUSY_TIMEOUT_S, isolation_level=None)) as database:
            database.execute("VACUUM")
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
