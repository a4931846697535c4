"""A sample of a release's steps, of bounded size however large the release."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np
import torch
from torch import Tensor

from regrasp.arrays import BoolArray, Int64Array
from regrasp.models.inputs import pieces, with_context
from regrasp.models.network.features import Timing, summarise
from regrasp.models.segments import USUAL, LabelledSegment, segments_of
from regrasp.models.survey import Entry, Survey
from regrasp.records import Example

MOST_VALUES = 48_000_000
MOST_ROWS = 40_000
MOST_EPISODES = 2_000
LEAST_ROWS_PER_LESSON, AMPLE_ROWS_PER_LESSON = 2, 24
MOST_FOLDS = 6
ROWS_AT_ONCE = 1024
NO_CAUSE = ELSEWHERE = -1


@dataclass(frozen=True)
class Sample:
    """Rows of features, each with the changes that followed. A lesson's rows lie together."""

    features: Tensor
    """Rows x channels x features."""
    changes: Tensor
    """Rows x channels x horizons; NaN unless both ends are usual."""
    sizes: Int64Array
    parts: Int64Array
    causes: Int64Array
    folds: Int64Array

    @property
    def starts(self) -> Int64Array:
        """The first row of each lesson."""
        return np.cumsum(self.sizes) - self.sizes

    def rows_of(self, parts: Sequence[int]) -> Int64Array:
        """The rows of all lessons about some parts."""
        return np.flatnonzero(np.repeat(np.isin(self.parts, parts), self.sizes))


@dataclass(frozen=True)
class Shard:
    """One worker's part of a sample: the rows of every nth lesson, and a description of all."""

    sample: Sample
    places: Int64Array
    """For each row of the whole sample, its place in this one's tensors, or `ELSEWHERE`."""

    def holds(self, rows: Int64Array) -> BoolArray:
        return np.asarray(self.places[rows] != ELSEWHERE)

    def features(self, rows: Int64Array) -> Tensor:
        return self.sample.features[self.places[rows]]

    def changes(self, rows: Int64Array) -> Tensor:
        return self.sample.changes[self.places[rows]]


def deal(sample: Sample, workers: int) -> list[Shard]:
    """Deal the lessons out in turn."""
    owners = np.repeat(np.arange(len(sample.sizes)) % workers, sample.sizes)
    return [
        Shard(
            replace(sample, features=sample.features[held], changes=sample.changes[held]),
            np.where(held, np.cumsum(held) - 1, ELSEWHERE),
        )
        for held in (owners == worker for worker in range(workers))
    ]


def choose_episodes(survey: Survey, random: np.random.Generator) -> list[Entry]:
    """As many episodes as a sample has room for, in turn from each kind, so rare ones stay."""
    lessons_each = np.mean([entry.lessons for entry in survey.entries])
    room = int(_most_rows(survey) / (2 * LEAST_ROWS_PER_LESSON * lessons_each))
    kinds: dict[object, list[int]] = {}
    for place in random.permutation(len(survey.entries)):
        truth = survey.entries[place].truth
        kind = frozenset(failure.cause for failure in truth.failures) if truth else None
        kinds.setdefault(kind, []).append(place)
    in_turn = [
        place for turn in zip_longest(*kinds.values()) for place in turn if place is not None
    ]
    chosen = in_turn[: min(max(room, MOST_FOLDS), MOST_EPISODES)]
    return [survey.entries[place] for place in sorted(chosen)]


def assign_folds(entries: Sequence[Entry]) -> list[int]:
    """A fold for each episode. A group stays whole, unless there are too few to hold one out."""
    groups = sorted({entry.episode.group for entry in entries})
    if len(groups) > 2:
        fold_of = {group: place % MOST_FOLDS for place, group in enumerate(groups)}
        return [fold_of[entry.episode.group] for entry in entries]
    folds = min(MOST_FOLDS, len(entries))
    return [place * folds // len(entries) for place in range(len(entries))]


def draw_sample(
    examples: Sequence[Example],
    survey: Survey,
    entries: Sequence[Entry],
    random: np.random.Generator,
) -> Sample:
    """Read the chosen episodes one at a time, and keep a share of each lesson's steps."""
    timing, causes = survey.timing, survey.causes
    rows, lesson_count = _most_rows(survey), sum(entry.lessons for entry in entries)
    least = min(max(rows // (2 * lesson_count), 1), AMPLE_ROWS_PER_LESSON)
    share = max(0, rows - least * lesson_count) / sum(entry.steps for entry in entries)

    features, changes, described = [], [], []
    episodes = with_context((examples[entry.index] for entry in entries), survey.channels, timing)
    for entry, fold, episode in zip(entries, assign_folds(entries), episodes, strict=True):
        example, values, skip = episode
        lessons = segments_of(example, entry.truth)
        kept = []
        for lesson in lessons:
            size = min(len(lesson.steps), least + int(share * len(lesson.steps)))
            kept.append(random.choice(lesson.steps, size, replace=False))
            cause = causes.index(lesson.cause) if lesson.cause in causes else NO_CAUSE
            described.append((size, lesson.part, cause, fold))
        if kept:
            steps = torch.from_numpy(np.concatenate(kept))
            features.append(_features_at(steps, values, skip, timing))
            changes.append(_changes_after(steps, values[0, skip:], lessons, timing))
    sizes, parts, cause_of, folds = np.array(described, dtype=np.int64).T
    return Sample(torch.cat(features), torch.cat(changes), sizes, parts, cause_of, folds)


def _most_rows(survey: Survey) -> int:
    return min(MOST_ROWS, MOST_VALUES // (len(survey.channels) * survey.timing.features))


def _features_at(steps: Tensor, values: Tensor, skip: int, timing: Timing) -> Tensor:
    features = torch.empty(len(steps), values.shape[2], timing.features)
    for piece in pieces(values, timing, skip):
        inside = (piece.start <= steps) & (steps < piece.stop)
        if inside.any():
            last, low, high = piece.values
            summary = summarise(last, low, high, timing)
            features[inside] = summary[steps[inside] - piece.start + piece.lead]
    return features


def _changes_after(
    steps: Tensor, levels: Tensor, lessons: Sequence[LabelledSegment], timing: Timing
) -> Tensor:
    usual = torch.full((len(levels) + timing.horizons[-1], levels.shape[1]), math.nan)
    for lesson in lessons:
        if lesson.part in USUAL:
            usual[lesson.steps] = levels[lesson.steps]
    changes = torch.stack([usual[steps + ahead] - usual[steps] for ahead in timing.horizons], -1)
    return changes.where(changes.isfinite(), math.nan)
