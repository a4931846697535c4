"""Training sequences: episodes, or slices of long ones, in memory as a model's inputs."""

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
from regrasp.models.causal import chunks
from regrasp.models.segments import LabelledSegment, segments_of
from regrasp.models.survey import SurveyedEpisode, segments_within
from regrasp_runtime.inputs import InputMap

WITHOUT_HISTORY_EVERY = 4
"""Every nth episode is loaded without its history, as a model must score both kinds."""


@dataclass(frozen=True)
class TrainingSequence:
    """An episode or a slice of one, with its targets. Steps are counted from its first."""

    entry: SurveyedEpisode
    time_ns: Int64Array
    values: Tensor
    """3 x steps x inputs: last, lowest and highest values. They begin `lead` steps earlier."""
    lead: int
    segments: tuple[LabelledSegment, ...]

    def computed(self, function: Callable[[Tensor], Tensor], memory: int) -> Iterator[Tensor]:
        """The rows that a causal function gives for the sequence's own steps, chunk by chunk."""
        for chunk in chunks(self.values, memory, self.lead):
            yield function(chunk.values)[chunk.lead :]


def load_sequences(
    examples: Sequence[Example],
    entries: Sequence[SurveyedEpisode],
    channels: Sequence[str],
    inputs: InputMap,
    memory: int,
) -> Iterator[tuple[TrainingSequence, Signals]]:
    """Load each entry with up to `memory` earlier steps, and give its raw signals too."""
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
            sequence = TrainingSequence(entry, time_ns, values, min(start, memory), within)
            yield sequence, take(signals, slice(start, stop))
