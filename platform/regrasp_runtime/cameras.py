"""Turn each frame that a robot receives into the channels that training made of it."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from regrasp_runtime.camera_channels import (
    COMPONENTS_FILE,
    LiveCameraChannels,
    PrincipalComponents,
    unpack_components,
)
from regrasp_runtime.embedding import RateLimit, backbone_input
from regrasp_runtime.graphs import BACKBONE_GRAPH, session
from regrasp_runtime.image_figures import CELLS, ImageFigures, cells_of


class Cameras:
    """Every frame gives its figures and cell means. A few a second are embedded too."""

    def __init__(
        self,
        files: Mapping[str, bytes],
        roles: Mapping[str, str],
        backbone: Mapping[str, Any] | None,
    ) -> None:
        """`roles` has the cameras whose cell means the model reads."""
        self._roles = roles
        self.components: dict[str, PrincipalComponents] = {}
        if backbone:
            if absent := {BACKBONE_GRAPH, COMPONENTS_FILE} - files.keys():
                raise ValueError(f"This model lacks {min(absent)}. Copy its whole folder.")
            self._backbone, self._rate_hz = session(files[BACKBONE_GRAPH]), backbone["rate_hz"]
            self.components = unpack_components(files[COMPONENTS_FILE])
        self.reset()

    def reset(self) -> None:
        self._figures: defaultdict[str, ImageFigures] = defaultdict(ImageFigures)
        self._limits = {stream: RateLimit(self._rate_hz) for stream in self.components}
        self._embedded = {
            stream: LiveCameraChannels(components) for stream, components in self.components.items()
        }

    def measure(self, stream: str, time_ns: int, pixels: NDArray[Any]) -> dict[str, float]:
        """The values of the camera's channels that this frame gives."""
        values = self._figures[stream].measure(pixels)
        if stream in self._roles:
            cells = cells_of(pixels, is_depth=self._roles[stream] == "depth")
            values.update(zip(CELLS, cells.tolist(), strict=True))
        is_due = stream in self._limits and self._limits[stream].accepts(time_ns)
        if is_due and (picture := backbone_input(pixels)) is not None:
            vector, regions = self._backbone.run(None, {"picture": picture})
            values |= self._embedded[stream].take(time_ns, vector, regions)
        return values
