"""Embeds the frames of one camera as they come, a few at a time."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from regrasp.core.records import Frame
from regrasp.storage.embeddings import FRAMES_PER_ROW, Embeddings, as_stored, joined
from regrasp_runtime.embedding import RateLimit, backbone_input

if TYPE_CHECKING:
    from regrasp.embed.backbone import Backbone


def embed_frames(
    frames: Iterable[Frame], backbone: "Backbone", rate_hz: float
) -> Embeddings | None:
    """What the lake would hold of a camera's frames. None if there is none, or all are flat."""
    limit = RateLimit(rate_hz)
    chosen = (frame for frame in frames if limit.accepts(frame.log_time_ns))
    return joined(list(embed_in_chunks(chosen, backbone, rate_hz)))


def embed_in_chunks(
    chosen: Iterable[Frame], backbone: "Backbone", rate_hz: float
) -> Iterator[Embeddings]:
    """Of frames that the rate limit has accepted. One chunk of small pictures is held at a time."""
    inputs = ((frame.log_time_ns, backbone_input(frame.data)) for frame in chosen)
    seen = ((time_ns, picture) for time_ns, picture in inputs if picture is not None)
    while chunk := list(islice(seen, FRAMES_PER_ROW)):
        time_ns, pictures = zip(*chunk, strict=True)
        vectors, regions = map(as_stored, backbone.embed(np.stack(pictures)))
        times = np.array(time_ns, np.int64)
        yield Embeddings(times, vectors, regions, backbone.name, backbone.sha256, rate_hz)
