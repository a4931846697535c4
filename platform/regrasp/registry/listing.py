"""What MLflow holds under a name now. Anybody may have changed it there."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from regrasp.registry.provenance import RegistryListing
from regrasp.storage import stored
from regrasp.storage.damage import DamagedError, load_intact
from regrasp.storage.home import Home, ProfileFolder
from regrasp.storage.places import written

if TYPE_CHECKING:
    from regrasp.registry.client import Registry

SQLITE = "sqlite:///"
SQLITE_HEADER_BYTES = 100
"""They hold a counter that each transaction raises."""


@dataclass(frozen=True)
class _Cached:
    stamp: str
    listing: RegistryListing


def open_registry(home: Home) -> "Registry":
    from regrasp.registry.client import Registry

    home.mlflow.mkdir(parents=True, exist_ok=True)
    return Registry(home.tracking_uri, home.mlflow / "artifacts")


def listing_of(folder: ProfileFolder) -> RegistryListing:
    """MLflow takes seconds to import, so it is not asked again while its file stays the same."""
    path, stamp = folder.cache / "registry.json", _stamp(folder.home.tracking_uri)
    with suppress(DamagedError):
        if stamp and (cached := load_intact(path, _Cached)).stamp == stamp:
            return cached.listing
    listing = open_registry(folder.home).listing(folder.name)
    if stamp:
        # A reader may have no right to write here.
        with suppress(OSError):
            stored.save(path, _Cached(stamp, listing))
    return listing


def _stamp(tracking_uri: str) -> str | None:
    """Changes with every write to an SQLite registry. A server has none."""
    database = Path(tracking_uri.removeprefix(SQLITE))
    if not tracking_uri.startswith(SQLITE) or not database.exists():
        return None
    with database.open("rb") as file:
        header = file.read(SQLITE_HEADER_BYTES).hex()
    files = filter(Path.exists, (database, Path(f"{database}-wal")))
    return stored.content_key(header, [(file, written(file)) for file in files])
