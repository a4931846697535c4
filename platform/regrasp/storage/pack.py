"""A pack: one release, and perhaps a model, in a folder that is laid out as a part of a home."""

import re
import warnings
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from regrasp.core.errors import RegraspError, UsageError
from regrasp.storage.checksums import read_listing
from regrasp.storage.home import NAME, Home
from regrasp.storage.places import is_remote, place, refresh
from regrasp.storage.stored import file_sha256, load_intact

CONTENTS_FILE, SUMS_FILE, MODEL_FOLDER = "pack.json", "SHA256SUMS", "model"
CLUTTER = re.compile(r"(^|/)(\.|(Thumbs\.db|desktop\.ini)$)")
REFERENCE = re.compile(rf"(?P<name>{NAME.pattern})([@/][\w:]+)?")


@dataclass(frozen=True)
class PackContents:
    """What a pack holds, by the names that they had in the home that wrote it."""

    release: str
    digest: str
    model: str | None = None


class PackHome(Home):
    """Lets all that reads a home read a pack. Nothing is written to it, and it has no key."""

    is_pack = True

    @property
    def lakes(self) -> Path:
        return self.path / "profiles"

    def cache_of(self, name: str) -> Path:
        """It goes with the process, as no erasure and no `gc` would find it."""
        return Path(_scratch(self.path).name, name)

    def secret(self) -> bytes:
        return b""


@dataclass(frozen=True)
class Pack:
    path: Path

    @classmethod
    def at(cls, folder: str | Path) -> "Pack":
        path = place(folder)
        pack = cls(path if is_remote(path) else path.resolve())
        if not pack._exists():
            state = "is no pack" if pack.path.exists() else "no such folder"
            raise UsageError(
                f"{folder}: {state}. Give the folder that `regrasp pack` wrote, which holds "
                f"{CONTENTS_FILE} and {SUMS_FILE}."
            )
        return pack

    @property
    def home(self) -> Home:
        return PackHome(self.path)

    def contents(self) -> PackContents:
        if not (self.path / SUMS_FILE).exists():
            raise UsageError(
                f"{self.path}: has no {SUMS_FILE}, so it was not written or copied to the end. "
                "Pack or copy it again."
            )
        return load_intact(self.path / CONTENTS_FILE, PackContents)

    def require_as_written(self, path: Path) -> None:
        if read_listing(self.path / SUMS_FILE).get(self.name_of(path)) != file_sha256(path):
            raise RegraspError(
                f"{path}: is not what `pack` wrote. Copy the pack again. `regrasp verify` names "
                "all that is wrong with it."
            )

    def require_outside(self, path: Path, way_out: str) -> None:
        if not is_remote(self.path) and path.resolve().is_relative_to(self.path):
            raise UsageError(
                f"{path}: lies within the pack, and would travel on with it. {way_out}"
            )

    def files(self) -> dict[str, Path]:
        """By their names within it, without the hidden ones that file managers add."""
        if is_remote(self.path):
            paths = self.path.files_below()  # type: ignore[attr-defined]
        else:
            paths = filter(Path.is_file, self.path.rglob("*"))
        named = {self.name_of(path): path for path in paths}
        return {name: named[name] for name in sorted(named) if not CLUTTER.search(name)}

    def name_of(self, path: Path) -> str:
        return str(path).removeprefix(f"{str(self.path).rstrip('/')}/")

    def _exists(self) -> bool:
        refresh(self.path)
        if (self.path / CONTENTS_FILE).exists():
            return True
        return all((self.path / name).exists() for name in ("record/head.json", SUMS_FILE))


def pack_meant(home: Home, subject: str | Path) -> Pack | None:
    """The pack that a user has named where a release or a model could stand, if any."""
    if home.is_pack:
        return None
    reference = REFERENCE.fullmatch(subject.strip()) if isinstance(subject, str) else None
    if reference and (home.path / "profiles" / reference["name"]).exists():
        if Pack(Path(subject))._exists():
            message = f'"{subject}" is taken from the home. For the pack of that name'
            warnings.warn(f"{message}, write ./{subject}", stacklevel=1)
        return None
    is_path = isinstance(subject, Path) or (not reference and "/" in subject)
    return Pack.at(subject) if is_path or Pack(place(subject))._exists() else None


@cache
def _scratch(pack: Path) -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="regrasp-pack-")
