"""Train a model on a release's episodes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from regrasp.core.arrays import Float32Array
from regrasp.core.records import Example
from regrasp.models.comparison import compare
from regrasp.models.describing import alarm_timing, write_card
from regrasp.models.envelope import extremes_of, fit_envelope
from regrasp.models.examples import HISTORY_STEPS, ReleaseExamples
from regrasp.models.family import LossLog, TrainingSet
from regrasp.models.model import Model
from regrasp.models.needs import Needs, figures_of, fit_needs
from regrasp.models.stretches import Stretch, read_stretches
from regrasp.models.survey import SurveyedEpisode, TrainingSurvey, choose_entries, take_survey
from regrasp.models.threshold import calibrate
from regrasp.profile.model import ModelSettings
from regrasp.profile.schema import Profile

MOST_ENTRIES, MOST_STEPS, MOST_VALUES = 2500, 400_000, 60_000_000
"""What the families that train in one process hold in memory. Values are steps times inputs."""
CONTEXTS_OF_HISTORY = 5


@dataclass(frozen=True)
class Sampled:
    """As much of a release as is held in memory, and what was measured of its channels."""

    stretches: list[Stretch]
    extremes: Float32Array
    needs: Needs

    @classmethod
    def of(
        cls, examples: Sequence[Example], survey: TrainingSurvey, settings: ModelSettings
    ) -> "Sampled":
        most_steps = min(MOST_STEPS, MOST_VALUES // len(survey.inputs.sources))
        entries = choose_entries(
            survey, MOST_ENTRIES, most_steps, np.random.default_rng(settings.seed)
        )
        history = min(CONTEXTS_OF_HISTORY << survey.octaves, HISTORY_STEPS)
        stretches, extremes, figures = [], [], []
        for stretch, signals in read_stretches(
            examples, entries, survey.channels, survey.inputs, history
        ):
            stretches.append(stretch)
            extremes.append(extremes_of(stretch, signals, survey.inputs))
            figures.append(figures_of(signals))
        rates = examples.stream_rates() if isinstance(examples, ReleaseExamples) else {}
        steps = [entry.steps for entry in entries]
        needs = fit_needs(survey.channels, np.array(figures), steps, survey.rate_hz, rates)
        return cls(stretches, np.array(extremes), needs)

    @property
    def entries(self) -> list[SurveyedEpisode]:
        return [stretch.entry for stretch in self.stretches]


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
    sampled = Sampled.of(examples, survey, settings)
    choice = compare(
        TrainingSet(
            examples,
            survey,
            sampled.stretches,
            settings,
            open_log() if open_log else ignore_loss,
            checkpoints,
        )
    )
    rate = settings.false_alarm_rate
    blend, threshold = calibrate(choice.blend, choice.pooled, choice.cases, rate, survey.rate_hz)
    memory = choice.detector.memory + blend.memory
    return Model(
        profile=profile,
        channels=survey.channels,
        causes=survey.causes,
        cameras=dict(examples.cameras) if isinstance(examples, ReleaseExamples) else {},
        commands=settings.commands if choice.detector.motion else (),
        card=write_card(
            survey, sampled.entries, choice.cases, threshold, settings, memory, choice.table
        ),
        needs=sampled.needs,
        inputs=survey.inputs,
        blend=blend,
        envelope=fit_envelope(survey.channels, sampled.extremes, sampled.stretches),
        alarm_timing=alarm_timing(survey),
        detector=choice.detector,
    )
