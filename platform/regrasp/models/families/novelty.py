"""Unsupervised anomaly detection: the families `neighbours` and `shift`."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from regrasp.models.causal import known_or, known_or_zero, shares
from regrasp.models.family import (
    DataclassScorer,
    Family,
    FittedFamily,
    InputSteps,
    ScorerOutput,
    TrainingSet,
)
from regrasp.models.segments import USUAL, LabelInterpretation, steps_of
from regrasp.models.training_data import TrainingSequence
from regrasp.models.window_statistics import LEVELS, doubling_windows, window_octaves

STATISTICS = ("mean", "deviation", "change")
MOST_ROWS, MOST_COMPONENTS, CENTRES, ROWS_PER_CENTRE = 4000, 32, 128, 8
QUARTERS, DRIFTING_SHARE = 4, 0.5
SHIFT_WINDOW_OCTAVES, MOST_REACH_OCTAVES = 3, 11
REFERENCE_SHARE, FEWEST_REFERENCE_OCTAVES = 0.7, 6
"""The reference leaves some of a typical episode after it, on which the threshold is set."""
LEAST_SHARE_OF_USUAL_DEVIATION = 0.1


@dataclass(frozen=True)
class NeighboursScorer(DataclassScorer):
    """The squared distance from the nearest of some cluster centres of usual work.

    The centres lie within its principal components, so the distance from those is a part of it.
    They are means of many steps, and no row of a log is kept. All fields but `columns` have an
    item for each member.
    """

    columns: Tensor
    means: Tensor
    components: Tensor
    centres: Tensor

    def read(self, view: InputSteps) -> ScorerOutput:
        centred = view.features[:, self.columns] - self.means[:, None]
        projected = centred @ self.components
        overlaps = projected @ self.centres.transpose(1, 2)
        nearest = (self.centres.square().sum(-1)[:, None] - 2 * overlaps).amin(-1)
        distances = (nearest + centred.square().sum(-1)).clamp(min=0)

        def drivers(step: int) -> Tensor:
            is_read = torch.zeros(view.features.shape[1]).index_fill(0, self.columns, 1)
            return view.by_input(view.features[step].square() * is_read)

        return ScorerOutput(distances.log1p().mean(0), drivers)

    def only(self, member: int) -> "NeighboursScorer":
        names = ("means", "components", "centres")
        return replace(self, **{name: getattr(self, name)[[member]] for name in names})


@dataclass(frozen=True)
class ShiftScorer(DataclassScorer):
    """How far a steady input has moved from where it lay earlier in this same log.

    As in a control chart, the reference is the mean and deviation of the log's opening steps. In a
    long log it follows at a distance. So a sensor's level may differ from one day to the next.
    """

    reference_octaves: int
    reach_octaves: int
    steady: Tensor
    """Which inputs."""
    least_deviations: Tensor

    def read(self, view: InputSteps) -> ScorerOutput:
        level = view.values[0][:, None, self.steady]
        *_, recent = doubling_windows(level, SHIFT_WINDOW_OCTAVES, view.delay)
        settled = recent.mean.where(recent.count == 1 << SHIFT_WINDOW_OCTAVES, torch.nan)
        *_, window = doubling_windows(settled, self.reference_octaves, view.delay)
        present = torch.cat([window.mean, window.variance.sqrt()], dim=1)
        is_full = window.count == 1 << self.reference_octaves
        oldest = present.where(is_full, torch.nan)
        for octave in range(self.reach_octaves):
            oldest = known_or(view.delay(oldest, 1 << octave), oldest)
        mean, deviation = known_or(oldest, present).unbind(1)
        shifts = known_or_zero((settled[:, 0] - mean).abs() / (deviation + self.least_deviations))
        places, score = torch.eye(view.values.shape[2])[self.steady], shifts.amax(1).log1p()
        return ScorerOutput(score, lambda step: shares(shifts[step].square()) @ places)

    def only(self, member: int) -> "ShiftScorer":
        """It learns nothing of any one episode, so all members are the same."""
        return self


def fit_neighbours(data: TrainingSet, interpretation: LabelInterpretation) -> FittedFamily:
    from sklearn.cluster import KMeans

    sample, random = data.sample.under(interpretation), data.random("neighbours")
    columns, usual = _columns(data), sample.rows_of(USUAL)
    folds, members = sample.by_row(sample.folds)[usual], []
    for fold in range(data.survey.folds):
        allowed = usual[folds != fold] if (folds != fold).any() else usual
        rows = sample.features[random.permutation(allowed)[:MOST_ROWS]][:, columns].double()
        centred = rows - rows.mean(0)
        components = torch.linalg.eigh(centred.T @ centred)[1][:, -MOST_COMPONENTS:]
        count = min(CENTRES, len(rows) // ROWS_PER_CENTRE + 1)
        clusters = KMeans(count, max_iter=20, random_state=0)
        # On several threads, k-means adds in an order that varies from run to run.
        with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
            found = clusters.fit((centred @ components).numpy()).cluster_centers_
        centres = torch.from_numpy(np.resize(found, (CENTRES, found.shape[1])))
        members.append((rows.mean(0), components, centres))
    stacked = (torch.stack(field).float() for field in zip(*members, strict=True))
    return FittedFamily(NeighboursScorer(data.memory, int(columns.max()) + 1, columns, *stacked))


def fit_shift(data: TrainingSet, interpretation: LabelInterpretation) -> FittedFamily | None:
    """None if no input holds its level within an episode, or the episodes are too short."""
    steps = np.median([sequence.entry.steps for sequence in data.sequences])
    reference_octaves = min(int(np.log2(REFERENCE_SHARE * steps)), data.survey.octaves - 1)
    window = 1 << SHIFT_WINDOW_OCTAVES
    levels = [rows for rows in map(_usual_levels, data.sequences) if len(rows) >= QUARTERS * window]
    if not levels or reference_octaves < FEWEST_REFERENCE_OCTAVES:
        return None
    drift = torch.stack([drift_share(rows) for rows in levels]).nanmedian(0).values
    means = [rows.unfold(0, window, window).mean(-1) for rows in levels]
    deviations = torch.stack([rows.std(0) for rows in means]).nanmedian(0).values
    steady = torch.nonzero((drift < DRIFTING_SHARE) & (deviations > 0))[:, 0]
    if not len(steady):
        return None
    reach_octaves = min(data.survey.octaves + 2, MOST_REACH_OCTAVES)
    memory = window + (1 << reference_octaves) + (1 << reach_octaves)
    least = LEAST_SHARE_OF_USUAL_DEVIATION * deviations[steady]
    return FittedFamily(ShiftScorer(memory, 0, reference_octaves, reach_octaves, steady, least))


def drift_share(levels: Tensor) -> Tensor:
    """For each column of rows in order of time, the spread of its quarters' means over its own."""
    quarters = torch.stack([part.nanmean(0) for part in levels.tensor_split(QUARTERS)])
    spread = (levels - levels.nanmean(0)).square().nanmean(0).sqrt()
    return quarters.std(0, correction=0) / spread


def _usual_levels(sequence: TrainingSequence) -> Tensor:
    usual = steps_of(sequence.segments, USUAL, sequence.entry.steps)
    return sequence.values[0, sequence.lead :][torch.from_numpy(usual)]


def _columns(data: TrainingSet) -> Tensor:
    """A few statistics of two short windows. Of an input that drifts, such as heat, no level."""
    windows = window_octaves(data.survey.octaves)[:-1][:2]
    wanted = data.columns(lambda name, octave: name in STATISTICS and octave in windows)
    stride = sum(sequence.entry.steps for sequence in data.sequences) // MOST_ROWS + 1
    levels = torch.cat([_usual_levels(sequence)[::stride] for sequence in data.sequences])
    is_drifting = drift_share(levels) > DRIFTING_SHARE
    wanted &= ~(data.columns(lambda name, _: name in LEVELS) & is_drifting)
    return torch.nonzero(wanted.flatten())[:, 0]


NEIGHBOURS = Family(fit_neighbours, NeighboursScorer.restore, rank=6, needs_labels=False)
SHIFT = Family(fit_shift, ShiftScorer.restore, rank=7, needs_labels=False)
