"""Save and load a model as an MLflow pyfunc: a wide table in, a row of answers for each row out.

Registered models name this module as their loader, so it must keep its name.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pyarrow as pa
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema

from regrasp.core.errors import UsageError
from regrasp.core.records import CodeOrigin, Example, Signals
from regrasp.core.series import during
from regrasp.core.signals import SUFFIXES, TIME, from_wide, select, to_wide
from regrasp.core.units import NS_PER_S
from regrasp.models.model import Model

EPISODE = "episode_id"
RATE_TOLERANCE = 0.1
EXAMPLE_ROWS = 3
TEXTS = [ColSpec("string", name, required=False) for name in ("cause", "recovery", "blind")]
ANSWERS = Schema([ColSpec("float", "score"), ColSpec("boolean", "alarm"), *TEXTS])


@dataclass(frozen=True)
class TableModel:
    """Replays each episode of a wide table."""

    model: Model

    def predict(self, table: pd.DataFrame) -> pd.DataFrame:
        """`score` and `alarm` for each row, and at an alarm its `cause` and `recovery`.

        `blind` names the needed streams that are missing in a row. An episode that the model cannot
        score at all raises RegraspError, with the cause.
        """
        score = np.zeros(len(table), dtype=np.float32)
        cause, recovery, blind = np.full((3, len(table)), None)
        episodes = table[EPISODE].to_numpy() if EPISODE in table else np.zeros(len(table))
        time_ns = table[TIME].to_numpy()
        columns = pa.Table.from_pandas(table, preserve_index=False)
        for episode, places in table.groupby(episodes, dropna=False).indices.items():
            rows = places[time_ns[places].argsort()]
            signals = self._signals(columns.take(rows))
            name = f"The episode {episode}" if EPISODE in table else "The table"
            for span in self.model.needs.check(name, signals):
                for row in rows[during(signals.time_ns, [(span.start_ns, span.end_ns)])]:
                    blind[row] = ", ".join(filter(None, (blind[row], span.stream)))
            prediction = self.model.replay(signals)
            score[rows] = prediction.score
            for alarm in prediction.alarms:
                row = rows[prediction.time_ns.searchsorted(alarm.time_ns)]
                cause[row], recovery[row] = alarm.cause, alarm.recovery
        named = {"cause": cause, "recovery": recovery, "blind": blind}
        texts = pd.DataFrame(named, table.index, dtype=object)
        return pd.DataFrame({"score": score, "alarm": pd.notna(cause), **texts}, table.index)

    def _signals(self, episode: pa.Table) -> Signals:
        """One episode's signals. Extremes that the table leaves out are the last value."""
        signals = from_wide(episode, self.model.channels)
        steps_ns = np.diff(signals.time_ns)
        if not steps_ns.all():
            raise UsageError(
                f"Two rows have the same {TIME}. If they are of different episodes, add an "
                f"{EPISODE} column."
            )
        expected_hz = self.model.card.rate_hz
        rate_hz = NS_PER_S / np.median(steps_ns) if len(steps_ns) else expected_hz
        if abs(rate_hz / expected_hz - 1) > RATE_TOLERANCE:
            raise UsageError(
                f"The rows come at {rate_hz:g} Hz, and the model reads {expected_hz:g} Hz. Give "
                f"{TIME} in nanoseconds on that grid, as regrasp.dataset(...).signals() does."
            )
        low, high = np.fmin(signals.low, signals.last), np.fmax(signals.high, signals.last)
        return replace(signals, low=low, high=high)


def _load_pyfunc(folder: str) -> TableModel:
    return TableModel(Model.load(Path(folder)))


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
            loader_module=__name__,
            data_path=saved,
            signature=ModelSignature(_inputs(model), ANSWERS),
            input_example=rows,
            pip_requirements=[f"regrasp=={version('regrasp')}", *sorted(pins)],
        )


def _inputs(model: Model) -> Schema:
    """Channels are doubles, as MLflow widens a float32 column but never narrows a float64 one.

    MLflow requires none of them, as the model says better what it lacks.
    """
    names = (channel + suffix for channel in model.channels for suffix in SUFFIXES.values())
    channels = [ColSpec("double", name, required=False) for name in names]
    episode = ColSpec("string", EPISODE, required=False)
    return Schema([ColSpec("long", TIME), *channels, episode])
