"""One poll of a source: a look where changes are likely, and a slice of a sweep of everything."""

import os
import sqlite3
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from regrasp.core.errors import RegraspError
from regrasp.ingest.watching.bucket import BucketWatcher
from regrasp.ingest.watching.disk import DiskWatcher
from regrasp.ingest.watching.index import VERSION, Kind, SourceIndex
from regrasp.storage.places import is_remote, spelled
from regrasp.storage.stored import content_key

SLICE_PAGES = 5
KEY_DIGITS = 12
LOST_INDEX = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_READONLY_DBMOVED", "SQLITE_IOERR_DELETE")
"""The index is damaged, or `gc` or an erasure has deleted it meanwhile."""


@dataclass(frozen=True)
class Listing:
    digest: int | None = None
    """Of the settled files, and 0 if there are none. None until the first sweep has ended."""
    files: int = 0
    newest_ns: int | None = None


def watch(
    root: Path,
    cache: Path,
    settle_s: float,
    budget_s: float,
    *,
    named: Sequence[str],
    may_be_log: Callable[[Path], bool],
) -> Listing:
    """What a folder holds, as far as is known. The `named` files are looked at in every poll."""
    deadline = time.monotonic() + budget_s
    path = cache / f"source-{content_key(VERSION, spelled(root), settle_s)[:KEY_DIGITS]}.sqlite"
    cache.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, budget_s, isolation_level=None)) as database, database:
            index = SourceIndex(database, root, settle_s)
            _update(index, list(map(os.fsencode, named)), deadline)
            if (digest := index.progress.reported) is None:
                return Listing(files=index.files)
            logs = (at for name, at in index.newest(Kind.FILE) if may_be_log(index.path(name)))
            return Listing(digest, index.files, next(logs, None))
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorname.startswith(LOST_INDEX):
            path.unlink(missing_ok=True)
        elif error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise RegraspError(f"{path}: {error}. It is a cache, and may be deleted.") from error
        return Listing()


def _update(index: SourceIndex, named: Sequence[bytes], deadline: float) -> None:
    """The sweep goes on past its slice while it finds changes.

    Until it has got past them the old digest stands, so that they start one run and not many.
    """
    watcher = (BucketWatcher if is_remote(index.root) else DiskWatcher)(index)
    progress, sweep = index.progress, index.progress.sweep
    is_amid_news = sweep > 0 and watcher.look_at_active(named, (time.monotonic() + deadline) / 2)
    for pages in count(1):
        is_behind = watcher.sweep_page() or not sweep
        has_ended = progress.sweep > sweep
        if has_ended or time.monotonic() >= deadline or (pages >= SLICE_PAGES and not is_behind):
            break
    index.save(has_caught_up=has_ended or not (is_behind or is_amid_news))
