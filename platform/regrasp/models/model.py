"""A trained model: it replays signals or a log, and is saved as a folder."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from regrasp.align.channels import held_values
from regrasp.align.grid import hold_signals
from regrasp.core.arrays import BoolArray, Float32Array
from regrasp.core.records import Log, Signals
from regrasp.core.roles import Role
from regrasp.core.signals import has_news, select
from regrasp.models.camera_features import camera_features, with_camera_features
from regrasp.models.card import Card
from regrasp.models.input_requirements import InputRequirements
from regrasp.models.interface import Detector, DetectorOutput, Prediction
from regrasp.models.recovery import RecoveryTable
from regrasp.privacy.screen import reduce_streams
from regrasp.profile.schema import Profile
from regrasp_runtime.alarms import UNKNOWN, Alarm, AlarmFilter, AlarmTiming, driving_channels
from regrasp_runtime.blend import Blend
from regrasp_runtime.envelope import Envelope, jumps_of, raised, still_counts
from regrasp_runtime.inputs import InputMap


@dataclass(frozen=True)
class ModelDescription:
    """All of a model but its detector. It is stored as JSON."""

    profile: Profile
    channels: tuple[str, ...]
    causes: tuple[str, ...]
    cameras: dict[str, Role]
    commands: tuple[str, ...]
    """The channels that its motions give, if it learned any."""
    card: Card
    needs: InputRequirements
    inputs: InputMap
    blend: Blend
    envelope: Envelope | None
    alarm_timing: AlarmTiming


@dataclass(frozen=True)
class Model(ModelDescription):
    """Notices a failure, names its cause and chooses a recovery.

    Channels become inputs, the detector scores those, and the blend makes one score of its scores.
    `regrasp_runtime.Runtime` does the same on the robot, one step at a time.
    """

    detector: Detector

    @property
    def recoveries(self) -> RecoveryTable:
        return RecoveryTable(self.card.recoveries, self.card.stated_recoveries)

    def predict(self, log: Log) -> Prediction:
        """Replay a log as the robot would have received it, and say where the model was blind.

        Raises RegraspError, with the cause, if the log is not one that the model can score.
        """
        log = reduce_streams(log, self.profile)
        signals = hold_signals(self.profile.assign_roles(log), self.profile)
        by_camera = {
            stream: camera_features(log.frames(stream), role)
            for stream, role in self.cameras.items()
            if log.frames and stream in log.streams
        }
        signals = self.needs.with_matching_case(with_camera_features(signals, by_camera))
        blind = self.needs.check(log.name, signals, {name: log.times(name) for name in log.streams})
        return replace(self.replay(signals), blind=blind)

    def replay(self, signals: Signals) -> Prediction:
        """Score each step from itself and those before it. Channels are matched by name."""
        signals, threshold = select(signals, self.channels), self.card.threshold.score
        held = held_values(signals, self.inputs)
        excess, is_unheard_of = self._excess(signals, held)
        scores, alarms = np.empty(len(signals.time_ns), np.float32), []
        alarm_filter = AlarmFilter(self.alarm_timing)
        for steps, output, evidence in self._chunks(signals, held):
            blended = self.blend.score(self.blend.pool(evidence))
            scores[steps] = raised(blended, np.fmax.reduce(excess[steps], axis=1), threshold)
            is_only_excess = (blended <= threshold) | is_unheard_of[steps]
            above = np.flatnonzero(scores[steps] > threshold)
            named = output.causes[above], (output.recognised & ~is_only_excess)[above]
            for place, known in alarm_filter.alarms((above + steps.start).tolist(), *named):
                row, step = int(above[place]), int(above[place]) + steps.start
                parts = excess[step]
                if not is_only_excess[row]:
                    by_input = self.blend.shares(evidence[row]) @ output.drivers(row)
                    parts = self.inputs.attribute(by_input, held[0, step])
                cause = UNKNOWN if known is None else self.causes[known]
                alarm = Alarm(
                    time_ns=int(signals.time_ns[step]),
                    score=float(scores[step]),
                    cause=cause,
                    recovery=self.recoveries.choose(cause),
                    channels=driving_channels(parts, self.channels),
                )
                alarms.append(alarm)
        return Prediction(signals.time_ns, scores, tuple(alarms))

    def save(self, folder: Path) -> None:
        """Write the model into a folder."""
        from regrasp.models.storage import save_model

        save_model(self, folder)

    @staticmethod
    def load(folder: Path) -> "Model":
        """Read a saved model. Only that of a user's own class runs any code from its files."""
        from regrasp.models.storage import load_model

        return load_model(folder)

    def _excess(self, signals: Signals, held: Float32Array) -> tuple[Float32Array, BoolArray]:
        if self.envelope is None:
            return np.zeros_like(held[0]), np.zeros(held.shape[1], np.bool_)
        jumps = jumps_of(held, np.vstack([held[0, :1] * np.nan, held[0, :-1]]))
        return self.envelope.excess(held, jumps, still_counts(jumps, has_news(signals)))

    def _chunks(
        self, signals: Signals, held: Float32Array
    ) -> Iterator[tuple[slice, DetectorOutput, Float32Array]]:
        """The detector's outputs, each with its steps and their evidence."""
        if not len(signals.time_ns):
            return
        start, recent = 0, np.empty((0, len(self.blend.terms)), np.float32)
        for output in self.detector.read(signals, self.inputs.apply(held)):
            steps = len(output.scores)
            recent = np.vstack([recent[-self.blend.memory :], output.scores])
            yield slice(start, start + steps), output, self.blend.evidence(recent)[-steps:]
            start += steps
