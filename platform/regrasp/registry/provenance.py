"""Where a model came from, and where the registry keeps it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from pydantic import TypeAdapter

from regrasp.core.records import CodeOrigin
from regrasp.core.software import Software

CANDIDATE = "candidate"
"""The alias of the newest model that beat chance and failed no gate."""
CHAMPION = "champion"
"""The alias of the model that a person approved."""
FORMAT_TAG, FORMAT = "regrasp_format", "1"
"""Marks the versions that regrasp registered."""
SHOWN_TAG = "logged_model"
"""The id under which a version is among its experiment's models."""

DELTA_TAG = "delta_version."


def as_key(name: str) -> str:
    """A name with only those characters that MLflow allows in a key."""
    return re.sub(r"[\W_]+", "_", name, flags=re.ASCII).strip("_")


def delta_tags(versions: Mapping[str, int]) -> dict[str, str]:
    return {DELTA_TAG + as_key(folder): str(version) for folder, version in versions.items()}


@dataclass(frozen=True)
class Provenance:
    """All that is needed to train the same model again."""

    release: str
    digest: str
    profile_toml: str
    code_version: str
    seed: int
    training_key: str
    source: str | None = None
    """Of a user's own model, its class."""
    source_sha256: str | None = None
    packages: tuple[CodeOrigin, ...] = ()
    """Where its class or its families came from, unless from regrasp or a single file."""
    release_plugins: tuple[CodeOrigin, ...] = ()
    delta_lake: str | None = None
    delta_versions: Mapping[str, int] = field(default_factory=dict)
    """The release's version of each table, by its folder in `delta_lake`."""
    software: Software | None = None


@dataclass(frozen=True)
class Registered:
    """One version of a model in the registry."""

    name: str
    version: int
    run_id: str
    experiment_id: str
    release: str
    digest: str
    training_key: str
    code_version: str
    seed: int
    source: str | None = None
    source_sha256: str | None = None
    packages: tuple[CodeOrigin, ...] = ()
    software: Software | None = field(default=None, hash=False)
    """None for a model from before this was noted."""

    @property
    def reference(self) -> str:
        return f"{self.name}/{self.version}"


REGISTERED = TypeAdapter(Registered)


@dataclass(frozen=True)
class ListedVersion:
    run_id: str | None
    tags: dict[str, str]


@dataclass(frozen=True)
class RegistryListing:
    """The versions and aliases of one name in the registry, whoever made them."""

    versions: dict[int, ListedVersion]
    aliases: dict[str, str]

    def holds(self, registered: Registered) -> bool:
        """False once it is deleted, even if another model has come to have its number."""
        version = self.versions.get(registered.version)
        return version is not None and version.run_id == registered.run_id
