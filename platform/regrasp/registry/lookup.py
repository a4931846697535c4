"""Find registered models. The record holds each, so MLflow, which is slow to import, is spared."""

from collections.abc import Sequence
from pathlib import Path

from regrasp.core.errors import RegraspError, UsageError
from regrasp.registry.history import ModelHistory, history_of
from regrasp.registry.listing import listing_of
from regrasp.registry.listing import open_registry as open_registry
from regrasp.registry.provenance import CANDIDATE, CHAMPION, Registered
from regrasp.registry.screening import recorded_screening
from regrasp.storage import record
from regrasp.storage.damage import DamagedError
from regrasp.storage.home import Home, ProfileFolder

KEY_DIGITS = 12


def trained_folder(folder: ProfileFolder, training_key: str) -> Path:
    """Where a model and its scores wait for the registry."""
    return folder.models / training_key[:KEY_DIGITS]


def models_of(folder: ProfileFolder) -> list[Registered]:
    """A profile's models, oldest first."""
    return sorted(history_of(folder).models.values(), key=lambda registered: registered.version)


def held_models(folder: ProfileFolder) -> list[Registered]:
    """Those of a profile's models that have not been deleted in MLflow."""
    models = models_of(folder)
    return list(filter(listing_of(folder).holds, models)) if models else []


def current_among(models: Sequence[Registered], standing: ModelHistory) -> Registered | None:
    """The newest model. After a rollback it is the restored one, until another is trained."""
    return next((model for model in reversed(models) if standing.is_current(model.reference)), None)


def candidate_among(models: Sequence[Registered], standing: ModelHistory) -> Registered | None:
    for model in reversed(models):
        if (screening := recorded_screening(standing, model.reference)) and screening.is_candidate:
            return model
    return None


def find_model(home: Home, reference: str) -> Registered:
    """The model that `name/N`, `name/champion`, `name/candidate` or a bare name stands for."""
    name, _, version = reference.partition("/")
    if "@" in name:
        raise UsageError(f'"{reference}" is no model. Do you mean {reference.replace("@", "/")}?')
    folder = home.folder(name)
    models = models_of(folder)
    if found := next((model for model in models if version == str(model.version)), None):
        return found
    has_registry = home.mlflow.exists() or not home.tracking_uri.startswith("sqlite")
    if not folder.releases.exists() and not has_registry:
        home.existing(name)
    if version.isdecimal() or not (version or models):
        return open_registry(home).resolve(reference)
    return _by_standing(folder, version)


def model_to_ship(home: Home, reference: str) -> Registered:
    """As `find_model`, but a bare name stands for the champion, and never for a failed model."""
    if "/" in reference or "@" in reference:
        return find_model(home, reference)
    standing = history_of(home.folder(reference))
    model = find_model(home, f"{reference}/{CHAMPION}" if standing.champion else reference)
    screening = recorded_screening(standing, model.reference)
    if not standing.champion and screening and screening.failed:
        raise RegraspError(
            f"{reference} has no champion, and its newest model failed its gates. To export one "
            f"all the same, name it, as in {model.reference} or {reference}/{CANDIDATE}."
        )
    return model


def require_same_files(home: Home, registered: Registered) -> None:
    """The registry's files must be those that were screened and approved."""
    entry = history_of(home.folder(registered.name)).registrations.get(registered.reference)
    if (
        entry
        and not entry.details["files"].items()
        <= open_registry(home).file_hashes(registered).items()
    ):
        raise RegraspError(
            f"{registered.reference}: its files in the registry were changed. Restore them from "
            f"a backup; `regrasp verify {registered.reference}` names them."
        )


def _by_standing(folder: ProfileFolder, alias: str) -> Registered:
    """An entry that is lost or changed may have been a rollback, so the record must be whole."""
    for path, _ in record.breaks(folder.home):
        raise DamagedError(path)
    standing, name = history_of(folder), folder.name
    found, way_out = None, f"Write {name}/N, {name}/{CHAMPION} or {name}/{CANDIDATE}."
    if alias == CHAMPION:
        found = find_model(folder.home, standing.champion) if standing.champion else None
        way_out = "A person makes a champion, with `regrasp approve MODEL --by NAME`."
    elif alias == CANDIDATE:
        found = candidate_among(held_models(folder), standing)
        way_out = "None has beaten chance and failed no gate."
    elif not alias:
        found = current_among(held_models(folder), standing)
        way_out = "Each was deleted in MLflow or rolled back. Train one with `regrasp run LOGS`."
    if not found:
        reference = f"{name}/{alias}" if alias else name
        raise UsageError(f'No model "{reference}". {way_out}')
    return found
