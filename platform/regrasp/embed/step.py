"""Embed each log's cameras, from their de-identified frames alone."""

import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from regrasp.core.errors import list_choices
from regrasp.core.records import Finding, Frame
from regrasp.core.roles import Role
from regrasp.core.spelling import topic_of
from regrasp.core.units import counted
from regrasp.deidentify.step import MASKING
from regrasp.embed.frames import embed_in_chunks
from regrasp.embed.weights import Weights, WeightsError, load_weights, weights_sha256
from regrasp.engine.data import Records
from regrasp.engine.step import Step
from regrasp.engine.task import DatasetTask, LogTask
from regrasp.profile.embed import NO_BACKBONE
from regrasp.profile.model_inputs import kept_from_models
from regrasp.profile.privacy import is_listed
from regrasp.profile.schema import Profile
from regrasp.storage import media
from regrasp.storage.embeddings import as_row
from regrasp.storage.files import DataFile
from regrasp.storage.tables import EMBEDDINGS, MEDIA
from regrasp_runtime.embedding import RateLimit

CAMERA_ROLES = (Role.RGB, Role.THERMAL)
THUMBNAIL_SIDE = 64
"""Pictures no larger than this show a backbone little that their cell means do not."""
THUMBNAILS = f"its pictures are {THUMBNAIL_SIDE} pixels a side or less"
FLAT = "its frames are all of one flat value"


@dataclass(frozen=True)
class Embedded:
    """What was made of one camera of a log, for its lineage."""

    stream: str
    frames: int
    backbone: str = ""
    weights_sha256: str = ""
    rate_hz: float = 0
    why_not: str = ""


EMBEDDED = Records("embedded", Embedded)


@dataclass(frozen=True)
class Plan:
    """All that decides a log's embeddings, beside its frames. It is part of the key."""

    cameras: tuple[str, ...]
    with_thumbnails: bool
    backbone: str
    weights_sha256: str | None
    rate_hz: float


def thumbnail_notices(by_log: Mapping[str, Sequence[Embedded]]) -> list[str]:
    """A sentence on each camera that is too small to be embedded unasked."""
    cameras = (camera for cameras in by_log.values() for camera in cameras)
    logs = Counter(camera.stream for camera in cameras if camera.why_not == THUMBNAILS)
    return [
        f"{stream} is not embedded in {counted(count, 'log')}, as {THUMBNAILS}. Models see its "
        "cell means. To embed it even so, list it as `cameras` under [embed]."
        for stream, count in sorted(logs.items())
    ]


def _plans(task: DatasetTask[Profile]) -> dict[str, Plan]:
    """For each log with stored frames of a camera that is to be embedded."""
    profile, settings, masking = task.settings, task.settings.embed, task.records(MASKING)
    if settings.backbone_name == NO_BACKBONE:
        return {}
    stored = {
        log_id: [
            applied.stream
            for applied in masking.get(log_id, ())
            if applied.role in CAMERA_ROLES and applied.frames
        ]
        for log_id in task.log_ids
    }
    cameras = sorted({stream for streams in stored.values() for stream in streams})
    _warn_of_unknown(settings.cameras, cameras)
    chosen = {stream for stream in cameras if _is_chosen(stream, profile)}
    if not chosen:
        return {}
    shared = bool(settings.cameras), settings.backbone_name, weights_sha256(settings)
    return {
        log_id: Plan(own, *shared, settings.rate_hz)
        for log_id, streams in stored.items()
        if (own := tuple(sorted(chosen.intersection(streams))))
    }


def _is_named(stream: str, patterns: Sequence[str]) -> bool:
    return is_listed(stream, patterns) or is_listed(topic_of(stream), patterns)


def _is_chosen(stream: str, profile: Profile) -> bool:
    if profile.embed.cameras:
        return _is_named(stream, profile.embed.cameras)
    return not kept_from_models(stream, Role.RGB, ["brightness"], profile)


def _warn_of_unknown(patterns: Sequence[str], cameras: Sequence[str]) -> None:
    for pattern in patterns:
        if not any(_is_named(stream, [pattern]) for stream in cameras):
            warnings.warn(
                f'[embed] cameras names "{pattern}", but no log has frames of such a camera. They '
                f"have: {list_choices(pattern, cameras)}.",
                stacklevel=1,
            )


def _weights_if_needed(task: DatasetTask[Profile]) -> Weights | None:
    """Thumbnails need no download. Without weights the run goes on, and the next tries again."""
    if not any(_to_embed(task.lake, task.files(key), plan) for key, plan in task.due.items()):
        return None
    try:
        return load_weights(task.settings.embed)
    except WeightsError as error:
        lacking = f"No camera of {counted(len(task.due), 'log')} is embedded"
        warnings.warn(f"{lacking}, so models see only cell means. {error}", stacklevel=1)
        return None


def _to_embed(lake: Path, files: Sequence[DataFile], plan: Plan) -> list[str]:
    if plan.with_thumbnails:
        return list(plan.cameras)
    return [stream for stream in plan.cameras if not _has_thumbnails(lake, files, stream)]


def _has_thumbnails(lake: Path, files: Sequence[DataFile], stream: str) -> bool:
    sides = (
        max(frame.data.shape[:2])
        for frame in media.read_frames(lake, files, stream)
        if frame.data.size
    )
    return next(sides, 0) <= THUMBNAIL_SIDE


def _media_file(files: Sequence[DataFile]) -> DataFile:
    return next(file for file in files if file.table == MEDIA.name)


def _embed(task: LogTask[None]) -> None:
    plan: Plan = task.argument
    cameras = _to_embed(task.lake, task.files, plan)
    embedded = [
        _embed_camera(task, stream)
        if stream in cameras
        else Embedded(stream, 0, why_not=THUMBNAILS)
        for stream in plan.cameras
    ]
    task.write(EMBEDDED, embedded)


def _embed_camera(task: LogTask[None], stream: str) -> Embedded:
    plan: Plan = task.argument
    if task.prepared is None or task.prepared.sha256 != plan.weights_sha256:
        # This is stored, so it names no path, which may hold a person's name.
        raise WeightsError(
            f"The weights of {plan.backbone} could not be had. Run again with a network, or "
            'name their folder as `weights` in the profile\'s [embed], or set backbone = "none".'
        )
    from regrasp.embed.backbone import backbone_with

    backbone, media_hash, count = backbone_with(task.prepared), _media_file(task.files).row_hash, 0
    frames = _frames_at(media.read_rows(task.lake, task.files, stream=stream), plan.rate_hz)
    for place, chunk in enumerate(embed_in_chunks(frames, backbone, plan.rate_hz)):
        task.write(EMBEDDINGS, as_row(stream, place, chunk, media_hash))
        count += len(chunk.time_ns)
    if not count:
        return Embedded(stream, 0, why_not=FLAT)
    return Embedded(stream, count, backbone.name, backbone.sha256, plan.rate_hz)


def _frames_at(groups: Iterator[pa.Table], rate_hz: float) -> Iterator[Frame]:
    """Only the frames that are embedded are decoded, and those that they depend on."""
    limit = RateLimit(rate_hz)
    for row in (row for rows in groups for row in rows.to_pylist()):
        wanted = [index for index, time_ns in enumerate(row["time_ns"]) if limit.accepts(time_ns)]
        for index, pixels in zip(wanted, media.decode_row(row, wanted), strict=True):
            yield Frame(row["time_ns"][index], pixels)


EMBED = Step(
    "embed",
    version=1,
    asset="embeddings",
    description="What a pretrained backbone sees in the de-identified frames of each camera.",
    reads=(MEDIA, MASKING),
    writes=(EMBEDDINGS, EMBEDDED),
    select=_plans,
    prepare=_weights_if_needed,
    work=_embed,
    on_failure=Finding("no_embeddings", "warning", "The log's cameras have no embeddings."),
    retries_failures=True,
)
