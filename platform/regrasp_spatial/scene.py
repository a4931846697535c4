"""Where each of a log's frames and links is, in one fixed frame."""

from collections.abc import Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from regrasp.align.poses import TfPoses
from regrasp.core.arrays import Float64Array, Int64Array
from regrasp.core.records import Log
from regrasp.core.roles import Role, is_robot_description
from regrasp.core.series import resample
from regrasp.profile.spatial import SpatialSettings

if TYPE_CHECKING:
    from regrasp_spatial.robot import Robot


class Scene(TfPoses):
    """Adds the links of the robot's URDF to the frames of tf, unless `by_tf_alone`."""

    def __init__(
        self,
        log: Log,
        settings: SpatialSettings,
        urdf: str | bytes | None = None,
        times: Mapping[str, Int64Array] | None = None,
        *,
        by_tf_alone: bool = False,
    ) -> None:
        super().__init__(log, settings, times)
        self._urdf, self._by_tf_alone = urdf, by_tf_alone

    @cached_property
    def robot(self) -> "Robot | None":
        urdf = self._urdf or (self._description and self._first_text(self._description, "data"))
        if not urdf or self._by_tf_alone:
            return None
        from regrasp_spatial.robot import robot_of

        return robot_of(urdf, self.settings.urdf or self._description)

    @cached_property
    def links(self) -> tuple[str, ...]:
        return self.robot.links if self.robot else ()

    @cached_property
    def frames(self) -> tuple[str, ...]:
        """Those of the URDF, and then those that only tf has."""
        return tuple(dict.fromkeys([*self.links, *self._transforms.frames]))

    @cached_property
    def fixed_frame(self) -> str | None:
        """The profile's, or else the root of the robot's tree, or else of the largest."""
        if self.settings.frame or not self.robot:
            return super().fixed_frame
        tf, bases = self._transforms, self.robot.bases
        return next((tf.root_of(link) for link in bases if link in tf.frames), bases[-1])

    @property
    def is_mobile(self) -> bool:
        floats = self.robot is not None and self.fixed_frame in self.robot.bases[:-1]
        return super().is_mobile and (floats or self.fixed_frame not in self.links)

    @cached_property
    def joint_channels(self) -> dict[str, tuple[str, str]]:
        """The stream and channel of each joint of the URDF that the log has."""
        # The streams beside the URDF come last, and so outweigh another robot's.
        namespace = self._description.rpartition("/")[0] + "/"
        streams = sorted(self.log.roles, key=lambda stream: stream.startswith(namespace))
        held = {
            f"{stream}:{channel}": (stream, channel)
            for stream in streams
            if self.log.roles[stream] in (Role.JOINTS, Role.SIGNAL)
            for channel in self.log.channels(stream)
        }
        found = {place[1].removeprefix("position."): place for place in held.values()}
        found |= {joint: held[name] for joint, name in self.settings.joints.items() if name in held}
        joints = self.robot.joints if self.robot else ()
        return {name: found[name] for name in joints if name in found}

    def link_poses(self, time_ns: Int64Array) -> Float64Array:
        """Times x links x 4 x 4: by the joints, and for a link that they do not place, by tf."""
        if not self.robot:
            return np.empty((len(time_ns), 0, 4, 4))
        angles = {}
        for joint, (stream, channel) in self.joint_channels.items():
            values = self.log.streams[stream][channel].to_numpy().astype(np.float64)
            if (is_known := np.isfinite(values)).any():
                known = self.times[stream][is_known], np.unwrap(values[is_known])
                angles[joint] = resample(*known, time_ns)
        return self.robot.poses(angles, len(time_ns), partial(super().poses, time_ns=time_ns))

    def poses(self, frame: str, time_ns: Int64Array) -> Float64Array:
        """Times x 4 x 4."""
        if frame in self.links:
            return self.link_poses(time_ns)[:, self.links.index(frame)]
        return super().poses(frame, time_ns)

    @cached_property
    def _description(self) -> str:
        """The stream that publishes the URDF, if any does."""
        return next(filter(is_robot_description, self.log.streams), "")
