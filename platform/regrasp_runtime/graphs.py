"""Run a model's ONNX graphs one step at a time, and keep the past that they ask for."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from regrasp_runtime.arrays import BoolArray, Float32Array, FloatArray

STEP_GRAPH, DRIVERS_GRAPH, MOTION_GRAPH = "model.onnx", "drivers.onnx", "motion.onnx"
BACKBONE_GRAPH = "backbone.onnx"


class Graphs:
    """The step graph is of one of two kinds.

    With `delays` it takes `held`, one step, and `past`. What it gives as `present` comes back in
    `past`: each delay has its number of steps and of values. With a `window` it is a user's own
    graph, which takes up to that many steps x channels of readings, as float32 or float64, and
    gives scores and perhaps causes.
    """

    def __init__(
        self, files: Mapping[str, bytes], delays: Sequence[Sequence[int]], window: int
    ) -> None:
        names = STEP_GRAPH, DRIVERS_GRAPH, MOTION_GRAPH
        self._sessions = {name: session(files[name]) for name in names if name in files}
        self._window = window
        # Each delayed value has a ring of its own, and all rings lie in one array.
        steps, sizes = np.array(delays, np.intp).reshape(-1, 2).T
        self._lengths = np.repeat(steps, sizes)
        self._starts = np.cumsum(self._lengths) - self._lengths
        self.reset()

    def reset(self) -> None:
        self._rings = np.full(self._lengths.sum(), np.nan, np.float32)
        self._steps = 0
        self._feed: dict[str, FloatArray] = {}

    def run(self, graph: str, feed: Mapping[str, Any]) -> list[Any]:
        return list(self._sessions[graph].run(None, feed))

    def step(
        self, held: Float32Array, readings: FloatArray
    ) -> tuple[Float32Array, Float32Array, BoolArray, Any]:
        """A row of raw scores, of causes and of whether those count; and the motion's features."""
        if self._window:
            return self._step_window(readings.astype(input_type(self._sessions[STEP_GRAPH])))
        slots = self._starts + self._steps % self._lengths
        self._steps += 1
        self._feed = {"held": held, "past": self._rings[slots]}
        scores, causes, recognised, features, present = self.run(STEP_GRAPH, self._feed)
        self._rings[slots] = present
        return scores, causes, recognised, features

    def drivers(self) -> Float32Array:
        """Raw scores x inputs: each input's part in the newest step. A user's graph names none."""
        if self._window:
            return np.zeros((1, self._feed["signals"].shape[1]), np.float32)
        wanted = (given.name for given in self._sessions[DRIVERS_GRAPH].get_inputs())
        (parts,) = self.run(DRIVERS_GRAPH, {name: self._feed[name] for name in wanted})
        return np.asarray(parts)

    def _step_window(self, row: FloatArray) -> tuple[Float32Array, Float32Array, BoolArray, Any]:
        rows = np.concatenate([self._feed["signals"], row]) if self._feed else row
        self._feed = {"signals": rows[-self._window :]}
        scores, *named = self.run(STEP_GRAPH, self._feed)
        causes = named[0][-1:] if named else np.zeros((1, 0), np.float32)
        return np.float32(scores).reshape(-1, 1)[-1:], causes, np.ones(1, np.bool_), None


def input_type(graph: Any) -> type[np.floating[Any]]:
    """What the session of a user's own graph takes."""
    return np.float64 if graph.get_inputs()[0].type == "tensor(double)" else np.float32


def session(graph: bytes) -> Any:
    """An ONNX Runtime session on one thread."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    # A step's tensors are tiny, and sharing their memory costs more time than it saves.
    options.enable_mem_reuse = False
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
