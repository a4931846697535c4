"""Where people were, as a timeline shows it: when each camera saw someone."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace

from regrasp.core.records import Label, group_by
from regrasp.core.units import NS_PER_S

LONGEST_PAUSE_NS = NS_PER_S


def without_boxes(labels: Sequence[Label]) -> Iterator[Label]:
    """The labels, with a camera's boxes around people joined into spans that name the camera.

    Someone who walks gets a new box every few frames, which would fill the page.
    """
    for camera, own in group_by(labels, _camera_that_saw).items():
        if camera is None:
            yield from own
            continue
        spans: list[list[int]] = []
        for start_ns, end_ns in sorted((box.start_ns or 0, box.end_ns or 0) for box in own):
            if spans and start_ns <= spans[-1][1] + LONGEST_PAUSE_NS:
                spans[-1][1] = max(spans[-1][1], end_ns)
            else:
                spans.append([start_ns, end_ns])
        for start_ns, end_ns in spans:
            yield replace(own[0], value=f"seen by {camera}", start_ns=start_ns, end_ns=end_ns)


def _camera_that_saw(label: Label) -> str | None:
    if label.kind != "person" or label.source != "model" or label.start_ns is None:
        return None
    try:
        return str(json.loads(label.value)["stream"])
    except (ValueError, TypeError, KeyError):
        return None
