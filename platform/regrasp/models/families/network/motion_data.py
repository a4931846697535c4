"""What the recovery policy learns from: demonstrations, and the few inputs that explain them.

A recovery has some dozens of trials, and a robot has more channels than that. A policy that reads
them all learns each trial by heart, and passes their noise on to the commands.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from regrasp.core.arrays import Float64Array
from regrasp.models.families.network.features import LEVEL
from regrasp.models.recovery import RecoveryTrial
from regrasp.models.training_data import TrainingSequence

if TYPE_CHECKING:
    from regrasp.models.families.network.module import Network

LONGEST_STEPS = 1000
EARLINESS = (0.0, 0.5, 1.0)
"""A model may react sooner than the recorded robot did, by these shares of its reaction time."""
EARLIEST_STEPS = 20
WAYPOINTS = 8
MOST_INPUTS_PER_COMMAND, TRIALS_PER_INPUT = 4, 4
ENDING_STEPS = 6
UNTIMED_SHARE = 0.5
"""A recovery ends on an event if the time elapsed leaves this share of its ending unexplained."""
MOST_ENDING_INPUTS, LEAST_ENDING_GAIN = 2, 0.2
NEGLIGIBLE = 1e-3


@dataclass(frozen=True)
class Demonstration:
    """One trial, from `EARLIEST_STEPS` or fewer before its start."""

    trial: RecoveryTrial
    start_levels: Tensor
    """`EARLINESS` x inputs, at each step where a model might have begun."""
    start_commands: Tensor
    levels: Tensor
    """Steps x inputs, from the recorded start."""
    commands: Tensor

    @property
    def progress(self) -> Tensor:
        """Steps x commands: the share of its whole way that each has come, without a leap."""
        travelled = self.commands.diff(dim=0, prepend=self.commands[:1]).abs().cumsum(0)
        gradual = torch.arange(len(travelled))[:, None] / min(EARLIEST_STEPS, len(travelled) - 1)
        return (travelled / travelled[-1]).nan_to_num(1.0).minimum(gradual)

    @property
    def is_good(self) -> bool:
        return bool(self.trial.worked) and not self.trial.unsafe


@torch.no_grad()
def demonstrations(
    network: "Network", sequences: Sequence[TrainingSequence], columns: list[int]
) -> Iterator[Demonstration]:
    """The trials of known outcome whose commands were recorded throughout."""
    for sequence in sequences:
        for trial in sequence.entry.trials:
            times_ns = [trial.start_ns - (trial.reaction_ns or 0), trial.start_ns, trial.end_ns]
            onset, start, stop = (sequence.lead + sequence.time_ns.searchsorted(times_ns)).tolist()
            # The step before the start is the last that a robot had seen when it chose.
            first = max(start - 1, 0)
            lead = min(start - onset, EARLIEST_STEPS, first)
            last, low, high = sequence.values[:, first - lead : stop]
            commands = last[:, columns]
            is_whole = 1 < stop - first <= LONGEST_STEPS and not commands.isnan().any()
            if trial.worked is None or not is_whole:
                continue
            levels = network.inputs_of(last, low, high)[..., LEVEL].clone()
            starts = [lead - round(share * lead) for share in EARLINESS]
            own = levels[lead:], commands[lead:]
            yield Demonstration(trial, levels[starts], commands[starts], *own)


def have_goals(demos: Sequence[Demonstration]) -> Tensor:
    """Which commands of one recovery end at a fixed place, and do not move by a fixed amount."""
    good = [demo for demo in demos if demo.is_good]
    if len(good) < TRIALS_PER_INPUT:
        return torch.zeros(demos[0].commands.shape[1], dtype=torch.bool)
    starts, ends = torch.stack([demo.commands[[0, -1]] for demo in good], dim=1)
    return torch.lt(ends.var(0), (ends - starts).var(0))


def origins(demos: Sequence[Demonstration]) -> Tensor:
    """Trials x `EARLINESS` x commands: what the offsets of one recovery are counted from.

    Only a command with a goal, such as a safe height, has another way to go from an earlier start.
    """
    starts = torch.stack([demo.start_commands for demo in demos])
    return starts.where(have_goals(demos), starts[:, :1])


def path_inputs(demos: Sequence[Demonstration], columns: Sequence[int]) -> list[int]:
    """The inputs whose levels at the start explain where one recovery's good trials went.

    `columns` are the commands' own places among the inputs.
    """
    good = [demo for demo in demos if demo.is_good]
    if not good:
        return []
    usual_steps = np.median([len(demo.commands) for demo in good])
    steps = torch.linspace(0, float(usual_steps), WAYPOINTS + 1)[1:].long()
    waypoints = [demo.commands[steps.clamp(max=len(demo.commands) - 1)] for demo in good]
    offsets = (torch.stack(waypoints)[:, None] - origins(good)[:, :, None]).flatten(0, 1)
    levels = torch.cat([demo.start_levels for demo in good]).double().numpy()
    # The best of p useless inputs explains about this much of n trials: the risk inflation factor.
    least_gain = 1 - math.exp(-2 * math.log(levels.shape[1] + 1) / len(good))
    most = min(MOST_INPUTS_PER_COMMAND, len(good) // TRIALS_PER_INPUT)
    by_command = offsets.double().numpy().transpose(2, 0, 1)
    chosen = (forward_selection(levels, path, least_gain, most) for path in by_command)
    return sorted(set(compress(columns, have_goals(good))).union(*chosen))


def ending_inputs(demos: Sequence[Demonstration]) -> list[int]:
    """The inputs that show when one recovery is over, as when a peg drops. None if it is timed."""
    good = [demo for demo in demos if demo.is_good]
    if len(good) < TRIALS_PER_INPUT:
        return []
    lengths = [len(demo.levels) for demo in good]
    elapsed = np.concatenate([np.arange(length) for length in lengths])
    is_ending = np.repeat(lengths, lengths) - elapsed <= ENDING_STEPS
    table = np.column_stack([is_ending, torch.cat([demo.levels for demo in good]).double()])
    sums = np.zeros((max(lengths), table.shape[1]))
    np.add.at(sums, elapsed, table)
    untimed = table - (sums / np.bincount(elapsed)[:, None])[elapsed]
    if untimed[:, 0].var() <= UNTIMED_SHARE * is_ending.var():
        return []
    return forward_selection(untimed[:, 1:], untimed[:, :1], LEAST_ENDING_GAIN, MOST_ENDING_INPUTS)


def forward_selection(
    inputs: Float64Array, targets: Float64Array, least_gain: float, most: int
) -> list[int]:
    """Columns of `inputs`, each of which takes that share or more off the least-squares error."""
    inputs, targets = inputs - inputs.mean(0), targets - targets.mean(0)
    ridge = NEGLIGIBLE * np.square(inputs).sum(0) + np.finfo(float).eps
    negligible_error = NEGLIGIBLE * np.square(targets).sum()
    chosen: list[int] = []
    while len(chosen) < most:
        gains = np.square(inputs.T @ targets).sum(1) / (np.square(inputs).sum(0) + ridge)
        if gains.max() <= least_gain * (np.square(targets).sum() + negligible_error):
            break
        chosen.append(int(gains.argmax()))
        unit = inputs[:, chosen[-1]] / np.linalg.norm(inputs[:, chosen[-1]])
        inputs = inputs - np.outer(unit, unit @ inputs)
        targets = targets - np.outer(unit, unit @ targets)
    return chosen
