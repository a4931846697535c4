"""Loads the exported folder again when it changes, apart from the thread that scores."""

import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from regrasp.core.errors import RegraspError, UsageError
from regrasp_node.served import Export, ServedModel

POLL_S = 1.0
Listing = list[tuple[str, int, int, int]]


class Loader:
    def __init__(self, folder: Path, served: Export, swap: Callable[[ServedModel], object]) -> None:
        self._folder, self._manifest, self._swap = folder, served.manifest, swap
        self.refusal: str | None = None
        """Why the folder's present content is not served."""
        self._lock, self._stopped = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._watch, name="loader", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()

    def reload(self, *, if_changed: bool = False) -> str:
        with self._lock:
            try:
                export = Export.read(self._folder)
                if not (if_changed and export.manifest == self._manifest):
                    self._swap(ServedModel(export))
            except RegraspError as error:
                self.refusal = f"The folder is refused, and the model stays. {error}"
                raise RegraspError(self.refusal) from error
            self._manifest, self.refusal = export.manifest, None
        return f"Swapping to {export.manifest.identity.model}."

    def roll_back(self, before: Export | None) -> str:
        if before is None:
            raise UsageError("No model was served before this one. Export one into the folder.")
        with self._lock:
            self._swap(ServedModel(before))
        return (
            f"Swapping back to {before.manifest.identity.model}. Export it into {self._folder} "
            "too, as a restart loads what is there."
        )

    def _watch(self) -> None:
        """A folder is read once it has stopped changing, and not in the middle of a copy."""
        tried, last = None, self._listing()
        while not self._stopped.wait(POLL_S):
            listing = self._listing()
            if listing == last != tried:
                tried = listing
                with suppress(RegraspError):
                    self.reload(if_changed=True)
            last = listing

    def _listing(self) -> Listing:
        with suppress(OSError):
            paths = [*self._folder.glob("*.*"), *self._folder.glob("*/*.py")]
            states = {path.name: path.stat() for path in sorted(paths)}
            return [
                (name, own.st_ino, own.st_size, own.st_mtime_ns) for name, own in states.items()
            ]
        return []
