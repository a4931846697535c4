"""Keep what OPTIMIZE has compacted, for as long as it holds the rows that a table should.

To list regrasp's own files again would undo the work, and the next OPTIMIZE would copy the whole
table once more.
"""

from collections.abc import Set
from pathlib import Path

from regrasp.core.errors import RegraspError
from regrasp.storage.files import ALL_LOGS, NAME_DIGITS, log_of, open_parquet


def keeping_compacted(
    folder: Path, listed: Set[str], before: Set[str], wanted: Set[str]
) -> Set[str]:
    """The files to list for the rows of `wanted`, where `listed` holds the rows of `before`."""
    compacted, replaced = listed - before, before - listed
    stale = {log_of(name) for name in replaced - wanted}
    if (
        not compacted
        or ALL_LOGS in stale
        or not all((folder / name).exists() for name in compacted)
    ):
        return wanted
    try:
        logs = {name: _logs_in(folder / name) if stale else set() for name in compacted}
    except RegraspError:
        return wanted
    # A compacted file goes with any stale log. Its other logs may reach into further files.
    while dropped := [name for name, held in logs.items() if not stale.isdisjoint(held)]:
        stale.update(*map(logs.pop, dropped))
    still_replaced = {name for name in replaced if log_of(name) not in stale}
    return (wanted - still_replaced) | logs.keys()


def _logs_in(path: Path) -> set[str]:
    with open_parquet(path) as file:
        log_ids = file.read(["log_id"])["log_id"].unique().drop_null().to_pylist()
    return {log_id[:NAME_DIGITS] for log_id in log_ids}
