"""Read a URDF as ROS does, and mend what ROS lets pass but a simulator cannot."""

import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote
from xml.etree.ElementTree import Element, SubElement, tostring

import mujoco
import numpy as np

from regrasp.core.errors import name_some

LEAST_MASS_KG, LEAST_INERTIA = 1e-4, 1e-9
LEAST_VOLUME_M3, WATER_KG_M3 = 1e-12, 1000
INERTIA = (("ixx", "ixy", "ixz"), ("ixy", "iyy", "iyz"), ("ixz", "iyz", "izz"))
PACKAGE_PATHS = ("ROS_PACKAGE_PATH", "AMENT_PREFIX_PATH")
IN_PACKAGE = re.compile(r"(?:package:/+|model://|(?:file://)?\$\(find )([^/)]+)\)?/+(.*)")
MIMIC_IMPEDANCE = 0.99
READ_ELEMENTS = ("link", "joint", "mujoco")


def urdf_spec(robot: Element, path: Path) -> mujoco.MjSpec:
    """Each link is a body, with the convex hulls of its collision shapes and no visual ones."""
    robot[:] = [element for element in robot if element.tag in READ_ELEMENTS]
    for link in robot.findall("link"):
        link[:] = [part for part in link if part.tag in ("inertial", "collision")]
        _mend_inertial(link)
    hulls = _replace_meshes(robot, path)
    spec = mujoco.MjSpec.from_string(tostring(robot, encoding="unicode"), assets=hulls)
    spec.compiler.fusestatic, spec.compiler.balanceinertia, spec.meshdir = False, True, ""
    spec.compiler.boundmass, spec.compiler.boundinertia = LEAST_MASS_KG, LEAST_INERTIA
    for mimic in spec.equalities:
        mimic.solimp[:2], mimic.solref[0] = MIMIC_IMPEDANCE, 2 * spec.option.timestep
    return spec


def _mend_inertial(link: Element) -> None:
    """Without a mass MuJoCo weighs the shapes. Without an inertia it is that of a ball of water."""
    if (inertial := link.find("inertial")) is None:
        return
    mass, inertia = inertial.find("mass"), inertial.find("inertia")
    if mass is None or not (mass_kg := float(mass.get("value", 0))) > 0:
        link.remove(inertial)
        return
    inertia = SubElement(inertial, "inertia") if inertia is None else inertia
    matrix = np.array([[float(inertia.get(term, 0)) for term in row] for row in INERTIA])
    if not np.linalg.eigvalsh(matrix).min() > LEAST_INERTIA:
        radius_m = np.cbrt(mass_kg / WATER_KG_M3 / (4 / 3 * np.pi))
        matrix = np.eye(3) * 2 / 5 * mass_kg * radius_m**2
    inertia.attrib = dict(zip(np.ravel(INERTIA).tolist(), map(str, matrix.flat), strict=True))


def _replace_meshes(robot: Element, path: Path) -> dict[str, bytes]:
    """The hulls, under names of their own, since MuJoCo tells meshes apart by file name alone."""
    names = {mesh.get("filename", "") for mesh in robot.iterfind("link/collision/geometry/mesh")}
    hulls = {name: _hull(_places_of(name, path.parent)) for name in sorted(names)}
    renamed = {name: f"hull_{number}.stl" for number, name in enumerate(hulls)}
    for link in robot.findall("link"):
        for collision in link.findall("collision"):
            if (mesh := collision.find("geometry/mesh")) is None:
                continue
            if hulls[name := mesh.get("filename", "")]:
                mesh.set("filename", renamed[name])
            else:
                link.remove(collision)
    if lacking := [name for name, hull in hulls.items() if not hull]:
        warnings.warn(
            f"{path}: nothing can touch these collision meshes, which are missing or cannot be "
            f"read: {name_some(lacking)}. Keep the URDF in its package or set ROS_PACKAGE_PATH. "
            "For DAE files, run: pip install pycollada",
            stacklevel=1,
        )
    return {renamed[name]: hull for name, hull in hulls.items() if hull}


def _places_of(name: str, folder: Path) -> Iterator[Path]:
    """Where a mesh may lie. A package's folder is often renamed, so any above the URDF will do."""
    name, above = name.replace("\\", "/"), (folder, *folder.parents)
    if not (in_package := IN_PACKAGE.fullmatch(name)):
        file = unquote(name.removeprefix("file://")) if name.startswith("file://") else name
        yield from (root / file for root in above[:2])
        return
    package, file = in_package.groups()
    listed = os.pathsep.join(os.environ.get(variable, "") for variable in PACKAGE_PATHS)
    for root in (*above, *map(Path, filter(None, listed.split(os.pathsep)))):
        yield from (root / package / file, root / "share" / package / file)
    yield from (root / file for root in above)


def _hull(places: Iterator[Path]) -> bytes | None:
    """As binary STL. MuJoCo itself reads no STL in text, and no mesh of over 200,000 faces."""
    import trimesh

    if not (file := next(filter(Path.is_file, places), None)):
        return None
    try:
        hull = trimesh.load(file, force="mesh", skip_materials=True, process=False).convex_hull
    except (ImportError, LookupError, RuntimeError, ValueError):
        return None
    return bytes(hull.export(file_type="stl")) if hull.volume > LEAST_VOLUME_M3 else None
