"""Decide from names and lengths which video and sound files are the sensors of one attempt."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import median

from regrasp.core.errors import UnreadableLogError
from regrasp.core.roles import words_of
from regrasp.core.spelling import in_natural_order, toml_text
from regrasp.ingest.media.recordings import EACH_FILE
from regrasp.ingest.media.tracks import length_s
from regrasp.profile.vocabulary import BAD, GOOD
from regrasp.storage.outages import suppress_damage

SENSOR_WORDS = frozenset(
    """cam camera cameras webcam view rgb color colour depth thermal ir infrared stereo fisheye
    wrist hand gripper eye ego head chest overhead top side front back rear left right external
    exterior ext scene agentview birdview sideview frontview topview topdown gelsight digit tactile
    realsense zed kinect gopro mic microphone mike ch channel audio sound video image
    images""".split()
)
ATTEMPT_WORDS = frozenset(
    """attempt batch clip cycle day demo ep episode eval flight iter part rec recording rollout run
    sample seed segment session shift step take test train training trial try val valid validation
    week before after""".split()
)
CLASS_WORDS = frozenset(f"{GOOD} {BAD} abnormal anomaly broken faulty".split()) - {"not_ok"}
NAME_BREAK = re.compile(r"[_. -]+")
NOT_IN_A_PATTERN = re.compile(r"[{}|*\\]|^\s|\s$|[\ud800-\udfff]")
MOST_SENSORS = 32
MOST_ATTEMPTS_TIMED = 16
FEWEST_LENGTHS = 3
"""So many attempts of different lengths show that files do not agree by chance."""
CLOSE_S, CLOSE_SHARE = 0.1, 0.02
NEAR_S, NEAR_SHARE = 1.0, 0.2
"""Recorders that are started one after the other differ by this much."""
AGREEING_SHARE = 0.75

Length = Callable[[Path], float | None]
Reading = tuple[str, str, str]
"""A pattern with `%` for the sensor, and what the attempt and the sensor then are in a path."""


@dataclass(frozen=True)
class Layout:
    """A pattern for `media` under `[logs]`, and the one that may be right instead."""

    pattern: str
    sensors: tuple[str, ...] = ()
    rival: str | None = None

    @property
    def doubt(self) -> list[str]:
        """A warning, if the files' names and lengths did not settle it."""
        if not self.rival:
            return []
        taken = "the sensors of one attempt" if self.sensors else "an attempt each"
        return [
            f"Video and sound files with recurring names are taken for {taken}, though their names "
            f"and lengths do not show it. Otherwise write media = {toml_text(self.rival)} under "
            "[logs]."
        ]


@dataclass(frozen=True)
class _Candidate:
    """One way to read the paths, with the file of each sensor in each attempt."""

    shape: str
    sensors: tuple[str, ...]
    attempts: Sequence[Mapping[str, Path]]

    @property
    def pattern(self) -> str:
        return self.shape.replace("%", f"{{stream:{'|'.join(self.sensors)}}}")

    @property
    def files(self) -> int:
        return sum(map(len, self.attempts))


BY_FOLDER = "{log}/%.*"


def guess_layout(root: Path, files: Sequence[Path]) -> Layout:
    """The layout of most of the files. Without evidence that some belong together, none do."""
    length_of, rival = cache(length_s), None
    for candidate in _candidates(root, files):
        verdict = _are_sensors(candidate, length_of)
        if verdict or (verdict is None and _is_folder_of_attempt(candidate)):
            return Layout(candidate.pattern, candidate.sensors, None if verdict else EACH_FILE)
        if verdict is None:
            rival = rival or candidate.pattern
    by_folder = _one_file_in_each_folder(root, files)
    return Layout(by_folder) if by_folder else Layout(EACH_FILE, rival=rival)


def _is_folder_of_attempt(candidate: _Candidate) -> bool:
    """Names that are no numbers, and recur in folder after folder, are more likely sensors."""
    are_words = len({re.sub(r"\d+", "", name) for name in candidate.sensors}) > 1
    return candidate.shape == BY_FOLDER and len(candidate.attempts) > 1 and are_words


def _one_file_in_each_folder(root: Path, files: Sequence[Path]) -> str | None:
    """Where each is called the same, its folder is what names the attempt."""
    stem, count = Counter(file.stem.lower() for file in files).most_common(1)[0]
    folders = {file.parent for file in files}
    is_named_so = count == len(files) and len(folders) > 1 and root not in folders
    is_attempt = not words_of(stem) or any(_is_class(folder.name) for folder in folders)
    if not is_named_so or is_attempt or NOT_IN_A_PATTERN.search(stem):
        return None
    return f"{{log}}/{stem}.*"


def _candidates(root: Path, files: Sequence[Path]) -> list[_Candidate]:
    """The readings that join most of the files, the likeliest first."""
    by_shape: defaultdict[str, defaultdict[str, dict[str, Path]]]
    by_shape = defaultdict(lambda: defaultdict(dict))
    stems = list({file.with_suffix(""): file for file in files}.values())
    for file in stems:
        for shape, attempt, sensor in _readings(file.parts[len(root.parts) : -1], file.stem):
            if sensor and not NOT_IN_A_PATTERN.search(sensor):
                by_shape[shape][attempt][sensor.lower()] = file
    found = (_candidate(shape, list(attempts.values())) for shape, attempts in by_shape.items())
    covering = [own for own in found if own and 2 * own.files > len(stems)]
    return sorted(covering, key=lambda own: (-own.files, len(own.sensors), _detail(own)))


def _detail(candidate: _Candidate) -> tuple[bool, int, int]:
    """Of two readings of the same files, the one that ignores less and has the fuller names.

    A name that every file has, as in `run1/top/video.mp4`, is not the attempt's.
    """
    stems = {file.stem for attempt in candidate.attempts for file in attempt.values()}
    is_nameless = len(stems) == 1 and candidate.shape.endswith(EACH_FILE)
    return is_nameless, candidate.shape.count("*"), -sum(map(len, candidate.sensors))


def _readings(folders: Sequence[str], stem: str) -> Iterator[Reading]:
    """Each part of a path that could name the sensor."""
    folder = "/".join(folders)
    yield BY_FOLDER, folder, stem
    for gap in NAME_BREAK.finditer(stem):
        start, end = stem[: gap.start()], stem[gap.end() :]
        if start and end:
            yield f"{{log}}{gap[0]}%.*", f"{folder}/{start}", end
            yield f"%{gap[0]}{{log}}.*", f"{folder}/{end}", start
            # Each recorder may put its own time into the name.
            if not words_of(start):
                yield f"{{log}}/*{gap[0]}%.*", folder, end
            if not words_of(end):
                yield f"{{log}}/%{gap[0]}*.*", folder, start
    for depth, name in enumerate(folders):
        between = "*/" * (len(folders) - depth - 1)
        yield f"%/{between}{{log}}.*", "/".join([*folders[:depth], *folders[depth + 1 :], stem]), name
    if len(folders) > 1:
        yield "{log}/%/*.*", "/".join(folders[:-1]), folders[-1]


def _candidate(shape: str, attempts: Sequence[Mapping[str, Path]]) -> _Candidate | None:
    """With the names that recur, or that say that they are a sensor."""
    joined = [attempt for attempt in attempts if len(attempt) > 1]
    uses = Counter(name for attempt in joined for name in attempt)
    is_only = len(attempts) == 1
    usual = {name for name, count in uses.items() if 2 * count > len(joined) and count > 1}
    sensors = {name for name in uses if name in usual or is_only or _is_sensor(name)}
    if not 1 < len(sensors) <= MOST_SENSORS:
        return None
    own = [{name: attempt[name] for name in attempt.keys() & sensors} for attempt in attempts]
    own = list(filter(None, own))
    if 2 * sum(len(attempt) > 1 for attempt in own) <= len(own):
        return None
    return _Candidate(shape, tuple(sorted(sensors, key=in_natural_order)), own)


def _are_sensors(candidate: _Candidate, length_of: Length) -> bool | None:
    """Whether the files of an attempt were recorded together. None if nothing shows it."""
    names = candidate.sensors
    if any(map(_is_class, names)) or all(map(_counts_attempts, names)):
        return False
    joined = [attempt for attempt in candidate.attempts if len(attempt) > 1]
    timed = joined[:: -(-len(joined) // MOST_ATTEMPTS_TIMED)]
    measured = (list(filter(None, map(length_of, attempt.values()))) for attempt in timed)
    lengths = [own for own in measured if len(own) > 1]
    are_named = 2 * sum(map(_is_sensor, names)) >= len(names) and not _are_numbered_clips(names)
    if are_named:
        is_in_folder = candidate.shape.startswith("{log}/") and len(joined) > 1
        return is_in_folder or _mostly_agree(lengths, NEAR_S, NEAR_SHARE) or None
    if not _mostly_agree(lengths, CLOSE_S, CLOSE_SHARE):
        return False
    if _count_distinct([median(own) for own in lengths]) >= FEWEST_LENGTHS:
        return True
    return None if any(map(words_of, names)) else False


def _is_sensor(name: str) -> bool:
    words = words_of(name)
    is_compound = any(word.endswith(("cam", "camera")) for word in words)
    return bool(words & SENSOR_WORDS or is_compound) and not _is_class(name)


def _is_class(name: str) -> bool:
    return bool(words_of(name) & CLASS_WORDS)


def _counts_attempts(name: str) -> bool:
    return bool(words_of(name) & ATTEMPT_WORDS)


def _are_numbered_clips(names: Sequence[str]) -> bool:
    """As `video1` and `video2`, or `wrist_001` and `wrist_002`, but not `cam1` and `cam2`."""
    if len({frozenset(words_of(name)) for name in names}) == len(names):
        return False
    counted = {"cam", "camera", "mic", "microphone", "ch", "channel", "view"}
    return not all(words_of(name) & counted and not re.search(r"\d{3}", name) for name in names)


def _mostly_agree(lengths: Sequence[Sequence[float]], slack_s: float, share: float) -> bool:
    agreeing = sum(max(own) - min(own) <= max(slack_s, share * max(own)) for own in lengths)
    return agreeing >= AGREEING_SHARE * len(lengths)


def _count_distinct(lengths: Sequence[float]) -> int:
    distinct: list[float] = []
    for length in sorted(lengths):
        if not distinct or length - distinct[-1] > 2 * max(CLOSE_S, CLOSE_SHARE * length):
            distinct.append(length)
    return len(distinct)


