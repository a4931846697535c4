"""The recovery policy: it gives a recovery's commands, one action chunk at a time."""

import torch
from torch import Tensor, nn

from regrasp.models.families.network.features import LEVEL

CHUNK_STEPS = 20
HIDDEN_UNITS = 192
TIME_BUMPS = 24
HISTORY_GAIN = 0.125
"""Scales down the many history features, which would otherwise overfit to single trials."""


class ActionChunkPolicy(nn.Module):
    """Commands are offsets from those at the recovery's start, so that errors do not add up."""

    reach: Tensor
    """The usual size of each command's offset."""
    longest: Tensor
    """The steps of the longest recovery."""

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
        self.register_buffer("reach", torch.ones(commands))
        self.register_buffer("longest", torch.ones(()))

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
