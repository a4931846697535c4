"""A model's folder: `model.json`, which is stamped with its format, and the detector's files."""

import json
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from safetensors import SafetensorError

from regrasp.core.errors import RegraspError
from regrasp.models.card import Card
from regrasp.models.input_requirements import ChannelRequirement, InputRequirements
from regrasp.models.interface import Detector
from regrasp.models.model import Model, ModelDescription
from regrasp_runtime.alarms import AlarmTiming
from regrasp_runtime.blend import Blend, Term
from regrasp_runtime.inputs import InputMap

DESCRIPTION_FILE = "model.json"
FORMAT = 3
_DESCRIPTION = TypeAdapter(ModelDescription)


def save_model(model: Model, folder: Path) -> None:
    stored = {"format": FORMAT} | json.loads(_DESCRIPTION.dump_json(model))
    folder.mkdir(parents=True, exist_ok=True)
    model.detector.save(folder)
    (folder / DESCRIPTION_FILE).write_text(json.dumps(stored, indent=2), "utf-8")


def load_model(folder: Path) -> Model:
    try:
        stored = json.loads((folder / DESCRIPTION_FILE).read_bytes())
        if stored["format"] > FORMAT:
            raise RegraspError(f"{folder}: written by a newer regrasp. Upgrade regrasp to open it.")
        stored, detector = (
            _from_format_1(stored, folder) if stored["format"] == 1 else (stored, None)
        )
        described = _DESCRIPTION.validate_python(stored)
        return Model(**vars(described), detector=detector or _detector(folder, described.card))
    except (OSError, ValueError, KeyError, SafetensorError, RuntimeError) as error:
        raise RegraspError(
            f"{folder} holds no model that this version of regrasp can read: {error}\n"
            "Train it again from its release, or use the version that saved it."
        ) from error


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
    added = {
        "commands": stored["profile"]["model"]["commands"] if shape.commands else (),
        "needs": InputRequirements(dict.fromkeys(stored["channels"], ChannelRequirement())),
        "inputs": InputMap(tuple(range(shape.channels))),
        "blend": Blend((Term(),), slope=slope, intercept=intercept),
        "envelope": None,
        "alarm_timing": AlarmTiming(
            max(2 * rate_hz, 4), 0.15 * rate_hz, 0.5 * rate_hz, shape.timing.aftermath
        ),
    }
    return stored | added, Ensemble(("network",), (scorer,), None, cause_classifiers=(0,))
