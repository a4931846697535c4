"""A trained model: it replays signals or a log, and is saved as weights beside JSON."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from regrasp.errors import RegraspError, UsageError, list_choices
from regrasp.models.card import Card
from regrasp.models.inputs import pieces, select
from regrasp.models.network.module import Network, NetworkOutput, Shape
from regrasp.models.recovery import choose_recovery
from regrasp.models.sight import footage_of, with_sight
from regrasp.profile.schema import Profile
from regrasp.records import Log, Signals
from regrasp.roles import Role
from regrasp_runtime.alarms import UNKNOWN, Alarm, AlarmFilter, Prediction, driving_channels

DESCRIPTION_FILE = "model.json"
WEIGHTS_FILE = "weights.safetensors"


class _Description(BaseModel):
    format: Literal[1] = 1
    profile: Profile
    channels: tuple[str, ...]
    causes: tuple[str, ...]
    cameras: dict[str, Role]
    shape: Shape
    card: Card


@dataclass(frozen=True)
class Model:
    """Notices a failure, names its cause and chooses a recovery."""

    profile: Profile
    channels: tuple[str, ...]
    causes: tuple[str, ...]
    cameras: dict[str, Role]
    card: Card
    network: Network

    @property
    def commands(self) -> tuple[str, ...]:
        """The channels that its motions give, if it learned any."""
        return self.profile.model.commands if self.network.mover else ()

    @property
    def recoveries(self) -> tuple[str, ...]:
        """The recoveries that it saw tried."""
        return tuple(sorted({record.recovery for record in self.card.recoveries}))

    def predict(self, log: Log) -> Prediction:
        """Replay a log as the robot would have received it."""
        from regrasp.align.grid import hold_signals

        signals = hold_signals(self.profile.assign_roles(log), self.profile)
        if not set(signals.channels) & set(self.channels):
            raise UsageError(
                f"{log.name} has none of the channels that the model reads "
                f"({list_choices('', self.channels)}). "
                f"It has: {list_choices('', signals.channels)}. "
                "Use a model that was trained on this robot's logs."
            )
        footage = {
            stream: footage_of(log.frames(stream), role)
            for stream, role in self.cameras.items()
            if log.frames and stream in log.streams
        }
        return self.replay(with_sight(signals, footage))

    @torch.no_grad()
    def replay(self, signals: Signals) -> Prediction:
        """Score each step from itself and those before it. Channels are matched by name."""
        network, timing = self.network, self.network.shape.timing
        annunciator = AlarmFilter(self.card.rate_hz, timing.aftermath)
        scores = np.empty(len(signals.time_ns), dtype=np.float32)
        alarms = []
        for piece in pieces(select(signals, self.channels), timing):
            opinion: NetworkOutput = network(*piece.values)
            scores[piece.start : piece.stop] = opinion.score[piece.lead :].numpy()
            above = np.flatnonzero(scores[piece.start : piece.stop] > self.card.threshold.score)
            rows, steps = above + piece.lead, above + piece.start
            causes, recognised = opinion.causes.numpy()[rows], opinion.recognised.numpy()[rows]
            for place, known in annunciator.hear(steps.tolist(), causes, recognised):
                row, step = rows[place], steps[place]
                cause = UNKNOWN if known is None else self.causes[known]
                parts = network.drivers(
                    opinion.inputs[row], opinion.surprise[row], opinion.evidence[row]
                )
                alarm = Alarm(
                    time_ns=int(signals.time_ns[step]),
                    score=float(scores[step]),
                    cause=cause,
                    recovery=choose_recovery(self.card.recoveries, cause),
                    channels=driving_channels(parts.numpy(), self.channels),
                )
                alarms.append(alarm)
        return Prediction(signals.time_ns, scores, tuple(alarms))

    def save(self, folder: Path) -> None:
        """Write the model into a folder."""
        description = _Description(
            profile=self.profile,
            channels=self.channels,
            causes=self.causes,
            cameras=self.cameras,
            shape=self.network.shape,
            card=self.card,
        )
        folder.mkdir(parents=True, exist_ok=True)
        weights = {name: each.contiguous() for name, each in self.network.state_dict().items()}
        save_file(weights, folder / WEIGHTS_FILE)
        (folder / DESCRIPTION_FILE).write_text(description.model_dump_json(indent=2), "utf-8")

    @classmethod
    def load(cls, folder: Path) -> "Model":
        """Read a saved model. Nothing in its files is run."""
        try:
            described = _Description.model_validate_json((folder / DESCRIPTION_FILE).read_bytes())
            network = Network(described.shape)
            network.load_state_dict(load_file(folder / WEIGHTS_FILE))
        except (OSError, ValidationError, SafetensorError, RuntimeError) as error:
            raise RegraspError(
                f"{folder} holds no model that this version of regrasp can read: {error}\n"
                "Train it again from its release, or use the version that saved it."
            ) from error
        names = described.channels, described.causes, described.cameras
        return cls(described.profile, *names, described.card, network)
