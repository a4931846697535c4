"""Normalisation of the network's inputs, channel by channel."""

import math

import torch
from torch import Tensor, nn

from regrasp.models.causal import compress, known_or_zero
from regrasp.models.families.network.features import HIGH, LEVEL, LOW, RECENT, RECENT_STEPS
from regrasp.models.sampling import TrainingSample
from regrasp.models.segments import USUAL, SegmentKind

MOST_VALUES = 4_000_000
OUTLIER_QUANTILE = 0.995
LARGE_JOLT_QUANTILE = 0.995
LARGE_CHANGE_QUANTILE = 0.9
RIDGE = 1e-3
LARGEST_INPUT = 1e4


class ChannelScales(nn.Module):
    """The normalisation of each channel, stored with the weights."""

    level: Tensor
    feature: Tensor
    mean_input: Tensor
    change: Tensor
    continuation: Tensor
    jolt: Tensor
    envelope: Tensor
    """The largest input that each channel gave in training, failures included."""

    def __init__(self, channels: int, features: int) -> None:
        super().__init__()
        self.register_buffer("level", torch.zeros(channels))
        self.register_buffer("feature", torch.ones(channels, features))
        self.register_buffer("mean_input", torch.zeros(channels, features))
        self.register_buffer("change", torch.ones(channels))
        self.register_buffer("continuation", torch.zeros(channels, RECENT_STEPS - 1))
        self.register_buffer("jolt", torch.ones(channels))
        self.register_buffer("envelope", torch.zeros(channels))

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


def fit_scales(scales: ChannelScales, sample: TrainingSample, changes: Tensor) -> None:
    """Set the scales from the usual steps. Jolts are measured against the robot at work."""
    usual = _thin(sample.features, sample.rows_of(USUAL))
    at_work = sample.rows_of((SegmentKind.WORKING, SegmentKind.UNLABELLED))
    working = _thin(sample.features, at_work) if len(at_work) else usual

    scales.level = usual[..., LEVEL].nanmedian(0).values.nan_to_num(0.0)
    scales.continuation = _fit_continuation(working[..., RECENT])
    # A channel that is still in all usual steps is measured by how far it moves in any step.
    levels = sample.features[..., LEVEL]
    fallback = _positive((levels - scales.level).abs().nanmean(0), torch.ones(()))
    scales.jolt = _large(scales.jolts(working), LARGE_JOLT_QUANTILE, fallback)
    scales.change = _large(changes[..., -1].abs(), LARGE_CHANGE_QUANTILE, fallback)
    scales.feature = _positive(
        _without_outliers(scales.centre(usual)).abs().nanmean(0), fallback[:, None]
    )
    scales.mean_input = scales.compress(scales.standardise(usual)).mean(0)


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
