"""Boxes that people drew at a few times, in an image or in space."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from regrasp.core.arrays import Float64Array
from regrasp.core.errors import LabelsError
from regrasp.core.records import Label
from regrasp.core.series import resample, to_ns

KINDS = ("box_2d", "box_3d", "person")
HELD_S = 0.05
"""For how long a keyframe counts before and after its time."""


class _DrawnBox(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)
    name: str = "person"
    track: str = ""


class _ImageBox(_DrawnBox):
    stream: str
    box: tuple[float, float, float, float]
    part: str = ""


class _SpaceBox(_DrawnBox):
    centre: tuple[float, float, float]
    size: tuple[float, float, float]
    yaw: float = 0
    frame: str = ""


@dataclass(frozen=True)
class Keyframes:
    """One object's boxes: left, top, right and bottom, or centre, size and yaw."""

    kind: str
    name: str
    track: str
    place: str
    """The stream or the frame that they are given in."""
    is_face: bool
    time_ns: list[int]
    values: Float64Array

    @classmethod
    def among(cls, labels: Sequence[Label]) -> list[Self]:
        drawn = defaultdict(list)
        for label in labels:
            if label.kind not in KINDS or label.start_ns is None:
                continue
            box = _parse(label)
            if isinstance(box, _ImageBox):
                place, values = (box.stream, box.part == "face"), [*box.box]
            else:
                place, values = (box.frame, False), [*box.centre, *box.size, box.yaw]
            for time_ns in {label.start_ns, label.end_ns or label.start_ns}:
                drawn[label.kind, box.name, box.track, *place].append((time_ns, values))
        found = []
        for (kind, name, track, where, is_face), keys in drawn.items():
            times_ns, rows = zip(*sorted(keys), strict=True)
            boxes = np.array(rows)
            boxes[:, 6:] = np.unwrap(boxes[:, 6:], axis=0)
            found.append(cls(kind, name, track, where, is_face, list(times_ns), boxes))
        return found

    def at(self, time_ns: int) -> Float64Array | None:
        """Interpolated between the first keyframe and the last."""
        if not self.time_ns[0] - to_ns(HELD_S) <= time_ns <= self.time_ns[-1] + to_ns(HELD_S):
            return None
        return np.asarray(resample(np.array(self.time_ns), self.values, np.array([time_ns]))[0])


def _parse(label: Label) -> _ImageBox | _SpaceBox:
    try:
        return (_SpaceBox if label.kind == "box_3d" else _ImageBox).model_validate_json(label.value)
    except ValidationError as error:
        first = error.errors()[0]
        raise LabelsError(
            f"The {label.kind} {label.value} is no box ({' '.join(map(str, first['loc']))}: "
            f"{first['msg']}). The manual's page on labels in space has the form."
        ) from None
