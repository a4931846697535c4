"""Which cameras of a release are embedded, and with which weights, as its lineage records it."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from regrasp.core.errors import UsageError
from regrasp.core.records import group_by
from regrasp.core.units import counted
from regrasp.embed.step import CAMERA_ROLES, Embedded

LINEAGE_KEY = "embeddings"
NOT_EMBEDDED = "it was not chosen, or the weights could not be had"
HASH_DIGITS = 12


@dataclass(frozen=True)
class EmbeddedCamera:
    """The logs in which one camera was embedded in one way, or was not for one reason."""

    stream: str
    backbone: str
    weights_sha256: str
    rate_hz: float
    why_not: str
    logs: int
    frames: int

    @property
    def how(self) -> str:
        if self.why_not:
            return f"not embedded: {self.why_not}"
        return f"{self.weights}, at most {self.rate_hz:g} Hz"

    @property
    def weights(self) -> str:
        return f"{self.backbone} {self.weights_sha256[:HASH_DIGITS]}"


def embedded_cameras(logs: pa.Table) -> list[EmbeddedCamera]:
    """Of a release's part `logs`. Every camera with stored frames is accounted for."""
    has_camera = pc.match_substring_regex(logs["lineage"], f'"role": "({"|".join(CAMERA_ROLES)})"')
    lineages = map(json.loads, logs["lineage"].filter(has_camera).to_pylist())
    alike = group_by(
        (camera for lineage in lineages for camera in _cameras_in(lineage)),
        lambda own: (own.stream, own.backbone, own.weights_sha256, own.rate_hz, own.why_not),
    )
    return [
        EmbeddedCamera(*key, len(cameras), sum(camera.frames for camera in cameras))
        for key, cameras in sorted(alike.items())
    ]


def partly_embedded(cameras: Sequence[EmbeddedCamera]) -> Iterator[str]:
    """A sentence on each camera that some logs have embeddings of, and others have not."""
    for stream, own in group_by(cameras, lambda camera: camera.stream).items():
        having = sum(camera.logs for camera in own if not camera.why_not)
        if having and (lacking := [camera for camera in own if camera.why_not]):
            reasons = (f"In {counted(camera.logs, 'log')} {camera.why_not}." for camera in lacking)
            total = sum(camera.logs for camera in own)
            yield f"Only {having} of {total} logs have embeddings of {stream}. {' '.join(reasons)}"


def require_one_backbone(cameras: Sequence[EmbeddedCamera], name: str) -> None:
    """Other weights give a vector another meaning, so a merge must not put them side by side."""
    weights = sorted({camera.weights for camera in cameras if not camera.why_not})
    if len(weights) > 1:
        raise UsageError(
            f"{name} would hold embeddings of different weights: {', '.join(weights)}. Give the "
            "profiles the same `backbone` and `weights` under [embed], run them again, and merge "
            "the new releases."
        )


def _cameras_in(lineage: dict[str, list[dict[str, Any]]]) -> Iterator[Embedded]:
    recorded = {row["stream"]: Embedded(**row) for row in lineage.get(LINEAGE_KEY, ())}
    for masked in lineage["privacy"]:
        if masked["role"] in CAMERA_ROLES and masked["frames"]:
            stream = masked["stream"]
            yield recorded.get(stream) or Embedded(stream, 0, why_not=NOT_EMBEDDED)
