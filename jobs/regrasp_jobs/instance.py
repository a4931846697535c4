"""A home's own Dagster instance, which the shell and `regrasp ui` share."""

import os
from importlib.resources import files

import dagster as dg
from filelock import FileLock

from regrasp.storage.aliases import linked
from regrasp.storage.home import Home
from regrasp.storage.stored import write_whole
from regrasp_assets.resources import profiles

POSTGRES = "DAGSTER_POSTGRES_URL"


def open_instance(home: Home) -> dg.DagsterInstance:
    """The home's Dagster instance, with a partition for each profile."""
    home.dagster.mkdir(parents=True, exist_ok=True)
    # Two first runs at once would both create Dagster's tables.
    with FileLock(home.dagster / ".lock"):
        settings = home.dagster / "dagster.yaml"
        text = (
            settings if settings.exists() else files("regrasp_jobs") / "dagster.yaml"
        ).read_text()
        if os.environ.get(POSTGRES) and "\nstorage:" not in text:
            text += f"storage:\n  postgres:\n    postgres_url:\n      env: {POSTGRES}\n"
        if not settings.exists() or text != settings.read_text():
            write_whole(settings, text.encode())
        instance = dg.DagsterInstance.from_config(str(linked(home.dagster)))
        instance.add_dynamic_partitions(str(profiles.name), home.names())
    return instance
