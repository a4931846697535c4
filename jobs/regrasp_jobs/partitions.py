"""Keep Dagster's partitions in step with a home's profiles."""

import json

import dagster as dg

from regrasp.storage.home import Home
from regrasp_assets.resources import profiles


def partition_changes(home: Home, instance: dg.DagsterInstance) -> tuple[list[str], list[str]]:
    """The partitions to add and to delete.

    Several homes may share an instance's partitions, so each deletes only those that it has had.
    """
    notes, key, names = instance.daemon_cursor_storage, f"regrasp:{home.path}", home.names()
    had = json.loads(notes.get_cursor_values({key}).get(key, "[]"))
    if names != had:
        notes.set_cursor_values({key: json.dumps(names)})
    known = instance.get_dynamic_partitions(str(profiles.name))
    new = [name for name in names if name not in known]
    return new, [name for name in known if name in had and name not in names]
