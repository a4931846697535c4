"""Whether the media that version 1 of the redact step stored can be kept as they are."""

from collections.abc import Mapping

import pyarrow.compute as pc

from regrasp.core.records import Log
from regrasp.core.roles import Role
from regrasp.deidentify.detect import THUMBNAIL_SIDE
from regrasp.deidentify.redact import CAMERA_ROLES
from regrasp.profile.privacy import PrivacySettings, is_listed


def still_right(stored: Log, media: Mapping[str, Role], privacy: PrivacySettings) -> bool:
    """Whether today's de-identification would store the same media. In doubt the answer is no.

    `stored` is the log as the lake holds it today, with the reader's roles, and `media` has the
    profile's. Since version 1 faces are also sought in thumbnails, and in depth images whose values
    do not look like ranges.
    """
    return all(_is_masked_as_before(stored, *stream, privacy) for stream in media.items())


def _is_masked_as_before(stored: Log, stream: str, role: Role, privacy: PrivacySettings) -> bool:
    figures, read_as = stored.streams[stream], stored.roles[stream]
    if not len(figures):
        return True
    if role is not read_as and not (role in CAMERA_ROLES and read_as in CAMERA_ROLES):
        return False
    if role in (Role.AUDIO, Role.POINT_CLOUD) or is_listed(stream, privacy.no_people):
        return True
    if role is Role.DEPTH or "width" not in figures.column_names:
        return False
    longer_sides = pc.max_element_wise(figures["width"], figures["height"])
    return bool((pc.min(longer_sides).as_py() or 0) > THUMBNAIL_SIDE)
