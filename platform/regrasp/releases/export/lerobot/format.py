"""The export itself. LeRobot loads all that a dataset holds, so each split is one of its own."""

import json
import warnings
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import get_args

import pyarrow as pa

from regrasp.align.examples import Clock
from regrasp.core.errors import RegraspError, name_some
from regrasp.core.progress import track
from regrasp.core.records import Split
from regrasp.core.units import counted
from regrasp.ingest.containers.exports import DESCRIPTIONS
from regrasp.privacy.stand_ins import STAND_IN
from regrasp.releases.channel_order import Channel, in_robot_order
from regrasp.releases.export.extension import ExportFormat
from regrasp.releases.export.lerobot.content import (
    UNKNOWN_TASK,
    Content,
    Described,
)
from regrasp.releases.export.lerobot.folder import NUMBERING, DatasetFolder
from regrasp.releases.export.lerobot.labels import LabelFeatures
from regrasp.releases.export.lerobot.media import Media
from regrasp.releases.export.lerobot.of_grid import GridContent
from regrasp.releases.export.lerobot.of_source import SourceContent
from regrasp.releases.export.lerobot.source_features import why_not_one_dataset
from regrasp.releases.export.lerobot.source_logs import source_logs
from regrasp.releases.export.parquet import write_descriptions, write_table
from regrasp.storage.files import read_parquet
from regrasp.storage.release import Release
from regrasp.storage.rows import labels_by_episode

EPISODE_MAP = "episode_map"
MAPPED = ("episode_index", "episode_id", "split", "source_")
ROWS = "data/*/*.parquet"
USAGE = """```python
from lerobot.datasets.lerobot_dataset import LeRobotDataset

data = LeRobotDataset("local/data", root=".")
```

`regrasp run FOLDER` reads it too, with the same labels, groups and splits."""


def write_lerobot(
    release: Release, out: Path, clock: Clock, *, with_held_out: bool = False
) -> dict[str, str]:
    """Returns the pattern of each table's files."""
    channels = in_robot_order(release)
    names = [channel.name for channel in channels]
    described = write_descriptions(release, out / DESCRIPTIONS, clock, names)
    notes: list[str] = []
    content = _content(Media(release, clock), channels, notes)
    if float(content.fps).is_integer():
        content.fps = int(content.fps)
    stated = labels_by_episode(read_parquet(out / DESCRIPTIONS / described["labels"]))
    labels = LabelFeatures(stated, content.episodes, content.features, notes)
    folders = _folders(out, content, _features(content, labels), with_held_out)
    _write_episodes(content, labels, folders, notes)

    written = [folder for folder in dict.fromkeys(folders.values()) if folder.listing]
    if not any(folder.path == out for folder in written):
        raise RegraspError(f"{release.pin} has no step of any training episode to export.")
    tables = {name: f"{DESCRIPTIONS}/{file}" for name, file in described.items()}
    for folder in written:
        folder.finish()
        below = folder.path.relative_to(out)
        tables["_".join([*below.parts, "frames"])] = (below / ROWS).as_posix()
    tables[EPISODE_MAP] = f"{DESCRIPTIONS}/{EPISODE_MAP}.parquet"
    write_table(_episode_map(out, written), out / tables[EPISODE_MAP])
    if quarantined := len(release.part("quarantined")):
        notes.append(
            f"Not in the release, for being quarantined: {counted(quarantined, 'episode')}. "
            f"`regrasp dataset show {release.pin}` says why."
        )
    notes = [*_about_splits(written), *notes]
    (out / DESCRIPTIONS / "notes.json").write_text(json.dumps(notes, indent=2), "utf-8")
    for note in notes:
        warnings.warn(note, stacklevel=1)
    return tables


FORMAT = ExportFormat("lerobot", write_lerobot, partial(write_lerobot, with_held_out=True), USAGE)


def _content(media: Media, channels: list[Channel], notes: list[str]) -> Content:
    """The source's own features if all logs were LeRobot's and fit together, else the grid."""
    logs = source_logs(media)
    if logs is None:
        are_lerobots = "lerobot" in media.release.part("logs")["format"].to_pylist()
        difference = "their formats" if are_lerobots else None
    elif not (difference := why_not_one_dataset(logs)):
        if inferred := sum(log.is_inferred for log in logs):
            notes.append(
                f"The release has no layout of {counted(inferred, 'log')}, which an earlier "
                "regrasp did not store. They lack their tasks, their robot_type and their features "
                "of text, and an array of several sides is flat. Run again, and export the new "
                "release."
            )
        return SourceContent(media, logs, notes)
    if difference:
        notes.append(
            f"The logs differ in {difference}, so they are exported on the grid, with all their "
            "channels in one state and one action. For a source's own features, export a release "
            "of that source alone."
        )
    return GridContent(media, channels, notes)


def _features(content: Content, labels: LabelFeatures) -> dict[str, Described]:
    features = dict(content.features)
    for key, camera in content.cameras.items():
        if camera.is_video:
            info = camera.video_info(content.fps) | features[key].get("info", {})
            features[key] = features[key] | {"info": info}
    unlisted = {key: feature for key, feature in NUMBERING.items() if key not in features}
    return features | unlisted | labels.features


def _folders(
    out: Path, content: Content, features: Mapping[str, Described], with_held_out: bool
) -> dict[str, DatasetFolder]:
    """By split. The first that has episodes, which is usually `train`, is the folder itself."""
    held = {episode.split for episode in content.episodes}
    first, *others = [split for split in get_args(Split) if split in held] or ["train"]
    folders = {first: DatasetFolder(out, content, features, first)}
    for split in others:
        own = DatasetFolder(out / split, content, features, split)
        folders[split] = folders[first] if with_held_out else own
    return folders


def _write_episodes(
    content: Content, labels: LabelFeatures, folders: Mapping[str, DatasetFolder], notes: list[str]
) -> None:
    without_task, reworded = 0, set[str]()
    for steps in track(content.steps(), "Exporting", len(content.episodes)):
        if not len(steps.time_ns):
            continue
        labelled = labels.tasks(steps.episode, steps.time_ns)
        by_rank = (steps.tasks, labelled) if content.is_of_source else (labelled, steps.tasks)
        tasks = [first or second or UNKNOWN_TASK for first, second in zip(*by_rank, strict=True)]
        without_task += UNKNOWN_TASK in tasks
        reworded.update(key for key, column in steps.columns.items() if _has_stand_ins(column))
        columns = {**steps.columns, **labels.columns(steps.episode, steps.time_ns)}
        folders[steps.episode.split].add(steps, columns, tasks)
    if without_task:
        notes.append(
            f'The task is "{UNKNOWN_TASK}" in {counted(without_task, "episode")}. If the logs '
            "state none, give labels of the kind `task`. If a column holds it, name that under "
            '[labels] as columns = { task = "..." }. Then run again.'
        )
    if STAND_IN.search(content.robot_type or ""):
        reworded.add("robot_type")
    if tasks := [f'"{task}"' for task in content.tasks if STAND_IN.search(task)]:
        reworded.add(f"{counted(len(tasks), 'task')} ({name_some(tasks)})")
    if reworded:
        notes.append(
            f"What may be personal has a stand-in in {', '.join(sorted(reworded))}. If it is not, "
            'list its words under [privacy] as words = ["..."], or "task" or the feature as '
            'keep = ["..."], and run again.'
        )
    if skipped := len(content.episodes) - sum(len(own.listing) for own in {*folders.values()}):
        notes.append(f"Left out for being shorter than a step: {counted(skipped, 'episode')}.")


def _has_stand_ins(column: pa.Array) -> bool:
    texts = column.unique().drop_null().to_pylist() if column.type == pa.string() else ()
    return any(map(STAND_IN.search, texts))


def _episode_map(out: Path, folders: Iterable[DatasetFolder]) -> pa.Table:
    rows = [
        {"folder": folder.path.relative_to(out).as_posix()}
        | {key: value for key, value in entry.items() if key.startswith(MAPPED)}
        for folder in folders
        for entry in folder.listing
    ]
    return pa.Table.from_pylist(rows)


def _about_splits(folders: list[DatasetFolder]) -> list[str]:
    own, *apart = folders
    splits = {entry["split"] for entry in own.listing}
    notes = []
    if len(splits) > 1:
        notes.append(
            "LeRobot will load the held-out episodes with the training ones. The column `split` of "
            "meta/episodes tells them apart."
        )
    elif splits != {"train"}:
        notes.append(f"There is no training episode, so the folder holds the split {min(splits)}.")
    if apart:
        places = (f"{len(folder.listing):,} in {folder.path.name}/" for folder in apart)
        notes.append(
            f"The folder itself loads {counted(len(own.listing), 'episode')}. Those held out are "
            f"datasets of their own: {' and '.join(places)}. --with-held-out puts all in one."
        )
    return notes
