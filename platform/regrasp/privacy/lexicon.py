"""Whether a word may be a name.

No list of names is complete, so this one is of what is no name: the lower-case entries of
Hunspell's English dictionary, and the words of robots below.
"""

import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path


class WordClass(Enum):
    """What a word can be."""

    COMMON = auto()
    """No name: `gripper`."""
    SURNAME = auto()
    """An everyday word, and a name beside another: `green`."""
    FORENAME = auto()
    """An everyday word, and a name alone or before another: `will`."""
    EITHER = auto()
    """As likely a name as a word: `smith`."""
    NAME = auto()
    UNKNOWN = auto()
    """A name, a word of another language, an abbreviation or a slip of the finger."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


ROBOT_WORDS = _words(
    """
    abort approach collision drop error failure fall fault grasp home idle insert jam lift
    obstacle pick place press reach retry slip stop success transport weld
    abb accel ack addr agv amr amcl anymal api apriltag aruco async auth autotune avg backoff
    baxter bbox biotac calib cartesian cnc cobot cobots config costmap cpu dataset datasets debounce
    decel deg demo denso depalletize dev diag dof dynamixel eef effector egress elbow enum env ep
    estop eth ethercat ethernet euler eval exec exp fanuc franka func gazebo gelsight gpio gpu hmi
    husky idx iiwa img imu init io iter jacobian jaco keyframe kinect kinova kuka lerobot lidar
    localhost loc lon lng mocap modbus moveit movej movel movep movec mujoco nan nav nok num
    obj obs odom odometry ok oob opc ori os overtemp palletize palletise palletizing panda param
    params pid pos profinet proprio qpos qvel quat realsense regrasp repo req robomimic robosuite
    robotiq rollout rollouts ros rosbag rosout rot rpy rtde rviz seg seq sim slam spi stm subtask
    sys teleop teleoperated teleoperation timestamp timestep tmo traj turtlebot turtlesim uart uav
    ugv uid unitree ur urdf usb util utc uuid val vel velodyne waypoint waypoints widowx wifi
    workcell workpiece workpieces xarm yaskawa zed
    avi bag db hdf jpeg jpg json mcap mov parquet png tfrecord toml wav webm xlsx yaml zarr
    zstd
    centre colour fibre grey litre metre metres mould tyre aluminium cancelled cancelling labelled
    monday tuesday wednesday thursday friday saturday sunday mon tue tues wed thu thur fri sat
    january february september october november december feb apr aug sep sept oct nov dec
    am android angle apple assembly at attic axis ball be begin bend best boolean bright burr cage
    can carrier case cash central cheer closure col com continental cork cotton crane crater
    creation cross delta dial dodge dolly dot dusty east eastern fed fourth fry gantry gap glass
    good gross ham he head hertz holder hopper host ice ill in inc internet it job joule key
    kit lab lat lean left lie lot major maker man me media millet min mobile more mount newton
    nice no normal northeast northwest onion orange oz pace pan peel peg pen pole polish port post
    pound private python rather re reading rep resistance restoration ride right root rover sec set
    shaker shell sir soc southeast southwest spam span sprint superior target thermos tide truth
    union wake wash watt wave web western whirlpool windows
    its has mass scan chance tell master jobs numbers gates marks acts weeks watts sparks staples
    shields judges ids keypoint taxel quaternion xyz codec bool struct nanosec msec roi url uint
    millimetre centimetre neighbour behaviour licence catalogue libero univ acc
    brain cheddar mandarin marine midway navy ore pentagon puck punch tertiary alpine arctic
    atlas male mill rove
    ampere boulder coke crest mosaic states pre non sub multi protobuf rostopic netft
    comau doosan epson flexiv kawasaki mir nachi omron onrobot schunk staubli techman ufactory
    agilex clearpath hokuyo livox ouster optitrack vicon xsens mavros mavlink kitti gen lego
    coriolis kalman
    """
)
SURNAMES = _words(
    """
    banks bean bell berry bird black blue bolt bond booth branch brown burger butler cannon
    chase church cook day field fields forest fox frost gold golden grass gray green hall hill hood
    horn house hull hunt king lamb land lane little long marsh moon north page park parks pepper
    powers price rice rock rush sand sharp short silver small snow south springs steel stone
    bacon beach bush hay miss moss reed rusty snake sweet swift turkey ward
    de den der la van von strong walker wall walls waters west white winter wolf wood woods young
    """
)
FORENAMES = _words(
    """
    amber april art august autumn basil candy cherry chip chuck clay cliff crystal dawn ginger
    grant jan joy jul july jun june mar march mark max may olive ray rod rose sandy summer sun
    sunny violet will
    """
)
FILE_ENDINGS = _words(
    """
    3gp aac aif aiff asc avif bak caf crdownload dae dat exr flac geojson gif gzip heic hevc ini
    ipynb jsonl las laz lzma mjpeg mka mpeg ndjson npy ods oga ogg ogv onnx rar sqlite svo svo2 tex
    tif ulg usda usdz webp wma xacro yml zarray zattrs zgroup
    """
)
"""These are no name at the end of a file's name, though some may be one elsewhere."""
SHORT_NAMES = _words("al bo ed hu jo li lu mc ng qi ty wu xi xu yi yu")
LONGEST_ABBREVIATION = 2
SHORTEST_STEM, SHORTEST_PART = 3, 4
LONGEST_WORD = 30

PLURAL = re.compile(r"(.+[sxzho])es|(.+)s")
ENDINGS = _words("ed ing ings est ly ness ment ments able ive ion ions ation ations")
PREFIXES = _words("un re de dis mis non pre post sub over under auto multi set end off out mid")
PREFIX_FLAGS = {"A": "re", "I": "in", "U": "un", "C": "de", "E": "dis", "F": "con", "K": "pro"}
BRITISH = re.compile(r"(?<=[iy])s(?=e|ing|ation)")


@lru_cache(maxsize=2**16)
def word_class_of(word: str) -> WordClass:
    """What a word can be. It is given in lower case."""
    if listed := _as_listed(word):
        return listed
    if not word.isascii() or len(word) > LONGEST_WORD:
        return WordClass.UNKNOWN
    if len(word) <= LONGEST_ABBREVIATION or not re.search("[aeiouy]", word):
        return WordClass.COMMON
    if word in _dictionary()[1]:
        return WordClass.EITHER if _inflected(word) else WordClass.NAME
    return _inflected(word) or (WordClass.COMMON if _is_compound(word) else WordClass.UNKNOWN)


def _as_listed(word: str) -> WordClass | None:
    for word_class, words in (
        (WordClass.COMMON, ROBOT_WORDS),
        (WordClass.SURNAME, SURNAMES),
        (WordClass.FORENAME, FORENAMES),
        (WordClass.NAME, SHORT_NAMES),
    ):
        if word in words:
            return word_class
    common, proper = _dictionary()
    return WordClass.COMMON if word in common and word not in proper else None


def _inflected(word: str) -> WordClass | None:
    """The class of a word that is a dictionary entry or an inflection of one, else None."""
    common, _ = _dictionary()
    if word in common:
        return WordClass.EITHER
    for stem in _stems(word):
        if len(stem) >= SHORTEST_STEM and (stem in common or stem in ROBOT_WORDS):
            is_plural = word in (f"{stem}s", f"{stem}es")
            return WordClass.EITHER if is_plural and not _as_listed(stem) else WordClass.COMMON
    return None


def _stems(word: str) -> Iterator[str]:
    for spelling in {word, BRITISH.sub("z", word)}:
        yield spelling
        if plural := PLURAL.fullmatch(spelling):
            yield from (plural[1] or plural[2], spelling[:-1], re.sub("ies$", "y", spelling))
        for stem in (spelling[: -len(ending)] for ending in ENDINGS if spelling.endswith(ending)):
            yield from (stem, f"{stem}e", re.sub(r"(.)\1$", r"\1", stem), re.sub("i$", "y", stem))


def _is_compound(word: str) -> bool:
    """Whether a word joins two common ones, as `pregrasp` and `endstop` do."""

    def is_word(part: str) -> bool:
        known = _as_listed(part) or (part not in _dictionary()[1] and _inflected(part))
        return known is WordClass.COMMON

    halves = ((word[:cut], word[cut:]) for cut in range(2, len(word) - SHORTEST_PART + 1))
    return any(
        is_word(second) and (first in PREFIXES or (len(first) >= SHORTEST_PART and is_word(first)))
        for first, second in halves
    )


@cache
def _dictionary() -> tuple[frozenset[str], frozenset[str]]:
    """Hunspell's common words and proper nouns. Spylls' own loader is far slower."""
    package = find_spec("spylls")
    if package is None or package.origin is None:
        raise ImportError("spylls, whose dictionary tells words from names, is not installed.")
    text = (Path(package.origin).parent / "hunspell/data/en/en_US.dic").read_text("utf-8")
    entries = [line.partition("/")[::2] for line in text.split()]
    common = {word for word, _ in entries if word.islower()}
    for flag, prefix in PREFIX_FLAGS.items():
        common |= {prefix + word for word, flags in entries if flag in flags and word.islower()}
    # These flags allow -er, which after any other word makes a surname more often than not.
    doers = (word for word, flags in entries if word.islower() and ("R" in flags or "Z" in flags))
    common.update([re.sub("(?<![aeiou])y$", "i", word).removesuffix("e") + "er" for word in doers])
    return frozenset(common), frozenset(word.lower() for word, _ in entries if word.istitle())
