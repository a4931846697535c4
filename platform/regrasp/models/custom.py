"""A user's own class as a model: it is fitted on each fold and on all, checked, and calibrated."""

import pickle
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
import pyarrow as pa

from regrasp.align.examples import wide_rows
from regrasp.core.arrays import Float32Array
from regrasp.core.errors import NotExportableError, RegraspError, UsageError, list_choices
from regrasp.core.records import Signals
from regrasp.core.signals import take
from regrasp.engine.plugins import Plugin
from regrasp.models.card import ModelSource
from regrasp.models.interface import SOURCE_FILE, DetectorOutput, OnnxGraphs
from regrasp_runtime.graphs import STEP_GRAPH, input_type, session

FITTED_FILE = "fitted.pkl"
CUT_SHARES = (0.5, 0.7, 0.9)
ROWS_CHECKED_IN_ONNX = 24
ROUNDING = 1e-4
"""Of the scores' range: two answers that differ by less are the same."""
LARGEST = 1e30


@dataclass(frozen=True)
class CustomDetector:
    """The fitted object is kept pickled, and the stored source is run before it is unpickled."""

    plugin: Plugin
    pickled: bytes

    @classmethod
    def of(cls, plugin: Plugin, fitted: object, causes: Sequence[str]) -> "CustomDetector":
        with plugin.running("pickling the fitted model"):
            return cls(plugin, cloudpickle.dumps((fitted, tuple(causes), np.float64)))

    @classmethod
    def load(cls, folder: Path, source: ModelSource) -> "CustomDetector":
        path = folder / SOURCE_FILE
        plugin = Plugin(source.reference, path.read_bytes())
        if plugin.sha256 != source.sha256:
            raise RegraspError(f"{path} is not the code that was trained. Restore it.")
        return cls(plugin, (folder / FITTED_FILE).read_bytes())

    def save(self, folder: Path) -> None:
        (folder / SOURCE_FILE).write_bytes(self.plugin.source)
        (folder / FITTED_FILE).write_bytes(self.pickled)

    def read(self, signals: Signals, inputs: Float32Array) -> Iterator[DetectorOutput]:
        fitted, causes, learned_from = self._fitted
        table = predictions_of(self.plugin, fitted, signals, causes, learned_from)
        no_drivers = np.zeros((1, inputs.shape[2]), np.float32)
        is_named = np.full(len(table), table.shape[1] > 1)
        yield DetectorOutput(table[:, :1], table[:, 1:], is_named, lambda step: no_drivers)

    def graphs(self, inputs: int) -> OnnxGraphs:
        fitted, _, _ = self._fitted
        if not hasattr(fitted, "onnx"):
            raise NotExportableError(
                f"{self.plugin.reference} cannot be exported, as it offers no ONNX. Give the class "
                "`onnx()` and `context_steps`, and train it again."
            )
        with self.plugin.running("onnx()"):
            graph = fitted.onnx()
            data = graph if isinstance(graph, bytes) else graph.SerializeToString()
            return OnnxGraphs({STEP_GRAPH: data}, window=max(int(fitted.context_steps), 1))

    def check_causality(self, signals: Signals, name: str) -> None:
        """Raises UsageError if cutting a log short changes an answer before the cut."""
        fitted, causes, _ = self._fitted
        whole = predictions_of(self.plugin, fitted, signals, causes)
        for steps in sorted({max(int(share * len(whole)), 1) for share in CUT_SHARES}):
            cut = predictions_of(self.plugin, fitted, take(signals, slice(steps)), causes)
            if len(changed := _differing_rows(cut, whole[:steps], whole)):
                raise UsageError(
                    f"{self.plugin.reference} looks ahead, or answers at random: its answer for "
                    f"row {changed[0]} of {name} changes when the rows from {steps} on are left "
                    "out. A robot has only the past. Use trailing windows, and no figure of the "
                    "whole log."
                )

    def check_onnx(self, signals: Signals) -> None:
        """Raises UsageError unless its ONNX, if it offers any, gives the answers of `score`."""
        fitted, causes, _ = self._fitted
        if not hasattr(fitted, "onnx"):
            return
        graphs = self.graphs(len(signals.channels))
        expected = predictions_of(self.plugin, fitted, signals, causes)
        rows = np.unique(np.linspace(0, len(expected) - 1, ROWS_CHECKED_IN_ONNX).astype(int))
        with self.plugin.running("running its ONNX on `signals`, as steps x channels", UsageError):
            graph, found = session(graphs.files[STEP_GRAPH]), np.empty_like(expected[rows])
            for place, row in enumerate(rows):
                window = signals.last[max(row + 1 - graphs.window, 0) : row + 1]
                feed = {"signals": np.ascontiguousarray(window, input_type(graph))}
                score, *named = graph.run(None, feed)
                found[place] = np.append(score.ravel()[-1], named[0][-1] if named else ())
        if len(wrong := _differing_rows(found, expected[rows], expected)):
            raise UsageError(
                f"{self.plugin.reference}: its ONNX gives {found[wrong[0]]} where `score` gives "
                f"{expected[rows[wrong[0]]]}. Mend it, or raise `context_steps`. If readings are "
                "large, give its input the type double."
            )

    def __reduce__(self) -> tuple[type["CustomDetector"], tuple[Plugin, bytes]]:
        return CustomDetector, (self.plugin, self.pickled)

    @cached_property
    def _fitted(self) -> tuple[Any, tuple[str, ...], type]:
        """The fitted object, its causes, and the type of its readings: before format 3, float32."""
        self.plugin.load()
        with self.plugin.running("loading the fitted model"):
            fitted, causes, *stated = pickle.loads(self.pickled)
        return fitted, causes, stated[0] if stated else np.float32


def predictions_of(
    plugin: Plugin, fitted: Any, signals: Signals, causes: Sequence[str], dtype: type = np.float64
) -> Float32Array:
    """A row for each step: the score, then each cause's probability if the class names causes."""
    table, steps = wide_rows("log", signals, dtype), len(signals.time_ns)
    with plugin.running("score()"):
        columns = [_column(plugin, "score", fitted.score(table), steps)]
    if causes and hasattr(fitted, "causes"):
        with plugin.running("causes()"):
            given = fitted.causes(table)
            by_name = given.to_pydict() if isinstance(given, pa.Table) else dict(given)
            unknown = [] if by_name.keys() & causes else sorted(by_name)
            named = (by_name.get(cause, np.zeros(steps)) for cause in causes)
            columns += [_column(plugin, "causes", values, steps) for values in named]
        if unknown:
            raise UsageError(
                f'{plugin.reference}: causes() names "{unknown[0]}". '
                f"The labels have: {list_choices(unknown[0], causes)}."
            )
    answers = np.column_stack(columns).clip(-LARGEST, LARGEST).astype(np.float32)
    answers[:, 1:] = np.nan_to_num(answers[:, 1:])
    return answers


def _column(plugin: Plugin, method: str, given: Any, steps: int) -> Any:
    values = np.asarray(given.detach() if hasattr(given, "detach") else given, np.float64)
    if values.size != steps or values.ndim == 0:
        raise UsageError(
            f"{plugin.reference}: {method}() gave values of shape {values.shape} for {steps} rows. "
            "It must give one number for each row."
        )
    return values.ravel()


def _differing_rows(found: Float32Array, expected: Float32Array, all_rows: Float32Array) -> Any:
    size = np.nan_to_num(np.fmax.reduce(all_rows) - np.fmin.reduce(all_rows))
    is_same = np.isclose(found, expected, rtol=1e-6, atol=ROUNDING * size, equal_nan=True)
    return np.flatnonzero(~is_same.all(axis=1))
