"""An exported folder's manifest: which model it is, and the hash of each of its files."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path, PurePosixPath

FORMAT = 1
MANIFEST_FILE, PROFILE_FILE = "manifest.json", "profile.json"
COPY_AGAIN = "Copy the folder again, or export the model again."


class ExportError(ValueError):
    """A folder is not what `regrasp export` wrote."""


@dataclass(frozen=True)
class Identity:
    """A registered model, `name/N`, and the release that it learned from."""

    model: str
    release: str
    digest: str


@dataclass(frozen=True)
class Manifest:
    identity: Identity
    files: Mapping[str, str]
    """The SHA-256 of each other file, by its path within the folder."""

    @classmethod
    def of(cls, identity: Identity, contents: Mapping[str, bytes]) -> "Manifest":
        return cls(identity, {name: _sha256(contents[name]) for name in sorted(contents)})

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        path = folder / MANIFEST_FILE
        try:
            stated = json.loads(path.read_bytes())
            is_newer, files = stated["format"] > FORMAT, dict(stated["files"].items())
            identity = Identity(*(str(stated[key]) for key in ("model", "release", "digest")))
        except OSError as error:
            way_out = "Give a folder that this version's `regrasp export` wrote."
            raise ExportError(f"{path}: {error.strerror}. {way_out}") from error
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise ExportError(f"{path}: is damaged. {COPY_AGAIN}") from error
        if is_newer:
            raise ExportError(f"{path}: was written by a newer regrasp. Upgrade this one.")
        if any(name.startswith("/") or ".." in PurePosixPath(name).parts for name in files):
            raise ExportError(f"{path}: names a file outside its folder. {COPY_AGAIN}")
        return cls(identity, files)

    def to_bytes(self) -> bytes:
        stated = {"format": FORMAT, **asdict(self.identity), "files": dict(self.files)}
        return json.dumps(stated, indent=1).encode()

    @property
    def sha256(self) -> str:
        """It stands for the whole folder, in the home's record and in a robot's logs."""
        return _sha256(self.to_bytes())

    def contents(self, folder: Path) -> dict[str, bytes]:
        """The files by name. Each is read once, so what was checked is what is used."""
        contents = {}
        for name, expected in self.files.items():
            try:
                contents[name] = (folder / name).read_bytes()
            except OSError as error:
                raise ExportError(f"{folder / name}: {error.strerror}. {COPY_AGAIN}") from error
            if _sha256(contents[name]) != expected:
                cause = f"does not have the hash that {MANIFEST_FILE} gives it"
                raise ExportError(f"{folder / name}: {cause}. {COPY_AGAIN}")
        return contents


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
