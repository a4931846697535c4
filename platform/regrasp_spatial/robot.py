"""A URDF as links with poses, masses and shapes. MuJoCo does the kinematics."""

from collections.abc import Mapping
from xml.etree import ElementTree

import mujoco
import numpy as np

from regrasp.core.arrays import BoolArray, Float64Array, Int64Array
from regrasp.core.errors import RegraspError
from regrasp_spatial.geometry import CORNERS

LONGEST_URDF = 20 * 2**20
COMPILER = {
    "fusestatic": "false",
    "discardvisual": "false",
    "inertiafromgeom": "false",
    "balanceinertia": "true",
    "boundmass": "1e-9",
    "boundinertia": "1e-12",
}
LEAST_MASS_KG = 1e-6
FARTHEST_M = 100.0


class Robot:
    """Poses are 4 x 4 matrices in the root link's frame. Shapes that are meshes are ignored."""

    def __init__(self, urdf: str) -> None:
        try:
            if len(urdf) > LONGEST_URDF:
                raise ValueError(f"it is longer than {LONGEST_URDF // 2**20} MB")
            description = ElementTree.fromstring(urdf)
            if description.find("link") is None:
                raise ValueError("it has no link")
            self._model = model = mujoco.MjModel.from_xml_string(_for_mujoco(description))
        except (ElementTree.ParseError, ValueError) as error:
            raise RegraspError(f"The URDF cannot be read: {error}. Expand xacro first.") from None
        self._data = mujoco.MjData(model)
        self._first = first = 0 if description.find("link[@name='world']") is not None else 1
        self.links = tuple(model.body(number).name for number in range(first, model.nbody))
        self.parents = (model.body_parentid[first:] - first).clip(min=0)
        self.masses_kg = np.where(model.body_mass > LEAST_MASS_KG, model.body_mass, 0)[first:]
        self.mass_centres = model.body_ipos[first:]
        self.joints = tuple(model.joint(number).name for number in range(model.njnt))
        self._turns = np.empty((model.ngeom, 3, 3))
        for turn, quaternion in zip(self._turns, model.geom_quat, strict=True):
            mujoco.mju_quat2Mat(turn.ravel(), quaternion)
        self._mimics = {
            joint.get("name", ""): mimic
            for joint in description.findall("joint")
            if (mimic := joint.find("mimic")) is not None
        }

    def poses(self, angles: Mapping[str, Float64Array], count: int) -> Float64Array:
        """Times x links x 4 x 4. A link below a joint of unknown position is NaN."""
        model, data, angles = self._model, self._data, self._with_mimics(angles)
        positions = np.tile(model.qpos0, (count, 1))
        for name, values in angles.items():
            positions[:, model.joint(name).qposadr[0]] = values
        poses = np.tile(np.eye(4), (count, model.nbody, 1, 1))
        for pose, position in zip(poses, positions, strict=True):
            data.qpos[:] = position
            mujoco.mj_kinematics(model, data)
            pose[:, :3, :3], pose[:, :3, 3] = data.xmat.reshape(-1, 3, 3), data.xpos
        poses[:, self._below_unknown(angles)] = np.nan
        return poses[:, self._first :]

    def corners(self, link: str) -> Float64Array:
        """Of the boxes around a link's shapes, in its frame. Without shapes, its origin."""
        model, found = self._model, []
        for geom in np.flatnonzero(model.geom_bodyid == model.body(link).id):
            found.append(2 * CORNERS * model.geom_aabb[geom, 3:] @ self._turns[geom].T)
            found[-1] += model.geom_pos[geom]
        return np.concatenate(found) if found else np.zeros((1, 3))

    def cast(
        self, poses: Float64Array, origin: Float64Array, towards: Float64Array
    ) -> tuple[Float64Array, Int64Array]:
        """How far each ray goes before it meets the links in these poses, and the link it meets.

        A ray that meets none goes infinitely far, and its link is -1.
        """
        model, data = self._model, self._data
        known = np.nan_to_num(poses, nan=FARTHEST_M)
        bodies = known[model.geom_bodyid - self._first]
        data.geom_xpos[:] = np.matvec(bodies[:, :3, :3], model.geom_pos) + bodies[:, :3, 3]
        data.geom_xmat[:] = (bodies[:, :3, :3] @ self._turns).reshape(-1, 9)
        data.xipos[self._first :] = np.matvec(known[:, :3, :3], self.mass_centres) + known[:, :3, 3]
        data.ximat[self._first :] = known[:, :3, :3].reshape(-1, 9)
        rays = towards / np.linalg.norm(towards, axis=1, keepdims=True).clip(min=1e-12)
        geoms, distances = np.full(len(rays), -1, np.int32), np.empty(len(rays))
        if model.ngeom and len(rays):
            hits = geoms, distances, None, len(rays), FARTHEST_M
            mujoco.mj_multiRay(model, data, origin.copy(), rays.ravel(), None, True, -1, *hits)
        links = np.append(model.geom_bodyid - self._first, -1)[geoms]
        return np.where(geoms < 0, np.inf, distances), links

    def _with_mimics(self, angles: Mapping[str, Float64Array]) -> dict[str, Float64Array]:
        known = dict(angles)
        for name, mimic in self._mimics.items():
            if name in self.joints and (leader := mimic.get("joint")) in known:
                factor, offset = float(mimic.get("multiplier", 1)), float(mimic.get("offset", 0))
                known.setdefault(name, factor * known[str(leader)] + offset)
        return known

    def _below_unknown(self, angles: Mapping[str, Float64Array]) -> BoolArray:
        model = self._model
        is_unknown = np.zeros(model.nbody, bool)
        is_unknown[model.jnt_bodyid[[name not in angles for name in self.joints]]] = True
        for body in range(1, model.nbody):
            is_unknown[body] |= is_unknown[model.body_parentid[body]]
        return is_unknown


def _for_mujoco(description: ElementTree.Element) -> str:
    """Without anything that names another file, and with every link kept as a body."""
    robot = ElementTree.Element("robot", name="robot")
    ElementTree.SubElement(ElementTree.SubElement(robot, "mujoco"), "compiler", COMPILER)
    for link in description.findall("link"):
        kept = ElementTree.SubElement(robot, "link", name=link.get("name", ""))
        kept.extend(link.findall("inertial"))
        for shape in link.findall("visual") + link.findall("collision"):
            if shape.find("geometry/*") is not None and shape.find("geometry/mesh") is None:
                visual = ElementTree.SubElement(kept, "visual")
                visual.extend(shape.findall("origin") + shape.findall("geometry"))
    for joint in description.findall("joint"):
        kept = ElementTree.SubElement(robot, "joint", joint.attrib)
        kept.extend(part for part in joint if part.tag in ("parent", "child", "origin", "axis"))
    return ElementTree.tostring(robot, encoding="unicode")
