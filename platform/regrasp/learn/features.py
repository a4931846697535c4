"""Summaries of each channel's past, over spans that double in length."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

LEVEL, HIGH, LOW = 0, 1, 2
RECENT_STEPS = 6
RECENT = slice(3, 3 + RECENT_STEPS)
FEATURES_PER_OCTAVE = 4

LONGEST_CONTEXT_S = 30
FEWEST_OCTAVES, MOST_OCTAVES = 3, 10


@dataclass(frozen=True)
class Timing:
    """The model's spans of time, in grid steps. All follow from how far back it looks."""

    octaves: int

    @classmethod
    def suited_to(cls, episode_steps: float, rate_hz: float) -> "Timing":
        """Look back over about one episode, and at most about half a minute."""
        octaves = round(math.log2(max(1, min(episode_steps, LONGEST_CONTEXT_S * rate_hz))))
        return cls(min(max(octaves, FEWEST_OCTAVES), MOST_OCTAVES))

    @property
    def context(self) -> int:
        """How many steps a summary covers."""
        return 1 << self.octaves

    @property
    def horizons(self) -> tuple[int, ...]:
        """How far ahead changes are forecast."""
        return self.context // 8, self.context // 4

    @property
    def patience(self) -> int:
        """For how long a forecast must be wrong to count, which forgives a late or early move."""
        return max(1, self.context // 16)

    @property
    def memory(self) -> int:
        """No step further back than this affects a score."""
        return self.context + self.horizons[-1] + self.patience

    @property
    def features(self) -> int:
        """How many summaries each channel has."""
        return RECENT.stop + FEATURES_PER_OCTAVE * self.octaves


def summarise(last: Tensor, low: Tensor, high: Tensor, timing: Timing) -> Tensor:
    """Steps x channels x features, each step from itself and those before it.

    First come the level, the step's extremes and the last few values. Then each span of 2, 4,
    8... steps gives the mean of its older half, its extremes, and its mean absolute change from
    step to step. Values are taken less the level, so a sensor's bias moves the level alone.

    NaN marks what is unknown. A span uses what it knows, and an unknown level gives NaN.
    """
    last, low, high = (each.where(each.isfinite(), math.nan) for each in (last, low, high))
    features = [last, high - last, low - last]
    features += [_halves(last, steps)[0] - last for steps in range(1, RECENT_STEPS + 1)]
    mean = last
    roughness = features[RECENT.start].abs()
    for octave in range(timing.octaves):
        steps = 1 << octave
        older, newer = _halves(mean, steps)
        mean = (older + newer) / 2
        high = torch.maximum(*_halves(high, steps))
        low = torch.minimum(*_halves(low, steps))
        features += [older - last, high - last, low - last, roughness]
        roughness = torch.add(*_halves(roughness, steps)) / 2
    return torch.stack(features, dim=-1)


def delay(values: Tensor, steps: int) -> Tensor:
    """The values as they were some steps earlier, which before the first step is NaN."""
    unknown = values.new_full((steps, *values.shape[1:]), math.nan)
    return torch.cat([unknown, values])[: values.shape[0]]


def _halves(values: Tensor, steps: int) -> tuple[Tensor, Tensor]:
    """The values some steps ago and now, each standing in where the other is unknown."""
    older = delay(values, steps)
    return values.where(older.isnan(), older), older.where(values.isnan(), values)
