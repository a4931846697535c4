"""Causal operations: no step sees a later one, whether on a whole log or on the robot."""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

VALUES_PER_CHUNK = 2**17
TINY = 1e-12

Delay = Callable[[Tensor, int], Tensor]
"""Gives values as they were some steps earlier. It is a model's only way to the past."""


def shift(values: Tensor, steps: int) -> Tensor:
    """The values as they were some steps earlier, which before the first step is NaN."""
    unknown = values.new_full((min(steps, values.shape[0]), *values.shape[1:]), math.nan)
    return torch.cat([unknown, values[: values.shape[0] - len(unknown)]])


@dataclass(frozen=True)
class StepChunk:
    """Steps `start` to `stop`. The values begin `lead` steps earlier, for context."""

    values: Tensor
    start: int
    stop: int
    lead: int


def chunks(values: Tensor, memory: int, skip: int = 0) -> Iterator[StepChunk]:
    """Cut 3 x steps x inputs so that each chunk scores as it would in the whole.

    The first `skip` steps are context only, and steps are counted from there.
    """
    _, steps, inputs = values.shape
    length = max(VALUES_PER_CHUNK // inputs, 2 * memory)
    for start in range(skip, steps, length):
        lead, stop = min(start, memory), min(start + length, steps)
        yield StepChunk(values[:, start - lead : stop], start - skip, stop - skip, lead)


def compress(values: Tensor) -> Tensor:
    """The signed logarithm, which keeps outliers from dominating."""
    return values.sign() * values.abs().log1p()


def shares(parts: Tensor) -> Tensor:
    return parts / parts.sum().clamp(min=TINY)


def known_or(values: Tensor, fallback: Tensor) -> Tensor:
    return torch.where(values.isnan(), fallback, values)


def known_or_zero(values: Tensor) -> Tensor:
    """In ONNX this is two operations, and `nan_to_num` ten."""
    return values.masked_fill(values.isnan(), 0)


def hiding(values: Tensor, hidden: Collection[int]) -> Tensor:
    """3 x steps x inputs, in which some inputs are unknown throughout."""
    if not hidden:
        return values
    inputs = range(int(values.shape[2]))
    return values + torch.tensor([torch.nan if at in hidden else 0.0 for at in inputs])
