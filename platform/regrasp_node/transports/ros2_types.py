"""ROS 2's types: their names in DDS, their hashes, and their definitions on this machine."""

import os
import re
from functools import cache
from pathlib import Path

from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from regrasp.ingest.bags.decoding.definitions import BUILT_IN, parse_interface, plain
from regrasp.ingest.bags.messages import Topic
from regrasp.ingest.errors import UndecodableError

SEPARATOR = "\n" + "=" * 80 + "\n"
LIKELY_RELEASES = (Stores.ROS2_HUMBLE, Stores.ROS2_JAZZY, Stores.LATEST)


def dds_type(ros_type: str) -> str:
    """`std_msgs::msg::dds_::String_` for `std_msgs/msg/String`."""
    *scope, name = ros_type.split("/")
    return "::".join([*scope, "dds_", f"{name}_"])


def ros_type(dds_type: str) -> str:
    return re.sub(r"/dds_/(\w+)_$", r"/\1", dds_type.replace("::", "/"))


def type_hash(name: str, definition: str) -> str:
    """What releases since Iron expect of each endpoint. Without it, their nodes log a warning."""
    store = get_typestore(Stores.EMPTY)
    types = get_types_from_msg(definition, plain(name))
    # rosbags takes every type for a message, and a service's parts are none.
    store.register({name if plain(key) == plain(name) else key: types[key] for key in types})
    return store.hash_rihs01(name)


def topic_of(name: str, type_name: str) -> Topic:
    """A topic with its type's definition, if the installation or the releases of ROS settle it."""
    definition = _installed_definition(type_name) or _standard_definition(type_name)
    return Topic(name, type_name, "cdr", "ros2msg" if definition else "", definition.encode())


def release() -> Stores | None:
    """The release that `ROS_DISTRO` names. One that rosbags does not know is the latest."""
    if not (name := os.environ.get("ROS_DISTRO")) or name in ("melodic", "noetic", "Debian"):
        return None
    return Stores.__members__.get(f"ROS2_{name.upper()}", Stores.LATEST)


@cache
def typestore(store: Stores) -> Typestore:
    return get_typestore(store)


def _standard_definition(type_name: str) -> str:
    """Nothing if releases differ, as on `Range`: the decoder then tries the layout of each."""
    stores = [named] if (named := release()) else LIKELY_RELEASES
    known = [typestore(store) for store in stores if type_name in typestore(store).fielddefs]
    if len({store.hash_rihs01(type_name) for store in known}) != 1:
        return ""
    return known[-1].generate_msgdef(type_name, ros_version=2)[0]


def _installed_definition(type_name: str) -> str:
    """The type's `.msg` file and those of the types that it uses, joined as a bag has them."""
    texts: dict[str, str] = {}
    wanted = [plain(type_name)]
    while wanted:
        if (name := wanted.pop()) in texts:
            continue
        text = _installed_text(name)
        if text is None and texts:
            text = _standard_definition(name.replace("/", "/msg/")).split(SEPARATOR)[0] or None
        if text is None:
            return ""
        texts[name] = text
        try:
            fields = parse_interface(name, text, is_ros1=False)[name].fields
        except (UndecodableError, KeyError):
            break  # The decoder will say what is wrong with it.
        wanted += [field.type for field in fields if not BUILT_IN.fullmatch(field.type)]
    (_, own), *used = texts.items()
    return SEPARATOR.join([own, *(f"MSG: {name}\n{text}" for name, text in used)])


def _installed_text(name: str) -> str | None:
    if not (parts := re.fullmatch(r"(\w+)/(\w+)", name)):
        return None
    for prefix in filter(None, os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep)):
        if (file := Path(prefix, "share", parts[1], "msg", f"{parts[2]}.msg")).is_file():
            return file.read_text("utf-8", errors="replace")
    return None
