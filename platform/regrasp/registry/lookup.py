"""Find registered models. A note of each is kept in the home, as MLflow takes seconds to import."""

from pathlib import Path
from typing import TYPE_CHECKING

from regrasp import stored
from regrasp.errors import UsageError
from regrasp.home import Home, ProfileFolder
from regrasp.registry.provenance import Registered

if TYPE_CHECKING:
    from regrasp.registry.client import Registry

KEY_DIGITS = 12


def open_registry(home: Home) -> "Registry":
    from regrasp.registry.client import Registry

    home.mlflow.mkdir(parents=True, exist_ok=True)
    return Registry(home.tracking_uri, home.mlflow / "artifacts")


def trained_folder(folder: ProfileFolder, training_key: str) -> Path:
    """Where a model and its scores wait for the registry."""
    return folder.models / training_key[:KEY_DIGITS]


def note_registered(folder: ProfileFolder, registered: Registered) -> None:
    stored.save(folder.models / f"{registered.version}.json", registered)


def models_of(folder: ProfileFolder) -> list[Registered]:
    """A profile's models, oldest first."""
    models = [stored.load(path, Registered) for path in folder.models.glob("*.json")]
    return sorted(models, key=lambda registered: registered.version)


def find_model(home: Home, reference: str) -> Registered:
    """The model `name/N`, or a bare name's newest. An alias can move, so the registry is asked."""
    name, _, version = reference.partition("/")
    if "@" in name:
        raise UsageError(f'"{reference}" is no model. Do you mean {reference.replace("@", "/")}?')
    for registered in reversed(models_of(home.folder(name))):
        if version in ("", str(registered.version)):
            return registered
    has_registry = home.mlflow.exists() or not home.tracking_uri.startswith("sqlite")
    if not home.folder(name).releases.exists() and not has_registry:
        home.existing(name)
    return open_registry(home).resolve(reference)
