"""Where everything is kept: the home, and each profile's folder in it."""

import os
import re
import secrets
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from regrasp.core.errors import UsageError, list_choices
from regrasp.profile.schema import PROFILE_FILE
from regrasp.storage import stored
from regrasp.storage.aliases import linked
from regrasp.storage.locks import Lock
from regrasp.storage.places import is_text, place, readable
from regrasp.storage.stored import write_whole

NAME = re.compile(r"[^\W_][\w.-]*")
LONGEST_NAME_BYTES = 100
KEY_FILE = "pseudonym.key"
SECRET_BYTES = 32
TRIAL_FILE = "trial.toml"
HOME_VARIABLE = "REGRASP_HOME"
LAKE, LAKE_NOTE = "REGRASP_LAKE", "lake.json"


@dataclass(frozen=True)
class Home:
    """The folder that holds the profiles, their lakes, the registry and Dagster's history."""

    path: Path
    on_trial: str | None = None
    """The name of a profile that this command runs with other settings than its own."""
    lake_uri: str | None = None
    """In place of `REGRASP_LAKE`."""
    mlflow_uri: str | None = None
    """In place of `MLFLOW_TRACKING_URI`."""
    is_pack: ClassVar[bool] = False

    @classmethod
    def at(cls, path: str | Path | None = None) -> "Home":
        """The home at a path, else at `REGRASP_HOME`, else `./.regrasp`."""
        chosen = Path(path or os.environ.get(HOME_VARIABLE) or ".regrasp").expanduser().resolve()
        if chosen.is_file():
            raise UsageError(f"{chosen}: is a file. A home is a folder; name another.")
        if not is_text(chosen):
            raise UsageError(
                f"{readable(str(chosen))}: the path of a home must be UTF-8 text. Rename that "
                "folder, or name another home with --home."
            )
        return cls(chosen)

    @property
    def dagster(self) -> Path:
        return self.path / "dagster"

    @property
    def mlflow(self) -> Path:
        return self.path / "mlflow"

    @property
    def plugins(self) -> Path:
        """A team's own formats, checks, suites, rules and steps, as Python files."""
        return self.path / "plugins"

    @property
    def rules(self) -> Path:
        """A team's own labelling rules."""
        return self.path / "rules"

    @property
    def scenarios(self) -> Path:
        """A team's own simulated scenarios, as Python files that a profile may name."""
        return self.path / "scenarios"

    @property
    def model_classes(self) -> Path:
        """A team's own models, as Python files that a profile may name."""
        return self.path / "models"

    @property
    def tracking_uri(self) -> str:
        """MLflow's store: `MLFLOW_TRACKING_URI`, else SQLite in the home."""
        named = self.mlflow_uri or os.environ.get("MLFLOW_TRACKING_URI")
        return named or f"sqlite:///{linked(self.mlflow) / 'mlflow.db'}"

    @cached_property
    def lakes(self) -> Path:
        """Where the profiles' tables lie: where the first run put them, else `REGRASP_LAKE`."""
        wanted, note = self._wanted_lakes, self.path / LAKE_NOTE
        chosen = stored.load(note, str) if note.exists() else wanted
        if wanted and wanted != chosen:
            raise UsageError(
                f"{LAKE} is {wanted}, but this home keeps its lake in {chosen or self.path}. "
                f"Unset it, or move the tables and then delete {note}."
            )
        return place(chosen).absolute() if chosen else self.path / "profiles"

    def settle_lakes(self) -> None:
        """From now on, readers need no setting to find the lake."""
        if not (note := self.path / LAKE_NOTE).exists():
            stored.save(note, str(self.lakes) if self._wanted_lakes else "")

    @property
    def _wanted_lakes(self) -> str:
        return (self.lake_uri or os.environ.get(LAKE, "")).rstrip("/")

    def cache_of(self, name: str) -> Path:
        return self.folder(name).path / "cache"

    def names(self) -> list[str]:
        """The names of the profiles in this home."""
        return sorted(file.parent.name for file in self.path.glob(f"profiles/*/{PROFILE_FILE}"))

    def folder(self, name: str) -> "ProfileFolder":
        """The folder of a profile, which may not exist yet."""
        if not NAME.fullmatch(name) or len(name.encode()) > LONGEST_NAME_BYTES:
            raise UsageError(
                f'"{name}" cannot name a profile. Use up to 100 letters, digits, "_", "." and "-".'
            )
        return ProfileFolder(self, name)

    def existing(self, name: str) -> "ProfileFolder":
        """The folder of a profile that must exist."""
        if name not in self.names():
            raise UsageError(
                f'{self.path}: no profile "{name}". It has: {list_choices(name, self.names())}. '
                "Make one with `regrasp run LOGS`, or name another home with --home."
            )
        return self.folder(name)

    def only(self, name: str | None) -> "ProfileFolder":
        """The profile of this name, or without one the home's only profile."""
        names = self.names()
        if not name and len(names) != 1:
            raise UsageError(f"{self.path}: name a profile. It has: {list_choices('', names)}.")
        return self.existing(name or names[0])

    def secret(self) -> bytes:
        """The key of this home's pseudonyms, made on first use and readable by its owner only."""
        path = self.path / KEY_FILE
        if not path.exists():
            with suppress(FileExistsError):
                write_whole(path, secrets.token_bytes(SECRET_BYTES), overwrite=False, mode=0o600)
        return path.read_bytes()


@dataclass(frozen=True)
class ProfileFolder:
    """One profile and all that has come of it."""

    home: Home
    name: str

    @property
    def path(self) -> Path:
        return self.home.path / "profiles" / self.name

    @property
    def profile_file(self) -> Path:
        is_on_trial = self.home.on_trial == self.name
        return self.state / TRIAL_FILE if is_on_trial else self.path / PROFILE_FILE

    @property
    def lake(self) -> Path:
        """The Delta tables."""
        return self.home.lakes / self.name / "lake"

    @property
    def releases(self) -> Path:
        return self.path / "releases"

    @property
    def models(self) -> Path:
        """Trained models on their way to the registry, and a note of each one registered."""
        return self.path / "models"

    @property
    def reviews(self) -> Path:
        return self.path / "reviews"

    @property
    def reports(self) -> Path:
        return self.path / "reports"

    @property
    def state(self) -> Path:
        """What the flow remembers between runs."""
        return self.path / "state"

    @property
    def cache(self) -> Path:
        """What can be deleted at any time."""
        return self.home.cache_of(self.name)

    def lock(self) -> Lock:
        """The one writer's lock."""
        self.path.mkdir(parents=True, exist_ok=True)
        return Lock(self.path / ".lock", f"the profile {self.name}", per_thread=False)
