"""A URDF as links with poses, masses and shapes. MuJoCo casts rays at the shapes."""

from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from regrasp.core.arrays import Float64Array, Int64Array
from regrasp.core.errors import RegraspError
from regrasp_spatial.geometry import CORNERS, from_frame
from regrasp_spatial.urdf import FREE, SLIDING, TURNING, Joint, Shape, UrdfError, parse_urdf

LEAST_MASS_KG = 1e-6
THINNEST_M, FARTHEST_M = 1e-6, 100.0
MOST_ROBOTS_KEPT = 8


class Robot:
    """Poses are 4 x 4 matrices. Shapes that are meshes are ignored. `name` is the URDF's place."""

    def __init__(self, urdf: str | bytes, name: str = "") -> None:
        try:
            self._links = links = parse_urdf(urdf)
        except UrdfError as error:
            place = f"{name}: the" if name else "The"
            raise RegraspError(f"{place} URDF cannot be read: {error}.") from None
        self.links = tuple(link.name for link in links)
        self._numbers = {link: number for number, link in enumerate(self.links)}
        above = (link.joint.parent if link.joint else link.name for link in links)
        self.parents = np.array([self._numbers[parent] for parent in above])
        masses_kg = np.array([link.mass_kg for link in links])
        self.masses_kg = np.where(masses_kg > LEAST_MASS_KG, masses_kg, 0)
        self.mass_centres = np.array([link.mass_centre for link in links])
        joints = (link.joint for link in links if link.joint)
        self._moving = [joint for joint in joints if joint.kind in TURNING + SLIDING]
        self.joints = tuple(joint.name for joint in self._moving)

    @cached_property
    def bases(self) -> tuple[str, ...]:
        """The root link, and the link that floats in it if the root stands for the world."""
        root = self.links[0]
        below = ((link.name, link.joint) for link in self._links if link.joint)
        floating = (name for name, joint in below if joint.parent == root and joint.kind in FREE)
        is_world = not self.masses_kg[0] and not self._links[0].shapes
        return (root, base) if is_world and (base := next(floating, None)) else (root,)

    def poses(
        self,
        angles: Mapping[str, Float64Array],
        count: int,
        known: Callable[[str], Float64Array] | None = None,
    ) -> Float64Array:
        """Times x links x 4 x 4, in the root link's frame, or in that of the `known` poses.

        Those are asked for each link that its joint does not place, as a floating one does not.
        Without them such a link is NaN, and so are those below it.
        """
        angles, poses = self._with_mimics(angles), np.full((count, len(self.links), 4, 4), np.nan)
        for number, link in enumerate(self._links):
            if link.joint:
                poses[:, number] = poses[:, self.parents[number]] @ _in_parent(link.joint, angles)
            elif not number and not known:
                poses[:, number] = np.eye(4)
            if known and np.isnan(poses[:, number, 0, 0]).all():
                poses[:, number] = known(link.name)
        return poses

    def corners(self, link: str) -> Float64Array:
        """Of the boxes around a link's shapes, in its frame. Without shapes, its origin."""
        shapes = self._links[self._numbers[link]].shapes
        found = [from_frame(shape.pose, 2 * CORNERS * _solid(shape)) for shape in shapes]
        return np.concatenate(found) if found else np.zeros((1, 3))

    def balls(self, link: str) -> tuple[Float64Array, Float64Array]:
        """The centres and radii of a link's spheres and capsules' ends, unless it has a box."""
        shapes = self._links[self._numbers[link]].shapes
        is_flat = any(shape.kind == "box" for shape in shapes)
        found = []
        for shape in () if is_flat else shapes:
            radius, _, half_length = shape.half_size
            if shape.kind in ("sphere", "capsule"):
                ends = np.outer([-1, 1], [0, 0, half_length - radius])
                found += [[*centre, radius] for centre in from_frame(shape.pose, ends)]
        balls = np.reshape(found, (-1, 4))
        return balls[:, :3], balls[:, 3]

    def cast(
        self, poses: Float64Array, origin: Float64Array, towards: Float64Array
    ) -> tuple[Float64Array, Int64Array]:
        """How far each ray goes before it meets the links in these poses, and the link it meets.

        A ray that meets none goes infinitely far, and its link is -1.
        """
        owners, in_links = self._shapes
        rays = towards / np.linalg.norm(towards, axis=1, keepdims=True).clip(min=1e-12)
        geoms, distances = np.full(len(rays), -1, np.int32), np.empty(len(rays))
        if len(owners) and len(rays):
            model, data = self._simulator
            placed = poses[owners] @ in_links
            is_lost = np.isnan(placed).any(axis=(1, 2))
            placed[is_lost] = np.eye(4)
            placed[is_lost, :3, 3] = origin + 2 * FARTHEST_M
            data.geom_xpos[:] = data.xipos[1:] = placed[:, :3, 3]
            data.geom_xmat[:] = data.ximat[1:] = placed[:, :3, :3].reshape(-1, 9)
            hits = geoms, distances, None, len(rays), FARTHEST_M
            mujoco.mj_multiRay(model, data, origin.copy(), rays.ravel(), None, True, -1, *hits)
        return np.where(geoms < 0, np.inf, distances), np.append(owners, -1)[geoms]

    @cached_property
    def _shapes(self) -> tuple[Int64Array, Float64Array]:
        """Each shape's link, and its pose in that."""
        owners = [number for number, link in enumerate(self._links) for _ in link.shapes]
        poses = [shape.pose for link in self._links for shape in link.shapes]
        return np.array(owners, np.int64), np.array(poses)

    @cached_property
    def _simulator(self) -> tuple[mujoco.MjModel, mujoco.MjData]:
        """A body for each shape, without joints or masses, of which MuJoCo would demand more."""
        shapes = (shape for link in self._links for shape in link.shapes)
        bodies = "".join(f"<body>{_geom(shape)}</body>" for shape in shapes)
        compiler = '<compiler inertiafromgeom="false"/>'
        text = f"<mujoco>{compiler}<worldbody>{bodies}</worldbody></mujoco>"
        model = mujoco.MjModel.from_xml_string(text)
        return model, mujoco.MjData(model)

    def _with_mimics(self, angles: Mapping[str, Float64Array]) -> dict[str, Float64Array]:
        """A mimic may follow another."""
        known, mimics = dict(angles), [(joint.name, joint.mimic) for joint in self._moving]
        while found := {
            name: mimic.multiplier * known[mimic.leader] + mimic.offset
            for name, mimic in mimics
            if mimic and mimic.leader in known and name not in known
        }:
            known |= found
        return known


@lru_cache(maxsize=MOST_ROBOTS_KEPT)
def robot_of(urdf: str | bytes, name: str) -> Robot:
    """Many logs have one URDF, and a live robot's scene is made many times a second."""
    return Robot(urdf, name)


def _in_parent(joint: Joint, angles: Mapping[str, Float64Array]) -> Float64Array:
    """The poses of a joint's child. They are NaN if the joint's position is not known."""
    if joint.kind == "fixed":
        return joint.origin
    if joint.kind in FREE or not len(angles.get(joint.name, ())):
        return np.full((4, 4), np.nan)
    along = np.outer(angles[joint.name], joint.axis)
    motions = np.tile(np.eye(4), (len(along), 1, 1))
    if joint.kind in SLIDING:
        motions[:, :3, 3] = along
    else:
        motions[:, :3, :3] = Rotation.from_rotvec(along).as_matrix()
    return np.asarray(joint.origin @ motions)


def _solid(shape: Shape) -> Float64Array:
    """Its half sizes. A flat shape is given a thickness."""
    return shape.half_size.clip(min=THINNEST_M)


def _geom(shape: Shape) -> str:
    x, y, z = _solid(shape).tolist()
    sizes = {"box": (x, y, z), "sphere": (x,), "cylinder": (x, z)}
    size = sizes.get(shape.kind, (x, max(z - x, THINNEST_M)))
    return f'<geom type="{shape.kind}" size="{" ".join(map(str, size))}"/>'
