"""Find registered models. They are read from the record, since MLflow is slow to import."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from regrasp.core.errors import RegraspError, UsageError
from regrasp.registry.history import ModelHistory, history_of, recorded_screening
from regrasp.registry.provenance import CANDIDATE, CHAMPION, Registered, RegistryListing
from regrasp.storage import record, stored
from regrasp.storage.aliases import linked
from regrasp.storage.home import Home, ProfileFolder
from regrasp.storage.places import written
from regrasp.storage.stored import DamagedError, load_intact

if TYPE_CHECKING:
    from regrasp.registry.client import Registry

KEY_DIGITS = 12
SQLITE = "sqlite:///"
SQLITE_HEADER_BYTES = 100
"""An SQLite file's header holds a counter that each transaction raises."""


def trained_folder(folder: ProfileFolder, training_key: str) -> Path:
    """Where a trained model and its scores are kept until they are registered."""
    return folder.models / training_key[:KEY_DIGITS]


def models_of(folder: ProfileFolder) -> list[Registered]:
    """A profile's models, oldest first."""
    return sorted(history_of(folder).models.values(), key=lambda registered: registered.version)


def held_models(folder: ProfileFolder) -> list[Registered]:
    """Those of a profile's models that have not been deleted in MLflow."""
    models = models_of(folder)
    return list(filter(listing_of(folder).holds, models)) if models else []


def current_among(models: Sequence[Registered], history: ModelHistory) -> Registered | None:
    """The newest model. After a rollback it is the restored one, until another is trained."""
    return next((model for model in reversed(models) if history.is_current(model.reference)), None)


def candidate_among(models: Sequence[Registered], history: ModelHistory) -> Registered | None:
    for model in reversed(models):
        if (screening := recorded_screening(history, model.reference)) and screening.is_candidate:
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
    return _by_alias(folder, version)


def model_to_ship(home: Home, reference: str) -> Registered:
    """As `find_model`, but a bare name stands for the champion, and never for a failed model."""
    if "/" in reference or "@" in reference:
        return find_model(home, reference)
    history = history_of(home.folder(reference))
    model = find_model(home, f"{reference}/{CHAMPION}" if history.champion else reference)
    screening = recorded_screening(history, model.reference)
    if not history.champion and screening and screening.failed:
        raise RegraspError(
            f"{reference} has no champion, and its newest model failed its gates. To export one "
            f"all the same, name it, as in {model.reference} or {reference}/{CANDIDATE}."
        )
    return model


def require_same_files(home: Home, registered: Registered) -> None:
    """The registry's files must be those that were screened and approved."""
    entry = history_of(home.folder(registered.name)).registrations.get(registered.reference)
    held = open_registry(home).file_hashes(registered) if entry else {}
    if entry and not entry.details["files"].items() <= held.items():
        raise RegraspError(
            f"{registered.reference}: its files in the registry were changed. Restore them from "
            f"a backup; `regrasp verify {registered.reference}` names them."
        )


def _by_alias(folder: ProfileFolder, alias: str) -> Registered:
    """The model that an alias means. The record must be intact, or a rollback might be missed."""
    for path, _ in record.breaks(folder.home):
        raise DamagedError(path)
    history, name = history_of(folder), folder.name
    found, way_out = None, f"Write {name}/N, {name}/{CHAMPION} or {name}/{CANDIDATE}."
    if alias == CHAMPION:
        found = find_model(folder.home, history.champion) if history.champion else None
        way_out = "A person makes a champion, with `regrasp approve MODEL --by NAME`."
    elif alias == CANDIDATE:
        found = candidate_among(held_models(folder), history)
        way_out = "None has beaten chance and failed no gate."
    elif not alias:
        found = current_among(held_models(folder), history)
        way_out = "Each was deleted in MLflow or rolled back. Train one with `regrasp run LOGS`."
    if not found:
        reference = f"{name}/{alias}" if alias else name
        raise UsageError(f'No model "{reference}". {way_out}')
    return found


def open_registry(home: Home) -> "Registry":
    from regrasp.registry.client import Registry

    create_database(home)
    return Registry(home.tracking_uri, home.mlflow / "artifacts")


def create_database(home: Home) -> None:
    """Make the home's SQLite file whole or not at all. MLflow cannot finish a half-made one."""
    home.mlflow.mkdir(parents=True, exist_ok=True)
    folder = linked(home.mlflow)
    database = folder / "mlflow.db"
    if home.tracking_uri != f"{SQLITE}{database}" or database.exists():
        return
    from regrasp.registry.client import Registry

    with TemporaryDirectory(prefix=".draft-", dir=folder) as drafts, suppress(FileExistsError):
        draft = Path(drafts, database.name)
        Registry(f"{SQLITE}{draft}", home.mlflow / "artifacts")
        stored.write_whole(database, draft.read_bytes(), overwrite=False)


def listing_of(folder: ProfileFolder) -> RegistryListing:
    """What MLflow holds under the name. It is cached until MLflow's SQLite file changes."""
    path, stamp = folder.cache / "registry.json", _stamp(folder.home.tracking_uri)
    with suppress(DamagedError):
        cached_at, cached = load_intact(path, tuple[str, RegistryListing])
        if cached_at == stamp:
            return cached
    listing = open_registry(folder.home).listing(folder.name)
    if stamp:
        # A reader may have no right to write here.
        with suppress(OSError):
            stored.save(path, (stamp, listing))
    return listing


def _stamp(tracking_uri: str) -> str | None:
    """A key that changes with every write to an SQLite registry. None for a server."""
    database = Path(tracking_uri.removeprefix(SQLITE))
    if not tracking_uri.startswith(SQLITE) or not database.exists():
        return None
    with database.open("rb") as file:
        header = file.read(SQLITE_HEADER_BYTES).hex()
    files = filter(Path.exists, (database, Path(f"{database}-wal")))
    return stored.content_key(header, [(file, written(file)) for file in files])
