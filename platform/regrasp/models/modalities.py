"""Keep cameras and microphones from drowning a robot's other sensors.

Scenes and background noise differ from one episode to the next, in dozens of channels. A model that
reads those beside a few forces learns to tell episodes apart, and overlooks the forces.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from regrasp.core.records import group_by
from regrasp.models.cameras import is_embedded, is_of_media
from regrasp.models.causal import hiding
from regrasp.models.families.linear import LINEAR
from regrasp.models.families.trees import FOREST, RECENT_FOREST
from regrasp.models.family import TrainingSet
from regrasp.models.segments import LabelInterpretation
from regrasp.models.selection import ModelSelector
from regrasp.models.survey import TrainingSurvey
from regrasp_runtime.sound import BANDS

CAMERAS, MICROPHONES, OTHER_SENSORS = "cameras", "microphones", "other sensors"
SOUND_FIGURES = BANDS | {"loudness", "peak"}


def modality_of(channel: str) -> str:
    if not is_of_media(channel):
        return OTHER_SENSORS
    return MICROPHONES if channel.rpartition(":")[2] in SOUND_FIGURES else CAMERAS


def inputs_by_modality(survey: TrainingSurvey) -> dict[str, list[int]]:
    """The places of each modality's inputs. It is empty where none can drown another.

    That is so with one modality alone, and where media give only a few coarse figures.
    """
    sources = [survey.channels[place] for place in survey.inputs.sources]
    inputs = group_by(range(len(sources)), lambda place: modality_of(sources[place]))
    is_fine = any(is_embedded(name) or name.rpartition(":")[2] in BANDS for name in sources)
    is_outnumbered = 2 * len(inputs.get(OTHER_SENSORS, ())) < len(sources)
    return dict(inputs) if len(inputs) > 1 and (is_fine or is_outnumbered) else {}


def without_inputs(data: TrainingSet, hidden: Collection[int]) -> TrainingSet:
    """The training set as if those inputs had never had a value."""
    if not hidden:
        return data
    sequences = [replace(own, values=hiding(own.values, hidden)) for own in data.sequences]
    return replace(data, sequences=sequences)


def harmful_media(data: TrainingSet) -> list[str]:
    """The media without which two cheap families score better out of fold, by a standard error."""
    inputs = inputs_by_modality(data.survey) if data.survey.is_supervised else {}
    selector = ModelSelector(data, LabelInterpretation({})) if inputs else None
    if selector is None or not selector.can_compare:
        return []
    harmful: list[str] = []
    merit = _probed_merit(data, selector)
    for modality in filter(inputs.__contains__, (CAMERAS, MICROPHONES)):
        hidden = [place for name in (*harmful, modality) for place in inputs[name]]
        if len(hidden) < data.inputs:
            merit_without = _probed_merit(without_inputs(data, hidden), selector)
            if merit_without > merit + selector.standard_error(merit):
                harmful.append(modality)
                merit = merit_without
    return harmful


def _probed_merit(data: TrainingSet, selector: ModelSelector) -> float:
    families = RECENT_FOREST if data.survey.is_timed else FOREST, LINEAR
    fitted = (family.fit(data, LabelInterpretation({})) for family in families)
    tables = data.out_of_fold([fit.scorer for fit in fitted if fit])
    scores = (selector.term(selector.cases.joined(table)[:, 0])[1] for table in tables)
    return float(np.max([selector.metrics(own).merit for own in scores]))
