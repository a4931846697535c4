"""Tell a failure of a new cause from those that the labels taught.

A classifier names one of its causes whatever it is shown. So the network also keeps steps of its
failures, and takes a step to be of an unknown cause if

    distance to the nearest of them / sqrt(that one's spacing) > limit

A step's spacing is its own distance to the same cause in other folds, which allows for causes that
vary widely. The limit is just above what the known failures reach out of fold.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from regrasp.core.arrays import BoolArray, Int64Array
from regrasp.models.causal import TINY
from regrasp.models.families.network.features import FEATURES_PER_OCTAVE, LEVEL, RECENT
from regrasp.models.segments import SegmentKind
from regrasp.models.training_data import TrainingSequence

MOST_STEPS, MOST_VALUES = 1024, 1_000_000
FEWEST_FAILURES = 10
NOISY_OCTAVES = 2
"""The summaries of the shortest spans are mostly noise, and are left out."""
LIMIT_QUANTILE, MARGIN = 0.99, 1.05
STEEPNESS, SUREST = 20.0, 0.99
"""The known causes always keep some probability, and so their order."""


class KnownFailures(nn.Module):
    """Steps of the labelled failures, as the network's inputs."""

    def __init__(self, steps: int, channels: int, features: int) -> None:
        super().__init__()
        compared = _slow(torch.zeros(steps, channels, features))
        self.steps: Tensor = nn.Buffer(compared.flatten(1))
        self.squares: Tensor = nn.Buffer(torch.zeros(steps, channels))
        self.is_compared: Tensor = nn.Buffer(torch.ones(channels))
        self.reach: Tensor = nn.Buffer(torch.ones(steps))
        """How far from each a step may lie, and still be of a known cause."""

    def forward(self, inputs: Tensor, is_present: Tensor) -> Tensor:
        """For each step, the probability that its cause is none of the known."""
        distance, nearest = self.distances(_slow(inputs), is_present).min(dim=1)
        return SUREST * (STEEPNESS * (distance / self.reach[nearest] - 1)).sigmoid()

    def distances(self, slow: Tensor, is_present: Tensor) -> Tensor:
        """Steps x the known ones, over the channels that are present. A lost sensor is no news."""
        counts = is_present.float() * self.is_compared
        rows = (slow * counts[..., None]).flatten(1)
        crossed = nn.functional.linear(rows, self.steps)
        known = nn.functional.linear(counts, self.squares)
        return ((rows * rows).sum(1, keepdim=True) - 2 * crossed + known).clamp(min=TINY).sqrt()


@dataclass(frozen=True)
class _Failure:
    cause: str
    fold: int
    slow: Tensor
    """Some of its steps. The first are those before a recovery was begun."""
    is_present: Tensor
    deciding: int


def fit_known_failures(
    sequences: Sequence[TrainingSequence],
    inputs_of: Callable[[Tensor], Tensor],
    memory: int,
    is_compared: Sequence[bool],
    features: int,
) -> KnownFailures | None:
    """None if too few failures have a cause that another fold has too."""
    channels = len(is_compared)
    budget = min(MOST_STEPS, MOST_VALUES // _slow(torch.zeros(1, channels, features)).numel())
    found = [(sequence, *steps) for sequence in sequences for steps in _failing_steps(sequence)]
    # Each failure has room for a step before its recovery, and for one after.
    found = found[:: 2 * len(found) // max(budget, 1) + 1]
    failures, share = [], max(budget // max(2 * len(found), 1), 1)
    for sequence, cause, deciding, later in found:
        first = _spread(deciding, share)
        steps = np.append(first, _spread(later, share))
        slow = torch.cat([*map(_slow, sequence.computed(inputs_of, memory))])[steps]
        is_present = sequence.values[0, sequence.lead + steps].isfinite()
        failures.append(_Failure(cause, sequence.entry.fold, slow, is_present, len(first)))
    folds_of = {own.cause: {f.fold for f in failures if f.cause == own.cause} for own in failures}
    is_tested = np.array([len(folds_of[failure.cause]) > 1 for failure in failures])
    if is_tested.sum() < FEWEST_FAILURES or not any(is_compared):
        return None
    return _calibrated(failures, is_tested, torch.tensor(is_compared).float(), features)


def _calibrated(
    failures: Sequence[_Failure], is_tested: BoolArray, is_compared: Tensor, features: int
) -> KnownFailures:
    slow = torch.cat([failure.slow for failure in failures]) * is_compared[:, None]
    known = KnownFailures(len(slow), len(is_compared), features)
    known.steps, known.squares, known.is_compared = (
        slow.flatten(1),
        slow.square().sum(2),
        is_compared,
    )
    sizes = [len(failure.slow) for failure in failures]
    folds = np.repeat([failure.fold for failure in failures], sizes)
    causes = np.repeat([failure.cause for failure in failures], sizes)
    apart = known.distances(slow, torch.cat([failure.is_present for failure in failures])).numpy()
    apart[folds[:, None] == folds] = np.inf
    spacing = np.where(causes[:, None] == causes, apart, np.inf).min(axis=1)
    # A cause of one fold alone is taken to vary as much as it differs from the others.
    spacing = np.where(np.isfinite(spacing), spacing, apart.min(axis=1))
    ratios = np.split(apart.min(axis=1) / np.sqrt(spacing[apart.argmin(axis=1)]), np.cumsum(sizes))
    reached = [np.median(own[: f.deciding]) for own, f in zip(ratios, failures, strict=False)]
    limit = MARGIN * np.quantile(np.array(reached)[is_tested], LIMIT_QUANTILE, method="higher")
    known.reach = torch.tensor(limit * np.sqrt(spacing)).float()
    return known


def _failing_steps(sequence: TrainingSequence) -> Iterator[tuple[str, Int64Array, Int64Array]]:
    """Each failure's cause, its steps until a recovery began, and its other steps."""
    segments = sequence.segments
    for place, segment in enumerate(segments):
        if segment.kind is SegmentKind.FAILING and segment.cause:
            unbroken = segment.steps - segment.steps[0] == np.arange(len(segment.steps))
            before, after = segments[max(place - 1, 0)], segments[min(place + 1, len(segments) - 1)]
            others = [segment.steps[~unbroken]]
            others += [before.steps] if before.kind is SegmentKind.ONSET else []
            others += [after.steps] if after.kind is SegmentKind.LASTING else []
            yield segment.cause, segment.steps[unbroken], np.concatenate(others)


def _spread(steps: Int64Array, most: int) -> Int64Array:
    """At most so many, each from the middle of an equal part."""
    count = min(most, len(steps))
    return steps.take((2 * np.arange(count) + 1) * len(steps) // max(2 * count, 1))


def _slow(inputs: Tensor) -> Tensor:
    first = RECENT.stop + NOISY_OCTAVES * FEATURES_PER_OCTAVE
    return torch.cat([inputs[..., LEVEL : LEVEL + 1], inputs[..., first:]], dim=-1)
