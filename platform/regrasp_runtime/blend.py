"""Several detectors' raw scores as one score between 0 and 1."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regrasp_runtime.arrays import Float32Array

RARE = 2.3
"""The evidence that one failure-free case in twenty reaches."""
KNEE = 4
"""Beyond about this size, `squash` grows only as a logarithm."""


@dataclass(frozen=True)
class Term:
    """How one raw score becomes evidence, which is 0 at the typical peak of failure-free work.

    evidence = (moving_average(squash((raw - offset) / unit), smoothing) - centre) / spread
    """

    offset: float = 0.0
    unit: float = 1.0
    smoothing: int = 1
    """In steps. Before a log's start the average takes zeros, so a lone step counts for little."""
    centre: float = 0.0
    spread: float = 1.0
    weight: float = 1.0
    """Its share in the mean."""
    alone: float = 0.0
    """Its weight in the soft maximum, through which it can raise an alarm by itself."""


@dataclass(frozen=True)
class Blend:
    """The terms' weighted mean, put on their common scale, in a soft maximum with single terms.

    A mean is steadier than any one term, but it would dilute what only one of them can see.
    """

    terms: tuple[Term, ...]
    centre: float = 0.0
    spread: float = 1.0
    muting: float = 0.0
    """A single term loses this much evidence for each unit by which it falls short of `RARE`."""
    slope: float = 1.0
    intercept: float = 0.0

    @property
    def memory(self) -> int:
        """How many steps of raw scores one score rests on."""
        return max(term.smoothing for term in self.terms)

    def evidence(self, raw: Float32Array) -> Float32Array:
        """Steps x terms, from a whole log's raw scores. NaN counts as nothing unusual."""
        squashed = self.squashed(raw)
        sums = np.cumsum(squashed, axis=0, dtype=np.float64)
        for place, steps in enumerate(term.smoothing for term in self.terms):
            if steps > 1:
                earlier = np.pad(sums[:, place], (steps, 0))[: len(sums)]
                squashed[:, place] = (sums[:, place] - earlier) / steps
        return (squashed - self._table["centre"]) / self._table["spread"]

    def squashed(self, raw: Float32Array) -> Float32Array:
        standard = (raw - self._table["offset"]) / self._table["unit"]
        return squash(np.nan_to_num(standard, copy=False))

    def newest_evidence(self, squashed: Float32Array) -> Float32Array:
        """The evidence of the last step, from the `squashed` scores of the last `memory` steps."""
        averages: Float32Array = (squashed * self._window).sum(0)
        return (averages - self._table["centre"]) / self._table["spread"]

    def pool(self, evidence: Float32Array) -> Float32Array:
        return np.asarray(np.logaddexp.reduce(self._rivals(evidence), axis=-1))

    def score(self, pooled: Float32Array) -> Float32Array:
        return np.asarray(np.exp(-np.logaddexp(0, -self.slope * pooled - self.intercept)))

    def shares(self, evidence: Float32Array) -> Float32Array:
        """Each term's share in one step's score."""
        rivals = self._rivals(evidence)
        shares = np.exp(rivals - np.logaddexp.reduce(rivals))
        return np.asarray(shares[0] * self._table["weight"] + shares[1:])

    def _rivals(self, evidence: Float32Array) -> Float32Array:
        mean = (evidence * self._table["weight"]).sum(-1, keepdims=True)
        alone = evidence + self.muting * np.minimum(evidence - RARE, 0)
        rivals = np.concatenate([(mean - self.centre) / self.spread, alone], axis=-1)
        return np.asarray(rivals + self._log_weights)

    @cached_property
    def _table(self) -> dict[str, Float32Array]:
        terms = [vars(term) for term in self.terms]
        return {name: np.array([term[name] for term in terms], np.float32) for name in terms[0]}

    @cached_property
    def _log_weights(self) -> Float32Array:
        with np.errstate(divide="ignore"):
            return np.log(np.append(np.float32(self._table["weight"].any()), self._table["alone"]))

    @cached_property
    def _window(self) -> Float32Array:
        steps = self._table["smoothing"]
        return np.asarray((np.arange(self.memory)[::-1, None] < steps) / steps, np.float32)


def squash(values: Float32Array) -> Float32Array:
    """About the same near 0, and growing slowly, so that high scores stay apart in float32."""
    return np.asarray(np.sign(values) * np.log1p(np.abs(values) / KNEE) * KNEE)
