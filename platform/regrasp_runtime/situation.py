"""Rank the recoveries by the robot's state, as well as by the cause of its failure."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from regrasp_runtime.arrays import Float32Array
from regrasp_runtime.graphs import session

SITUATION_GRAPH = "situation.onnx"
LEAST_MERIT = 0.01
"""Of a recovery that has ever worked after a cause, so that it is tried before giving up."""


def describe(levels: Float32Array, windows: Sequence[int]) -> Float32Array:
    """The state at the last of some steps x inputs: each level, and its change, span and mean in
    each window of so many steps. What is missing counts as 0."""
    figures = [levels[-1]]
    for steps in windows:
        recent = levels[-steps - 1 :]
        is_known = np.isfinite(recent)
        oldest = recent[is_known.argmax(axis=0), np.arange(recent.shape[1])]
        mean = np.where(is_known, recent, 0).sum(0, np.float64) / is_known.sum(0).clip(min=1)
        figures += [recent[-1] - oldest, np.fmax.reduce(recent) - np.fmin.reduce(recent), mean]
    return np.nan_to_num(np.concatenate(figures, dtype=np.float32), posinf=0, neginf=0)


class Situations:
    """Trees that say how much better than usual each recovery would do now, after each cause."""

    def __init__(self, graph: bytes, windows: Sequence[int]) -> None:
        self.graph, self.windows = graph, tuple(windows)

    def __reduce__(self) -> tuple[type["Situations"], tuple[bytes, tuple[int, ...]]]:
        return Situations, (self.graph, self.windows)

    @property
    def memory(self) -> int:
        """How many steps it looks at."""
        return max(self.windows) + 1

    def merits(self, usual: Float32Array, levels: Float32Array) -> Float32Array:
        """Causes x recoveries at the last of some steps, from the table of their usual merits."""
        (changes,) = self._session.run(None, {"x": describe(levels, self.windows)[None]})
        changed = np.maximum(usual + changes.reshape(usual.shape), LEAST_MERIT)
        return np.where(usual > 0, changed, 0).astype(np.float32)

    @cached_property
    def _session(self) -> Any:
        return session(self.graph)


def first_choice(merits: Float32Array, recoveries: Sequence[str]) -> str | None:
    """The recovery of most merit in one cause's row, unless none has any."""
    return recoveries[int(merits.argmax())] if merits.any() else None
