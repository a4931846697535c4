"""The labels, groups and splits that a LeRobot export of a release brings with it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrasp.core.arrays import Int64Array
from regrasp.core.errors import LabelsError, name_some
from regrasp.core.labels.kinds import EXPORTED, NO_FAILURE, is_at_robot
from regrasp.core.labels.precedence import BY_PEOPLE, OF_A_FAILURE
from regrasp.core.records import Episode, Label, LabelSource, group_by, times_of
from regrasp.core.units import counted
from regrasp.ingest.containers.exports import (
    EPISODES_FILE,
    LABELS_FILE,
    OURS,
    TIME,
    descriptions_of,
)
from regrasp.ingest.containers.lerobot import TIME as TIMESTAMP
from regrasp.ingest.containers.lerobot import without_rounding
from regrasp.ingest.containers.lerobot_index import folder_of
from regrasp.ingest.containers.lerobot_meta import read_info
from regrasp.ingest.containers.lerobot_tables import EPISODE
from regrasp.ingest.errors import DamageError
from regrasp.ingest.labels.imports import Imported
from regrasp.ingest.source import LogSource
from regrasp.ingest.tables.parquet_size import ARROW_ERRORS, open_parquet, raise_unless_damage
from regrasp.ingest.tables.sheet import Column
from regrasp.ingest.tables.times import numbers_to_ns
from regrasp.profile.schema import Profile
from regrasp.storage.outages import suppress_damage
from regrasp.storage.rows import as_records, labels_by_episode

PLACING_KINDS = ("group", "split")
COUNTED_ANEW_S = 1e-4
"""A timestamp that is so near `frame_index` / `fps` may have been counted by the export."""


@dataclass(frozen=True)
class _Rows:
    """The time of each of an episode's rows, in the release and as the export is read."""

    released_ns: Int64Array
    read_ns: Int64Array

    def moved(self, time_ns: int) -> int:
        """A time keeps its place between two rows, also where the export has closed a silence."""
        old, new = self.released_ns, self.read_ns
        after = int(old.searchsorted(time_ns))
        if after in (0, len(old)):
            return int(new[min(after, len(old) - 1)])
        share = int(old[after] - time_ns) / int(old[after] - old[after - 1])
        return int(new[after]) - round(share * int(new[after] - new[after - 1]))


def with_exported(own: Imported, sources: Sequence[LogSource], profile: Profile) -> Imported:
    """The user's labels, and what exports say of the kinds of which the user says nothing.

    Where the profile has rules or the labeller at work, those guess anew.
    """
    anew = {"rule": bool(profile.rules.use), "model": profile.labels.by_example}
    by_log, warnings, left_out = dict(own.by_log), list(own.warnings), Counter[str]()
    for name, labels in _exported(sources, warnings):
        stated = by_log.get(name, ())
        left_out.update(label.source for label in labels if anew.get(label.source))
        kept = (label for label in labels if not anew.get(label.source))
        by_log[name] = (*stated, *(label for label in kept if not _is_overruled(label, stated)))
    if left_out:
        warnings.append(
            f"Of the export's labels, {left_out.total():,} were guessed by a "
            f"{' or a '.join(sorted(left_out))}. They are left out, since this profile guesses "
            "anew. To keep them, set use = [] under [rules] and by_example = false under [labels]."
        )
    return Imported(by_log, tuple(warnings))


def _is_overruled(label: Label, stated: Sequence[Label]) -> bool:
    """A split falls with its group, and what describes a failure with that failure."""
    for own in stated:
        with_it = {"failure": OF_A_FAILURE, "group": PLACING_KINDS}.get(own.kind, (own.kind,))
        is_clean = (own.kind, own.value) == ("failure", NO_FAILURE)
        if label.kind in with_it or (
            is_clean and label.kind == "outcome" and label.value == "failure"
        ):
            return True
    return False


def _exported(
    sources: Sequence[LogSource], warnings: list[str]
) -> Iterator[tuple[str, list[Label]]]:
    episodes = (source for source in sources if source.format == "lerobot" and source.part)
    dataset_of, described = cache(folder_of), cache(_described)
    by_dataset = group_by(episodes, lambda source: dataset_of(source.files[0].parent))
    for folder, logs in by_dataset.items():
        ids, descriptions = _episode_ids(folder), descriptions_of(folder)
        if not descriptions or not ids:
            if ids or (descriptions and descriptions.is_relative_to(folder)):
                warnings.append(
                    f"{folder} was exported by regrasp, but has been edited or moved away from "
                    "the folder meta/regrasp, so its labels, groups and splits are not known. Give "
                    "the export as it was written."
                )
            continue
        released, labels = described(descriptions)
        unknown = []
        for path, of_file in group_by(logs, lambda source: source.files[0]).items():
            rows = _rows_by_episode(path, folder)
            for source in of_file:
                episode, own = (
                    released.get(ids.get(int(source.part), "")),
                    rows.get(int(source.part)),
                )
                if episode and own:
                    yield source.name, _on_new_clock(episode, labels[episode.episode_id], own)
                    continue
                unknown.append(source.name)
                if episode:
                    yield source.name, _placed(episode)
        if unknown:
            warnings.append(
                f"The export has no labels for {counted(len(unknown), 'log')} that it does not "
                f"list, or whose times are damaged: {name_some(unknown)}. Copy it again."
            )


def _placed(episode: Episode) -> list[Label]:
    return [Label("group", episode.group), Label("split", episode.split)]


def _on_new_clock(episode: Episode, labels: Sequence[Label], rows: _Rows) -> list[Label]:
    """A review comes as an import, so that one which is made in this home overrules it.

    A verdict at the robot stays one, as it would otherwise speak of its whole episode.
    """
    moved = _placed(episode)
    for label in (label for label in labels if label.kind not in PLACING_KINDS):
        start_ns, end_ns = span = times_of(label)
        if label.source == "review" and not is_at_robot(label):
            label = replace(label, source="import", version=f"review {label.version}".strip())
        elif label.source not in BY_PEOPLE:
            label = replace(label, version=label.version.removesuffix(EXPORTED) + EXPORTED)
        if span == episode.span_ns:
            moved.append(replace(label, start_ns=None, end_ns=None))
        else:
            moved.append(replace(label, start_ns=rows.moved(start_ns), end_ns=rows.moved(end_ns)))
    return moved


def _described(folder: Path) -> tuple[dict[str, Episode], Mapping[str, Sequence[Label]]]:
    """The release's episodes and their labels, by id."""
    try:
        episodes = as_records(_read(folder / EPISODES_FILE), Episode)
        labels = _read(folder / LABELS_FILE)
        if not set(labels["source"].unique().to_pylist()) <= set(get_args(LabelSource)):
            raise ValueError("a label has an unknown source")
        return {episode.episode_id: episode for episode in episodes}, labels_by_episode(labels)
    except (*ARROW_ERRORS, DamageError, OSError, KeyError, TypeError, ValueError) as error:
        raise_unless_damage(error)
        raise LabelsError(
            f"{folder}: {EPISODES_FILE} or {LABELS_FILE} is missing or damaged, and they hold the "
            "export's labels and splits. Copy them again, or remove the folder to do without."
        ) from None


def _episode_ids(dataset: Path) -> dict[int, str]:
    """By the numbers of a dataset's episodes, if its listing has them. That of an export does."""
    ids: dict[int, str] = {}
    for path in sorted(dataset.glob("meta/episodes/*/*.parquet")):
        with suppress_damage(*ARROW_ERRORS, DamageError, OSError, KeyError):
            listed = _read(path, [EPISODE, "episode_id", "split"]).to_pylist()
            ids |= {row[EPISODE]: row["episode_id"] for row in listed if row["split"]}
    return ids


def _rows_by_episode(path: Path, dataset: Path) -> dict[int, _Rows]:
    """Of one data file. Nothing if it is damaged."""
    with suppress_damage(*ARROW_ERRORS, DamageError, OSError, KeyError, ValueError):
        info, name = read_info(dataset), TIME
        while OURS + name in info.features:
            name = OURS + name
        table = _read(path, [EPISODE, TIMESTAMP, name])
        numbers, released_ns = table[EPISODE].to_numpy(), table[name].to_numpy()
        seconds = pc.cast(table[TIMESTAMP], pa.float64()).to_numpy()
        firsts = np.flatnonzero(np.diff(numbers, prepend=-1))
        parts = (np.split(column, firsts[1:]) for column in (released_ns, seconds))
        rows = {}
        for number, old_ns, stated_s in zip(numbers[firsts].tolist(), *parts, strict=True):
            read_s = without_rounding(stated_s, info.fps)
            rows[number] = _Rows(old_ns, old_ns)
            # Any other timestamps are a LeRobot source's own, and are read as they were before.
            if np.allclose(read_s, np.arange(len(read_s)) / info.fps, 0, COUNTED_ANEW_S):
                column = Column(TIMESTAMP, pa.array(read_s), np.arange(len(read_s)))
                rows[number] = _Rows(old_ns, numbers_to_ns(column, "s").to_numpy())
        return rows
    return {}


def _read(path: Path, columns: Sequence[str] | None = None) -> pa.Table:
    with open_parquet(path) as file:
        return file.read(columns, use_threads=False)
