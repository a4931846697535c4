"""Small records kept as JSON files, each stamped with the version of its format."""

import hashlib
import json
import os
import uuid
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from regrasp.core.errors import RegraspError, UsageError
from regrasp.storage.places import is_remote

FORMAT_VERSION = 2
COPY_BYTES = 2**22

Content = TypeVar("Content")
_CANONICAL = json.JSONEncoder(sort_keys=True)


class _Stamped(BaseModel, Generic[Content]):
    format: int
    content: Content


def save(path: Path, content: object, *, overwrite: bool = True) -> None:
    """Store a record. Without `overwrite`, raises FileExistsError if the path is taken."""
    write_whole(path, encoded(content), overwrite=overwrite)


def encoded(content: object) -> bytes:
    return json.dumps({"format": FORMAT_VERSION, "content": as_stored(content)}).encode()


def load(path: Path, kind: type[Content]) -> Content:
    """Read back a record that `save` stored."""
    stamped = json.loads(path.read_bytes())
    if stamped["format"] > FORMAT_VERSION:
        raise UsageError(f"{path}: written by a newer regrasp. Upgrade regrasp to open it.")
    record: Content = _Stamped[kind].model_validate(stamped).content  # type: ignore[valid-type]
    return record


def write_whole(path: Path, data: bytes, *, overwrite: bool = True, mode: int = 0o666) -> None:
    """Write a file so that a reader finds all of it or none of it, even after a crash."""
    if is_remote(path):
        path.write_bytes(data)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = draft_path(path.parent)
    try:
        draft.touch(mode)
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if overwrite:
            draft.replace(path)
        else:
            os.link(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def write_if_different(path: Path, data: bytes) -> None:
    """For a file that is named by its content. In a bucket, to write costs no more than to look."""
    if is_remote(path) or not (path.exists() and path.read_bytes() == data):
        write_whole(path, data)


def copy_whole(source: Path, target: Path, sha256: str) -> None:
    """Copy a file, which appears only if it has the hash that it should."""
    draft, copied = target if is_remote(target) else draft_path(target.parent), hashlib.sha256()
    if not is_remote(target):
        target.parent.mkdir(parents=True, exist_ok=True)
    try:
        with source.open("rb") as reading, draft.open("wb") as writing:
            while block := reading.read(COPY_BYTES):
                copied.update(block)
                writing.write(block)
        if copied.hexdigest() != sha256:
            raise DamagedError(source)
        if draft != target:
            draft.replace(target)
    except BaseException as error:
        draft.unlink(missing_ok=True)
        if isinstance(error, FileNotFoundError) and not source.exists():
            raise DamagedError(source) from None
        raise


def draft_path(folder: Path) -> Path:
    """A hidden, unused path at which to write what will be renamed once it is whole."""
    return folder / f".draft-{uuid.uuid4().hex}"


def as_stored(content: object) -> Any:
    """Records and settings as the lists, dictionaries and plain values that JSON gives back."""
    return to_jsonable_python(content, fallback=str)


def content_key(*parts: Any) -> str:
    """The SHA-256 of some records and settings, whatever the order of their dictionaries."""
    return hashlib.sha256(_CANONICAL.encode(as_stored(parts)).encode()).hexdigest()


def file_sha256(path: Path) -> str:
    """The SHA-256 of a file's bytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class DamagedError(RegraspError):
    """A stored file is gone, or no longer holds what was written."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.path = path

    def __str__(self) -> str:
        return (
            f"{self.path}: is missing or was changed. Restore it from a backup; `regrasp verify` "
            "names all such files. If it has gone from a table, `regrasp run` may make it again."
        )


def load_intact(path: Path, kind: type[Content]) -> Content:
    """A stored record, which must still be readable."""
    try:
        return load(path, kind)
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        raise DamagedError(path) from error
