"""Train on a release, score the model on its held-out episodes, and register it."""

import hashlib
import shutil
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

import regrasp
from regrasp import stored
from regrasp.errors import RegraspError, TooLittleDataError
from regrasp.evaluation.record import Evaluation, group_tags, with_groups_named
from regrasp.flow.state import State
from regrasp.lake import record
from regrasp.lake.examples import Examples
from regrasp.lake.release import Release, open_release
from regrasp.models.sight import SightedExamples
from regrasp.places import refresh
from regrasp.profile.load import set_key
from regrasp.profile.model import ModelSettings
from regrasp.profile.schema import Profile
from regrasp.progress import activity
from regrasp.records import Example, Signals
from regrasp.registry.lookup import models_of, note_registered, open_registry, trained_folder
from regrasp.registry.provenance import Provenance, Registered

if TYPE_CHECKING:
    from regrasp.models.model import Model

TRAINING_VERSION = 1
LEARNING_SPLITS = ("train", "validation")
HASH_DIGITS = 12


@dataclass(frozen=True)
class Training:
    """A release and the settings to train on it with. Each stage is done once for such a pair."""

    release: Release
    settings: ModelSettings
    repeat: int = 0
    """How many models the pair has given before."""

    @classmethod
    def newest(cls, state: State, **changes: object) -> "Training":
        """The profile's newest release, with its model settings as they are now, but for some."""
        settings = ModelSettings.model_validate(state.profile.model.model_dump() | changes)
        return cls(open_release(state.folder.home, state.folder.name), settings)

    @property
    def profile(self) -> Profile:
        return self.release.profile.model_copy(update={"model": self.settings})

    @property
    def key(self) -> str:
        release = self.release
        return stored.content_key(
            TRAINING_VERSION, release.pin, release.digest, self.settings, self.repeat
        )

    @property
    def folder(self) -> Path:
        return trained_folder(self.release.folder, self.key)

    def train(self) -> None:
        """Train the model, or record why the release cannot support one."""
        if (self.folder / "model").exists() or self.why_no_model():
            return
        if failed := self.release.manifest.failed_checks:
            raise RegraspError(f"{self.release.pin} failed its checks. {' '.join(failed)}")
        from regrasp.models.training import train_model

        checkpoint = self.release.folder.lake / f".draft-training-{self.key}"
        try:
            with activity(f"Training on {self.release.pin}"):
                examples = SightedExamples.of(self.release, LEARNING_SPLITS)
                model = train_model(examples, self.profile, checkpoint=checkpoint)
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
        refresh(checkpoint)
        checkpoint.unlink(missing_ok=True)

    def why_no_model(self) -> str | None:
        path = self.folder / "no-model.json"
        return stored.load(path, str) if path.exists() else None

    def evaluate(self) -> Evaluation:
        """The model's scores on the test split, beside baselines fitted on the same episodes."""
        path = self.folder / "evaluation.json"
        if not path.exists():
            from regrasp.evaluation.evaluate import evaluate

            learned_from = SightedExamples.of(self.release, LEARNING_SPLITS)
            held_out = SightedExamples.of(self.release, ["test"])
            with activity("Scoring the model and the baselines"):
                evaluation = evaluate(self._model(), learned_from, held_out)
            stored.save(path, with_groups_named(evaluation, group_tags(held_out.blind.episodes)))
        return stored.load(path, Evaluation)

    def registered(self) -> Registered | None:
        models = models_of(self.release.folder)
        return next((each for each in models if each.training_key == self.key), None)

    def register(self) -> Registered:
        """The model's entry in the registry, which is made if there is none."""
        if registered := self.registered():
            return registered
        with activity("Registering the model"):
            return self._register()

    def _register(self) -> Registered:
        folder = self.release.folder
        registry = open_registry(folder.home)
        # A run that died between registering and noting it has left a version to adopt.
        orphans = [each for each in registry.versions(folder.name) if each.training_key == self.key]
        if orphans:
            registered = orphans[0]
        else:
            example = _blank(Examples.of(self.release, LEARNING_SPLITS)[0])
            model, evaluation = self._model(), self.evaluate()
            registered = registry.register(
                folder.name, model, evaluation, self._provenance(), example
            )
        details = {"entry": asdict(registered), "files": registry.file_hashes(registered)}
        record.append(folder.home, "model", registered.reference, details)
        note_registered(folder, registered)
        return registered

    def _model(self) -> "Model":
        from regrasp.models.model import Model

        return Model.load(self.folder / "model")

    def _provenance(self) -> Provenance:
        profile_toml = self.release.manifest.profile_toml
        for key, value in self.settings.model_dump(mode="json").items():
            if getattr(self.settings, key) != getattr(self.release.profile.model, key):
                profile_toml = set_key(profile_toml, "model", key, value)
        return Provenance(
            release=self.release.pin,
            digest=self.release.digest,
            profile_toml=profile_toml,
            code_version=code_version(),
            seed=self.settings.seed,
            training_key=self.key,
        )


def _blank(example: Example) -> Example:
    """An input of the right shape for the registry, which must hold no rows of any log."""
    signals = example.signals
    zeros = np.zeros_like(signals.last)
    time_ns = signals.time_ns - signals.time_ns[:1]
    return replace(example, signals=Signals(time_ns, signals.channels, zeros, zeros, zeros, zeros))


def code_version() -> str:
    """The package's version and a hash of its source, the same in a checkout and in a wheel."""
    sources = sorted(Path(regrasp.__file__).parent.rglob("*.py"))
    source_hash = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    return f"{version('regrasp')}+{source_hash[:HASH_DIGITS]}"
