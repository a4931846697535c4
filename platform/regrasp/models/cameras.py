"""What a model reads of a camera: a coarse grid of cell means, and its embeddings as channels."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from regrasp.core.records import Frame
from regrasp.core.roles import Role
from regrasp.embed.channels import CameraEncoder, CameraSeries, EmbeddingMethod
from regrasp.embed.frames import embed_frames
from regrasp.embed.weights import PUBLISHED, Weights, weights_named
from regrasp.models.card import BackboneUse
from regrasp.profile.model_inputs import MEDIA_FIGURES
from regrasp.storage.embeddings import Embeddings
from regrasp_runtime.camera_channels import (
    COMPONENTS_FILE,
    EMBEDDED_CHANNELS,
    pack_components,
    unpack_components,
)
from regrasp_runtime.image_figures import CELLS, cells_of

if TYPE_CHECKING:
    from regrasp.embed.backbone import Backbone

OWN_WEIGHTS_FILE = "backbone.safetensors"
MEDIA_CHANNELS = frozenset({*CELLS, *EMBEDDED_CHANNELS, *MEDIA_FIGURES})
CELL_CODING_ERROR = 0.002
LEAST_CHANGE_SCALES = dict.fromkeys(CELLS, 0.02) | dict.fromkeys(EMBEDDED_CHANNELS, 1.4)
"""Each is about ten times as far as the lake's coding may move the channel at a key frame."""


def is_of_media(channel: str) -> bool:
    """Whether it is a figure of a camera or a microphone."""
    return channel.rpartition(":")[2] in MEDIA_CHANNELS


def is_embedded(channel: str) -> bool:
    """Whether it is made of a camera's embeddings."""
    return channel.rpartition(":")[2] in EMBEDDED_CHANNELS


def least_spread(channel: str) -> float:
    """What coding adds to a cell mean, half a grey level, must not count as many deviations."""
    return CELL_CODING_ERROR if channel.rpartition(":")[2] in CELLS else 0.0


def least_change_scale(channel: str) -> float:
    """The least unit in which a forecast of a channel may be found wrong.

    The lake's frames are coded with loss, and a robot's are not. By a finer unit, a model would
    learn when the coder renews the still parts of a picture, and in use alarm that it does not.
    """
    return LEAST_CHANGE_SCALES.get(channel.rpartition(":")[2], 0.0)


def cell_series(stream: str, frames: Iterable[Frame], role: Role) -> CameraSeries:
    is_depth = role is Role.DEPTH
    seen = [(frame.log_time_ns, cells_of(frame.data, is_depth=is_depth)) for frame in frames]
    cells = np.array([cells for _, cells in seen], np.float32).reshape(-1, len(CELLS))
    return CameraSeries(stream, np.array([time_ns for time_ns, _ in seen], np.int64), CELLS, cells)


@dataclass(frozen=True)
class Vision:
    """A model's way from frames to channels: a backbone, and the components that it learned."""

    encoder: CameraEncoder
    weights_folder: str | None
    """Where the profile keeps a copy of the weights, which spares a download."""
    own_weights: Weights | None = field(repr=False)
    """Weights that are not published. The model holds them, as their folder may change."""

    @classmethod
    def of(cls, encoder: CameraEncoder, weights_folder: str | None) -> "Vision":
        """Raises WeightsError if the weights are a user's own, and no longer in their folder."""
        name, sha256 = encoder.method.backbone, encoder.method.weights_sha256
        is_published = name in PUBLISHED and PUBLISHED[name].sha256 == sha256
        own = None if is_published else weights_named(name, sha256, weights_folder)
        return cls(encoder, weights_folder, own)

    @classmethod
    def load(cls, folder: Path, use: BackboneUse, weights_folder: str | None) -> "Vision":
        method = EmbeddingMethod(use.name, use.weights_sha256, use.rate_hz)
        components = unpack_components((folder / COMPONENTS_FILE).read_bytes())
        own = None
        if (path := folder / OWN_WEIGHTS_FILE).exists():
            own = Weights(use.name, use.weights_sha256, path.read_bytes())
        return cls(CameraEncoder(method, components), weights_folder, own)

    def save(self, folder: Path) -> None:
        (folder / COMPONENTS_FILE).write_bytes(pack_components(self.encoder.components))
        if self.own_weights:
            (folder / OWN_WEIGHTS_FILE).write_bytes(self.own_weights.content)

    @property
    def cameras(self) -> tuple[str, ...]:
        return tuple(self.encoder.components)

    @property
    def use(self) -> BackboneUse:
        """What the model's card says of it."""
        method = self.encoder.method
        return BackboneUse(
            name=method.backbone,
            weights_sha256=method.weights_sha256,
            rate_hz=method.rate_hz,
            cameras=self.cameras,
        )

    def backbone(self) -> "Backbone":
        """Raises WeightsError if published weights are neither at hand nor can be downloaded."""
        from regrasp.embed.backbone import backbone_named, backbone_with

        if self.own_weights:
            return backbone_with(self.own_weights)
        method = self.encoder.method
        return backbone_named(method.backbone, method.weights_sha256, self.weights_folder)

    def series(
        self, stream: str, stored: Embeddings | None, frames: Callable[[], Iterable[Frame]]
    ) -> CameraSeries:
        """From the stored embeddings if they were made as in training, and else from the frames."""
        method = self.encoder.method
        is_usable = stored is not None and EmbeddingMethod.of(stored) == method
        if not is_usable and any(True for _ in frames()):
            stored = embed_frames(frames(), self.backbone(), method.rate_hz)
        return self.encoder.series(stream, stored)
