"""A camera's embeddings as channels beside the other signals, for models and the labeller."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from regrasp.core.arrays import Float32Array, Int64Array
from regrasp.core.records import Episode, Signals
from regrasp.storage.embeddings import Embeddings, embedded_streams, joined, read_chunks
from regrasp.storage.files import DataFile
from regrasp.storage.tables import EMBEDDINGS
from regrasp_runtime.camera_channels import (
    COMPONENTS,
    EMBEDDED_CHANNELS,
    REGIONS,
    PrincipalComponents,
    camera_channels,
    descriptors,
)
from regrasp_runtime.hold import FIGURES, hold

MOST_EPISODES_SAMPLED, MOST_FRAMES_SAMPLED = 256, 4096
LEAST_DEVIATION = 1e-3
"""A descriptor's length is about 1. A component that varies less is the rounding of its numbers."""


@dataclass(frozen=True)
class CameraSeries:
    """Some channels of one camera, with a row for each frame."""

    stream: str
    time_ns: Int64Array
    names: tuple[str, ...]
    values: Float32Array

    def between(self, start_ns: int, end_ns: int) -> "CameraSeries":
        """The frames within a span, with both ends included."""
        within = (self.time_ns >= start_ns) & (self.time_ns <= end_ns)
        return replace(self, time_ns=self.time_ns[within], values=self.values[within])


@dataclass(frozen=True)
class EmbeddingMethod:
    """Embeddings can be compared only if all of this is the same."""

    backbone: str
    weights_sha256: str
    rate_hz: float

    @classmethod
    def of(cls, embeddings: Embeddings) -> "EmbeddingMethod":
        return cls(embeddings.backbone, embeddings.weights_sha256, embeddings.rate_hz)


@dataclass(frozen=True)
class CameraEncoder:
    """Makes channels of the embeddings of some cameras, by components that it learned."""

    method: EmbeddingMethod
    components: Mapping[str, PrincipalComponents]

    @classmethod
    def fit(
        cls,
        lake: Path,
        episodes: Sequence[Episode],
        files: Mapping[str, Sequence[DataFile]],
        cameras: Collection[str],
    ) -> "CameraEncoder | None":
        """From frames spread over some episodes. None if those cameras have no embeddings there.

        `files` are by log. Where the logs differ in their method, the commonest is taken.
        """
        embedded = [
            episode
            for episode in episodes
            if any(file.table == EMBEDDINGS.name for file in files[episode.log_id])
        ]
        sampled = embedded[:: len(embedded) // MOST_EPISODES_SAMPLED + 1]
        samples: defaultdict[tuple[EmbeddingMethod, str], list[Embeddings]] = defaultdict(list)
        for episode in sampled:
            own = files[episode.log_id]
            for stream in filter(cameras.__contains__, embedded_streams(lake, own)):
                chunks = read_chunks(lake, own, stream, *episode.span_ns)
                if sample := _sample_of(chunks, MOST_FRAMES_SAMPLED // len(sampled)):
                    samples[EmbeddingMethod.of(sample), stream].append(sample)
        if not samples:
            return None
        counts = Counter(method for (method, _), parts in samples.items() for _ in parts)
        [(chosen, _)] = counts.most_common(1)
        streams = sorted(stream for method, stream in samples if method == chosen)
        return cls(chosen, {name: _principal_components(samples[chosen, name]) for name in streams})

    @property
    def channels(self) -> tuple[str, ...]:
        return tuple(f"{stream}:{name}" for stream in self.components for name in EMBEDDED_CHANNELS)

    def series(self, stream: str, embeddings: Embeddings | None) -> CameraSeries:
        """It has no rows if there are no embeddings, or if another method made them."""
        if embeddings is None or EmbeddingMethod.of(embeddings) != self.method:
            no_values = np.empty((0, len(EMBEDDED_CHANNELS)), np.float32)
            return CameraSeries(stream, np.empty(0, np.int64), EMBEDDED_CHANNELS, no_values)
        seen = embeddings.time_ns, embeddings.vectors, embeddings.regions
        values = camera_channels(*seen, self.components[stream])
        return CameraSeries(stream, embeddings.time_ns, EMBEDDED_CHANNELS, values)


def with_series(signals: Signals, added: Sequence[CameraSeries]) -> Signals:
    """The signals with some cameras' channels, held by receive time like any other."""
    if not added:
        return signals
    names = [f"{series.stream}:{name}" for series in added for name in series.names]
    # A step before the first takes the earlier frames, which are no part of the first's extremes.
    step_ns = np.diff(signals.time_ns).min() if len(signals.time_ns) > 1 else 1
    grid_ns = np.append(signals.time_ns[:1] - step_ns, signals.time_ns)
    held = np.empty((FIGURES, len(names), len(grid_ns)), np.float32)
    age_s, first = np.empty_like(held[0]), 0
    for series in added:
        hold(series.time_ns, series.values.T, grid_ns, held[:, first:], age_s[first:])
        first += len(series.names)
    known = signals.last, signals.low, signals.high, signals.age_s
    pairs = zip(known, (*held, age_s), strict=True)
    arrays = (np.hstack([old, new.T[1:]]) for old, new in pairs)
    return Signals(signals.time_ns, (*signals.channels, *names), *arrays)


def _sample_of(chunks: Iterable[Embeddings], most: int) -> Embeddings | None:
    """At most so many frames, spread evenly over an episode."""
    sample = joined([_thinned(chunk, most) for chunk in chunks])
    return _thinned(sample, most) if sample else None


def _thinned(embeddings: Embeddings, most: int) -> Embeddings:
    count = len(embeddings.time_ns)
    kept = np.linspace(0, count - 1, min(most, count)).round().astype(int)
    arrays = {name: getattr(embeddings, name)[kept] for name in ("time_ns", "vectors", "regions")}
    return replace(embeddings, **arrays)


def _principal_components(samples: Sequence[Embeddings]) -> PrincipalComponents:
    """Components that the frames cannot support are zero, so their channels never change."""
    from sklearn.utils.extmath import randomized_svd

    rows = np.vstack([descriptors(sample.vectors, sample.regions) for sample in samples])
    mean = rows.mean(axis=0, dtype=np.float64)
    _, singular, found = randomized_svd(rows - mean, len(COMPONENTS), random_state=0)
    found = found[singular > LEAST_DEVIATION * np.sqrt(len(rows))]
    axes = np.zeros((len(COMPONENTS), len(mean)), np.float32)
    axes[: len(found)] = found
    of_regions = axes[:, : samples[0].regions[0].size].reshape(len(COMPONENTS), REGIONS, -1)
    energy = np.square(of_regions).sum(axis=2)
    loadings = energy / np.maximum(energy.sum(axis=1, keepdims=True), np.finfo(np.float32).tiny)
    return PrincipalComponents(mean.astype(np.float32), axes, loadings)
