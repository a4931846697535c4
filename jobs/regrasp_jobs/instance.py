"""A home's own Dagster instance, which the shell and `regrasp ui` share."""

import os
from importlib.resources import files

import dagster as dg

from regrasp.storage.aliases import linked
from regrasp.storage.home import Home
from regrasp.storage.locks import Lock
from regrasp.storage.stored import write_whole
from regrasp_assets.liveness import end_dead_runs
from regrasp_assets.resources import profiles
from regrasp_jobs.partitions import partition_changes

POSTGRES = "DAGSTER_POSTGRES_URL"


def open_instance(home: Home) -> dg.DagsterInstance:
    """The home's Dagster instance, with a partition for each profile and no dead run."""
    home.dagster.mkdir(parents=True, exist_ok=True)
    # Two first runs at once would both create Dagster's tables.
    with Lock(home.dagster / ".lock", "the home's Dagster"):
        settings = home.dagster / "dagster.yaml"
        text = (
            settings if settings.exists() else files("regrasp_jobs") / "dagster.yaml"
        ).read_text()
        if os.environ.get(POSTGRES) and "\nstorage:" not in text:
            text += f"storage:\n  postgres:\n    postgres_url:\n      env: {POSTGRES}\n"
        if not settings.exists() or text != settings.read_text():
            write_whole(settings, text.encode())
        instance = dg.DagsterInstance.from_config(str(linked(home.dagster)))
        new, gone = partition_changes(home, instance)
        instance.add_dynamic_partitions(str(profiles.name), new)
        for name in gone:
            instance.delete_dynamic_partition(str(profiles.name), name)
        end_dead_runs(home, instance)
    return instance
