"""Turn a camera's embeddings into a few channels, for a whole log and frame by frame.

`change.ROW.COLUMN` is how far a region's embedding has moved in the last second. It means the same
whatever is in view, so it carries over to objects that training never saw. `component.N` is a
principal component of the training frames, and says what is in view and where.
"""

import io
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from regrasp_runtime.arrays import Float32Array, FloatArray, Int64Array
from regrasp_runtime.image_figures import SIDE

REGIONS = SIDE * SIDE
CHANGES = tuple(f"change.{row}.{column}" for row in range(SIDE) for column in range(SIDE))
COMPONENTS = tuple(f"component.{number}" for number in range(16))
EMBEDDED_CHANNELS = (*CHANGES, *COMPONENTS)
CHANGE_NS = 950_000_000
"""A little under a second, so that jitter does not decide which frame is a second old."""
COMPONENTS_FILE = "components.npz"


@dataclass(frozen=True)
class PrincipalComponents:
    """Of the rows that `descriptors` gives of one camera's training frames."""

    mean: Float32Array
    axes: Float32Array
    """Components x the columns of a descriptor."""
    loadings: Float32Array
    """Components x regions: the share of each component that lies in each region."""


def descriptors(vectors: FloatArray, regions: FloatArray) -> Float32Array:
    """A row for each frame: its regions and then its whole picture, which weigh the same."""
    by_region = _unit(regions).reshape(len(regions), int(np.prod(regions.shape[1:]))) / SIDE
    return np.hstack([by_region, _unit(vectors)])


def camera_channels(
    time_ns: Int64Array, vectors: FloatArray, regions: FloatArray, components: PrincipalComponents
) -> Float32Array:
    """Frames x `EMBEDDED_CHANNELS`. In a log's first second, change is since its first frame."""
    directions = _unit(regions)
    change = np.linalg.norm(directions - directions[_a_second_before(time_ns)], axis=-1)
    scores = (descriptors(vectors, regions) - components.mean) @ components.axes.T
    return np.hstack([change.reshape(len(time_ns), REGIONS), scores], dtype=np.float32)


@dataclass
class LiveCameraChannels:
    """Gives the rows of `camera_channels` one at a time."""

    components: PrincipalComponents
    _recent: list[tuple[int, FloatArray, FloatArray]] = field(default_factory=list)

    def take(self, time_ns: int, vector: FloatArray, regions: FloatArray) -> dict[str, float]:
        self._recent.append((time_ns, vector, regions))
        times_ns, vectors, by_region = map(np.array, zip(*self._recent, strict=True))
        del self._recent[: _a_second_before(times_ns)[-1]]
        values = camera_channels(times_ns, vectors, by_region, self.components)[-1]
        return dict(zip(EMBEDDED_CHANNELS, values.tolist(), strict=True))


def pack_components(by_camera: Mapping[str, PrincipalComponents]) -> bytes:
    """A NumPy archive, in which the cameras are numbered in the order of their names."""
    arrays = {
        f"{name}.{number}": array
        for number, camera in enumerate(sorted(by_camera))
        for name, array in vars(by_camera[camera]).items()
    }
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, cameras=sorted(by_camera), **arrays)
    return file.getvalue()


def unpack_components(data: bytes) -> dict[str, PrincipalComponents]:
    with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
        return {
            camera: PrincipalComponents(
                *(arrays[f"{name}.{number}"] for name in ("mean", "axes", "loadings"))
            )
            for number, camera in enumerate(arrays["cameras"].tolist())
        }


def _a_second_before(time_ns: Int64Array) -> Int64Array:
    return np.maximum(np.searchsorted(time_ns, time_ns - CHANGE_NS, side="right") - 1, 0)


def _unit(values: FloatArray) -> Float32Array:
    values = values.astype(np.float32)
    lengths = np.linalg.norm(values, axis=-1, keepdims=True)
    return np.asarray(values / np.maximum(lengths, np.finfo(np.float32).tiny), np.float32)
