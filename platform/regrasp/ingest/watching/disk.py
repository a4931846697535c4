"""Follow a folder on a disk or a share. A folder's own time shows that names came or went."""

import os
import time
from collections.abc import Iterable
from pathlib import Path

from regrasp.ingest.listing import visible_entries
from regrasp.ingest.watching.index import Entry, Kind, SourceIndex, state_of
from regrasp.storage.outages import raise_if_outage

ACTIVE = {Kind.FOLDER: 1000, Kind.FILE: 100, Kind.LABELS: 100}
"""How many of the most recently changed are looked at in every poll."""
PAGE = 1000


class DiskWatcher:
    def __init__(self, index: SourceIndex) -> None:
        self.index, self._root = index, os.fsencode(index.root) + b"/"
        if not index.get(b""):
            index.add(b"")

    def look_at_active(self, named: Iterable[bytes], deadline: float) -> bool:
        """What changed last, and then all that is new or has not settled. True if new ones wait."""
        halfway = (time.monotonic() + deadline) / 2
        newest = (name for kind in ACTIVE for name, _ in self.index.newest(kind, ACTIVE[kind]))
        for name in [b"", *named, *newest]:
            if time.monotonic() < halfway and (entry := self.index.get(name)):
                self._visit(entry, trusts_time=True)
        after = None
        while time.monotonic() < deadline and (due := self.index.first_after(after, only_due=True)):
            self._visit(due, trusts_time=True)
            after = due.name
        return self.index.has_unseen()

    def sweep_page(self) -> bool:
        """True if anything has changed. Some mounts give folders no true time, so each is read."""
        progress, has_changed = self.index.progress, False
        for _ in range(PAGE):
            if not (entry := self.index.first_after(progress.after)):
                progress.sweep, progress.after = progress.sweep + 1, None
                break
            has_changed |= self._visit(entry, trusts_time=False)
            progress.after = entry.name
        return has_changed

    def _visit(self, entry: Entry, *, trusts_time: bool) -> bool:
        try:
            status = os.stat(self._root + entry.name)  # noqa: PTH116
        except OSError as error:
            raise_if_outage(error)
            if not entry.name:
                raise
            self.index.remove(entry.name)
            return True
        written = status.st_size, status.st_ctime_ns, ""
        if entry.kind != Kind.FOLDER:
            return self.index.note(entry.name, written)
        # A name that came just after the last look need not have moved the folder's time.
        if trusts_time and not entry.is_due and state_of(entry.name, written) == entry.state:
            return False
        self.index.note(entry.name, written)
        return self._list(entry.name)

    def _list(self, folder: bytes) -> bool:
        """Note the names that came and went. As in a run, a folder that is closed holds none."""
        path, names = self.index.path(folder), set()
        for found in visible_entries(path, {}):
            try:
                if found.is_file():
                    names.add(folder + os.fsencode(found.name))
                elif found.is_dir() and not (found.is_symlink() and self._is_known(Path(found))):
                    names.add(folder + os.fsencode(found.name) + b"/")
            except OSError as error:
                raise_if_outage(error)
        known = self.index.names_in(folder)
        for name in known - names:
            self.index.remove(name)
        for name in sorted(names - known):
            self.index.add(name)
        return names != known

    def _is_known(self, link: Path) -> bool:
        """Whether a link leads back up, or to files that are found anyway."""
        target, root = link.resolve(), self.index.root
        above = (parent.resolve() for parent in link.parents if parent.is_relative_to(root))
        if any(parent.is_relative_to(target) for parent in above):
            return True
        is_within = target.is_relative_to(root.resolve())
        return is_within and "/." not in f"/{target.relative_to(root.resolve())}"
