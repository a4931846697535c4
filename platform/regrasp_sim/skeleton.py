"""A robot's URDF and tf, both made from its MuJoCo model so that neither can disagree with it."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import mujoco
import numpy as np

from regrasp_sim import messages
from regrasp_sim.sensors import SimulatedSensor

TF_HZ = 25
MOST_TRAVEL_M, MOST_EFFORT, MOST_SPEED = 2.0, 1000.0, 20.0
SLIDE = mujoco.mjtJoint.mjJNT_SLIDE


class Skeleton:
    """The bodies from `base_link` down. Below it each has one joint, at its origin, and no turn.

    `frames` are the sites at which sensors sit.
    """

    def __init__(self, model: mujoco.MjModel, frames: Sequence[str]) -> None:
        self._model = model
        self._base = model.body("base_link")
        below = np.flatnonzero(model.body_rootid == self._base.id)[1:]
        self._links = [model.body(number) for number in below]
        self._joints = [model.joint(link.jntadr[0]) for link in self._links]
        self._sites = [model.site(name) for name in frames]
        self._motions = [
            (link.pos.tolist(), joint.axis.tolist(), joint.type[0] == SLIDE, joint.qposadr[0])
            for link, joint in zip(self._links, self._joints, strict=True)
        ]

    def sensors(
        self, data: mujoco.MjData, base_pose: Callable[[], list[float]] | None = None
    ) -> list[SimulatedSensor]:
        """tf and the URDF. A robot that moves about says where it believes its base to be."""
        moving = [(self._name(link.parentid[0]), link.name) for link in self._links]
        fixed = [(self._name(site.bodyid[0]), site.name) for site in self._sites]
        mounts = [[*site.pos, *np.roll(site.quat, -1)] for site in self._sites]
        if base_pose:
            moving.append(("odom", "base_link"))

        def poses() -> list[float]:
            return self._poses(data.qpos.tolist()) + (base_pose() if base_pose else [])

        tf, urdf = messages.transforms, partial(messages.text, content=self.urdf())
        return [
            SimulatedSensor("/tf", TF_HZ, poses, partial(tf, edges=moving)),
            SimulatedSensor("/tf_static", None, lambda: np.ravel(mounts), partial(tf, edges=fixed)),
            SimulatedSensor("/robot_description", None, tuple, urdf),
        ]

    def urdf(self) -> str:
        """Links with their shapes and masses, joints, and a fixed link for each sensor."""
        robot = Element("robot", name=self._model.names.partition(b"\0")[0].decode())
        for body in (self._base, *self._links):
            link = SubElement(robot, "link", name=body.name)
            _add_inertial(link, body)
            for number in np.flatnonzero(self._model.geom_bodyid == body.id):
                self._add_visual(link, int(number))
        for body, joint in zip(self._links, self._joints, strict=True):
            slides = joint.type[0] == SLIDE
            kind = "prismatic" if slides else "continuous"
            element = _add_joint(robot, joint.name, kind, self._name(body.parentid[0]), body.name)
            _add_origin(element, body.pos, body.quat)
            SubElement(element, "axis", xyz=_text(joint.axis))
            if slides:
                travel = {"lower": str(-MOST_TRAVEL_M), "upper": str(MOST_TRAVEL_M)}
                drive = {"effort": str(MOST_EFFORT), "velocity": str(MOST_SPEED)}
                SubElement(element, "limit", travel | drive)
        for site in self._sites:
            SubElement(robot, "link", name=site.name)
            parent = self._name(site.bodyid[0])
            element = _add_joint(robot, f"{site.name}_mount", "fixed", parent, site.name)
            _add_origin(element, site.pos, site.quat)
        return tostring(robot, encoding="unicode")

    def _name(self, body: int) -> str:
        return str(self._model.body(body).name)

    def _poses(self, positions: list[float]) -> list[float]:
        poses = []
        for origin, axis, slides, address in self._motions:
            q = positions[address]
            if slides:
                poses += [at + q * along for at, along in zip(origin, axis, strict=True)]
                poses += [0.0, 0.0, 0.0, 1.0]
            else:
                poses += [*origin, *(math.sin(q / 2) * along for along in axis), math.cos(q / 2)]
        return poses

    def _add_visual(self, link: Element, number: int) -> None:
        geom = self._model.geom(number)
        visual = SubElement(link, "visual")
        _add_origin(visual, geom.pos, geom.quat)
        shape = SubElement(visual, "geometry")
        radius, length = _text(geom.size[:1]), _text(2 * geom.size[1:2])
        if geom.type[0] == mujoco.mjtGeom.mjGEOM_BOX:
            SubElement(shape, "box", size=_text(2 * geom.size))
        elif geom.type[0] == mujoco.mjtGeom.mjGEOM_SPHERE:
            SubElement(shape, "sphere", radius=radius)
        else:
            SubElement(shape, "cylinder", radius=radius, length=length)
        material = SubElement(visual, "material", name=f"colour_{number}")
        SubElement(material, "color", rgba=_text(geom.rgba))


def _add_joint(robot: Element, name: str, kind: str, parent: str, child: str) -> Element:
    joint = SubElement(robot, "joint", name=name, type=kind)
    SubElement(joint, "parent", link=parent)
    SubElement(joint, "child", link=child)
    return joint


def _add_inertial(link: Element, body: Any) -> None:
    inertial = SubElement(link, "inertial")
    _add_origin(inertial, body.ipos, body.iquat)
    SubElement(inertial, "mass", value=_text(body.mass))
    diagonal = dict(zip(("ixx", "iyy", "izz"), _text(body.inertia).split(), strict=True))
    SubElement(inertial, "inertia", diagonal, ixy="0", ixz="0", iyz="0")


def _add_origin(element: Element, position: Iterable[float], quaternion: Iterable[float]) -> None:
    w, x, y, z = quaternion
    roll = math.atan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y))
    pitch = math.asin(min(max(2 * (w * y - z * x), -1), 1))
    yaw = math.atan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))
    SubElement(element, "origin", xyz=_text(position), rpy=_text([roll, pitch, yaw]))


def _text(numbers: Iterable[float]) -> str:
    return " ".join(f"{number:.6g}" for number in numbers)
