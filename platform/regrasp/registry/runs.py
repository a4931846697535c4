"""The MLflow run of a training. It opens before the training, and shows the loss as it goes."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from regrasp.core.errors import RegraspError
from regrasp.registry.lookup import open_registry
from regrasp.registry.provenance import Provenance
from regrasp.storage import stored
from regrasp.storage.home import Home, ProfileFolder


@dataclass
class TrainingRun:
    """A training's MLflow run. If MLflow is unreachable, training goes on without logging."""

    folder: ProfileFolder
    provenance: Provenance
    note: Path
    """Holds the run's id, for a training that resumes and for the registration."""
    _is_open: bool = False

    @property
    def run_id(self) -> str | None:
        return stored.load(self.note, str) if self.note.exists() else None

    def open(self) -> Callable[[str, int, float], None]:
        """Open the run, and return what logs a loss to it from any process."""
        home = self.folder.home
        try:
            run_id = open_registry(home).open_run(self.folder.name, self.provenance, self.run_id)
        except RegraspError as error:
            warnings.warn(f"The loss of this training is not logged. {error}", stacklevel=1)
            return _LossLog(home, home.tracking_uri, None)
        stored.save(self.note, run_id)
        self._is_open = True
        return _LossLog(home, home.tracking_uri, run_id)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if self._is_open and (run_id := self.run_id):
            with suppress(RegraspError):
                open_registry(self.folder.home).close_run(run_id, "FAILED" if error else "FINISHED")


@dataclass
class _LossLog:
    home: Home
    tracking_uri: str
    run_id: str | None

    def __call__(self, family: str, step: int, loss: float) -> None:
        from regrasp.registry.client import Registry

        try:
            if self.run_id:
                Registry(self.tracking_uri, self.home.mlflow).log_loss(
                    self.run_id, family, step, loss
                )
        except RegraspError as error:
            warnings.warn(f"The loss is no longer logged. {error}", stacklevel=1)
            self.run_id = None
