"""What a model takes and gives. Evaluation, gates, the registry, audit and export know no more."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from regrasp.core.arrays import BoolArray, Float32Array, Int64Array
from regrasp.core.records import Signals
from regrasp_runtime.alarms import Alarm

SOURCE_FILE = "source.py"
"""In the folder of a user's own model, its code."""


@dataclass(frozen=True)
class BlindSpan:
    """A span in which a stream that the model needs was missing, so that silence means nothing."""

    stream: str
    start_ns: int
    end_ns: int
    reason: str


@dataclass(frozen=True)
class Prediction:
    """A failure score between 0 and 1 for each grid step, and the alarms raised."""

    time_ns: Int64Array
    score: Float32Array
    alarms: tuple[Alarm, ...]
    blind: tuple[BlindSpan, ...] = ()


@dataclass(frozen=True)
class DetectorOutput:
    """A detector's output for some consecutive steps."""

    scores: Float32Array
    """Steps x the terms of the model's blend, on any scale, and higher for a failure."""
    causes: Float32Array
    """Steps x causes, as probabilities. One more column, if any, is that of an unknown cause."""
    recognised: BoolArray
    """Whether a step looks like the labelled failures, and is not merely unusual."""
    drivers: Callable[[int], Float32Array]
    """The feature attribution of one step, as terms x inputs: each input's share in each score."""


@dataclass(frozen=True)
class OnnxGraphs:
    """A detector as ONNX. `regrasp_runtime.graphs` says how the graphs are fed."""

    files: dict[str, bytes]
    delays: tuple[tuple[int, int], ...] = ()
    window: int = 0


class Detector(Protocol):
    """The learned part of a model: regrasp's own families together, or a user's class.

    The model around it chooses the inputs, blends the scores, and raises the alarms.
    """

    def read(self, signals: Signals, inputs: Float32Array) -> Iterator[DetectorOutput]:
        """Outputs for all steps in order, from 3 x steps x inputs. None rests on a later step."""

    def save(self, folder: Path) -> None:
        """Write its files beside the model's."""

    def graphs(self, inputs: int) -> OnnxGraphs:
        """For so many inputs. Raises NotExportableError if it offers none."""
