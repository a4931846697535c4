"""Which episodes a LeRobot dataset holds, and in which files.

Files are matched by their names. The path templates in `info.json` are often wrong, and its totals
count episodes that a partial download lacks.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel, Field, ValidationError

from regrasp.core.records import group_by
from regrasp.ingest.bags.storage.compression import first_bytes
from regrasp.ingest.errors import DamageError
from regrasp.ingest.limits import LARGEST_METADATA, MOST_VALUES, WorkBudget, read_metadata
from regrasp.ingest.source import Claim, LogSource
from regrasp.ingest.tables.parquet import declared_size
from regrasp.ingest.video import VIDEO_SUFFIXES
from regrasp.profile.logs import LogSettings
from regrasp.storage.outages import suppress_damage
from regrasp.storage.places import for_library, written

BYTES_PER_VALUE = 8
INFO = Path("meta/info.json")
FOLDERS = ("meta", "data", "videos", "images")
VERSIONS = ("v2.0", "v2.1", "v3.0")
EPISODE_FILE = re.compile(r"episode_(\d+)")
SHARED_FILE = re.compile(r"chunk-(\d+)/file-(\d+)\.\w+$")


class LeRobotFeature(BaseModel, defer_build=True):
    dtype: str = ""
    names: Any = None


class Info(BaseModel, defer_build=True):
    """What is used of `meta/info.json`."""

    codebase_version: str
    fps: float = Field(ge=0.001, le=1e6)
    features: dict[str, LeRobotFeature] = {}

    @property
    def cameras(self) -> list[str]:
        return [name for name, feature in self.features.items() if feature.dtype == "video"]


class Clip(BaseModel, defer_build=True):
    """Where an episode lies in a video file that it shares with others."""

    chunk_index: int
    file_index: int
    from_timestamp: float = Field(ge=0, lt=1e9)
    to_timestamp: float = Field(ge=0, lt=1e9)


class EpisodeRow(BaseModel, defer_build=True):
    """A row of `meta/episodes` in version 3."""

    episode_index: int = Field(ge=0)
    length: int = Field(ge=0, le=MOST_VALUES)
    data_chunk_index: int
    data_file_index: int
    clips: dict[str, Clip]


@dataclass(frozen=True)
class LeRobotIndex:
    info: Info
    entries: Mapping[int, EpisodeRow] | None
    """None in version 2, where each episode has files of its own."""


def find_lerobot(root: Path, files: Sequence[Path], settings: LogSettings) -> Claim:
    sources, companions = [], []
    marked = {file.parent.parent for file in files if file.parts[-2:] == INFO.parts}
    members = defaultdict(list)
    for file in files if marked else ():
        for parent in file.parents:
            if parent.name in FOLDERS and parent.parent in marked:
                members[parent.parent].append(file)
                break
    for folder, owned in members.items():
        if folder.is_relative_to(root) and _is_dataset(folder, owned):
            sources += _episodes(root, folder, owned)
            companions += owned
    return Claim(sources, companions)


def folder_of(source: LogSource) -> Path:
    for folder in source.files[0].parents:
        if (folder / INFO).is_file():
            return folder
    raise DamageError(f"has lost its {INFO}. Copy the dataset again.")


def load_index(folder: Path) -> LeRobotIndex:
    described = [folder / INFO, *sorted(folder.glob("meta/episodes/**/*.parquet"))]
    return _load_index(tuple((path, written(path)) for path in described))


@contextmanager
def open_parquet(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(for_library(path), page_checksum_verification=True) as file:
            values, expanded_bytes = declared_size(file.metadata)
            # Runs of one value take no bytes until they are read.
            WorkBudget(path.stat().st_size).spend_bytes(BYTES_PER_VALUE * values + expanded_bytes)
            yield file
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise DamageError(
            f"{path.name} is no whole Parquet file ({error}). Copy it again; from Git, run "
            "`git lfs pull`; while recording, end with `dataset.finalize()`."
        ) from error


@lru_cache(maxsize=4)
def _load_index(described: tuple[tuple[Path, object], ...]) -> LeRobotIndex:
    """Cached by the files' states, since each of thousands of episodes needs it."""
    info_file, *listings = (path for path, _ in described)
    try:
        info = Info.model_validate_json(read_metadata(info_file))
        if info.codebase_version not in VERSIONS:
            version = info.codebase_version[:20]
            raise DamageError(f"is LeRobot {version}. Convert it to {', '.join(VERSIONS)}.")
        if info.codebase_version < "v3":
            return LeRobotIndex(info, None)
        entries = [entry for listing in listings for entry in _entries(listing, info)]
    except ValidationError as error:
        first = error.errors()[0]
        cause = " ".join([*map(str, first["loc"]), first["msg"]])
        raise DamageError(f"has malformed files in meta/ ({cause}). Copy them again.") from error
    return LeRobotIndex(info, {entry.episode_index: entry for entry in entries})


def _entries(listing: Path, info: Info) -> Iterator[EpisodeRow]:
    with open_parquet(listing) as file:
        names = [name for name in file.schema_arrow.names if not name.startswith("stats/")]
        rows = file.read(names, use_threads=False).to_pylist()
    for row in rows:
        clips = {
            camera: {name: row.get(f"videos/{camera}/{name}") for name in Clip.model_fields}
            for camera in info.cameras
            if row.get(f"videos/{camera}/file_index") is not None
        }
        fields = {name.replace("/", "_"): value for name, value in row.items()}
        yield EpisodeRow.model_validate({**fields, "clips": clips})


def _is_dataset(folder: Path, files: Sequence[Path]) -> bool:
    has_data = any(_is_data(folder, file) for file in files)
    return has_data or b"codebase_version" in first_bytes(folder / INFO, LARGEST_METADATA)


def _is_data(folder: Path, file: Path) -> bool:
    return file.suffix == ".parquet" and file.is_relative_to(folder / "data")


def _episodes(root: Path, folder: Path, files: Sequence[Path]) -> list[LogSource]:
    """A dataset of which no episode can be found is one source, so that it is refused by name."""
    tables = [file for file in files if _is_data(folder, file)]
    videos = [file for file in files if file.suffix in VIDEO_SUFFIXES]
    found: list[tuple[Path, int, list[Path]]] = []
    with suppress_damage(DamageError, OSError):
        rows = load_index(folder).entries
        found += _own(tables, videos) if rows is None else _shared(folder, rows, tables, videos)
    if not found:
        name = root.name if folder == root else folder.relative_to(root).as_posix()
        return [LogSource(name, "lerobot", (folder / INFO,))]
    return [
        LogSource(path.relative_to(root).as_posix(), "lerobot", tuple(held), str(number))
        for path, number, held in found
    ]


def _own(tables: Sequence[Path], videos: Sequence[Path]) -> Iterator[tuple[Path, int, list[Path]]]:
    by_stem = group_by(videos, lambda video: video.stem)
    for table in tables:
        if numbered := EPISODE_FILE.fullmatch(table.stem):
            yield table, int(numbered[1]), [table, *by_stem.get(table.stem, ())]


def _shared(
    folder: Path, entries: Mapping[int, EpisodeRow], tables: Sequence[Path], videos: Sequence[Path]
) -> Iterator[tuple[Path, int, list[Path]]]:
    by_place = {
        (file.parent.parent.name, int(place[1]), int(place[2])): file
        for file in (*tables, *videos)
        if (place := SHARED_FILE.search(file.as_posix()))
    }
    for number, entry in entries.items():
        if table := by_place.get(("data", entry.data_chunk_index, entry.data_file_index)):
            places = [(camera, at.chunk_index, at.file_index) for camera, at in entry.clips.items()]
            filmed = [by_place[place] for place in places if place in by_place]
            yield folder / f"episode_{number:06}", number, [table, *filmed]
