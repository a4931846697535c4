"""Train a user's own class by the protocol of the built-in families."""

import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import torch

from regrasp.core.arrays import Float32Array
from regrasp.core.errors import TooLittleDataError, UsageError
from regrasp.core.signals import with_history
from regrasp.engine.plugins import Plugin
from regrasp.models.calibration import calibrate
from regrasp.models.card import ComparedModel, ModelSource
from regrasp.models.comparison import lasting_segments
from regrasp.models.custom import CustomDetector, predictions_of
from regrasp.models.custom_dataset import TrainingDataset
from regrasp.models.custom_network import NetworkModel
from regrasp.models.examples import ReleaseExamples, as_on_the_robot
from regrasp.models.family import LossLog
from regrasp.models.model import Model
from regrasp.models.plugins import is_model_class
from regrasp.models.segments import LabelInterpretation
from regrasp.models.selection import ModelSelector
from regrasp.models.survey import SurveyedEpisode, TrainingSurvey, assign_folds, take_survey
from regrasp.models.training import alarm_timing, load_training_set, write_card
from regrasp.profile.schema import Profile
from regrasp.storage.release import Release
from regrasp_runtime.blend import Blend
from regrasp_runtime.inputs import InputMap

FOLDS = 4
EPISODES_CHECKED = 4


def train_custom(
    plugin: Plugin,
    release: Release,
    examples: ReleaseExamples,
    profile: Profile,
    open_log: Callable[[], LossLog] | None = None,
    checkpoints: Path | None = None,
) -> Model:
    """Fit it once without each fold, to set the threshold, and then on all of the examples."""
    settings, own_class = profile.model, plugin.load()
    if not is_model_class(own_class):
        raise UsageError(
            f"{plugin.reference} is no model. That is a class with `fit(data)` and "
            "`score(signals)`, or with `network(features, outputs)`."
        )
    examples = examples.seen_with({}, None).with_fitted_vision(profile.embed.weights)
    channels = examples.channels
    survey = _with_whole_episodes_in_folds(take_survey(examples, settings))
    data, needs, _ = load_training_set(examples, survey, settings, open_log, checkpoints)
    interpretation = LabelInterpretation(lasting_segments(data))

    def fitted_without(fold: int | None) -> Any:
        seen = (entry.episode.episode_id for entry in survey.entries if entry.fold != fold)
        # A user's code is likely to draw from the global generators.
        for seed in random.seed, np.random.seed, torch.manual_seed:
            seed(settings.seed)
        with plugin.running("fit()"):
            model = own_class()
            model.fit(TrainingDataset(as_on_the_robot(release).only(seen), examples))
        return model

    model_without: Callable[[int | None], Any] = fitted_without
    if hasattr(own_class, "network"):
        with plugin.running("training network()"):
            model_without = NetworkModel.trained(plugin, data, interpretation, channels).without

    answers: dict[int, Float32Array] = {}
    entries = [sequence.entry for sequence in data.sequences]
    for fold in sorted({entry.fold for entry in entries}):
        model = model_without(fold)
        held_out = {place: entry for place, entry in enumerate(entries) if entry.fold == fold}
        for index, own in groupby(held_out.items(), key=lambda pair: pair[1].index):
            signals, lead = with_history(examples[index], _memory_of(model, survey))
            table = predictions_of(plugin, model, signals, survey.causes)[lead:]
            answers |= {place: table[entry.start : entry.stop] for place, entry in own}
        if not fold:
            _check(CustomDetector.of(plugin, model, survey.causes), examples, held_out.values())
    model = model_without(None)
    detector = CustomDetector.of(plugin, model, survey.causes)
    _check(detector, examples, survey.episodes)

    selector = ModelSelector(data, interpretation)
    cases = selector.cases
    joined = cases.joined([answers[place] for place in sorted(answers)])
    if not np.isfinite(joined[:, 0]).any():
        raise UsageError(f"{plugin.reference}: score() gave nothing but NaN.")
    causes = survey.causes * (joined.shape[1] > 1)
    term, evidence = selector.term(joined[:, 0])
    blend, threshold = calibrate(Blend((term,)), evidence, cases, selector.rate, survey.rate_hz)
    row = ComparedModel(
        name=plugin.reference,
        smoothing_s=0,
        weight=1,
        names_causes=bool(causes),
        named=selector.cause_accuracy(joined[:, 1:]) if causes else None,
        **vars(selector.metrics(evidence)) if selector.can_compare else {},
    )
    card = write_card(selector, threshold, _memory_of(model, survey), [row])
    source = ModelSource(reference=plugin.reference, sha256=plugin.sha256)
    recoveries = _stated_recoveries(plugin, model, causes)
    own_facts = {"source": source, "stated_recoveries": recoveries, "unused_channels": ()}
    return Model(
        profile=profile,
        channels=channels,
        causes=causes,
        cameras={},
        commands=(),
        card=card.model_copy(update=own_facts),
        needs=needs,
        inputs=InputMap(tuple(range(len(channels)))),
        blend=blend,
        envelope=None,
        alarm_timing=alarm_timing(survey),
        detector=detector,
        vision=examples.vision,
    )


def _with_whole_episodes_in_folds(survey: TrainingSurvey) -> TrainingSurvey:
    """Reassign the folds by episode, since a user's `fit` is given only whole episodes."""
    fold_of = {entry.index: entry.fold for entry in assign_folds(survey.episodes, FOLDS)}
    if len(set(fold_of.values())) < 2:
        raise TooLittleDataError(
            "Your own model needs two episodes or more outside the test split, to set its "
            "threshold on one that it has not seen. Cut the log into attempts with [episodes]."
        )
    entries = tuple(replace(entry, fold=fold_of[entry.index]) for entry in survey.entries)
    return replace(survey, entries=entries)


def _memory_of(model: Any, survey: TrainingSurvey) -> int:
    return int(getattr(model, "context_steps", 1 << survey.octaves))


def _check(
    detector: CustomDetector, examples: ReleaseExamples, entries: Iterable[SurveyedEpisode]
) -> None:
    """Check causality and the ONNX graph on a few episodes, those with failures first."""
    ordered = sorted(entries, key=lambda entry: not entry.causes)
    chosen = {entry.index: entry for entry in (*ordered[: EPISODES_CHECKED - 1], ordered[-1])}
    for index, entry in chosen.items():
        signals = examples[index].signals
        detector.check_causality(signals, entry.episode.log)
        detector.check_onnx(signals)


def _stated_recoveries(plugin: Plugin, model: Any, causes: Sequence[str]) -> dict[str, str]:
    if not hasattr(model, "recovery"):
        return {}
    with plugin.running("recovery()"):
        chosen = {cause: model.recovery(cause) for cause in causes}
    return {cause: str(name) for cause, name in chosen.items() if name}
