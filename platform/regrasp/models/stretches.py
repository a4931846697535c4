"""Episodes, or stretches of long ones, read into memory as a model's inputs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from regrasp.align.channels import held_values
from regrasp.core.arrays import Int64Array
from regrasp.core.records import Example, Signals
from regrasp.core.signals import select, take, with_history
from regrasp.models.causal import pieces
from regrasp.models.segments import LabelledSegment, segments_of
from regrasp.models.survey import SurveyedEpisode, segments_within
from regrasp_runtime.inputs import InputMap

WITHOUT_HISTORY_EVERY = 4
"""An episode cut from a long log is scored both alone and in that log, so a model learns both."""


@dataclass(frozen=True)
class Stretch:
    """Steps are counted from the entry's first."""

    entry: SurveyedEpisode
    time_ns: Int64Array
    values: Tensor
    """3 x steps x inputs: last, lowest and highest values. They begin `lead` steps earlier."""
    lead: int
    segments: tuple[LabelledSegment, ...]

    def computed(self, function: Callable[[Tensor], Tensor], memory: int) -> Iterator[Tensor]:
        """The rows that a causal function gives for the stretch's own steps, piece by piece."""
        for piece in pieces(self.values, memory, self.lead):
            yield function(piece.values)[piece.lead :]


def read_stretches(
    examples: Sequence[Example],
    entries: Sequence[SurveyedEpisode],
    channels: Sequence[str],
    inputs: InputMap,
    memory: int,
) -> Iterator[tuple[Stretch, Signals]]:
    """Each entry with up to `memory` earlier steps, and its own signals of the channels."""
    for index, of_episode in groupby(entries, key=lambda entry: entry.index):
        own, example = list(of_episode), examples[index]
        signals, lead = with_history(example, memory if index % WITHOUT_HISTORY_EVERY else 0)
        signals, segments = select(signals, channels), segments_of(example, own[0].truth)
        for entry in own:
            start, stop = lead + entry.start, lead + entry.stop
            led = take(signals, slice(max(start - memory, 0), stop))
            held = held_values(led, inputs)
            values = torch.from_numpy(np.ascontiguousarray(inputs.apply(held)))
            within = tuple(segments_within(segments, entry.start, entry.stop))
            time_ns = signals.time_ns[start:stop].copy()
            stretch = Stretch(entry, time_ns, values, min(start, memory), within)
            yield stretch, take(signals, slice(start, stop))
