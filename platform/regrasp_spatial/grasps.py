"""The grasp point on a known object, and whether it lies in a forbidden part."""

from collections.abc import Iterator, Sequence

import numpy as np

from regrasp.core.records import Label
from regrasp.core.series import to_ns
from regrasp_spatial.geometry import OrientedBox, into_frame
from regrasp_spatial.objects import ObjectTracker
from regrasp_spatial.scene import Scene

SETTLING_S = 0.1
REACH_M = 0.02
CONFIDENCE = 0.7


def grasp_labels(scene: Scene, tracker: ObjectTracker, labels: Sequence[Label]) -> Iterator[Label]:
    """For each touch the end effector's place on the mesh, by the pose last seen before it."""
    touches = [label for label in labels if (label.kind, label.value) == ("contact", "touch")]
    posed = [
        observation
        for track in tracker.tracks
        for observation in track
        if observation.pose is not None
    ]
    if not scene.end_effector or not posed:
        return
    posed.sort(key=lambda observation: -observation.time_ns)
    for touch in touches:
        start_ns = touch.start_ns or 0
        moment_ns = np.array([start_ns + to_ns(SETTLING_S)])
        tip = scene.poses(scene.end_effector, moment_ns)[0, :3, 3]
        held = (
            observation
            for observation in posed
            if observation.time_ns <= start_ns and observation.box.holds(tip, REACH_M)
        )
        if (seen := next(held, None)) is None or seen.pose is None:
            continue
        point, span = into_frame(seen.pose, tip), (start_ns, touch.end_ns)
        where = " ".join(f"{coordinate:.3f}" for coordinate in point)
        yield Label("grasp_point", f"{seen.name} {where}", *span, confidence=CONFIDENCE)
        for part, zone in scene.settings.objects[seen.name].forbidden.items():
            if OrientedBox.upright(np.array(zone.centre), np.array(zone.size)).holds(point):
                value = f"forbidden_part:{seen.name}.{part}"
                yield Label("safety_violation", value, *span, confidence=CONFIDENCE)
