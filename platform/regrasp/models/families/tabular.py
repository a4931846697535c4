"""The weighted rows that the families `forest`, `boosting` and `linear` learn from."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from regrasp.core.arrays import BoolArray, Float32Array, Float64Array, Int64Array
from regrasp.models.causal import TINY
from regrasp.models.family import TrainingSet
from regrasp.models.segments import LabelInterpretation, SegmentKind
from regrasp.models.training_data import NO_CAUSE, starts_recoveries

CLEAN_ROWS, FAILING_ROWS = 4000, 2000
RECENT_S, FEWEST_RECENT_STEPS = 2.0, 4
MOST_FEATURES, ROWS_RANKED = 1500, 1000
CLEAN_CLASS, FIRST_CAUSE_CLASS = 0, 1 - NO_CAUSE
"""The class between them is a failure of no stated cause."""


@dataclass(frozen=True)
class FoldRows:
    """What one member learns from. Clean rows always weigh twice as much as failing ones."""

    rows: Float32Array
    columns: Int64Array
    """Which of the features they hold, the most discriminative first."""
    classes: Int64Array
    weights: Float64Array
    seed: int

    @property
    def is_failing(self) -> BoolArray:
        return np.asarray(self.classes != CLEAN_CLASS)


def member_tables(
    data: TrainingSet, interpretation: LabelInterpretation, is_recent: bool = False
) -> list[FoldRows]:
    """For each fold, rows from the others: with all windows, or with the recent ones alone."""
    if (key := (interpretation.open_steps_fail, is_recent)) not in data.tables:
        longest = max(RECENT_S * data.survey.rate_hz, FEWEST_RECENT_STEPS) if is_recent else np.inf
        # The statistics of shorter windows come first.
        features = int(data.columns(lambda _, octave: 1 << octave <= longest).sum())
        data.tables[key] = list(_draw_tables(data, interpretation, features))
    tables: list[FoldRows] = data.tables[key]
    return tables


def _draw_tables(
    data: TrainingSet, interpretation: LabelInterpretation, features: int
) -> Iterator[FoldRows]:
    """Draw each member's rows from the other folds, or from all if those lack a class."""
    sample, random = data.sample.under(interpretation), data.random("rows")
    folds, causes = sample.by_row(sample.folds), sample.by_row(sample.causes)
    failing_odds = sample.failing_weights()
    if starts_recoveries(data.sequences):
        # No warning is wanted then, and the steps before a sudden failure look like any others.
        failing_odds[sample.rows_of([SegmentKind.ONSET])] = 0
    kinds = (sample.clean_weights(), CLEAN_ROWS), (failing_odds, FAILING_ROWS)
    for fold in range(data.survey.folds):
        drawn = []
        for odds, count in kinds:
            allowed = odds * (folds != fold) if odds[folds != fold].any() else odds
            chosen = random.choice(len(odds), count, p=allowed / allowed.sum())
            drawn.append(np.unique(chosen, return_counts=True))
        (clean, _), (failing, _) = drawn
        places, weights = np.hstack(drawn)
        classes = np.append(np.full(len(clean), CLEAN_CLASS), FIRST_CAUSE_CLASS + causes[failing])
        rows = sample.features[places, :features]
        columns = _select_features(rows, classes)
        selected = rows.index_select(1, torch.from_numpy(columns)).float().numpy()
        seed = int(random.integers(2**31))
        yield FoldRows(selected, columns, classes, weights.astype(float), seed)


def _select_features(rows: torch.Tensor, classes: Int64Array) -> Int64Array:
    """Feature selection: for each class in turn, the features that differ most from clean rows."""

    def moments(kind: int) -> tuple[torch.Tensor, torch.Tensor]:
        own = np.flatnonzero(classes == kind)
        some = rows[own[:: len(own) // ROWS_RANKED + 1]].float()
        mean = some.mean(0)
        return mean, (some - mean).square().mean(0).sqrt()

    (clean_mean, clean_spread), ranks = moments(CLEAN_CLASS), []
    for mean, spread in map(moments, np.unique(classes[classes != CLEAN_CLASS])):
        gap = (mean - clean_mean).abs() + (spread - clean_spread).abs()
        order = (gap / (spread + clean_spread + TINY)).argsort(descending=True, stable=True)
        ranks.append(order.argsort())
    return torch.stack(ranks).amin(0).argsort(stable=True)[:MOST_FEATURES].numpy()
