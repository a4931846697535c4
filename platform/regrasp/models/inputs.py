"""Signals as the network takes them: its own channels, in pieces of bounded size."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from regrasp.models.network.features import Timing
from regrasp.records import Example, Signals

VALUES_PER_PIECE = 2**22
NEIGHBOUR_STEPS = 2.5


@dataclass(frozen=True)
class Piece:
    """Steps `start` to `stop`. The values begin `lead` steps earlier, for context."""

    values: Tensor
    start: int
    stop: int
    lead: int


def select(signals: Signals, channels: Sequence[str]) -> Tensor:
    """3 x steps x channels: last, low and high. A channel that the signals lack is NaN."""
    column_of = {name: column for column, name in enumerate(signals.channels)}
    places = [place for place, name in enumerate(channels) if name in column_of]
    columns = [column_of[channels[place]] for place in places]
    values = np.full((3, len(signals.time_ns), len(channels)), np.nan, dtype=np.float32)
    for target, source in zip(values, (signals.last, signals.low, signals.high), strict=True):
        target[:, places] = source[:, columns]
    return torch.from_numpy(values)


def pieces(values: Tensor, timing: Timing, skip: int = 0) -> Iterator[Piece]:
    """Cut values so that each piece scores as it would in the whole.

    The first `skip` steps are context only, and steps are counted from there.
    """
    _, steps, channels = values.shape
    length = max(VALUES_PER_PIECE // (channels * timing.features), timing.memory)
    for start in range(skip, steps, length):
        lead, stop = min(start, timing.memory), min(start + length, steps)
        yield Piece(values[:, start - lead : stop], start - skip, stop - skip, lead)


def with_context(
    examples: Iterable[Example], channels: Sequence[str], timing: Timing
) -> Iterator[tuple[Example, Tensor, int]]:
    """Each example with its values, and how many steps of earlier episodes lead them.

    An episode cut from a long log is scored both alone and in the midst of that log. Every other
    such episode therefore keeps what came before it, so that the model learns both.
    """
    previous: Example | None = None
    history = torch.empty(3, 0, len(channels))
    for position, example in enumerate(examples):
        if previous is None or not _follows(example, previous):
            history = history[:, :0]
        own = select(example.signals, channels)
        joined = torch.cat([history, own], dim=1)
        yield (example, joined, history.shape[1]) if position % 2 else (example, own, 0)
        previous, history = example, joined[:, -timing.memory :]


def _follows(example: Example, previous: Example) -> bool:
    time_ns = example.signals.time_ns
    gap_ns = time_ns[0] - previous.signals.time_ns[-1]
    is_next = 0 < gap_ns < NEIGHBOUR_STEPS * (time_ns[1] - time_ns[0])
    return bool(is_next) and example.episode.log_id == previous.episode.log_id
