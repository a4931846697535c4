"""Read a robot's description, and tell MJCF from URDF and xacro by what the file holds."""

import re
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import mujoco

from regrasp.core.errors import UsageError
from regrasp_sim.toolkit.urdf import urdf_spec

COMMENT = re.compile(rb"(?s)<!--.*?-->")
SUBSTITUTION = re.compile(r"\$\{|\$\((?!find )")
HARMLESS_XACRO = ("xacro:property", "xacro:arg")


class Description(NamedTuple):
    spec: mujoco.MjSpec
    is_urdf: bool


def read_description(path: Path) -> Description:
    """MuJoCo's own complaints are raised as `ValueError`."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}. Give an MJCF or URDF file.") from error
    root = _parse(content, path)
    if root.tag not in ("mujoco", "robot"):
        raise UsageError(
            f"{path}: its root element is <{root.tag}>. Give an MJCF file, which has <mujoco>, "
            "or a URDF, which has <robot>."
        )
    if _is_xacro(root):
        raise UsageError(
            f'{path}: is a xacro template. Expand it with ROS, as `xacro "{path.name}" > '
            "robot.urdf`, and give that file."
        )
    if root.tag == "robot":
        return Description(urdf_spec(root, path), is_urdf=True)
    # MuJoCo goes by the suffix, and looks for includes and assets beside the name that it is given.
    name = str(path.with_suffix(".xml"))
    return Description(mujoco.MjSpec.from_file(name, include={name: content}), is_urdf=False)


def _parse(content: bytes, path: Path) -> Element:
    """As ROS and MuJoCo do: a prefix needs no namespace, and a comment may hold anything."""
    parser, builder = expat.ParserCreate(), TreeBuilder()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    bare = COMMENT.sub(lambda comment: b"\n" * comment[0].count(b"\n"), content)
    try:
        parser.Parse(bare.lstrip(), True)
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise UsageError(f"{path}: is not XML ({error}). Give an MJCF or URDF file.") from error
    return builder.close()


def _is_xacro(root: Element) -> bool:
    """An expanded file may keep some xacro in what only other programs read, such as <gazebo>."""
    parts = (*root.findall("link"), *root.findall("joint"), *root.findall("worldbody"))
    elements = [*root, *(inner for part in parts for inner in part.iter())]
    elements = [element for element in elements if element.tag not in HARMLESS_XACRO]
    values = (value for element in elements for value in element.attrib.values())
    has_macros = any(element.tag.startswith("xacro:") for element in elements)
    return has_macros or any(map(SUBSTITUTION.search, values))
