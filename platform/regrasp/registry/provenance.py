"""Where a model came from, and where the registry keeps it."""

from dataclasses import dataclass

CANDIDATE = "candidate"
"""The alias of the newest model that beat chance and failed no gate."""
CHAMPION = "champion"
"""The alias of the model that a person approved."""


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

    @property
    def reference(self) -> str:
        return f"{self.name}/{self.version}"
