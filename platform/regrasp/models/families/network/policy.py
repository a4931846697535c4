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
from regrasp.core.records import group_by
from regrasp.models.families.network.features import LEVEL
from regrasp.models.families.network.motion_data import (
    EARLINESS,
    Demonstration,
    demonstrations,
    ending_inputs,
    origins,
    path_inputs,
)
from regrasp.models.family import TrainingSet
from regrasp.models.recovery import RecoveryTrial
from regrasp.profile.model import MotionMethod

if TYPE_CHECKING:
    from regrasp.models.families.network.module import Network

CHUNK_STEPS = 20
HIDDEN_UNITS = 192
TIME_BUMPS = 24
HISTORY_GAIN = 0.125
SILENT = -1e4
"""A unit's input at which it gives nothing, whatever the levels add."""
STEPS_PER_RECOVERY, MOST_STEPS, BATCH = 500, 2500, 96
LEARNING_RATES, WEIGHT_DECAY = (6e-3, 2e-2), 0.05
"""The rates are of the head, and of the first layer."""
INITIAL_WEIGHT = 0.3
START_NOISE, FEEDBACK_NOISE, LEAST_SPREAD = 0.05, 0.3, 0.1
OUTLIER_SHARE, OUTLIER_NOISE = 0.01, 10.0
"""Some inputs are made wild, so that a state unlike any trial's does not give a wild motion."""
FINEST_SHARE = 0.15
"""Errors count against a recovery's own offsets, or this share of the largest recovery's."""
NEAR_STEPS = 10
"""An error of the duration counts against the steps left and these, so most near the end."""
TEMPERATURE = 0.5
"""Of advantage-weighted regression, in units of reward: 1 for success, -1 for a safety breach."""


class ActionChunkPolicy(nn.Module):
    """Commands are offsets from those at the recovery's start, so that errors do not add up."""

    def __init__(self, channels: int, features: int, recoveries: int, commands: int) -> None:
        super().__init__()
        self.history = nn.Linear(channels * features, HIDDEN_UNITS)
        """Training leaves it at zero. Stored models may have weights here."""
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
        hidden = (self.bumps(elapsed)[:, None] @ self.timetable[recovery])[:, 0]
        hidden = hidden + self.history(start.flatten(1)) * HISTORY_GAIN
        return self.decode(hidden + self.levels(torch.cat([start[..., LEVEL], now], dim=1)))

    def bumps(self, elapsed: Tensor) -> Tensor:
        """Rows x `TIME_BUMPS`: the weights that interpolate the timetable."""
        place = (elapsed / self.longest).clamp(max=1)[:, None] * (TIME_BUMPS - 1)
        return (1 - (place - torch.arange(TIME_BUMPS)).abs()).clamp(min=0)

    def decode(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        answer = self.head(hidden)
        return torch.unflatten(answer[:, 1:], 1, (CHUNK_STEPS, -1)), answer[:, 0]

    def plan(
        self, start: Tensor, now: Tensor, recovery: Tensor, elapsed: Tensor, commands: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The next steps x commands of one recovery, and how many steps it has left."""
        offsets, duration = self(start[None], now[None, :, LEVEL], recovery[None], elapsed[None])
        return commands + offsets[0] * self.reach, duration[0].clamp(max=1) * self.longest - elapsed


def add_recovery_policy(network: "Network", data: TrainingSet) -> None:
    """Give the network a policy for the commands, if any recovery is known to have worked."""
    settings, survey = data.settings, data.survey
    kept = [survey.channels[place] for place in survey.inputs.kept]
    columns = [*map(kept.index, settings.commands)]
    demos = [*demonstrations(network, data.sequences, columns)]
    if not any(demo.is_good for demo in demos):
        return
    recoveries = sorted({trial.recovery for trial in survey.trials})
    sizes = len(recoveries), len(settings.commands)
    network.shape = shape = replace(network.shape, recoveries=sizes[0], commands=sizes[1])
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed)
        network.mover = ActionChunkPolicy(shape.channels, shape.timing.features, *sizes)
        train_policy(network.mover, demos, recoveries, columns, settings.motion)


def train_policy(
    policy: ActionChunkPolicy,
    demos: list[Demonstration],
    names: list[str],
    columns: list[int],
    method: MotionMethod,
) -> None:
    """Regress chunks of commands on the state, drawing trials by their weight under the method.

    Each recovery has first-layer units of its own, which read only the inputs chosen for it.
    """
    weights = _weights([demo.trial for demo in demos], method)
    weighed = [(demo, weight) for demo, weight in zip(demos, weights, strict=True) if weight]
    weighed.sort(key=lambda pair: names.index(pair[0].trial.recovery))
    rows = _Rows.of([demo for demo, _ in weighed], names, columns)
    odds = torch.tensor([weight for _, weight in weighed]) * rows.lengths.sqrt()
    policy.reach = rows.usual_offsets.amax(0).clamp(min=torch.finfo(torch.float32).eps)
    policy.longest = rows.lengths.max().float()
    tolerance = rows.usual_offsets.maximum(FINEST_SHARE * policy.reach)
    units_of = torch.arange(HIDDEN_UNITS) % len(names) == torch.arange(len(names))[:, None]
    reading = nn.Parameter(INITIAL_WEIGHT * torch.randn(len(rows.inputs), HIDDEN_UNITS))

    groups = [{"params": [*policy.head.parameters()]}, {"params": [reading, policy.timetable]}]
    optimiser = torch.optim.AdamW(groups, weight_decay=WEIGHT_DECAY, fused=True)
    steps = min(STEPS_PER_RECOVERY * len(set(rows.recoveries.tolist())), MOST_STEPS)
    for step in range(steps):
        for group, rate in zip(optimiser.param_groups, LEARNING_RATES, strict=True):
            group["lr"] = rate * (1 - step / steps)
        trials = odds.multinomial(BATCH, replacement=True)
        recoveries, lengths = rows.recoveries[trials], rows.lengths[trials]
        elapsed, state, wanted = rows.draw(trials)
        bumps = torch.eye(len(names))[recoveries, :, None] * policy.bumps(elapsed)[:, None]
        hidden = bumps.flatten(1) @ policy.timetable.flatten(0, 1) + state @ reading
        chunk, duration = policy.decode(hidden * units_of[recoveries])
        astray = (chunk * policy.reach - wanted).abs() / tolerance[recoveries, None]
        mistimed = (duration * policy.longest - lengths).abs() / (lengths - elapsed + NEAR_STEPS)
        optimiser.zero_grad()
        torch.autograd.backward(astray.mean() + mistimed.mean())
        optimiser.step()
    _store_first_layer(policy, rows, reading, units_of)


@dataclass(frozen=True)
class _Rows:
    """Demonstrations as tensors. All of their steps lie end to end."""

    recoveries: Tensor
    lengths: Tensor
    start_levels: Tensor
    origins: Tensor
    levels: Tensor
    commands: Tensor
    progress: Tensor
    inputs: Tensor
    """Those that any recovery reads, as places among the levels at the start and then now."""
    centres: Tensor
    gains: Tensor
    """Recoveries x those inputs: what standardises them, or 0 if the recovery does not read one."""
    usual_offsets: Tensor

    @classmethod
    def of(cls, demos: list[Demonstration], names: list[str], columns: list[int]) -> "_Rows":
        """The demonstrations are in the order of the recoveries' names."""
        channels, commands = demos[0].levels.shape[1], demos[0].commands.shape[1]
        centres, gains = torch.zeros(2, len(names), 2 * channels)
        usual_offsets, all_origins = torch.zeros(len(names), commands), []
        for name, own in group_by(demos, lambda demo: demo.trial.recovery).items():
            number, typical = names.index(name), [demo for demo in own if demo.is_good] or own
            starts = torch.cat([demo.start_levels for demo in typical])
            levels = torch.cat([demo.levels for demo in typical])
            read = [*path_inputs(own, columns), *(channels + place for place in ending_inputs(own))]
            centres[number] = torch.cat([starts.mean(0), levels.mean(0)])
            spreads = torch.cat([starts.std(0), levels.std(0)]).clamp(min=LEAST_SPREAD)
            gains[number, read] = 1 / spreads[read]
            offsets = torch.cat([demo.commands - demo.commands[0] for demo in typical])
            usual_offsets[number] = offsets.abs().mean(0)
            all_origins.append(origins(own))
        inputs = gains.any(0).nonzero()[:, 0]
        return cls(
            recoveries=torch.tensor([names.index(demo.trial.recovery) for demo in demos]),
            lengths=torch.tensor([len(demo.commands) for demo in demos]),
            start_levels=torch.stack([demo.start_levels for demo in demos]),
            origins=torch.cat(all_origins),
            levels=torch.cat([demo.levels for demo in demos]),
            commands=torch.cat([demo.commands for demo in demos]),
            progress=torch.cat([demo.progress for demo in demos]),
            inputs=inputs,
            centres=centres[:, inputs],
            gains=gains[:, inputs],
            usual_offsets=usual_offsets,
        )

    def draw(self, trials: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For some step and start of each trial: the steps elapsed, noisy inputs, and the chunk."""
        lengths, recoveries = self.lengths[trials], self.recoveries[trials]
        firsts = (self.lengths.cumsum(0) - self.lengths)[trials]
        elapsed = (torch.rand(len(trials)) * lengths).long()
        start = torch.randint(len(EARLINESS), trials.shape)
        ahead = (elapsed[:, None] + torch.arange(CHUNK_STEPS) + 1).minimum(lengths[:, None] - 1)
        ahead += firsts[:, None]
        # The path from an earlier start is the recorded one, stretched to reach the same goal.
        recorded, earlier = self.origins[trials, 0, None], self.origins[trials, start, None]
        origin = recorded.lerp(earlier, self.progress[ahead])
        levels = torch.cat([self.start_levels[trials, start], self.levels[firsts + elapsed]], 1)
        state = (levels[:, self.inputs] - self.centres[recoveries]) * self.gains[recoveries]
        noise = torch.where(self.inputs < self.levels.shape[1], START_NOISE, FEEDBACK_NOISE)
        noise = noise.where(torch.rand(state.shape) > OUTLIER_SHARE, OUTLIER_NOISE)
        state += noise * torch.randn(state.shape) * self.gains[recoveries].sign()
        return elapsed, state, self.commands[ahead] - origin


@torch.no_grad()
def _store_first_layer(
    policy: ActionChunkPolicy, rows: _Rows, reading: Tensor, units_of: Tensor
) -> None:
    """Fold the standardisation into the weights, and silence each recovery's foreign units."""
    for weights in (*policy.history.parameters(), *policy.levels.parameters()):
        weights.zero_()
    owners = units_of.int().argmax(0)
    scaled = reading.T * rows.gains[owners]
    policy.levels.weight[:, rows.inputs] = scaled
    policy.levels.bias.copy_(-(scaled * rows.centres[owners]).sum(1))
    policy.timetable.masked_fill_(~units_of[:, None], SILENT)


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
