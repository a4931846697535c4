"""Train a model on a release's episodes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from regrasp.core.arrays import Float32Array
from regrasp.core.records import Example
from regrasp.models.calibration import calibrate
from regrasp.models.card_writer import alarm_timing, write_card
from regrasp.models.comparison import compare_families
from regrasp.models.envelope import extremes_of, fit_envelope
from regrasp.models.examples import HISTORY_STEPS, ReleaseExamples
from regrasp.models.family import LossLog, TrainingSet
from regrasp.models.input_requirements import (
    InputRequirements,
    measure_requirements,
    summarise_channels,
)
from regrasp.models.model import Model
from regrasp.models.sequences import TrainingSequence, load_sequences
from regrasp.models.survey import SurveyedEpisode, TrainingSurvey, choose_entries, take_survey
from regrasp.profile.model import ModelSettings
from regrasp.profile.schema import Profile

MOST_ENTRIES, MOST_STEPS, MOST_VALUES = 2500, 400_000, 60_000_000
"""What the families that train in one process hold in memory. Values are steps times inputs."""
CONTEXTS_OF_HISTORY = 5


@dataclass(frozen=True)
class LoadedSequences:
    """The part of a release that is held in memory, and the statistics of its channels."""

    sequences: list[TrainingSequence]
    extremes: Float32Array
    needs: InputRequirements

    @classmethod
    def of(
        cls, examples: Sequence[Example], survey: TrainingSurvey, settings: ModelSettings
    ) -> "LoadedSequences":
        most_steps = min(MOST_STEPS, MOST_VALUES // len(survey.inputs.sources))
        entries = choose_entries(
            survey, MOST_ENTRIES, most_steps, np.random.default_rng(settings.seed)
        )
        history = min(CONTEXTS_OF_HISTORY << survey.octaves, HISTORY_STEPS)
        sequences, extremes, summaries = [], [], []
        for sequence, signals in load_sequences(
            examples, entries, survey.channels, survey.inputs, history
        ):
            sequences.append(sequence)
            extremes.append(extremes_of(sequence, signals, survey.inputs))
            summaries.append(summarise_channels(signals))
        rates = examples.stream_rates() if isinstance(examples, ReleaseExamples) else {}
        steps = [entry.steps for entry in entries]
        needs = measure_requirements(
            survey.channels, np.array(summaries), steps, survey.rate_hz, rates
        )
        return cls(sequences, np.array(extremes), needs)

    @property
    def entries(self) -> list[SurveyedEpisode]:
        return [sequence.entry for sequence in self.sequences]


def ignore_loss(family: str, step: int, loss: float) -> None:
    """A `LossLog` that keeps nothing."""


def train_model(
    examples: Sequence[Example],
    profile: Profile,
    open_log: Callable[[], LossLog] | None = None,
    checkpoints: Path | None = None,
) -> Model:
    """Compare the built-in families, and keep the best. The same seed gives the same model.

    `open_log` is called once the episodes are known to support a model. If they do not, this
    raises TooLittleDataError with the reason.
    """
    settings = profile.model
    survey = take_survey(examples, settings)
    loaded = LoadedSequences.of(examples, survey, settings)
    selected = compare_families(
        TrainingSet(
            examples,
            survey,
            loaded.sequences,
            settings,
            open_log() if open_log else ignore_loss,
            checkpoints,
        )
    )
    rate = settings.false_alarm_rate
    blend, threshold = calibrate(
        selected.blend, selected.pooled, selected.cases, rate, survey.rate_hz
    )
    memory = selected.detector.memory + blend.memory
    return Model(
        profile=profile,
        channels=survey.channels,
        causes=survey.causes,
        cameras=dict(examples.cameras) if isinstance(examples, ReleaseExamples) else {},
        commands=settings.commands if selected.detector.motion else (),
        card=write_card(
            survey, loaded.entries, selected.cases, threshold, settings, memory, selected.table
        ),
        needs=loaded.needs,
        inputs=survey.inputs,
        blend=blend,
        envelope=fit_envelope(survey.channels, loaded.extremes, loaded.sequences),
        alarm_timing=alarm_timing(survey),
        detector=selected.detector,
    )
