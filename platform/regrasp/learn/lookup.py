"""Find registered models. A note of each is kept in the home, as MLflow takes seconds to import."""

from typing import TYPE_CHECKING

from regrasp import stored
from regrasp.home import Home, ProfileFolder
from regrasp.learn.provenance import Registered

if TYPE_CHECKING:
    from regrasp.learn.registry import Registry


def open_registry(home: Home) -> "Registry":
    from regrasp.learn.registry import Registry

    home.mlflow.mkdir(parents=True, exist_ok=True)
    return Registry(home.tracking_uri, home.mlflow / "artifacts")


def note_registered(folder: ProfileFolder, registered: Registered) -> None:
    stored.save(folder.models / f"{registered.version}.json", registered)


def models_of(folder: ProfileFolder) -> list[Registered]:
    """A profile's models, oldest first."""
    models = [stored.load(path, Registered) for path in folder.models.glob("*.json")]
    return sorted(models, key=lambda registered: registered.version)


def find_model(home: Home, reference: str) -> Registered:
    """The model `name/N` or `name/champion`. An alias can move, so the registry is asked."""
    name, _, version = reference.partition("/")
    for registered in models_of(home.existing(name)):
        if str(registered.version) == version:
            return registered
    return open_registry(home).resolve(reference)
