"""A robot's URDF and tf, both made from its MuJoCo model so that neither can disagree with it."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import mujoco
import numpy as np

from regrasp.core.arrays import Float64Array
from regrasp.core.errors import UsageError, list_choices
from regrasp_sim import messages
from regrasp_sim.sensors import TO_OPTICAL, SimulatedSensor

TF_HZ = 25
MOST_TRAVEL_M, MOST_EFFORT, MOST_SPEED = 2.0, 1000.0, 20.0
WORLD, ODOM = "world", "odom"
FREE, BALL, SLIDE, HINGE = (
    getattr(mujoco.mjtJoint, f"mjJNT_{kind}").value for kind in ("FREE", "BALL", "SLIDE", "HINGE")
)
BOX, SPHERE, CYLINDER, CAPSULE, PLANE = (
    getattr(mujoco.mjtGeom, f"mjGEOM_{kind}").value
    for kind in ("BOX", "SPHERE", "CYLINDER", "CAPSULE", "PLANE")
)
NO_TURN = np.array([1.0, 0, 0, 0])
"""Quaternions are MuJoCo's, as w x y z, until they go into a message."""
GIMBAL_LOCK = 1 - 1e-12


@dataclass(frozen=True)
class Edge:
    """A joint of the URDF, and so a pair of frames in tf. `kind` is MuJoCo's, or None if fixed."""

    name: str
    parent: str
    child: str
    position: Float64Array
    quaternion: Float64Array
    kind: int | None = None
    axis: Float64Array = field(default_factory=lambda: np.zeros(3))
    address: int = 0
    limits: Iterable[float] | None = None

    def pose(self, qpos: Sequence[float]) -> list[float]:
        """Of the child in the parent, as tf has it."""
        origin, axis, is_turned = self._plain
        if self.kind is None:
            return _as_tf(origin, self.quaternion)
        q = qpos[self.address]
        if self.kind == SLIDE:
            moved = [at + q * along for at, along in zip(origin, axis, strict=True)]
            return _as_tf(moved, self.quaternion)
        if self.kind == BALL:
            turn = qpos[self.address : self.address + 4]
        else:
            turn = [math.cos(q / 2), *(math.sin(q / 2) * along for along in axis)]
        return _as_tf(origin, _product(self.quaternion, turn) if is_turned else turn)

    @cached_property
    def _plain(self) -> tuple[list[float], list[float], bool]:
        """Lists, which are quicker than arrays here. A slide's axis is in the parent's frame."""
        is_turned = not np.array_equal(self.quaternion, NO_TURN)
        axis = (
            _rotated(self.axis, self.quaternion) if is_turned and self.kind == SLIDE else self.axis
        )
        return self.position.tolist(), axis.tolist(), is_turned


class Skeleton:
    """The kinematic trees whose `roots` are these bodies, or else that of `base_link`.

    A link has its body's name and frame. A URDF's joint has one axis and sits at its child's
    origin, so other bodies get links without mass before them. A ball joint becomes a floating
    one, which tf places. `frames` are the sites and cameras at which sensors sit.
    """

    def __init__(
        self, model: mujoco.MjModel, frames: Sequence[str], roots: Sequence[int] | None = None
    ) -> None:
        self._model = model
        roots = roots or [model.body("base_link").id]
        self._bodies = [model.body(at) for at in np.flatnonzero(np.isin(model.body_rootid, roots))]
        self._roaming = [root for root in roots if self._roams(root)]
        base, mounts = model.body(roots[0]), [self._mount(name) for name in frames]
        is_origin = not (base.jntnum[0] or base.pos.any() or (base.quat != NO_TURN).any())
        is_watched = any(mount.parent == WORLD for mount in mounts)
        self._has_world = len(roots) > 1 or is_watched or not (self._roaming or is_origin)
        """Whether the URDF starts at the world. If not, it starts at the robot's base."""
        held = (body for body in self._bodies if body.id not in self._roaming)
        below = (body for body in held if self._has_world or body.id != base.id)
        self._joints = [edge for body in below for edge in self._edges_to(body)]
        self._mounts = mounts

    def sensors(
        self, data: mujoco.MjData, base_pose: Callable[[], list[float]] | None = None
    ) -> list[SimulatedSensor]:
        """tf and the URDF. A robot that roams may say where it believes its base to be."""
        moving = [edge for edge in self._joints if edge.kind is not None]
        fixed = [edge for edge in self._joints if edge.kind is None] + self._mounts
        odometry = [(WORLD if self._has_world else ODOM, self._name(at)) for at in self._roaming]
        mounts = np.ravel([edge.pose(()) for edge in fixed])

        def poses() -> list[float]:
            qpos = data.qpos.tolist()
            of_joints = [number for edge in moving for number in edge.pose(qpos)]
            return of_joints + (base_pose() if base_pose else self._roaming_poses(data))

        def message(edges: Sequence[Edge], more: Sequence[tuple[str, str]] = ()) -> Any:
            pairs = [(edge.parent, edge.child) for edge in edges]
            return partial(messages.transforms, edges=[*pairs, *more])

        urdf = partial(messages.text, content=self.urdf())
        return [
            SimulatedSensor("/tf", TF_HZ, poses, message(moving, odometry)),
            *([SimulatedSensor("/tf_static", None, mounts.copy, message(fixed))] if fixed else []),
            SimulatedSensor("/robot_description", None, tuple, urdf),
        ]

    def urdf(self) -> str:
        """Links with their shapes and masses, joints, and a fixed link for each sensor."""
        robot = Element("robot", name=self._model.names.partition(b"\0")[0].decode())
        for body in self._bodies:
            link = SubElement(robot, "link", name=self._name(body.id))
            _add_inertial(link, body)
            for number in np.flatnonzero(self._model.geom_bodyid == body.id):
                _add_visuals(link, self._model, int(number))
        if self._has_world:
            SubElement(robot, "link", name=WORLD)
            for name in map(self._name, self._roaming):
                _add_joint(robot, Edge(f"{name}_mount", WORLD, name, np.zeros(3), NO_TURN, FREE))
        bodies = {self._name(body.id) for body in self._bodies}
        for edge in (*self._joints, *self._mounts):
            if edge.child not in bodies:
                SubElement(robot, "link", name=edge.child)
            _add_joint(robot, edge)
        return tostring(robot, encoding="unicode")

    def _name(self, body: int) -> str:
        return str(self._model.body(body).name or f"body_{body}")

    def _roams(self, root: int) -> bool:
        """Whether a root is free, or moves in a plane on joints that nothing drives."""
        model = self._model
        joints = np.flatnonzero(model.jnt_bodyid == root)
        driven = model.actuator_trnid[model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT.value, 0]
        slides = SLIDE in model.jnt_type[joints] and not np.isin(joints, driven).any()
        return bool(slides or FREE in model.jnt_type[joints] or model.body_mocapid[root] >= 0)

    def _roaming_poses(self, data: mujoco.MjData) -> list[float]:
        """After a step MuJoCo's own poses lag behind its joints, so they are worked out anew."""
        if not self._roaming:
            return []
        now = self._scratch
        now.qpos, now.mocap_pos, now.mocap_quat = data.qpos, data.mocap_pos, data.mocap_quat
        mujoco.mj_kinematics(self._model, now)
        return [part for root in self._roaming for part in _as_tf(now.xpos[root], now.xquat[root])]

    @cached_property
    def _scratch(self) -> mujoco.MjData:
        data = mujoco.MjData(self._model)
        mujoco.mj_kinematics(self._model, data)
        return data

    def _edges_to(self, body: Any) -> Iterator[Edge]:
        """From a body's parent to it. Each joint leaves the rest of the way to the next."""
        model, name, parent = self._model, self._name(body.id), self._name(body.parentid[0])
        position, quaternion = body.pos.copy(), body.quat.copy()
        joints = [model.joint(at) for at in np.flatnonzero(model.jnt_bodyid == body.id)]
        for joint in joints:
            kind, address, axis = int(joint.type[0]), int(joint.qposadr[0]), joint.axis.copy()
            anchor = np.zeros(3) if kind == SLIDE else joint.pos
            # MuJoCo writes the body as it is at the joint's `ref`, and a URDF as it is at zero.
            rest = 0 if kind == BALL else model.qpos0[address]
            if (shift := -rest * axis if kind == SLIDE else anchor).any():
                position = position + _rotated(shift, quaternion)
            if rest and kind == HINGE:
                quaternion = _product(quaternion, [math.cos(rest / 2), *-math.sin(rest / 2) * axis])
            own = joint.name or f"joint_{joint.id}"
            child = name if joint.id == joints[-1].id and not anchor.any() else f"{own}_frame"
            limits = joint.range.copy() if joint.limited[0] else None
            yield Edge(own, parent, child, position, quaternion, kind, axis, address, limits)
            parent, position, quaternion = child, 0 - anchor, NO_TURN
        if parent != name:
            yield Edge(f"{name}_mount", parent, name, position, quaternion)

    def _mount(self, name: str) -> Edge:
        """A camera's frame has optical axes. What is not on the robot stays where it starts."""
        model = self._model
        sites = {model.site(at).name: model.site(at) for at in range(model.nsite)}
        cameras = {model.camera(at).name: model.camera(at) for at in range(model.ncam)}
        links = {self._name(body.id) for body in self._bodies}
        if name not in (choices := sorted((sites.keys() | cameras.keys()) - links - {""})):
            raise UsageError(
                f'The model has no site or camera "{name}" whose name differs from every link\'s. '
                f"It has: {list_choices(name, choices)}."
            )
        part = sites.get(name) or cameras[name]
        body, position, quaternion = part.bodyid[0], part.pos.copy(), part.quat.copy()
        if name not in sites:
            optical = np.zeros(4)
            mujoco.mju_mat2Quat(optical, np.diag(TO_OPTICAL).ravel().astype(np.float64))
            quaternion = _product(quaternion, optical)
        if self._name(body) in links:
            return Edge(f"{name}_mount", self._name(body), name, position, quaternion)
        holder = self._scratch.body(body)
        position = holder.xpos + _rotated(position, holder.xquat)
        return Edge(f"{name}_mount", WORLD, name, position, _product(holder.xquat, quaternion))


def _as_tf(position: Iterable[float], quaternion: Iterable[float]) -> list[float]:
    w, x, y, z = quaternion
    return [*position, x, y, z, w]


def _product(first: Float64Array, second: Sequence[float] | Float64Array) -> Float64Array:
    product = np.zeros(4)
    mujoco.mju_mulQuat(product, first, np.asarray(second))
    return product


def _rotated(vector: Float64Array, quaternion: Float64Array) -> Float64Array:
    rotated = np.zeros(3)
    mujoco.mju_rotVecQuat(rotated, vector, quaternion)
    return rotated


def _add_joint(robot: Element, edge: Edge) -> None:
    hinge = "continuous" if edge.limits is None else "revolute"
    kind = {None: "fixed", SLIDE: "prismatic", HINGE: hinge}.get(edge.kind, "floating")
    joint = SubElement(robot, "joint", name=edge.name, type=kind)
    SubElement(joint, "parent", link=edge.parent)
    SubElement(joint, "child", link=edge.child)
    _add_origin(joint, edge.position, edge.quaternion)
    if edge.kind in (SLIDE, HINGE):
        SubElement(joint, "axis", xyz=_text(edge.axis))
    if kind in ("prismatic", "revolute"):
        limits = (-MOST_TRAVEL_M, MOST_TRAVEL_M) if edge.limits is None else edge.limits
        lower, upper = map(str, limits)
        drive = {"effort": str(MOST_EFFORT), "velocity": str(MOST_SPEED)}
        SubElement(joint, "limit", {"lower": lower, "upper": upper} | drive)


def _add_visuals(link: Element, model: mujoco.MjModel, number: int) -> None:
    """A capsule is a cylinder and two spheres. A mesh or an ellipsoid is the box around it."""
    geom = model.geom(number)
    colour = geom.rgba if geom.matid[0] < 0 else model.mat_rgba[geom.matid[0]]

    def add(shape: str, position: Float64Array, **sizes: str) -> None:
        visual = SubElement(link, "visual")
        _add_origin(visual, position, geom.quat)
        SubElement(SubElement(visual, "geometry"), shape, sizes)
        material = SubElement(visual, "material", name=f"colour_{number}")
        SubElement(material, "color", rgba=_text(colour))

    kind, radius = geom.type[0], _text(geom.size[:1])
    if kind == BOX:
        add("box", geom.pos, size=_text(2 * geom.size))
    elif kind == SPHERE:
        add("sphere", geom.pos, radius=radius)
    elif kind in (CYLINDER, CAPSULE):
        add("cylinder", geom.pos, radius=radius, length=_text(2 * geom.size[1:2]))
        for end in (-1, 1) if kind == CAPSULE else ():
            cap = _rotated(np.array([0, 0, end * geom.size[1]]), geom.quat)
            add("sphere", geom.pos + cap, radius=radius)
    elif kind != PLANE:
        centre, half_size = model.geom_aabb[number].reshape(2, 3)
        add("box", geom.pos + _rotated(centre, geom.quat), size=_text(2 * half_size))


def _add_inertial(link: Element, body: Any) -> None:
    inertial = SubElement(link, "inertial")
    _add_origin(inertial, body.ipos, body.iquat, turn=math.pi)
    SubElement(inertial, "mass", value=_text(body.mass))
    diagonal = dict(zip(("ixx", "iyy", "izz"), _text(body.inertia).split(), strict=True))
    SubElement(inertial, "inertia", diagonal, ixy="0", ixz="0", iyz="0")


def _add_origin(
    element: Element, position: Iterable[float], quaternion: Iterable[float], turn: float = math.tau
) -> None:
    """`turn` is the angle about its x after which the thing is the same again."""
    w, x, y, z = quaternion
    sine = min(max(2 * (w * y - z * x), -1), 1)
    roll = math.atan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y))
    yaw = math.atan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))
    if abs(sine) > GIMBAL_LOCK:
        # Roll and yaw are then about one axis, and the formulas give rounding errors for both.
        yaw += math.remainder(2 * math.atan2(z, w) + sine * roll - yaw, turn)
    SubElement(element, "origin", xyz=_text(position), rpy=_text([roll, math.asin(sine), yaw]))


def _text(numbers: Iterable[float]) -> str:
    return " ".join(f"{number:.6g}" for number in numbers)
