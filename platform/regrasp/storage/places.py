"""A place is a path on this machine or in an S3 bucket. Both behave as `pathlib.Path`."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Annotated, Any, cast
from urllib.parse import unquote_to_bytes

from pydantic import PlainValidator

from regrasp.core.errors import UsageError
from regrasp.core.units import NS_PER_S

SCHEME = "s3://"
LOCAL_SCHEME = "file://"


def place(name: str | Path) -> Path:
    if str(name).startswith(LOCAL_SCHEME):
        return Path(os.fsdecode(unquote_to_bytes(str(name).removeprefix(LOCAL_SCHEME))))
    if not is_remote(name):
        return Path(name).expanduser()
    try:
        from regrasp.storage.bucket import BucketPath
    except ImportError:
        raise UsageError(f'{name}: S3 needs an extra: pip install "regrasp[cluster]".') from None
    return cast(Path, BucketPath(str(name).rstrip("/")))


Place = Annotated[Path, PlainValidator(place)]
"""For the fields of stored records."""


def spelled(path: Path) -> str:
    """Text from which `place` gives the path again, also if its bytes are not UTF-8."""
    return str(path) if is_text(path) else path.absolute().as_uri()


def readable(text: str) -> str:
    """Text that names files, with each byte that is not UTF-8 written out, as in `caf\\xe9.csv`."""
    return text if text.isascii() else os.fsencode(text).decode(errors="backslashreplace")


def is_text(path: Path) -> bool:
    return readable(str(path)) == str(path)


def is_remote(path: str | Path) -> bool:
    return str(path).startswith(SCHEME)


def for_library(path: Path) -> str | IO[bytes]:
    """What a native library can open: a local file's name, or else the open file."""
    return path.open("rb") if is_remote(path) or not is_text(path) else str(path.absolute())


def for_arrow(path: Path) -> tuple[Any, str]:
    """A bucket's PyArrow filesystem, or None on this machine, and the path within it."""
    if is_remote(path):
        return path.arrow_filesystem(), path.path  # type: ignore[attr-defined]
    return None, str(path.absolute())


def remove_folder(path: Path) -> None:
    """With all that it holds, if it exists."""
    refresh(path)
    with suppress(FileNotFoundError):
        if is_remote(path):
            path.fs.rm(path.path, recursive=True)  # type: ignore[attr-defined]
        else:
            shutil.rmtree(path)


def written(path: Path) -> tuple[int, int, str]:
    """A file's size, when it was last written in nanoseconds, and its tag in a bucket.

    Locally that is the inode's time, since copying can give a half-written file an old date.
    """
    if not is_remote(path):
        state = path.stat()
        return state.st_size, state.st_ctime_ns, ""
    about = path.fs.info(path.path)  # type: ignore[attr-defined]
    return written_object(about["size"], about)


def written_object(size: int, about: Mapping[str, Any]) -> tuple[int, int, str]:
    """As `written`, from what S3 says of an object."""
    return size, int(about["LastModified"].timestamp()) * NS_PER_S, about["ETag"]


def names_in(folder: Path) -> list[str]:
    """What a folder holds, if it exists. A `Path` for each name would take ten times as long."""
    try:
        if is_remote(folder):
            listed = folder.fs.ls(folder.path, detail=False)  # type: ignore[attr-defined]
            return [name.rstrip("/").rpartition("/")[2] for name in listed]
        return os.listdir(folder)  # noqa: PTH208
    except (FileNotFoundError, NotADirectoryError):
        return []


def missing_from(folder: Path, names: Iterable[str]) -> set[str]:
    refresh(folder)
    return set(names).difference(names_in(folder))


def refresh(path: Path) -> None:
    """Forget what is remembered of a bucket's listings."""
    if is_remote(path):
        path.fs.invalidate_cache()  # type: ignore[attr-defined]


def fingerprint(files: Iterable[Path]) -> tuple[str, int]:
    """A hash that changes when a file is written to, replaced or removed, and the newest write."""
    states = []
    for file in files:
        with suppress(FileNotFoundError, NotADirectoryError):
            states.append((str(file), written(file)))
    newest_ns = max((written_ns for _, (_, written_ns, _) in states), default=0)
    return hashlib.sha256(json.dumps([states]).encode()).hexdigest(), newest_ns
