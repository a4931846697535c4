"""Keep Dagster's partitions in step with a home's profiles."""

import dagster as dg

from regrasp.storage import stored
from regrasp.storage.home import Home
from regrasp_assets.resources import profiles

NOTE = "partitions.json"


def partition_changes(home: Home, instance: dg.DagsterInstance) -> tuple[list[str], list[str]]:
    """The partitions to add and to delete.

    Several homes may share an instance's partitions, so each deletes only those that it has had.
    """
    names, note = home.names(), home.path / NOTE
    had = stored.load(note, list[str]) if note.exists() else []
    if names != had:
        stored.save(note, names)
    known = instance.get_dynamic_partitions(str(profiles.name))
    new = [name for name in names if name not in known]
    return new, [name for name in known if name in had and name not in names]
