"""Follow a folder in S3, which has no feed of changes and no times of folders.

New keys mostly sort just after the last key of a folder that was written to lately. No more is
assumed of the order of a listing than that it can go on after a key: SeaweedFS's is not by bytes.
"""

import time
from collections.abc import Iterable
from itertools import chain
from typing import TYPE_CHECKING, cast

from regrasp.ingest.watching.index import Kind, SourceIndex, parent_of

if TYPE_CHECKING:
    from regrasp.storage.bucket import BucketPath

ACTIVE = 16
"""How many of the newest folders, folders of folders and labels files are looked at in a poll."""
MOST_DUE = 10_000
GLANCE, PAGE = 10, 1000


class BucketWatcher:
    def __init__(self, index: SourceIndex) -> None:
        self.index, self._root = index, cast("BucketPath", index.root)
        self._seen: set[bytes] = set()

    def look_at_active(self, named: Iterable[bytes], deadline: float) -> bool:
        """The ends of the newest folders, the labels, and the files that should have settled.

        True if the time ran out amid news.
        """
        index = self.index
        labels = [*named, *(name for name, _ in index.newest(Kind.LABELS, ACTIVE))]
        folders = (index.newest(kind, ACTIVE) for kind in (Kind.BRANCH, Kind.FOLDER))
        ends = [index.last_below(name) for newest in folders for name, _ in newest]
        files = dict.fromkeys([*labels, *index.due(MOST_DUE)])
        just_before = (name.decode()[:-1] for name in files if name not in self._seen)
        for after in chain(map(bytes.decode, dict.fromkeys(ends)), just_before):
            if time.monotonic() >= deadline:
                break
            if self._follow(after, deadline):
                return True
        return False

    def sweep_page(self) -> bool:
        """True if anything has changed. A deleted file is known once a whole sweep lacks it."""
        progress = self.index.progress
        news, last = self._list((progress.after or b"").decode(), PAGE)
        progress.after = last.encode() if last else None
        if not last:
            self.index.remove_unmarked()
            progress.sweep += 1
        return any(news)

    def _follow(self, after: str, deadline: float) -> bool:
        """List on for as long as a page ends in news. True if the time ran out first."""
        size = GLANCE
        while time.monotonic() < deadline:
            news, last = self._list(after, size)
            if not last or not any(news[-1:]):
                return False
            after, size = last, min(size * GLANCE, PAGE)
        return size > GLANCE

    def _list(self, after: str, size: int) -> tuple[list[bool], str | None]:
        """Whether each file of a page is news, and the key after which the next page starts."""
        files, last = self._root.page_below(after, size)
        news, newest_ns = [], dict[bytes | None, int]()
        for key, written in files.items():
            name = key.encode()
            news.append(self.index.note(name, written))
            self.index.mark_present(name)
            self._seen.add(name)
            newest_ns[parent_of(name)] = max(newest_ns.get(parent_of(name), 0), written[1])
        for folder, written_ns in newest_ns.items():
            above, kind = folder, Kind.FOLDER
            while above is not None:
                self.index.note_folder(above, kind, written_ns)
                self.index.mark_present(above)
                above, kind = parent_of(above), Kind.BRANCH
        return news, last
