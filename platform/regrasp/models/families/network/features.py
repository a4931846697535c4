"""Summaries of each channel's past, over spans that double in length."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from regrasp.models.causal import Delay, shift

LEVEL, HIGH, LOW = 0, 1, 2
RECENT_STEPS = 6
RECENT = slice(3, 3 + RECENT_STEPS)
FEATURES_PER_OCTAVE = 4

LONGEST_CONTEXT_S = 30
FEWEST_OCTAVES, MOST_OCTAVES = 3, 10


@dataclass(frozen=True)
class NetworkTiming:
    """The model's spans of time, in grid steps. All follow from how far back it looks."""

    octaves: int

    @classmethod
    def suited_to(cls, episode_steps: float, rate_hz: float) -> "NetworkTiming":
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
    def aftermath(self) -> int:
        """For how long after a failure the forecasts made before it go wrong."""
        return self.horizons[-1] + self.patience

    @property
    def memory(self) -> int:
        """No step further back than this affects a score."""
        return self.context + self.aftermath

    @property
    def features(self) -> int:
        """How many summaries each channel has."""
        return RECENT.stop + FEATURES_PER_OCTAVE * self.octaves


def summarise(
    last: Tensor, low: Tensor, high: Tensor, timing: NetworkTiming, delay: Delay = shift
) -> Tensor:
    """Steps x channels x features, each step from itself and those before it.

    First come the level, the step's extremes and the last few values. Then each span of 2, 4,
    8... steps gives the mean of its older half, its extremes, and its mean absolute change from
    step to step. Values are taken less the level, so a sensor's bias moves the level alone.

    NaN marks what is unknown. A span uses what it knows, and an unknown level gives NaN.
    """
    held = torch.stack([last, high, low], dim=1)
    last, high, low = torch.split(held.where(held.isfinite(), math.nan), 1, dim=1)
    recent = torch.cat([delay(last, steps) for steps in range(1, RECENT_STEPS + 1)], dim=1)
    recent = last.where(recent.isnan(), recent)
    features = [last, torch.cat([high, low, recent], dim=1) - last]
    mean, roughness = last, (recent[:, :1] - last).abs()
    for octave in range(timing.octaves):
        now = torch.cat([mean, roughness, high, low], dim=1)
        before = delay(now, 1 << octave)
        # Each half of a span stands in where the other is unknown.
        older, newer = now.where(before.isnan(), before), before.where(now.isnan(), now)
        high, low = torch.maximum(older, newer)[:, 2:3], torch.minimum(older, newer)[:, 3:]
        features += [torch.cat([older[:, :1], high, low], dim=1) - last, roughness]
        mean, roughness = torch.split((older + newer)[:, :2] / 2, 1, dim=1)
    return torch.cat(features, dim=1).transpose(1, 2)
