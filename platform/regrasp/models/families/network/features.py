"""The network's inputs: summaries of each channel's past, and their normalisation."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from regrasp.models.causal import Delay, compress, known_or_zero, shift
from regrasp.models.segments import USUAL, SegmentKind
from regrasp.models.survey import FEWEST_OCTAVES, MOST_OCTAVES
from regrasp.models.training_data import TrainingSample

LEVEL, HIGH, LOW = 0, 1, 2
RECENT_STEPS = 6
RECENT = slice(3, 3 + RECENT_STEPS)
FEATURES_PER_OCTAVE = 4

LONGEST_CONTEXT_S = 30
MOST_VALUES = 4_000_000
OUTLIER_QUANTILE = 0.995
LARGE_JOLT_QUANTILE = 0.995
LARGE_CHANGE_QUANTILE = 0.9
RIDGE = 1e-3
LARGEST_INPUT = 1e4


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


class ChannelScales(nn.Module):
    """The normalisation of each channel, stored with the weights."""

    def __init__(self, channels: int, features: int) -> None:
        super().__init__()
        self.level: Tensor = nn.Buffer(torch.zeros(channels))
        self.feature: Tensor = nn.Buffer(torch.ones(channels, features))
        self.mean_input: Tensor = nn.Buffer(torch.zeros(channels, features))
        self.change: Tensor = nn.Buffer(torch.ones(channels))
        self.continuation: Tensor = nn.Buffer(torch.zeros(channels, RECENT_STEPS - 1))
        self.jolt: Tensor = nn.Buffer(torch.ones(channels))
        self.envelope: Tensor = nn.Buffer(torch.zeros(channels))
        """The largest input that each channel gave in training, failures included."""

    def innovation(self, summary: Tensor) -> Tensor:
        """How far each level lies from where a linear continuation of the last few put it."""
        recent = summary[..., RECENT]
        previous = recent[..., 0]
        return -previous - ((recent[..., 1:] - previous[..., None]) * self.continuation).sum(-1)

    def jolts(self, summary: Tensor) -> Tensor:
        """The size of the innovation, taken at the step's extremes so that a brief impact shows."""
        innovation = self.innovation(summary)
        above, below = innovation + summary[..., HIGH], innovation + summary[..., LOW]
        return torch.maximum(above.abs(), below.abs())

    def centre(self, summary: Tensor) -> Tensor:
        """The summary about the usual level, with the innovation and jolt among its features."""
        level = summary[..., LEVEL] - self.level
        added = torch.stack([level, self.innovation(summary), self.jolts(summary)], dim=-1)
        # The value one step ago is also the older half of the first span, so it can make room.
        kept = [summary[..., HIGH : LOW + 1], summary[..., RECENT.start + 2 :]]
        return torch.cat([added, *kept], dim=-1)

    def standardise(self, summary: Tensor) -> Tensor:
        """Each feature in units of its usual size."""
        return (self.centre(summary) / self.feature).clamp(-LARGEST_INPUT, LARGEST_INPUT)

    def compress(self, standard: Tensor) -> Tensor:
        """Inputs for a perceptron: logarithmic in size, and zero where unknown."""
        return known_or_zero(compress(standard) - self.mean_input)

    def fit(self, sample: TrainingSample, changes: Tensor) -> None:
        """Set the scales from the usual steps. Jolts are measured against the robot at work."""
        usual = _thin(sample.features, sample.rows_of(USUAL))
        at_work = sample.rows_of((SegmentKind.WORKING, SegmentKind.UNLABELLED))
        working = _thin(sample.features, at_work) if len(at_work) else usual

        self.level = usual[..., LEVEL].nanmedian(0).values.nan_to_num(0.0)
        self.continuation = _fit_continuation(working[..., RECENT])
        # A channel that is still in all usual steps is measured by how far it moves in any step.
        levels = sample.features[..., LEVEL]
        fallback = _positive((levels - self.level).abs().nanmean(0), torch.ones(()))
        self.jolt = _large(self.jolts(working), LARGE_JOLT_QUANTILE, fallback)
        self.change = _large(changes[..., -1].abs(), LARGE_CHANGE_QUANTILE, fallback)
        sizes = _without_outliers(self.centre(usual)).abs().nanmean(0)
        self.feature = _positive(sizes, fallback[:, None])
        self.mean_input = self.compress(self.standardise(usual)).mean(0)


def _thin(features: Tensor, rows: object) -> Tensor:
    kept = torch.as_tensor(rows)
    return features[kept[:: math.ceil(len(kept) * features[0].numel() / MOST_VALUES)]]


def _fit_continuation(recent: Tensor) -> Tensor:
    """For each channel, ridge regression of a step's change on the few values before it."""
    recent = _without_outliers(recent).nan_to_num(0.0).double().transpose(0, 1)
    change = -recent[..., :1]
    earlier = recent[..., 1:] + change
    gram = earlier.mT @ earlier
    size = gram.diagonal(dim1=1, dim2=2).mean(1).clamp(min=torch.finfo(torch.float32).tiny)
    ridge = RIDGE * size[:, None, None] * torch.eye(earlier.shape[-1])
    weights: Tensor = torch.linalg.solve(gram + ridge, earlier.mT @ change)
    return weights[..., 0].float()


def _without_outliers(values: Tensor) -> Tensor:
    """Rows x channels x features, with NaN in the few rows where a channel is wildest."""
    size = values.abs().amax(-1)
    limit = _positive(size.nanquantile(OUTLIER_QUANTILE, dim=0), torch.tensor(math.inf))
    return values.where((size <= limit)[..., None], math.nan)


def _large(sizes: Tensor, quantile: float, fallback: Tensor) -> Tensor:
    """A high quantile for each channel, or for one that seldom moves the size of its moves."""
    mean_square_weighted = sizes.square().nanmean(0) / sizes.nanmean(0)
    large = torch.fmax(sizes.nanquantile(quantile, dim=0), mean_square_weighted * 0)
    return _positive(large, _positive(mean_square_weighted, fallback))


def _positive(values: Tensor, fallback: Tensor) -> Tensor:
    return values.where((values > 0) & values.isfinite(), fallback)
