"""A trained model: it replays signals or a log, and is saved as weights beside JSON."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from regrasp.errors import RegraspError, UsageError, list_choices
from regrasp.learn.alarms import Annunciator
from regrasp.learn.card import UNKNOWN, Card
from regrasp.learn.inputs import pieces, select
from regrasp.learn.network import LEARNED, Network, Shape
from regrasp.learn.recoveries import choose_recovery
from regrasp.profile.schema import Profile
from regrasp.records import Alarm, Log, Prediction, Signals

DESCRIPTION_FILE = "model.json"
WEIGHTS_FILE = "weights.safetensors"
MOST_DRIVERS = 3
LEAST_SHARE_OF_FIRST_DRIVER = 0.25


class _Description(BaseModel):
    format: Literal[1] = 1
    profile: Profile
    channels: tuple[str, ...]
    causes: tuple[str, ...]
    shape: Shape
    card: Card


@dataclass(frozen=True)
class Model:
    """Notices a failure, names its cause and chooses a recovery."""

    profile: Profile
    channels: tuple[str, ...]
    causes: tuple[str, ...]
    card: Card
    network: Network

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
        return self.replay(signals)

    @torch.no_grad()
    def replay(self, signals: Signals) -> Prediction:
        """Score each step from itself and those before it. Channels are matched by name."""
        network, timing = self.network, self.network.shape.timing
        annunciator = Annunciator(self.card.rate_hz, timing.horizons[-1] + timing.patience)
        scores = np.empty(len(signals.time_ns), dtype=np.float32)
        alarms = []
        for piece in pieces(select(signals, self.channels), timing):
            readings = network.read(*piece.values)
            evidence = network.evidence(readings.detectors.mean(0))
            scores[piece.start : piece.stop] = network.score(evidence)[piece.lead :].numpy()
            above = np.flatnonzero(scores[piece.start : piece.stop] > self.card.threshold.score)
            rows, steps = above + piece.lead, above + piece.start
            causes = readings.causes[:, rows].softmax(-1).mean(0).numpy()
            recognised = (readings.detectors[:, rows, LEARNED].mean(0) > 0).numpy()
            for place, known in annunciator.hear(steps.tolist(), causes, recognised):
                row, step = rows[place], steps[place]
                cause = UNKNOWN if known is None else self.causes[known]
                alarm = Alarm(
                    time_ns=int(signals.time_ns[step]),
                    score=float(scores[step]),
                    cause=cause,
                    recovery=choose_recovery(self.card.recoveries, cause),
                    channels=self._drivers(
                        readings.inputs[row], readings.surprise[row], evidence[row]
                    ),
                )
                alarms.append(alarm)
        return Prediction(signals.time_ns, scores, tuple(alarms))

    def save(self, folder: Path) -> None:
        """Write the model into a folder."""
        description = _Description(
            profile=self.profile,
            channels=self.channels,
            causes=self.causes,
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
        return cls(described.profile, described.channels, described.causes, described.card, network)

    def _drivers(self, inputs: Tensor, surprise: Tensor, evidence: Tensor) -> tuple[str, ...]:
        """The channels with most part in a step's score, each detector counted by its evidence."""
        with torch.enable_grad():
            probe = inputs.clone().requires_grad_()
            logit = self.network.classifier(probe[None])[..., 0].mean()
            (gradient,) = torch.autograd.grad(logit, probe)
        learned = (gradient * inputs).sum(-1).clamp(min=0)
        parts = torch.nn.functional.normalize(torch.column_stack([learned, surprise]), p=1, dim=0)
        shares, places = (parts @ evidence.softmax(0)).topk(min(MOST_DRIVERS, len(self.channels)))
        matters = shares >= LEAST_SHARE_OF_FIRST_DRIVER * shares[0]
        return tuple(self.channels[place] for place in places[matters])
