"""Where each of a log's frames and links is, in one fixed frame."""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from regrasp.align.transforms import Transforms
from regrasp.core.arrays import Float64Array, Int64Array
from regrasp.core.errors import RegraspError
from regrasp.core.records import Log
from regrasp.core.roles import Role, is_robot_description, words_of
from regrasp.core.series import resample
from regrasp.profile.spatial import SpatialSettings

if TYPE_CHECKING:
    from regrasp_spatial.robot import Robot

BASES = ("base_link", "base", "body", "base_footprint", "pelvis", "trunk")
TOOL_WORDS = ("tcp", "tool", "ee", "eef", "gripper", "hand", "flange")


class Scene:
    """Times are corrected ones, where given. A pose that the log cannot give is NaN."""

    def __init__(
        self,
        log: Log,
        settings: SpatialSettings,
        urdf: str | None = None,
        times: Mapping[str, Int64Array] | None = None,
        *,
        by_tf_alone: bool = False,
    ) -> None:
        self.log = log
        self.settings = settings
        self.times = {name: (times or {}).get(name, log.times(name)) for name in log.streams}
        self._urdf, self._by_tf_alone = urdf, by_tf_alone

    @cached_property
    def robot(self) -> "Robot | None":
        published = filter(is_robot_description, self.log.streams)
        urdf = self._urdf or next((self.text(stream, "data") for stream in published), None)
        if not urdf or self._by_tf_alone:
            return None
        from regrasp_spatial.robot import Robot

        return Robot(urdf)

    @cached_property
    def links(self) -> tuple[str, ...]:
        return self.robot.links if self.robot else ()

    @cached_property
    def frames(self) -> tuple[str, ...]:
        """Those of the URDF, and then those that only tf has."""
        return tuple(dict.fromkeys([*self.links, *self._transforms.frames]))

    @cached_property
    def fixed_frame(self) -> str | None:
        """The root of the robot's tree, or else of the largest."""
        tf = self._transforms
        if self.settings.frame:
            return self.settings.frame
        if self.links:
            return tf.root_of(self.links[0]) if self.links[0] in tf.frames else self.links[0]
        roots = Counter(map(tf.root_of, tf.frames))
        return max(roots, key=roots.__getitem__, default=None)

    @cached_property
    def is_mobile(self) -> bool:
        """Whether the fixed frame is the world's, and not the robot's own."""
        return self.fixed_frame not in (None, *self.links, *BASES)

    @cached_property
    def end_effector(self) -> str | None:
        named = (each for word in TOOL_WORDS for each in self.frames if word in words_of(each))
        return self.settings.end_effector or next(named, None)

    @cached_property
    def joint_channels(self) -> dict[str, tuple[str, str]]:
        """The stream and channel of each joint of the URDF that the log has."""
        found = {
            channel.removeprefix("position."): (stream, channel)
            for stream, role in self.log.roles.items()
            if role in (Role.JOINTS, Role.SIGNAL)
            for channel in self.log.channels(stream)
        }
        held = {f"{stream}:{channel}": (stream, channel) for stream, channel in found.values()}
        found |= {joint: held[name] for joint, name in self.settings.joints.items() if name in held}
        return (
            {name: found[name] for name in self.robot.joints if name in found} if self.robot else {}
        )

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
        poses = self._by_tf(self.links[0], time_ns)[:, None] @ self.robot.poses(
            angles, len(time_ns)
        )
        for number in np.flatnonzero(np.isnan(poses[..., 0, 0]).all(axis=0)):
            poses[:, number] = self._by_tf(self.links[number], time_ns)
        return poses

    def poses(self, frame: str, time_ns: Int64Array) -> Float64Array:
        """Times x 4 x 4."""
        if frame in self.links:
            return self.link_poses(time_ns)[:, self.links.index(frame)]
        return self._by_tf(frame, time_ns)

    def frame_of(self, stream: str) -> str:
        """The frame that a stream's messages name."""
        return (self.text(stream, "frame_id") or "").lstrip("/")

    def text(self, stream: str, column: str) -> str | None:
        """A text of a stream's first message."""
        table = self.log.streams[stream]
        value = table[column][0].as_py() if len(table) and column in table.column_names else None
        return value if isinstance(value, str) else None

    @cached_property
    def _transforms(self) -> Transforms:
        return Transforms(self.log, self.times)

    def _by_tf(self, frame: str, time_ns: Int64Array) -> Float64Array:
        try:
            return self._transforms.matrix(frame, self.fixed_frame or frame, time_ns)
        except RegraspError:
            return np.full((len(time_ns), 4, 4), np.nan)
