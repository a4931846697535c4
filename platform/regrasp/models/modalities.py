"""Keep cameras and microphones from drowning a robot's other sensors.

Scenes and background noise differ from one episode to the next, in dozens of channels. A model that
reads those beside a few forces learns to tell episodes apart, and overlooks the forces.
"""

from collections.abc import Collection
from dataclasses import replace

from regrasp.core.records import group_by
from regrasp.models.cameras import is_embedded, is_of_media
from regrasp.models.causal import hiding
from regrasp.models.families.linear import LINEAR
from regrasp.models.families.trees import FOREST, RECENT_FOREST
from regrasp.models.family import FIRST_CAUSE, SCORE, TrainingSet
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
    """The places of each modality's inputs. It is empty with one modality alone.

    So it is too where no camera is embedded and no microphone gives bands.
    """
    sources = [survey.channels[place] for place in survey.inputs.sources]
    inputs = group_by(range(len(sources)), lambda place: modality_of(sources[place]))
    is_fine = any(is_embedded(name) or name.rpartition(":")[2] in BANDS for name in sources)
    return dict(inputs) if len(inputs) > 1 and is_fine else {}


def without_inputs(data: TrainingSet, hidden: Collection[int]) -> TrainingSet:
    """The training set as if those inputs had never had a value."""
    if not hidden:
        return data
    sequences = [replace(own, values=hiding(own.values, hidden)) for own in data.sequences]
    return replace(data, sequences=sequences)


def harmful_media(data: TrainingSet) -> list[str]:
    """The media without which cheap families find failures better, and name them about as well.

    Both are judged out of fold, by a standard error.
    """
    inputs = inputs_by_modality(data.survey) if data.survey.is_supervised else {}
    selector = ModelSelector(data, LabelInterpretation({})) if inputs else None
    if selector is None or not selector.can_compare:
        return []
    harmful: list[str] = []
    merit, named = _probe(data, selector)
    for modality in filter(inputs.__contains__, (CAMERAS, MICROPHONES)):
        hidden = [place for name in (*harmful, modality) for place in inputs[name]]
        if len(hidden) < data.inputs:
            merit_without, named_without = _probe(without_inputs(data, hidden), selector)
            finds_more = merit_without > merit + selector.standard_error(merit)
            if finds_more and named_without >= named - selector.standard_error(named):
                harmful.append(modality)
                merit, named = merit_without, named_without
    return harmful


def _probe(data: TrainingSet, selector: ModelSelector) -> tuple[float, float]:
    """The better merit of a forest and a linear model, and the better share of causes named."""
    families = RECENT_FOREST if data.survey.is_timed else FOREST, LINEAR
    fitted = (family.fit(data, LabelInterpretation({})) for family in families)
    merit = named = 0.0
    for table in data.out_of_fold([fit.scorer for fit in fitted if fit]):
        outputs = selector.cases.joined(table)
        merit = max(merit, selector.metrics(selector.term(outputs[:, SCORE])[1]).merit)
        if outputs.shape[1] > FIRST_CAUSE:
            named = max(named, selector.cause_accuracy(outputs[:, FIRST_CAUSE:]) or 0)
    return merit, named
