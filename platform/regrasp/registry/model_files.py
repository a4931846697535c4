"""The files of a registered model, as the registry and a pack keep them."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from regrasp.core.records import CodeOrigin, Example
from regrasp.evaluation.record import Evaluation
from regrasp.models.card import Card
from regrasp.profile.schema import PROFILE_FILE
from regrasp.storage.stored import content_key, file_sha256

if TYPE_CHECKING:
    from regrasp.models.model import Model

PYFUNC_FOLDER = "model"
WEIGHTS_FOLDER = f"{PYFUNC_FOLDER}/data/model"
DESCRIPTION_PATH = f"{WEIGHTS_FOLDER}/model.json"
EVALUATION_FILE, CARD_FILE = "evaluation.json", "card.json"
NEVER_PACKED = frozenset({PROFILE_FILE})
"""The profile's text says where the logs lie. The description has the model's settings."""


def write_model(
    model: "Model",
    evaluation: Evaluation,
    packages: Sequence[CodeOrigin],
    example: Example,
    folder: Path,
) -> None:
    from regrasp.evaluation.plots import save_plots
    from regrasp.registry.pyfunc import save_pyfunc

    save_pyfunc(model, example, packages, folder / PYFUNC_FOLDER)
    save_plots(evaluation, folder / "plots")
    (folder / EVALUATION_FILE).write_text(evaluation.model_dump_json(indent=2), "utf-8")
    (folder / CARD_FILE).write_text(model.card.model_dump_json(indent=2), "utf-8")


def hashes_in(folder: Path) -> dict[str, str]:
    """The SHA-256 of each of a model's files, by its path in the run."""
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): file_sha256(path) for path in files}


def description_key(folder: Path) -> str:
    """A hash of the model's description but for its profile, which a pack may have to reword."""
    return content_key(json.loads((folder / DESCRIPTION_PATH).read_bytes()) | {"profile": None})


def card_in(folder: Path) -> Card:
    return Card.model_validate_json((folder / CARD_FILE).read_bytes())


def evaluation_in(folder: Path) -> Evaluation:
    return Evaluation.model_validate_json((folder / EVALUATION_FILE).read_bytes())
