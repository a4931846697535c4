"""A release's labels as features. Where nobody has said anything they are empty, never false."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pyarrow as pa

from regrasp.core.arrays import Int64Array
from regrasp.core.labels.kinds import NO_FAILURE
from regrasp.core.records import Episode, Label
from regrasp.core.units import counted
from regrasp.ingest.containers.exports import OURS, TIME
from regrasp.releases.export.lerobot.content import Described, described

LABELS_PER_STEP = ("phase", "failure", "recovery")
TASK_KINDS = ("task", "instruction", "intent")
OUTCOME, SUCCESS = "outcome", "next.success"
OUTCOMES = ("success", "failure")


class LabelFeatures:
    """`next.success` is a flag, so it is there only if every episode's outcome is known."""

    def __init__(
        self,
        labels: Mapping[str, Sequence[Label]],
        episodes: Sequence[Episode],
        taken: Collection[str],
        notes: list[str],
    ) -> None:
        self._labels = labels
        types = dict.fromkeys([*LABELS_PER_STEP, OUTCOME], "string") | {TIME: "int64"}
        unknown = sum(self._outcome(episode) not in OUTCOMES for episode in episodes)
        if not unknown:
            types[SUCCESS] = "bool"
        elif SUCCESS not in taken:
            notes.append(
                f"There is no {SUCCESS}, since the outcome is unknown in {unknown:,} of "
                f"{counted(len(episodes), 'episode')}. `{OUTCOME}` is empty in those."
            )
        self._names = {name: _free_name(name, taken) for name in types}
        self.features: dict[str, Described] = {
            self._names[name]: described(dtype) for name, dtype in types.items()
        }

    def columns(self, episode: Episode, time_ns: Int64Array) -> dict[str, pa.Array]:
        outcome = self._outcome(episode)
        texts = {kind: self._per_step(episode, kind, time_ns) for kind in LABELS_PER_STEP}
        texts[OUTCOME] = [outcome] * len(time_ns)
        is_last = np.arange(len(time_ns)) == len(time_ns) - 1
        columns = {name: pa.array(values, pa.string()) for name, values in texts.items()}
        columns |= {TIME: pa.array(time_ns), SUCCESS: pa.array(is_last & (outcome == "success"))}
        return {feature: columns[name] for name, feature in self._names.items()}

    def tasks(self, episode: Episode, time_ns: Int64Array) -> list[str]:
        """Each step's task by the labels. A step outside them all takes the one before it."""
        for kind in TASK_KINDS:
            stated = self._per_step(episode, kind, time_ns)
            if latest := next(filter(None, stated), ""):
                return [latest := task or latest for task in stated]
        return [""] * len(time_ns)

    def _per_step(self, episode: Episode, kind: str, time_ns: Int64Array) -> list[str]:
        """An instant marks the first step at or after it."""
        marks = np.full(len(time_ns), "", object)
        labels = (label for label in self._labels[episode.episode_id] if label.kind == kind)
        for label in sorted(labels, key=lambda label: label.start_ns or 0):
            if (label.kind, label.value) != ("failure", NO_FAILURE):
                first = min(int(time_ns.searchsorted(label.start_ns or 0)), len(time_ns) - 1)
                stop = int(time_ns.searchsorted(label.end_ns or 0)) + 1
                marks[first:stop] = label.value
        return list(marks)

    def _outcome(self, episode: Episode) -> str:
        labels = self._labels[episode.episode_id]
        return next((label.value for label in labels if label.kind == OUTCOME), "")


def _free_name(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name = OURS + name
    return name
