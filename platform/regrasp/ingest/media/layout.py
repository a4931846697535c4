"""Decide from names and lengths which video and sound files are the sensors of one attempt."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from pathlib import Path
from statistics import median
from typing import NamedTuple

from regrasp.core.roles import words_of
from regrasp.core.spelling import in_natural_order, toml_text
from regrasp.ingest.media.names import (
    SERIAL_NUMBER,
    are_numbered,
    are_numbered_devices,
    count_attempts,
    is_class,
    is_direction,
    is_sensor,
)
from regrasp.ingest.media.recordings import EACH_FILE
from regrasp.ingest.media.tracks import is_sound, length_s

BY_FOLDER = "{log}/%.*"
NAME_BREAK = re.compile(r"[_. -]+")
NOT_IN_A_PATTERN = re.compile(r"[{}|*\\]|^\s|\s$|[\ud800-\udfff]")
MOST_SENSORS, MOST_UNNAMED_SENSORS = 32, 6
MOST_BREAKS = 12
MOST_ATTEMPTS_TIMED = 16
FEWEST_LENGTHS = 3
"""So many attempts of different lengths show that files do not agree by chance."""
CLOSE_S, CLOSE_SHARE = 0.1, 0.02
NEAR_S, NEAR_SHARE = 1.0, 0.2
"""Recorders that are started one after the other differ by this much."""
AGREEING_SHARE = 0.75

Length = Callable[[Path], float | None]


class _Verdict(Enum):
    """Whether some names are those of sensors."""

    YES = auto()
    LIKELY = auto()
    UNLIKELY = auto()
    NO = auto()


class _Reading(NamedTuple):
    """One way to take a path apart."""

    shape: str
    """A pattern with `%` for the sensor."""
    attempt: str
    sensor: str
    gap: int = 0
    """At which break in the file's name: counted from the start, or from the end if negative."""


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
    def joined(self) -> list[Mapping[str, Path]]:
        return [attempt for attempt in self.attempts if len(attempt) > 1]

    @property
    def files(self) -> int:
        return sum(map(len, self.attempts))


def guess_layout(root: Path, files: Sequence[Path]) -> Layout:
    """The layout of most of the files. Without evidence that some belong together, none do."""
    length_of = cache(length_s)
    verdicts: dict[_Verdict, _Candidate] = {}
    for candidate in _candidates(root, files):
        verdict = _judge(candidate, length_of)
        if verdict is _Verdict.YES:
            return Layout(candidate.pattern, candidate.sensors)
        verdicts.setdefault(verdict, candidate)
    if likely := verdicts.get(_Verdict.LIKELY):
        return Layout(likely.pattern, likely.sensors, rival=EACH_FILE)
    if by_folder := _one_file_in_each_folder(root, files):
        return Layout(by_folder)
    unlikely = verdicts.get(_Verdict.UNLIKELY)
    return Layout(EACH_FILE, rival=unlikely.pattern if unlikely else None)


def _one_file_in_each_folder(root: Path, files: Sequence[Path]) -> str | None:
    """Where each is called the same, its folder is what names the attempt."""
    stem, count = Counter(file.stem.lower() for file in files).most_common(1)[0]
    folders = {file.parent for file in files}
    is_named_so = count == len(files) and len(folders) > 1 and root not in folders
    is_attempt = not words_of(stem) or any(is_class(folder.name) for folder in folders)
    if not is_named_so or is_attempt or NOT_IN_A_PATTERN.search(stem):
        return None
    return f"{{log}}/{stem}.*"


def _candidates(root: Path, files: Sequence[Path]) -> list[_Candidate]:
    """The readings that join most of the files, the likeliest first."""
    by_shape: defaultdict[tuple[str, int], defaultdict[str, dict[str, Path]]]
    by_shape = defaultdict(lambda: defaultdict(dict))
    stems = list({file.with_suffix(""): file for file in files}.values())
    for file in stems:
        for own in _readings(file.parts[len(root.parts) : -1], file.stem):
            if not NOT_IN_A_PATTERN.search(own.sensor):
                by_shape[own.shape, own.gap][own.attempt][own.sensor.lower()] = file
    found = (_candidate(shape, list(own.values())) for (shape, _), own in by_shape.items())
    covering = [own for own in found if own and 2 * own.files > len(stems)]
    return sorted(covering, key=lambda own: (-own.files, len(own.sensors), _detail(own)))


def _detail(candidate: _Candidate) -> tuple[bool, int, int, int]:
    """Of two readings of the same files, the one that ignores less, and has words for names.

    A name that every file has, as in `run1/top/video.mp4`, is not the attempt's.
    """
    stems = {file.stem for attempt in candidate.attempts for file in attempt.values()}
    is_nameless = len(stems) == 1 and candidate.shape.endswith(EACH_FILE)
    names = "".join(candidate.sensors)
    return is_nameless, candidate.shape.count("*"), sum(map(str.isdigit, names)), -len(names)


def _readings(folders: Sequence[str], stem: str) -> Iterator[_Reading]:
    """Each part of a path that could name the sensor."""
    folder = "/".join(folders)
    yield _Reading(BY_FOLDER, folder, stem)
    gaps = [gap for gap in NAME_BREAK.finditer(stem) if gap.start() and gap.end() < len(stem)]
    for place, gap in enumerate(gaps[:MOST_BREAKS]):
        start, end = stem[: gap.start()], stem[gap.end() :]
        for counted in place, place - len(gaps):
            yield _Reading(f"{{log}}{gap[0]}%.*", f"{folder}/{start}", end, counted)
            yield _Reading(f"%{gap[0]}{{log}}.*", f"{folder}/{end}", start, counted)
        # Each recorder may put its own time into the name.
        if not words_of(start):
            yield _Reading(f"{{log}}/*{gap[0]}%.*", folder, end, place)
        if not words_of(end):
            yield _Reading(f"{{log}}/%{gap[0]}*.*", folder, start, place)
        if not words_of(end) and place:
            before = gaps[place - 1]
            attempt, sensor = f"{folder}/{stem[: before.start()]}", start[before.end() :]
            yield _Reading(f"{{log}}{before[0]}%{gap[0]}*.*", attempt, sensor, place)
    for depth, name in enumerate(folders):
        between = "*/" * (len(folders) - depth - 1)
        attempt = "/".join([*folders[:depth], *folders[depth + 1 :], stem])
        yield _Reading(f"%/{between}{{log}}.*", attempt, name)
    if len(folders) > 1:
        yield _Reading("{log}/%/*.*", "/".join(folders[:-1]), folders[-1])


def _candidate(shape: str, attempts: Sequence[Mapping[str, Path]]) -> _Candidate | None:
    """With the names that recur, or that say that they are a sensor."""
    joined = [attempt for attempt in attempts if len(attempt) > 1]
    uses = Counter(name for attempt in joined for name in attempt)
    usual = {name for name, count in uses.items() if 2 * count > len(joined) and count > 1}
    sensors = {name for name in uses if name in usual or len(attempts) == 1 or is_sensor(name)}
    if not 1 < len(sensors) <= MOST_SENSORS:
        return None
    own = [{name: attempt[name] for name in attempt.keys() & sensors} for attempt in attempts]
    candidate = _Candidate(
        shape, tuple(sorted(sensors, key=in_natural_order)), [*filter(None, own)]
    )
    fewest = 0 if all(map(is_sensor, sensors)) else len(candidate.attempts) / 2
    return candidate if len(candidate.joined) > fewest else None


def _judge(candidate: _Candidate, length_of: Length) -> _Verdict:
    """By lengths if they vary from attempt to attempt, and else by names."""
    names, joined = candidate.sensors, candidate.joined
    if 2 * sum(map(is_class, names)) >= len(names) or count_attempts(names):
        return _Verdict.NO
    timed = joined[:: math.ceil(len(joined) / MOST_ATTEMPTS_TIMED)]
    measured = (list(filter(None, map(length_of, attempt.values()))) for attempt in timed)
    lengths = [own for own in measured if len(own) > 1]
    are_close = _mostly_agree(lengths, CLOSE_S, CLOSE_SHARE)
    if are_close and _count_distinct(list(map(median, lengths))) >= FEWEST_LENGTHS:
        return _Verdict.YES
    are_in_folders = candidate.shape.startswith("{log}/")
    folder = next(iter(joined[0].values())).parent.name
    are_in_classes = are_in_folders and is_class(folder) and not any(map(str.isdigit, folder))
    are_named = 2 * sum(map(is_sensor, names)) >= len(names) and not any(map(is_class, names))
    if are_named and not are_numbered(names) and are_in_folders and len(joined) > 1:
        return _Verdict.YES
    if are_named and (not are_numbered(names) or are_numbered_devices(names)):
        if not _mostly_agree(lengths, NEAR_S, NEAR_SHARE) or (
            are_in_classes and are_numbered(names)
        ):
            return _Verdict.UNLIKELY
        is_doubtful = all(map(is_direction, names)) and not are_in_folders
        return _Verdict.LIKELY if is_doubtful else _Verdict.YES
    are_serial = all(map(SERIAL_NUMBER.fullmatch, names))
    may_be = len(names) <= MOST_UNNAMED_SENSORS and (are_serial or not are_numbered(names))
    recurs = candidate.shape == BY_FOLDER and len(joined) > 1
    is_video_with_sound = recurs and len(set(map(is_sound, joined[0].values()))) > 1
    may_agree = _mostly_agree(lengths, NEAR_S, NEAR_SHARE) if is_video_with_sound else are_close
    if not (may_be and may_agree) or any(map(is_class, names)):
        return _Verdict.NO
    return _Verdict.LIKELY if recurs and not are_in_classes else _Verdict.UNLIKELY


def _mostly_agree(lengths: Sequence[Sequence[float]], slack_s: float, share: float) -> bool:
    agreeing = sum(max(own) - min(own) <= max(slack_s, share * max(own)) for own in lengths)
    return agreeing >= AGREEING_SHARE * len(lengths)


def _count_distinct(lengths: Sequence[float]) -> int:
    distinct: list[float] = []
    for length in sorted(lengths):
        if not distinct or length - distinct[-1] > 2 * max(CLOSE_S, CLOSE_SHARE * length):
            distinct.append(length)
    return len(distinct)
