"""Which of a LeRobot source's features can be given back, and how each is described."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any

from numpy.lib.recfunctions import structured_to_unstructured
from numpy.typing import NDArray
from pydantic import ValidationError

from regrasp.core.roles import Role
from regrasp.ingest.containers.lerobot_depth import DepthCoding
from regrasp.releases.export.lerobot.cameras import COLOURS, Camera
from regrasp.releases.export.lerobot.content import (
    ACTION,
    CAMERA_SIDES,
    STATE,
    Described,
    described,
)
from regrasp.releases.export.lerobot.media import Media
from regrasp.releases.export.lerobot.source_logs import SourceLog
from regrasp.storage.layouts import Feature

CAMERA_TYPES = ("video", "image")
CORE_FEATURES = (STATE, ACTION)
KEPT_OF_VIDEO_INFO = ("depth_min", "depth_max", "shift", "use_log", "depth_unit")


def stated_features(logs: Sequence[SourceLog]) -> dict[str, Feature]:
    """Each feature of any log, as the first with a stored layout has it."""
    features: dict[str, Feature] = {}
    for log in sorted(logs, key=lambda log: log.is_inferred):
        for name, feature in log.layout.features.items():
            if name not in features or (feature.channels and not features[name].channels):
                features[name] = feature
    return features


def why_not_one_dataset(logs: Sequence[SourceLog]) -> str | None:
    """What the logs' sources differ in, if their rows cannot be put below each other."""
    rates = sorted({log.layout.fps or 0 for log in logs if not log.is_inferred}) or sorted(
        {round(log.layout.fps or 0) for log in logs}
    )
    if len(rates) > 1:
        return f"their rates ({', '.join(f'{rate:g}' for rate in rates)} Hz)"
    features = stated_features(logs)
    for name in CORE_FEATURES:
        if not all(is_alike(log, name, features.get(name)) for log in logs):
            return f"`{name}`"
    return None


def is_alike(log: SourceLog, name: str, feature: Feature | None) -> bool:
    """Whether a log's source has the feature too, if perhaps with its names in another order."""
    own = log.layout.features.get(name)
    if own is None or feature is None:
        return own is feature
    if own.channels and feature.channels:
        is_of_one_shape = log.is_inferred or own.shape == feature.shape
        return is_of_one_shape and {*own.channels} == {*feature.channels}
    return own.dtype == feature.dtype or {own.dtype, feature.dtype} <= {*CAMERA_TYPES}


def is_stored(log: SourceLog, name: str, feature: Feature, media: Media) -> bool:
    """Whether the lake holds any of a feature's values in a log."""
    if not is_alike(log, name, feature):
        return False
    has_numbers = {*feature.channels} & {*log.channels.get(name, ())}
    return bool(has_numbers) or name in log.layout.texts or name in media.by_log[log.log_id]


def describe(feature: Feature) -> Described:
    return described(feature.dtype, feature.shape, feature.names) | feature.details


def camera_of(name: str, feature: Feature, media: Media) -> Camera | None:
    """None if no log has frames of it. Depth that is no video of codes becomes images."""
    if (first := media.sample(name)) is None:
        return None
    camera, info = Camera(media, name, first, feature.dtype == "video"), _info(feature)
    roles = {streams[name].role for streams in media.by_log.values() if name in streams}
    if first.ndim == COLOURS or (first.itemsize == 1 and camera.is_video):
        return camera
    if first.itemsize == 1 or not (Role.DEPTH in roles or info.get("is_depth_map")):
        return replace(camera, is_video=False, keeps_grey=True)
    unit = info.get("depth_unit") or ("m" if first.dtype.kind == "f" else "mm")
    try:
        coding = DepthCoding.model_validate(info) if camera.is_video else None
    except ValidationError:
        coding = None
    return replace(camera, is_video=coding is not None, depth_unit=unit, coding=coding)


def describe_camera(feature: Feature, camera: Camera) -> Described:
    """With the source's shape, whichever side its colours are on, if that is the frames' size."""
    height, width = camera.size
    shapes = [height, width, camera.channels], [camera.channels, height, width]
    is_colours_first = (
        len(feature.shape) == COLOURS and feature.shape[0] <= COLOURS < feature.shape[2]
    )
    dtype = "video" if camera.is_video else "image"
    details = {key: value for key, value in feature.details.items() if key != "info"}
    info = {
        key: value
        for key, value in feature.details.get("info", {}).items()
        if not camera.is_video or (camera.coding and key.endswith(KEPT_OF_VIDEO_INFO))
    }
    if camera.depth_unit and (camera.is_video or feature.dtype == "video" or not feature.shape):
        info |= {"is_depth_map": True, "depth_unit": camera.depth_unit}
    names = feature.names if feature.shape else feature.names or CAMERA_SIDES
    stated = described(dtype, shapes[is_colours_first], names) | details
    return stated | ({"info": info} if info else {})


def as_array(frame: NDArray[Any], feature: Feature) -> NDArray[Any] | None:
    """An array that was de-identified as a picture or a cloud, in its shape again if it fits."""
    values = structured_to_unstructured(frame) if frame.dtype.names else frame
    if values.size != prod(feature.shape):
        return None
    if not frame.dtype.names and values.ndim == COLOURS and [*values.shape] != feature.shape:
        values = values.transpose(2, 0, 1)
    return values.reshape(feature.shape).astype(feature.dtype)


def _info(feature: Feature) -> dict[str, Any]:
    stated = feature.details.get("info", {})
    return {key.removeprefix("video."): value for key, value in stated.items()}
