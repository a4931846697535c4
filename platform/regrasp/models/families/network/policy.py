"""The recovery policy, which gives a recovery's commands one action chunk at a time.

It is trained by behaviour cloning or by advantage-weighted regression (AWR).
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from regrasp.core.arrays import Float64Array
from regrasp.models.families.network.features import LEVEL
from regrasp.models.family import TrainingSet
from regrasp.models.recovery import RecoveryTrial
from regrasp.models.training_data import TrainingSequence
from regrasp.profile.model import ModelSettings, MotionMethod

if TYPE_CHECKING:
    from regrasp.models.families.network.module import Network

CHUNK_STEPS = 20
HIDDEN_UNITS = 192
TIME_BUMPS = 24
HISTORY_GAIN = 0.125
"""Scales down the many history features, which would otherwise overfit to single trials."""
STEPS, BATCH = 1200, 96
LEARNING_RATE, WEIGHT_DECAY = 4e-3, 0.05
INPUT_NOISE = 0.3
TEMPERATURE = 0.5
"""Of advantage-weighted regression, in units of reward: 1 for success, -1 for a safety breach."""
LONGEST_STEPS = 1000


class ActionChunkPolicy(nn.Module):
    """Commands are offsets from those at the recovery's start, so that errors do not add up."""

    def __init__(self, channels: int, features: int, recoveries: int, commands: int) -> None:
        super().__init__()
        self.history = nn.Linear(channels * features, HIDDEN_UNITS)
        self.levels = nn.Linear(2 * channels, HIDDEN_UNITS)
        self.timetable = nn.Parameter(torch.randn(recoveries, TIME_BUMPS, HIDDEN_UNITS))
        self.head = nn.Sequential(
            nn.SiLU(),
            nn.Linear(HIDDEN_UNITS, HIDDEN_UNITS),
            nn.SiLU(),
            nn.Linear(HIDDEN_UNITS, CHUNK_STEPS * commands + 1),
        )
        self.reach: Tensor = nn.Buffer(torch.ones(commands))
        """The usual size of each command's offset."""
        self.longest: Tensor = nn.Buffer(torch.ones(()))
        """The steps of the longest recovery."""

    def forward(
        self, start: Tensor, now: Tensor, recovery: Tensor, elapsed: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Rows x steps x commands in units of `reach`, and each whole duration in `longest`.

        `start` is the network's inputs when the recovery began, and `now` the present levels.
        """
        place = (elapsed / self.longest).clamp(max=1)[:, None] * (TIME_BUMPS - 1)
        bumps = (1 - (place - torch.arange(TIME_BUMPS)).abs()).clamp(min=0)
        hidden = (bumps[:, None] @ self.timetable[recovery])[:, 0]
        hidden = hidden + self.history(start.flatten(1)) * HISTORY_GAIN
        answer = self.head(hidden + self.levels(torch.cat([start[..., LEVEL], now], dim=1)))
        return torch.unflatten(answer[:, 1:], 1, (CHUNK_STEPS, -1)), answer[:, 0]

    def plan(
        self, start: Tensor, now: Tensor, recovery: Tensor, elapsed: Tensor, commands: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The next steps x commands of one recovery, and how many steps it has left."""
        offsets, duration = self(start[None], now[None, :, LEVEL], recovery[None], elapsed[None])
        return commands + offsets[0] * self.reach, duration[0].clamp(max=1) * self.longest - elapsed


@dataclass(frozen=True)
class Demonstration:
    """One trial: the inputs at its start, and each step's levels and offsets of the commands."""

    trial: RecoveryTrial
    start: Tensor
    levels: Tensor
    offsets: Tensor


def add_recovery_policy(network: "Network", data: TrainingSet) -> None:
    """Give the network a policy for the commands, if any recovery is known to have worked."""
    settings, survey = data.settings, data.survey
    kept = [survey.channels[place] for place in survey.inputs.kept]
    demos = _demonstrations(network, data.sequences, [*map(kept.index, settings.commands)])
    if not any(demo.trial.worked and not demo.trial.unsafe for demo in demos):
        return
    recoveries = sorted({trial.recovery for trial in survey.trials})
    sizes = len(recoveries), len(settings.commands)
    network.shape = shape = replace(network.shape, recoveries=sizes[0], commands=sizes[1])
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed)
        network.mover = ActionChunkPolicy(shape.channels, shape.timing.features, *sizes)
    _train_policy(network.mover, demos, recoveries, settings)


@torch.no_grad()
def _demonstrations(
    network: "Network", sequences: Sequence[TrainingSequence], columns: list[int]
) -> list[Demonstration]:
    """The trials of known outcome whose commands were recorded throughout."""
    found = []
    for sequence in sequences:
        for trial in sequence.entry.trials:
            span = sequence.lead + sequence.time_ns.searchsorted([trial.start_ns, trial.end_ns])
            # The step before the start is the last that a robot had seen when it chose.
            first, stop = max(int(span[0]) - 1, 0), int(span[1])
            asked = sequence.values[0, first:stop, columns]
            if trial.worked is None or not 1 < len(asked) <= LONGEST_STEPS or asked.isnan().any():
                continue
            lead = min(first, network.shape.timing.context)
            inputs = network.inputs_of(*sequence.values[:, first - lead : stop])[lead:]
            levels = inputs[..., LEVEL].clone()
            found.append(Demonstration(trial, inputs[0].clone(), levels, asked - asked[0]))
    return found


def _train_policy(
    policy: ActionChunkPolicy, demos: list[Demonstration], names: list[str], settings: ModelSettings
) -> None:
    """Regress chunks of commands on the state, drawing trials by their weight under the method."""
    random, noise = np.random.default_rng(settings.seed), torch.Generator()
    noise.manual_seed(settings.seed)
    lengths = np.array([len(demo.offsets) for demo in demos])
    firsts = np.cumsum(lengths) - lengths
    starts = torch.stack([demo.start for demo in demos])
    levels = torch.cat([demo.levels for demo in demos])
    offsets = torch.cat([demo.offsets for demo in demos])
    numbers = torch.tensor([names.index(demo.trial.recovery) for demo in demos])
    policy.reach = offsets.abs().mean(0).clamp(min=torch.finfo(torch.float32).eps)
    policy.longest = torch.tensor(float(lengths.max()))
    odds = _weights([demo.trial for demo in demos], settings.motion) * np.sqrt(lengths)

    optimiser = torch.optim.AdamW(policy.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    for step in range(STEPS):
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * (1 - step / STEPS)
        drawn = random.choice(len(demos), BATCH, p=odds / odds.sum())
        elapsed = random.integers(lengths[drawn])
        ahead = np.minimum(elapsed[:, None] + np.arange(CHUNK_STEPS) + 1, lengths[drawn, None] - 1)
        now = levels[torch.tensor(firsts[drawn] + elapsed)]
        now = now + INPUT_NOISE * torch.randn(now.shape, generator=noise)
        trials, steps = torch.tensor(drawn), torch.tensor(elapsed).float()
        chunk, duration = policy(starts[trials], now, numbers[trials], steps)
        wanted = offsets[torch.tensor(firsts[drawn, None] + ahead)] / policy.reach
        mistimed = duration - torch.tensor(lengths[drawn]) / policy.longest
        optimiser.zero_grad()
        torch.autograd.backward((chunk - wanted).abs().mean() + mistimed.abs().mean())
        optimiser.step()


def _weights(trials: Sequence[RecoveryTrial], method: MotionMethod) -> Float64Array:
    """Imitation copies what worked. AWR weighs every trial by exp(advantage / temperature).

    A trial's advantage is its reward less the mean reward of all trials after the same cause.
    """
    rewards = np.array([float(bool(trial.worked)) - trial.unsafe for trial in trials])
    if method == "imitation":
        return np.asarray(rewards > 0, np.float64)
    after: defaultdict[str, list[float]] = defaultdict(list)
    for trial, reward in zip(trials, rewards.tolist(), strict=True):
        after[trial.cause].append(reward)
    advantages = rewards - [np.mean(after[trial.cause]) for trial in trials]
    return np.asarray(np.exp(advantages / TEMPERATURE))
