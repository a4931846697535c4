"""The interface of a model family: what it is given to fit, and what it returns.

A family fits one member for each fold of groups, and a member never learns from its own fold.
Families are compared by those out-of-fold scores, and all members together are the model.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import torch
from torch import Tensor

from regrasp.core.arrays import Float32Array
from regrasp.core.records import Example
from regrasp.models.cameras import least_spread
from regrasp.models.causal import Delay, chunks, shares, shift
from regrasp.models.segments import LabelInterpretation
from regrasp.models.survey import TrainingSurvey
from regrasp.models.training_data import Features, TrainingSample, TrainingSequence, draw_sample
from regrasp.models.window_statistics import Standardiser, layout, window_statistics
from regrasp.profile.model import ModelSettings

MOST_ROWS, MOST_VALUES = 40_000, 100_000_000
STRETCHES_FOR_SCALES, VALUES_FOR_SCALES = 100, 8_000_000
LAST_RANK = 100
SCORE, LOGIT, FIRST_CAUSE = range(3)
"""The columns of a candidate's outputs. It may have only the first, or the first two."""

LossLog = Callable[[str, int, float], None]
"""Logs a family's name, a training step and the loss. It may be called in another process."""
OutOfFold = Sequence[Float32Array]
"""For each sequence, by the member that never saw it: steps x score, any logit, and any causes."""


@dataclass(frozen=True)
class InputSteps:
    """Some steps of the inputs, with what several families derive from them."""

    values: Tensor
    """3 x steps x inputs: last, lowest and highest values."""
    standardiser: Standardiser | None
    delay: Delay = shift

    @cached_property
    def features(self) -> Tensor:
        """Steps x standardised window statistics."""
        assert self.standardiser
        return self.standardiser.features(self.values, self.delay)

    def by_input(self, of_features: Tensor) -> Tensor:
        """Sum the features' contributions by input, as shares of the whole."""
        inputs = int(self.values.shape[2])
        padded = torch.cat([of_features, torch.zeros(-len(of_features) % inputs)])
        return shares(padded.reshape(-1, inputs).sum(0))


class ScorerOutput(NamedTuple):
    """A scorer's output for each step."""

    score: Tensor
    """On any scale, and higher for a failure."""
    drivers: Callable[[int], Tensor]
    """The feature attribution of one step: each input's share in the score."""
    logit: Tensor | None = None
    """The logit that a step resembles the labelled failures. None for an unsupervised scorer."""
    causes: Tensor | None = None
    """Steps x the probability of each, if it names them."""
    motion_features: Tensor | None = None
    unknown: Tensor | None = None
    """The probability that a failure is of none of the labelled causes, if it can tell."""


class Scorer(Protocol):
    """A fitted family. It reaches the past only through the view, so it can be traced to ONNX."""

    @property
    def memory(self) -> int:
        """No step further back than this affects a score."""

    @property
    def features(self) -> int:
        """How many of the view's features it reads. Those of shorter windows come first."""

    def read(self, view: InputSteps) -> ScorerOutput: ...

    def only(self, member: int) -> "Scorer":
        """The member that never saw a fold."""

    def state(self) -> dict[str, Any]:
        """Tensors and plain values, from which the class's `restore` makes it again."""


@dataclass(frozen=True)
class DataclassScorer:
    """A scorer whose fields are its state."""

    memory: int
    features: int

    def state(self) -> dict[str, Any]:
        return {declared.name: getattr(self, declared.name) for declared in fields(self)}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        return cls(**state)


@dataclass(frozen=True)
class TrainingSet:
    """What a family is fitted on: a release's examples, and the part of them that is in memory."""

    examples: Sequence[Example]
    survey: TrainingSurvey
    sequences: Sequence[TrainingSequence]
    settings: ModelSettings
    log_loss: LossLog
    checkpoints: Path | None = None
    """A folder that all workers can reach. Training that is cut short resumes from it."""
    tables: dict[tuple[bool, bool], Any] = field(default_factory=dict, init=False)
    """The cache of `tabular.member_tables`."""

    @property
    def inputs(self) -> int:
        return self.sequences[0].values.shape[2]

    @property
    def memory(self) -> int:
        """How many steps the longest window covers."""
        return 1 << self.survey.octaves

    def random(self, purpose: str) -> np.random.Generator:
        """A generator of its own for each purpose, so that no family's draws affect another's."""
        return np.random.default_rng([self.settings.seed, *purpose.encode()])

    @cached_property
    def standardiser(self) -> Standardiser:
        octaves = self.survey.octaves
        some = self.sequences[:: len(self.sequences) // STRETCHES_FOR_SCALES + 1]
        rows = VALUES_FOR_SCALES // (self.inputs * len(layout(octaves)))
        statistics, random = partial(window_statistics, octaves=octaves), self.random("scales")
        sample = draw_sample(some, (), statistics, self.memory, min(rows, MOST_ROWS), random)
        fitted, channels = Standardiser.fit(sample.features, octaves), self.survey.channels
        least = [least_spread(channels[place]) for place in self.survey.inputs.sources]
        return replace(fitted, spread=fitted.spread.maximum(torch.tensor(least)))

    @cached_property
    def sample(self) -> TrainingSample:
        """Standardised window statistics, at half precision."""
        rows = min(MOST_ROWS, MOST_VALUES // self.standardiser.median.numel())
        features = self.standardiser.features
        return self.draw(lambda values: features(values).half(), self.memory, rows, "sample")

    def draw(self, features: Features, memory: int, rows: int, purpose: str) -> TrainingSample:
        causes, random = self.survey.causes, self.random(purpose)
        return draw_sample(self.sequences, causes, features, memory, rows, random)

    def columns(self, wanted: Callable[[str, int], bool]) -> Tensor:
        """Statistics x inputs: which features have a name and an octave that are wanted."""
        chosen = torch.tensor([wanted(*kind) for kind in layout(self.survey.octaves)])
        return chosen[:, None].repeat(1, self.inputs)

    @torch.no_grad()
    def out_of_fold(self, scorers: Sequence[Scorer]) -> list[OutOfFold]:
        """Score each sequence out of fold, in one pass that shares the window statistics."""
        members = [[scorer.only(fold) for scorer in scorers] for fold in range(self.survey.folds)]
        memory = max((scorer.memory for scorer in scorers), default=0)
        by_sequence = []
        for sequence in self.sequences if scorers else ():
            by_chunk = []
            for chunk in chunks(sequence.values, memory, sequence.lead):
                view = InputSteps(chunk.values, self.standardiser)
                outputs = (member.read(view) for member in members[sequence.entry.fold])
                by_chunk.append([_as_table(found)[chunk.lead :] for found in outputs])
            by_sequence.append([torch.cat(rows).numpy() for rows in zip(*by_chunk, strict=True)])
        return list(zip(*by_sequence, strict=True))


@dataclass(frozen=True)
class FittedFamily:
    """A fitted scorer, with its out-of-fold output if fitting gave that anyway."""

    scorer: Scorer
    out_of_fold: OutOfFold | None = None


@dataclass(frozen=True)
class Family:
    """A kind of model that takes part in the comparison, under the name of its entry point."""

    fit: Callable[[TrainingSet, LabelInterpretation], FittedFamily | None]
    """Gives None if the release has nothing for it."""
    restore: Callable[[dict[str, Any]], Scorer]
    """Rebuilds a fitted scorer from its `state()`."""
    rank: int = LAST_RANK
    """Of two families that score equally well, the one of lower rank is kept."""
    needs_labels: bool = True
    tests_interpretations: bool = False
    """Whether it is cheap enough to fit under both interpretations of the labels, to pick one."""
    needs_much_data: bool = False
    """Whether it is worth its cost only on more than the other families can hold."""


def _as_table(outputs: ScorerOutput) -> Tensor:
    columns = (outputs.score, outputs.logit, outputs.causes)
    return torch.column_stack([column for column in columns if column is not None])
