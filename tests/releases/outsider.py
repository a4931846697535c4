"""What someone does to a lake who has `deltalake` and no regrasp."""

import math

import pyarrow as pa
from deltalake import DeltaTable

import regrasp
from regrasp.storage.compaction import in_plain_types

LABEL_COLUMNS = ("episode_id", "kind", "value", "start_ns", "end_ns", "source")
GRID_LAG_NS = 10_000


def rows_of(table, version=None, where=None):
    rows = pa.table(DeltaTable(table, version=version).scan(predicate=where))
    return rows.cast(in_plain_types(rows.schema))


def versions_of(lake, pin):
    rows = rows_of(lake / "releases", where=f"release = '{pin}'").to_pylist()
    return {row["table_name"]: row["version"] for row in rows}


def read_pin(lake, pin):
    """The episodes, the labels and each step of each channel's signal."""
    versions, of_pin = versions_of(lake, pin), f"release = '{pin}'"
    episodes, labels = (
        rows_of(lake / name, versions[name], of_pin).to_pylist()
        for name in ("release_episodes", "release_labels")
    )
    folders = [name for name in versions if name.rpartition("/")[2] == "signals"]
    chunks = pa.concat_tables(rows_of((lake / name).resolve(), versions[name]) for name in folders)
    signals = sorted(
        (episode["episode_id"], chunk["channel"], time_ns, value)
        for chunk in chunks.to_pylist()
        for episode in episodes
        if episode["log_id"] == chunk["log_id"]
        for time_ns, value in zip(chunk["time_ns"], chunk["last"], strict=True)
        if is_within(episode, time_ns) and not math.isnan(value)
    )
    return as_facts(episodes, labels, signals)


def is_within(episode, time_ns):
    return episode["start_ns"] <= time_ns - GRID_LAG_NS <= episode["end_ns"]


def as_regrasp_reads(pin):
    data = regrasp.dataset(pin, without_erased=True)
    signals = sorted(
        (row["episode_id"], channel, row["time_ns"], row[channel])
        for row in data.signals().to_pylist()
        for channel in data.channels
        if row[channel] is not None and not math.isnan(row[channel])
    )
    return as_facts(data.episodes.to_pylist(), data.labels.to_pylist(), signals)


def as_facts(episodes, labels, signals):
    assert episodes and labels and signals  # noqa: PT018
    return {
        "episodes": sorted((row["episode_id"], row["log"], row["split"]) for row in episodes),
        "labels": sorted(tuple(row[name] for name in LABEL_COLUMNS) for row in labels),
        "signals": signals,
    }


def tables_in(home):
    return sorted(log.parent for log in home.glob("profiles/*/lake/*/_delta_log"))


def optimize(home, **options):
    for table in tables_in(home):
        DeltaTable(table).optimize.compact(**options)


def vacuum(home, *, forced=False):
    """The files that it deleted."""
    options = {"retention_hours": 0, "enforce_retention_duration": False} if forced else {}
    tables = map(DeltaTable, tables_in(home))
    return [name for table in tables for name in table.vacuum(dry_run=False, full=True, **options)]


def every_version(home):
    """The rows of each table at each version that lists other files than those before it."""
    for table in tables_in(home):
        listings = {
            frozenset(DeltaTable(table, version=version).file_uris()): version
            for version in range(DeltaTable(table).version() + 1)
        }
        yield from (rows_of(table, version) for version in listings.values())


def newest_rows(home):
    """Each table's newest rows, in an order of their own."""
    return {str(table): sorted(map(repr, rows_of(table).to_pylist())) for table in tables_in(home)}
