"""Which episodes a LeRobot dataset holds, and in which files.

Files are matched by their names and their content. The path templates in `info.json` are often
wrong, and its totals count episodes that a partial download lacks.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from threading import Lock

from regrasp.core.records import Finding, group_by
from regrasp.ingest.containers.exports import metadata_among
from regrasp.ingest.containers.lerobot_clips import CameraFiles, Slot
from regrasp.ingest.containers.lerobot_episodes import Census, Episode, file_number
from regrasp.ingest.containers.lerobot_meta import INFO, read_info, read_listing
from regrasp.ingest.containers.lerobot_tables import check_footer
from regrasp.ingest.errors import DamageError
from regrasp.ingest.limits import LARGEST_METADATA
from regrasp.ingest.listing import head_of, list_files, name_below
from regrasp.ingest.source import Claim, LogSource
from regrasp.ingest.video import VIDEO_SUFFIXES
from regrasp.profile.logs import LogSettings
from regrasp.storage.outages import suppress_damage
from regrasp.storage.places import written
from regrasp.storage.stored import content_key

FOLDERS = ("meta", "data", "videos", "images")
DESCRIPTION_DIGITS = 12
MOST_REMEMBERED = 64

_datasets: dict[Path, "Dataset"] = {}
_remembering = Lock()


class Dataset:
    """What is known of a dataset from its listing, its files' names and their footers."""

    def __init__(self, folder: Path, files: Sequence[Path]) -> None:
        depth = len(folder.parts)
        kinds = defaultdict(list, group_by(files, lambda file: file.parts[depth]))
        self.folder, self.info = folder, read_info(folder)
        listings = [file for file in kinds["meta"] if self._is_listing(file)]
        tables = [file for file in kinds["data"] if file.suffix == ".parquet"]
        self.census = Census(folder, self.info, read_listing(folder, listings, self.info))
        self.census.count(tables)
        self._states = {file: written(file) for file in (folder / INFO, *self.census.layouts)}
        self._listing_states = {file: written(file) for file in listings[-1:]}
        self._episodes = {(own.number, own.tables[0]): own for own in self.census.episodes}
        self._videos = [file for file in files if file.suffix in VIDEO_SUFFIXES]
        self._known_videos = set(self._videos)
        self._by_stem = group_by(self._videos, lambda video: video.stem)
        self._tables_by_stem = group_by(tables, lambda table: table.stem)
        self.media_folders = {_feature_of(folder, file) for file in self._videos + kinds["images"]}
        self.cameras: dict[str, CameraFiles] = {}
        self.slots: dict[tuple[str, Episode], Slot] = {}
        if self.census.layouts:
            for place, camera in enumerate(self.info.cameras):
                self._add_camera(place, camera)

    def episode_of(self, source: LogSource) -> Episode | None:
        return self._episodes.get((int(source.part), source.files[0])) if source.part else None

    def files_of(self, episode: Episode) -> tuple[Path, ...]:
        if episode.rows is None:
            return (*episode.tables, *self._own_videos(episode))
        slots = ((files, self.slots.get((name, episode))) for name, files in self.cameras.items())
        videos = (files.path_of(slot) for files, slot in slots if slot)
        return (*episode.tables, *filter(None, videos))

    def own_video(self, episode: Episode, camera: str) -> Path | None:
        """In version 2, the file that is named for the episode."""
        return next(
            (file for file in self._own_videos(episode) if camera in file.parts[-3:-1]), None
        )

    def is_current(self, source: LogSource) -> bool:
        """Whether what was found for a log still holds, at a cost that no other log adds to."""
        watched = (self.folder / INFO, *source.files)
        states = {file: self._states[file] for file in watched if file in self._states}
        with suppress_damage(FileNotFoundError):
            states |= self._listing_states
            videos = {file for file in source.files if file.suffix in VIDEO_SUFFIXES}
            return (
                (not source.part or self.episode_of(source) is not None)
                and all(written(file) == state for file, state in states.items())
                and not any(file.exists() for file in videos - self._known_videos)
            )
        return False

    def findings_of(self, episode: Episode) -> tuple[Finding, ...]:
        """Those about the whole dataset are reported once, with the first episode that opens."""
        shared = self.census.findings() if episode is self._first_readable else ()
        return (*episode.findings, *shared)

    @cached_property
    def by_length(self) -> dict[int, list[Episode]]:
        """The listed episodes that have files of their own."""
        own = (episode for episode in self.census.episodes if episode.rows is None)
        return group_by(own, lambda episode: episode.entry.length if episode.entry else -1)

    @cached_property
    def _first_readable(self) -> Episode | None:
        for episode in self.census.episodes:
            if not episode.refusal:
                with suppress_damage(DamageError, OSError):
                    check_footer(episode.tables[0])
                    return episode
        return None

    def _is_listing(self, file: Path) -> bool:
        name = name_below(self.folder, file)
        if self.info.shares_files:
            return name.startswith(f"{self.info.listing_name}/") and file.suffix == ".parquet"
        return name == self.info.listing_name

    def _own_videos(self, episode: Episode) -> list[Path]:
        """Where chunks use a name again, each has the videos of its own chunk."""
        table = episode.tables[0]
        videos, chunk = self._by_stem.get(table.stem, []), table.parts[-2]
        if len(self._tables_by_stem[table.stem]) > 1:
            return [video for video in videos if chunk in video.parts[-3:-1]]
        return sorted(videos, key=lambda video: chunk not in video.parts[-3:-1])

    def _add_camera(self, place: int, camera: str) -> None:
        """Listed episodes whose rows are not there still have their frames in the files."""
        entries = self.census.listing.entries
        stated = ((entry.number, entry.length, entry.clips[place]) for entry in entries)
        claims = {key: Slot(*key) for key in stated}
        slots = list(claims.values())
        listed = {entry.number for entry in entries}
        for episode in self.census.episodes:
            if entry := episode.entry:
                self.slots[camera, episode] = claims[entry.number, entry.length, entry.clips[place]]
            elif episode.rows and episode.number not in listed:
                slots.append(Slot(episode.number, episode.rows, None))
                self.slots[camera, episode] = slots[-1]
        numbered = ((file_number(file), file) for file in self._videos if file.parts[-3] == camera)
        numbers = {slot.number for slot in slots}
        has_all = len(numbers) in (max(numbers, default=0) + 1, self.info.total_episodes)
        files = {number: file for number, file in numbered if number}
        self.cameras[camera] = CameraFiles(files, slots, self.info.fps, has_all=has_all)


def find_lerobot(root: Path, files: Sequence[Path], settings: LogSettings) -> Claim:
    sources, companions = list[LogSource](), metadata_among(root, files)
    marked = {
        file.parts[:-2]: file.parent.parent for file in files if file.parts[-2:] == INFO.parts
    }
    members = defaultdict(list)
    for file in files if marked else ():
        parts = file.parts
        for depth in range(len(parts) - 2, 0, -1):
            if parts[depth] in FOLDERS and parts[:depth] in marked:
                members[marked[parts[:depth]]].append(file)
                break
    for folder, owned in members.items():
        if folder.is_relative_to(root) and _is_dataset(folder, owned):
            whole = LogSource(name_below(root, folder) or root.name, "lerobot", (folder / INFO,))
            # A dataset of which no episode can be found is one source, so that it is refused.
            found: list[LogSource] = []
            with suppress_damage(DamageError, OSError):
                found = list(_sources(root, _remembered(Dataset(folder, owned))))
            sources += found or [whole]
            companions += owned
    return Claim(sources, companions)


def dataset_of(source: LogSource) -> Dataset:
    """It is remembered, since each of thousands of episodes needs it."""
    folder = folder_of(source.files[0])
    if (dataset := _datasets.get(folder)) and dataset.is_current(source):
        return dataset
    depth = len(folder.parts)
    files = [file for file in list_files(folder)[0] if file.parts[depth] in FOLDERS]
    return _remembered(Dataset(folder, files))


def folder_of(path: Path) -> Path:
    """That of the dataset in which a file or a folder lies."""
    folders = (folder for folder in path.parents if (folder / INFO).is_file())
    if (folder := next(folders, None)) is None:
        raise DamageError(f"has lost its {INFO}. Copy the dataset again.")
    return folder


def _remembered(dataset: Dataset) -> Dataset:
    with _remembering:
        _datasets.pop(dataset.folder, None)
        _datasets[dataset.folder] = dataset
        if len(_datasets) > MOST_REMEMBERED:
            del _datasets[next(iter(_datasets))]
    return dataset


def _is_dataset(folder: Path, files: Sequence[Path]) -> bool:
    tables = (file for file in files if file.suffix == ".parquet")
    has_data = any(file.is_relative_to(folder / "data") for file in tables)
    return has_data or b"codebase_version" in head_of(folder / INFO, LARGEST_METADATA)


def _sources(root: Path, dataset: Dataset) -> Iterator[LogSource]:
    prefix = f"{name_below(root, dataset.folder)}/".lstrip("/")
    features = content_key(dataset.info.fps, dataset.info.features)[:DESCRIPTION_DIGITS]
    for episode in dataset.census.episodes:
        files = dataset.files_of(episode)
        findings = dataset.findings_of(episode)
        described_as = content_key(features, findings) if findings else features
        yield LogSource(prefix + episode.name, "lerobot", files, str(episode.number), described_as)
    for table in dataset.census.unread_tables():
        yield LogSource(name_below(root, table), "lerobot", (table,))


def _feature_of(folder: Path, file: Path) -> str:
    """The folder below `videos/` or `images/` that is named for a feature."""
    names = file.parts[len(folder.parts) + 1 : -1]
    return next((name for name in names if not name.startswith(("chunk-", "episode"))), "")
