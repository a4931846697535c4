"""Take a log out of the files that hold many logs, and out of every version of the Delta tables.

Such files are regrasp's own tables of all logs, and whatever OPTIMIZE or another program wrote.
Each is written anew without the log and takes the old one's place in the table's log. The old one
goes last, so an erasure that was killed finds it again.
"""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Set
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from regrasp.core.errors import RegraspError
from regrasp.storage import delta_log, published
from regrasp.storage.claims import Claims, key_of, table_names
from regrasp.storage.committing import publish_releases
from regrasp.storage.compaction import in_plain_types, row_groups
from regrasp.storage.delta_log import FileAction
from regrasp.storage.file_statistics import Footer, read_footer
from regrasp.storage.files import (
    NAME_DIGITS,
    OF_ONE_LOG,
    DataFile,
    log_of,
    open_parquet,
    read_parquet,
    store_rows,
)
from regrasp.storage.home import Home, ProfileFolder
from regrasp.storage.lake import Lake
from regrasp.storage.ledger import Ledger
from regrasp.storage.places import refresh
from regrasp.storage.release import find_release
from regrasp.storage.release_rows import ROWS_OF
from regrasp.storage.rows import without
from regrasp.storage.stored import DamagedError
from regrasp.storage.tables import EPISODES, STREAMS
from regrasp.storage.versions import all_versions

SENTENCE_COLUMNS = {
    published.FINAL_FINDINGS.name: "message",
    published.QUARANTINE.name: "reason",
    published.LOGS.name: "refused",
    published.RELEASE_FINDINGS: "message",
    published.RELEASE_EXCLUSIONS: "reason",
    published.RELEASES: "recipe",
}
"""The column of each table in which a row may name another log."""
FINDINGS = (published.FINAL_FINDINGS.name, published.RELEASE_FINDINGS)
ORIGIN_DIGITS = 8


@dataclass(frozen=True)
class ErasedLog:
    log_id: str
    strike: Callable[[str], str]
    """Takes its names out of a sentence."""
    profiles: Set[str]
    """Those that held it. Another may have a log of the same name."""


def logs_once_listed(folder: ProfileFolder) -> set[tuple[str, str]]:
    """The id and name of each log in any version of `logs`, or in the statistics of `episodes`."""
    paths = _shared_files(folder.lake / published.LOGS.name).values()
    groups = (rows for path in paths for rows in row_groups(path, ["log_id", "log"]))
    rows = [row for group in groups for row in group.drop_null().to_pylist()]
    rows += delta_log.least_values(folder.lake / EPISODES.name, OF_ONE_LOG)
    return {(row["log_id"], row["log"]) for row in rows if "log" in row}


def is_in_a_delta_log(folder: ProfileFolder, log_id: str) -> bool:
    """Its files' names and statistics are there, also once `gc` has freed the files."""
    tables = (folder.lake / name for name in (STREAMS.name, published.LOGS.name))
    return any(delta_log.mentions(table, log_id[:NAME_DIGITS]) for table in tables)


def erase_from_tables(folder: ProfileFolder, log: ErasedLog) -> None:
    """The releases' manifests must have been amended already."""
    ledger, cleaner = Ledger(folder), _Cleaner(folder, log)
    tables = [folder.lake / name for name in table_names(folder)]
    if not (lake := Lake(ledger)).follows_this_home:
        _delete_unlisted(tables, cleaner, lake.claims)
        return
    for table in tables:
        _erase_from(table, cleaner, ledger)
    if (folder.lake / published.RELEASES).exists():
        publish_releases(folder, all_versions(folder.home))


def _erase_from(table: Path, cleaner: "_Cleaner", ledger: Ledger) -> None:
    """An OPTIMIZE that has read the log's rows must not commit them afterwards."""
    from regrasp.storage.delta import DeltaFolder

    while True:
        delta = DeltaFolder(table)
        before = delta.version()
        has_changed = _rewrite(table, cleaner, ledger)
        if before is None or not has_changed or delta.stop_other_writers() == before + 1:
            return


def _rewrite(table: Path, cleaner: "_Cleaner", ledger: Ledger) -> bool:
    """Whether the table's log has changed."""
    shared, log = _shared_files(table), cleaner.log
    stored = {name: cleaner.rewrite(table, path) for name, path in shared.items()}
    rewritten = {name: new for name, new in stored.items() if new}
    footers = {
        name: read_footer(table / new.name) if new.rows else None for name, new in rewritten.items()
    }
    edit = partial(_edit, log.log_id[:NAME_DIGITS], footers, shared.keys())
    has_changed = delta_log.rewrite_log(table, edit, cleaner.strike_condition)
    for name, new in rewritten.items():
        ledger.replace_file(name, new)
        if not new.rows:
            (table / new.name).unlink(missing_ok=True)
        shared[name].unlink()
    return has_changed


def _delete_unlisted(tables: list[Path], cleaner: "_Cleaner", claims: Claims | None) -> None:
    """The tables follow another home, and list none of the files that this one wrote for them.

    While another home holds the log, they are left to that home's erasure.
    """
    claimed = {key for claim in (claims.rivals if claims else ()) for key in claim.files}
    if any(f"/{cleaner.log.log_id[:NAME_DIGITS]}-" in key for key in claimed):
        return
    for table in (table for table in tables if table.name in published.PUBLISHED):
        for path in _shared_files(table).values():
            if (
                key_of(path) not in claimed
                and cleaner.rows_if_changed(table.name, path) is not None
            ):
                path.unlink()


def _shared_files(table: Path) -> dict[str, Path]:
    """The data files that are not named for one log, by their paths within the table."""
    refresh(table)
    paths = {str(path).removeprefix(f"{table}/"): path for path in table.rglob("*.parquet")}
    return {
        name: path
        for name, path in sorted(paths.items())
        if not (OF_ONE_LOG.fullmatch(name) or name.startswith(delta_log.FOLDER))
    }


class _Cleaner:
    def __init__(self, folder: ProfileFolder, log: ErasedLog) -> None:
        self.log = log
        self._held_the_log = folder.name in log.profiles
        self._strike = cache(log.strike)
        self._sealed = cache(partial(_sealed_sentences, folder.home))

    def strike_condition(self, text: str) -> str:
        return self._strike(text) if self._held_the_log else text

    def rewrite(self, table: Path, path: Path) -> DataFile | None:
        """Store a file without the log, unless it has nothing of it.

        The new name tells of the old. Else it might be that of a file which another version lists.
        """
        if (found := self.rows_if_changed(table.name, path)) is None:
            return None
        origin = hashlib.sha256(path.name.encode()).hexdigest()[:ORIGIN_DIGITS]
        return store_rows(table, *found, f"{log_of(path.name)}-{origin}")

    def rows_if_changed(
        self, table: str, path: Path
    ) -> tuple[Iterator[pa.Table], pa.Schema] | None:
        """The rows that stay, or None if all stay as they are."""
        try:
            with open_parquet(path) as file:
                schema = in_plain_types(file.schema_arrow)
            log_ids = list(row_groups(path, ["log_id"])) if "log_id" in schema.names else []
        except DamagedError:
            raise RegraspError(
                f"{path}: cannot be read, so it may still hold the log. If no program is writing "
                f"it, delete it. Then run: regrasp erase {self.log.log_id}"
            ) from None
        if table in SENTENCE_COLUMNS and (self._held_the_log or table not in published.PUBLISHED):
            rows = read_parquet(path).cast(schema)
            kept = self._without_names(table, self._without_log(rows))
            is_same = kept[SENTENCE_COLUMNS[table]].equals(rows[SENTENCE_COLUMNS[table]])
            return None if is_same else (iter([kept]), schema)
        if all(len(self._without_log(rows)) == len(rows) for rows in log_ids):
            return None
        return map(self._without_log, row_groups(path)), schema

    def _without_log(self, rows: pa.Table) -> pa.Table:
        return without(rows, "log_id", [self.log.log_id]) if "log_id" in rows.column_names else rows

    def _without_names(self, table: str, rows: pa.Table) -> pa.Table:
        """As in a manifest, a finding about the whole dataset goes, since it may quote any log.

        What a release's manifest still says is left, so that the two agree.
        """
        name, nothing = SENTENCE_COLUMNS[table], [None] * len(rows)
        pins = rows["release"].to_pylist() if "release" in rows.column_names else nothing
        texts, stays = [], []
        for index, (pin, text) in enumerate(zip(pins, rows[name].to_pylist(), strict=True)):
            is_sealed = text is None or (pin is not None and text in self._sealed(table, pin))
            texts.append(text if is_sealed else self._strike(text))
            stays.append(is_sealed or table not in FINDINGS or rows["log_id"][index].is_valid)
        place = rows.column_names.index(name)
        struck = rows.set_column(place, rows.field(place), pa.array(texts, rows[name].type))
        return struck.filter(pa.array(stays, pa.bool_()))


def _sealed_sentences(home: Home, table: str, pin: str) -> set[str]:
    try:
        release = find_release(home, pin)
    except RegraspError:
        return set()
    if table == published.RELEASES:
        return {str(release.manifest.recipe)}
    return set(ROWS_OF[table](release.part)[SENTENCE_COLUMNS[table]].to_pylist())


def _edit(
    prefix: str, rewritten: Mapping[str, Footer | None], present: Set[str], action: FileAction
) -> FileAction | None:
    """Of a file that is gone, nobody can tell whose values its statistics are, so they go too."""
    name = unquote(action["path"])
    if OF_ONE_LOG.fullmatch(name):
        return None if name.startswith(prefix) else action
    if name in present and name not in rewritten:
        return action
    without_statistics = {key: None for key in ("stats", "stats_parsed") if action.get(key)}
    if name not in rewritten:
        return {**action, **without_statistics}
    if (footer := rewritten[name]) is None:
        return None
    statistics = {"stats": footer.statistics} if "stats" in action else {}
    return {**action, **without_statistics, **statistics, "path": footer.name, "size": footer.bytes}
