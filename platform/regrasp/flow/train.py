"""Train on a release, score the model on its held-out episodes, and register it."""

import shutil
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from regrasp.align.examples import Examples
from regrasp.core.errors import RegraspError, TooLittleDataError
from regrasp.core.progress import activity
from regrasp.core.records import CodeOrigin, Example, Signals
from regrasp.core.software import running_software
from regrasp.engine.plugins import Plugin
from regrasp.evaluation.record import Evaluation, group_tags, with_groups_named
from regrasp.models.card import Card
from regrasp.models.examples import LEARNING_SPLITS, ReleaseExamples
from regrasp.models.plugins import class_named_by_profile, class_origins, family_origins
from regrasp.profile.model import ModelSettings
from regrasp.profile.schema import Profile
from regrasp.profile.shareable import shareable_profile
from regrasp.registry.lookup import held_models, models_of, open_registry, trained_folder
from regrasp.registry.model_files import write_model
from regrasp.registry.provenance import Provenance, Registered
from regrasp.registry.registration import enter_model, mirror_models, provenance_of
from regrasp.storage import places, stored
from regrasp.storage.home import Home, ProfileFolder
from regrasp.storage.release import Release

if TYPE_CHECKING:
    from regrasp.models.family import LossLog
    from regrasp.models.model import Model
    from regrasp.registry.client import Registry

TRAINING_VERSION = 5
HASH_DIGITS = 12


@dataclass(frozen=True)
class Training:
    """A release and the settings to train on it with. Each stage is done once for such a pair."""

    release: Release
    settings: ModelSettings
    plugin: Plugin | None = None
    """The user's own model that the settings name, if any."""
    repeat: int = 0
    """How many models the pair has given before."""

    @classmethod
    def of(cls, release: Release, settings: ModelSettings) -> "Training":
        """With settings from a profile."""
        home = release.folder.home
        plugin = class_named_by_profile(home, settings.model) if settings.model else None
        return cls(release, settings, plugin)

    @property
    def profile(self) -> Profile:
        """A model goes to robots and to other homes, and takes its profile along."""
        released = shareable_profile(self.release.profile_toml)
        return released.model_copy(update={"model": self.settings})

    @property
    def packages(self) -> tuple[CodeOrigin, ...]:
        """The other packages whose code the training runs."""
        if self.plugin:
            return class_origins(self.settings.model or self.plugin.reference, self.plugin)
        return family_origins(self.settings.families)

    @property
    def key(self) -> str:
        release, source = self.release, self.plugin.sha256 if self.plugin else None
        inputs = release.pin, release.digest, self.settings, source, self.repeat, *self.packages
        return stored.content_key(TRAINING_VERSION, *inputs)

    @property
    def folder(self) -> Path:
        return trained_folder(self.release.folder, self.key)

    def train(self) -> None:
        """Train the model, or record why the release cannot support one."""
        if (self.folder / "model").exists() or self.why_no_model():
            return
        if failed := self.release.manifest.failed_checks:
            raise RegraspError(f"{self.release.pin} failed its checks. {' '.join(failed)}")
        checkpoints = self.release.folder.lake / f".draft-training-{self.key[:HASH_DIGITS]}"
        try:
            with activity(f"Training on {self.release.pin}"), self._run() as run:
                examples = ReleaseExamples.of(self.release, LEARNING_SPLITS)
                model = self.fit(examples, run.open, checkpoints)
        except TooLittleDataError as error:
            stored.save(self.folder / "no-model.json", str(error))
            return
        draft = stored.draft_path(self.folder)
        try:
            draft.mkdir(parents=True)
            model.save(draft)
            draft.rename(self.folder / "model")
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        places.remove_folder(checkpoints)

    def fit(
        self,
        examples: ReleaseExamples,
        open_log: "Callable[[], LossLog] | None" = None,
        checkpoints: Path | None = None,
    ) -> "Model":
        """A model of some of the release's episodes. Nothing of it is stored."""
        from regrasp.models.custom_training import train_custom
        from regrasp.models.training import train_model

        if self.plugin:
            return train_custom(
                self.plugin, self.release, examples, self.profile, open_log, checkpoints
            )
        return train_model(examples, self.profile, open_log, checkpoints)

    def card(self) -> Card:
        from regrasp.models.model import stored_card

        return stored_card(self.folder / "model")

    def why_no_model(self) -> str | None:
        path = self.folder / "no-model.json"
        return stored.load(path, str) if path.exists() else None

    def evaluate(self) -> Evaluation:
        """The model's scores on the test split, beside baselines fitted on the same episodes."""
        path = self.folder / "evaluation.json"
        if not path.exists():
            from regrasp.evaluation.evaluate import evaluate

            learned_from = ReleaseExamples.of(self.release, LEARNING_SPLITS)
            held_out = ReleaseExamples.of(self.release, ["test"])
            with activity("Scoring the model and the baselines"):
                evaluation = evaluate(self._model(), learned_from, held_out)
            stored.save(path, with_groups_named(evaluation, group_tags(held_out.episodes)))
        return stored.load(path, Evaluation)

    def registered(self) -> Registered | None:
        """The model's entry in the registry, unless it has none or that was deleted."""
        models = held_models(self.release.folder) if self.was_registered() else []
        return next((model for model in models if model.training_key == self.key), None)

    def was_registered(self) -> bool:
        return any(model.training_key == self.key for model in models_of(self.release.folder))

    def register(self) -> Registered:
        """The model's entry in the registry, which is made if there is none."""
        if not (registered := self.registered()):
            with activity("Registering the model"):
                registered = enter_model(self.release.folder, self.key, self._register)
        mirror_models(self.release)
        return registered

    def _register(self, registry: "Registry", above: int) -> Registered:
        example = _blank(Examples.of(self.release, LEARNING_SPLITS)[0])
        write = partial(write_model, self._model(), self.evaluate(), self.packages, example)
        run_id = None if self.was_registered() else self._run().run_id
        return registry.register(self.release.folder.name, write, self._provenance(), run_id, above)

    def _run(self) -> "_TrainingRun":
        return _TrainingRun(self.release.folder, self._provenance(), self.folder / "run.json")

    def _model(self) -> "Model":
        from regrasp.models.model import Model

        return Model.load(self.folder / "model")

    def _provenance(self) -> Provenance:
        return replace(
            provenance_of(self.release, self.settings, self.key),
            code_version=running_software().code_version,
            software=running_software(),
            source=self.plugin.reference if self.plugin else None,
            source_sha256=self.plugin.sha256 if self.plugin else None,
            packages=self.packages,
        )


def _blank(example: Example) -> Example:
    """An all-zero input example for MLflow, since the registry must hold no rows of any log."""
    signals = example.signals
    zeros = np.zeros_like(signals.last)
    time_ns = signals.time_ns - signals.time_ns[:1]
    return replace(example, signals=Signals(time_ns, signals.channels, zeros, zeros, zeros, zeros))


@dataclass
class _TrainingRun:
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
    uri: str
    run_id: str | None

    def __call__(self, family: str, step: int, loss: float) -> None:
        from regrasp.registry.client import Registry

        try:
            if self.run_id:
                Registry(self.uri, self.home.mlflow).log_loss(self.run_id, family, step, loss)
        except RegraspError as error:
            warnings.warn(f"The loss is no longer logged. {error}", stacklevel=1)
            self.run_id = None
