"""Add a version to the registry, and seal its files in the record."""

from collections.abc import Callable
from dataclasses import asdict
from typing import TYPE_CHECKING

from regrasp.profile.load import set_key
from regrasp.profile.model import ModelSettings
from regrasp.registry.history import MODEL
from regrasp.registry.lookup import models_of, open_registry
from regrasp.registry.mirror import sync_mlflow
from regrasp.registry.model_files import description_key, hashes_in
from regrasp.registry.provenance import Provenance, Registered
from regrasp.storage import record
from regrasp.storage.committing import commit_models
from regrasp.storage.home import ProfileFolder
from regrasp.storage.release import Release
from regrasp.storage.versions import versions_of

if TYPE_CHECKING:
    from regrasp.registry.client import Registry


def provenance_of(release: Release, settings: ModelSettings, training_key: str) -> Provenance:
    """What a release and its settings tell. The caller adds the code."""
    profile_toml, released = release.profile_toml, release.profile.model
    for key, value in settings.model_dump(mode="json").items():
        if value is not None and getattr(settings, key) != getattr(released, key):
            profile_toml = set_key(profile_toml, "model", key, value)
    made = versions_of(release)
    return Provenance(
        release=release.pin,
        digest=release.digest,
        profile_toml=profile_toml,
        code_version="",
        seed=settings.seed,
        training_key=training_key,
        release_plugins=release.manifest.plugins,
        delta_lake=str(release.folder.home.folder(made.lake).lake) if made else None,
        delta_versions=made.by_folder() if made else {},
    )


def enter_model(
    folder: ProfileFolder, training_key: str, register: "Callable[[Registry, int], Registered]"
) -> Registered:
    """`register` is given the highest number that the record has. The caller holds the lock."""
    registry = open_registry(folder.home)
    recorded = {model.version for model in models_of(folder)}
    # A writer that died between registering and recording has left a version to adopt.
    own = (model for model in registry.versions(folder.name) if model.training_key == training_key)
    orphan = next((model for model in own if model.version not in recorded), None)
    registered = orphan or register(registry, max(recorded, default=0))
    with registry.fetched(registered) as fetched:
        files, description = hashes_in(fetched), description_key(fetched)
    details = {"entry": asdict(registered), "files": files, "description": description}
    record.append(folder.home, MODEL, registered.reference, details)
    return registered


def mirror_models(release: Release) -> None:
    """Once a model of a release is in the record, show it in the lake's tables and in MLflow."""
    if made := versions_of(release):
        commit_models(release.folder.home.folder(made.lake))
    sync_mlflow(release.folder)
