"""Give a model file's draft a name, and a place among a home's scenarios."""

import os
import re
import unicodedata
from itertools import count
from pathlib import Path

from regrasp.core.progress import activity
from regrasp.evaluation.closed_loop import SCENARIOS
from regrasp.storage.home import Home
from regrasp.storage.stored import write_whole
from regrasp_sim.draft.measuring import draft_for
from regrasp_sim.draft.text import literal

LONGEST_NAME = 48


def draft_file(home: Home, model_file: Path) -> tuple[Path, bool]:
    """The scenario that names this model, and whether it is new. None is ever overwritten."""
    path, word = model_file.expanduser().resolve(), _word_for(model_file)
    names = (word if number == 1 else f"{word}_{number}" for number in count(1))
    files = (home.scenarios / f"{name}.py" for name in names if name not in SCENARIOS.extensions())
    file = next(file for file in files if not os.path.lexists(file) or _names(file, path))
    if file.exists():
        return file, False
    with activity(f"Drafting a scenario for {model_file.name}"):
        text = draft_for(file.stem, path).text()
    write_whole(file, text.encode(), overwrite=False)
    return file, True


def _word_for(model_file: Path) -> str:
    plain = unicodedata.normalize("NFKD", model_file.stem).encode("ascii", "ignore").decode()
    word = "_".join(re.findall(r"[a-z0-9]+", plain.lower()))[:LONGEST_NAME]
    return (word if word[:1].isalpha() else f"robot_{word}").rstrip("_")


def _names(scenario_file: Path, model_file: Path) -> bool:
    return (
        scenario_file.is_file() and literal(str(model_file)).encode() in scenario_file.read_bytes()
    )
