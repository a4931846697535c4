"""Measure what is usual for each channel taken alone."""

import math

import torch
from torch import Tensor

from regrasp.models.families.network.features import LEVEL, RECENT
from regrasp.models.families.network.module import Scales
from regrasp.models.sampling import TrainingSample
from regrasp.models.segments import USUAL, Part

MOST_VALUES = 4_000_000
OUTLIER_QUANTILE = 0.995
LARGE_JOLT_QUANTILE = 0.995
LARGE_CHANGE_QUANTILE = 0.9
RIDGE = 1e-3


def fit_scales(scales: Scales, sample: TrainingSample, changes: Tensor) -> None:
    """Set the scales from the usual steps. Jolts are measured against the robot at work."""
    usual = _thin(sample.features, sample.rows_of(USUAL))
    at_work = sample.rows_of((Part.WORKING, Part.UNLABELLED))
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
