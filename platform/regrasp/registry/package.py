"""Package a model in MLflow's format, with its signature and an example of its input."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow.pyfunc
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema

from regrasp.core.records import CodeOrigin, Example
from regrasp.core.signals import select
from regrasp.core.wide import SUFFIXES, TIME, to_wide
from regrasp.models.model import Model
from regrasp.registry import pyfunc

EXAMPLE_ROWS = 3
ANSWERS = Schema(
    [
        ColSpec("float", "score"),
        ColSpec("boolean", "alarm"),
        ColSpec("string", "cause", required=False),
        ColSpec("string", "recovery", required=False),
        ColSpec("string", "blind", required=False),
    ]
)


def save_pyfunc(
    model: Model, example: Example, packages: Sequence[CodeOrigin], folder: Path
) -> None:
    """Write a model in MLflow's format. Only that of a user's own class holds a pickle."""
    rows = to_wide(select(example.signals, model.channels)).to_pandas().tail(EXAMPLE_ROWS)
    # The origin of an installed package is its name and version. A bare module's has no version.
    pins = {package.origin.replace(" ", "==") for package in packages if " " in package.origin}
    with TemporaryDirectory() as scratch:
        saved = Path(scratch, "model")
        model.save(saved)
        mlflow.pyfunc.save_model(
            folder,
            loader_module=pyfunc.__name__,
            data_path=saved,
            signature=ModelSignature(_inputs(model), ANSWERS),
            input_example=rows,
            pip_requirements=[f"regrasp=={version('regrasp')}", *sorted(pins)],
        )


def _inputs(model: Model) -> Schema:
    """Channels are doubles, as MLflow widens a float32 column but never narrows a float64 one.

    MLflow requires none of them, as the model says better what it lacks.
    """
    channels = [
        ColSpec("double", channel + suffix, required=False)
        for channel in model.channels
        for suffix in SUFFIXES.values()
    ]
    episode = ColSpec("string", pyfunc.EPISODE, required=False)
    return Schema([ColSpec("long", TIME), *channels, episode])
