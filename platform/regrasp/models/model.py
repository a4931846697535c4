"""A trained model: it replays signals or a log, and is saved as a folder."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import TypeAdapter
from safetensors import SafetensorError

from regrasp.align.channels import held_values
from regrasp.align.examples import wide_rows
from regrasp.align.grid import hold_signals
from regrasp.core.arrays import BoolArray, Float32Array
from regrasp.core.errors import RegraspError, UsageError, name_some
from regrasp.core.records import Finding, Log, Signals
from regrasp.core.roles import Role
from regrasp.core.signals import has_news, select
from regrasp.embed.channels import CameraSeries, with_series
from regrasp.models.cameras import Vision, cell_series
from regrasp.models.card import Card
from regrasp.models.input_requirements import ChannelRequirement, InputRequirements
from regrasp.models.interface import Detector, DetectorOutput, Prediction
from regrasp.models.recovery import RecoveryTable
from regrasp.privacy.screen import reduce_streams
from regrasp.profile.schema import Profile
from regrasp.releases.as_stored import converted_among
from regrasp.storage.embeddings import Embeddings
from regrasp_runtime.alarms import Alarm, AlarmFilter, AlarmTiming, cause_named, driving_channels
from regrasp_runtime.blend import Blend, Term
from regrasp_runtime.envelope import Envelope, jumps_of, raised, still_counts
from regrasp_runtime.inputs import InputMap
from regrasp_runtime.saliency import driving_regions
from regrasp_runtime.situation import SITUATION_GRAPH, Situations, first_choice

DESCRIPTION_FILE = "model.json"
FORMAT = 7
LAST_FORMAT_AS_STORED = 3
"""Models up to this format learned from logs as `as_stored` under [logs] gives them."""
StoredEmbeddings = Callable[[str], Embeddings | None]
"""What the lake holds of one camera of a log."""


@dataclass(frozen=True)
class ModelDescription:
    """All of a model but its detector. It is stored as JSON."""

    profile: Profile
    channels: tuple[str, ...]
    causes: tuple[str, ...]
    cameras: dict[str, Role]
    """Those whose cell means it reads."""
    commands: tuple[str, ...]
    """The channels that its motions give, if it learned any."""
    card: Card
    needs: InputRequirements
    inputs: InputMap
    blend: Blend
    envelope: Envelope | None
    alarm_timing: AlarmTiming


_DESCRIPTION = TypeAdapter(ModelDescription)


@dataclass(frozen=True)
class Model(ModelDescription):
    """Notices a failure, names its cause and chooses a recovery.

    Channels become inputs, the detector scores those, and the blend makes one score of its scores.
    `regrasp_runtime.Runtime` does the same on the robot, one step at a time.
    """

    detector: Detector
    vision: Vision | None = None
    """How it reads the embeddings of cameras, if it does."""
    situations: Situations | None = None
    """How the robot's state changes the merits of its recoveries, if it does."""

    @property
    def recoveries(self) -> RecoveryTable:
        return RecoveryTable(self.card.recoveries, self.card.stated_recoveries)

    def predict(self, log: Log, stored: StoredEmbeddings | None = None) -> Prediction:
        """Replay a log as the robot would have received it, and say where the model was blind.

        Its frames are embedded, unless `stored` has that done. Raises RegraspError, with the cause,
        if the log is not one that the model can score.
        """
        log, signals = self._held(log, stored)
        blind = self.needs.check(log.name, signals, {name: log.times(name) for name in log.streams})
        return replace(self.replay(signals), blind=blind)

    def signals(self, log: Log) -> pa.Table:
        """The wide table that it reads of a log, with its cameras' channels, for the pyfunc."""
        return wide_rows(log.name, select(self._held(log, None)[1], self.channels))

    def require_unconverted(self, name: str, findings: Iterable[Finding]) -> None:
        """Refuse a log that was read without `as_stored`, if that changed the model's inputs."""
        if self.profile.logs.as_stored and (converted := converted_among(self.channels, findings)):
            raise UsageError(
                f"{name} cannot be scored: the model learned {name_some(converted)} as stored, and "
                "here they are converted as the file states. Train the model again, or read the "
                "log with as_stored = true under [logs], as `regrasp predict` does."
            )

    def replay(self, signals: Signals) -> Prediction:
        """Score each step from itself and those before it. Channels are matched by name."""
        signals, threshold = select(signals, self.channels), self.card.threshold.score
        held = held_values(signals, self.inputs)
        excess, is_unheard_of = self._excess(signals, held)
        scores, alarms = np.empty(len(signals.time_ns), np.float32), []
        alarm_filter = AlarmFilter(self.alarm_timing, len(self.causes))
        components = self.vision.encoder.components if self.vision else {}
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
                cause = cause_named(known, self.causes)
                time_ns, score = int(signals.time_ns[step]), float(scores[step])
                drivers = driving_channels(parts, self.channels)
                recovery = self._first_choice(cause, held[:, : step + 1])
                regions = driving_regions(parts, self.channels, drivers, components)
                alarms.append(Alarm(time_ns, score, cause, recovery, drivers, regions))
        return Prediction(signals.time_ns, scores, tuple(alarms))

    def save(self, folder: Path) -> None:
        """Write `model.json`, which is stamped with its format, and the detector's files."""
        stored = {"format": FORMAT} | json.loads(_DESCRIPTION.dump_json(self))
        folder.mkdir(parents=True, exist_ok=True)
        self.detector.save(folder)
        if self.vision:
            self.vision.save(folder)
        if self.situations:
            stored["situation_windows"] = self.situations.windows
            (folder / SITUATION_GRAPH).write_bytes(self.situations.graph)
        (folder / DESCRIPTION_FILE).write_text(json.dumps(stored, indent=2), "utf-8")

    @staticmethod
    def load(folder: Path) -> "Model":
        """Read a saved model. Only that of a user's own class runs any code from its files."""
        try:
            stored, detector = json.loads((folder / DESCRIPTION_FILE).read_bytes()), None
            if stored["format"] > FORMAT:
                way_out = "Upgrade regrasp to open it."
                raise RegraspError(f"{folder}: written by a newer regrasp. {way_out}")
            if stored["format"] == 1:
                stored, detector = _from_format_1(stored, folder)
            if stored["format"] <= LAST_FORMAT_AS_STORED:
                stored["profile"].setdefault("logs", {})["as_stored"] = True
            described = _DESCRIPTION.validate_python(stored)
            use, weights_folder = described.card.backbone, described.profile.embed.weights
            situations = None
            if windows := stored.get("situation_windows"):
                situations = Situations((folder / SITUATION_GRAPH).read_bytes(), windows)
            return Model(
                **vars(described),
                detector=detector or _detector(folder, described.card),
                vision=Vision.load(folder, use, weights_folder) if use else None,
                situations=situations,
            )
        except (OSError, ValueError, KeyError, SafetensorError, RuntimeError) as error:
            raise RegraspError(
                f"{folder} holds no model that this version of regrasp can read: {error}\n"
                "Train it again from its release, or use the version that saved it."
            ) from error

    def _first_choice(self, cause: str, held: Float32Array) -> str | None:
        """The recovery that it would begin for a cause at the last of some steps."""
        table = self.recoveries
        if not self.situations or cause not in self.causes:
            return table.choose(cause)
        levels = self.inputs.apply(held[:, -self.situations.memory :])[0]
        merits = self.situations.merits(np.array(table.merits(self.causes), np.float32), levels)
        return first_choice(merits[self.causes.index(cause)], table.names)

    def _held(self, log: Log, stored: StoredEmbeddings | None) -> tuple[Log, Signals]:
        """The log as the model read those of its training, and its signals with the cameras'."""
        if self.profile.logs.as_stored and log.as_stored:
            if log.as_stored.in_place_of is log.streams:
                log = log.as_stored.read()
            else:
                self.require_unconverted(log.name, log.warnings)
        log = reduce_streams(log, self.profile)
        signals = hold_signals(self.profile.assign_roles(log), self.profile, learned=self.channels)
        signals = with_series(signals, list(self._camera_series(log, stored)))
        return log, self.needs.with_matching_case(signals)

    def _camera_series(self, log: Log, stored: StoredEmbeddings | None) -> Iterator[CameraSeries]:
        if log.frames is None:
            return
        for stream in filter(log.streams.__contains__, self.cameras):
            yield cell_series(stream, log.frames(stream), self.cameras[stream])
        if self.vision:
            for stream in filter(log.streams.__contains__, self.vision.cameras):
                embeddings = stored(stream) if stored else None
                yield self.vision.series(stream, embeddings, partial(log.frames, stream))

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


def stored_card(folder: Path) -> Card:
    """A saved model's card, without loading its detector."""
    return Card.model_validate(json.loads((folder / DESCRIPTION_FILE).read_bytes())["card"])


def _detector(folder: Path, card: Card) -> Detector:
    if card.source:
        from regrasp.models.custom import CustomDetector

        return CustomDetector.load(folder, card.source)
    from regrasp.models.ensemble import Ensemble

    return Ensemble.load(folder)


def _from_format_1(stored: dict[str, Any], folder: Path) -> tuple[dict[str, Any], Detector]:
    """Such a model is the family `network` alone, with the scale of its score among its weights."""
    from safetensors.torch import load_file

    from regrasp.models.ensemble import WEIGHTS_FILE, Ensemble
    from regrasp.models.families.network.family import NetworkScorer

    weights, card = load_file(folder / WEIGHTS_FILE), stored["card"]
    slope, intercept = (weights.pop(name).item() for name in ("slope", "intercept"))
    described = {"shape": stored["shape"], "is_supervised": card["supervised"]}
    scorer, rate_hz = NetworkScorer.restore(described | weights), card["rate_hz"]
    shape = scorer.network.shape
    timing = AlarmTiming(max(2 * rate_hz, 4), 0.15 * rate_hz, 0.5 * rate_hz, shape.timing.aftermath)
    added = {
        "commands": stored["profile"]["model"]["commands"] if shape.commands else (),
        "needs": InputRequirements(dict.fromkeys(stored["channels"], ChannelRequirement())),
        "inputs": InputMap(tuple(range(shape.channels))),
        "blend": Blend((Term(),), slope=slope, intercept=intercept),
        "envelope": None,
        "alarm_timing": timing,
    }
    return stored | added, Ensemble(("network",), (scorer,), None, cause_classifiers=(0,))
