"""Which files are the parts of one recording.

`metadata.yaml` settles it. Without one, a name proves nothing: `run_0` and `run_1` may be two
recordings. They are parts only if numbered as a recorder does, and each takes up where the one
before it stops.
"""

import re
import struct
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath

from regrasp.core.units import NS_PER_S
from regrasp.ingest.bags.storage.compression import first_bytes
from regrasp.ingest.bags.storage.storages import FILE_NAME, MCAP, Storage
from regrasp.ingest.errors import CutOffError, DamageError
from regrasp.ingest.limits import MIB, WorkBudget
from regrasp.storage.outages import suppress_damage

METADATA = "metadata.yaml"
LARGEST_METADATA = 4 * MIB
# `rosbag record` puts the time at which each part began before its number.
PART_STEM = re.compile(r"(?P<name>.*?)(_?\d{4}(-\d\d){5})?_(?P<number>0|[1-9]\d{0,5})")
LONGEST_SEAM_NS = NS_PER_S // 4
MCAP_HEADER_BYTES = 128


def stem_of(path: Path | PureWindowsPath) -> str:
    """A file's name without `.db3.zstd` or the like."""
    named = FILE_NAME.fullmatch(path.name)
    return named["stem"] if named else path.name


def listed_parts(folder: Path) -> list[str]:
    """The names of the files that the folder's `metadata.yaml` lists, if it has a valid one."""
    path = folder / METADATA
    if not path.is_file() or path.stat().st_size > LARGEST_METADATA:
        return []
    import yaml

    with suppress_damage(OSError, ValueError, KeyError, TypeError, RecursionError, yaml.YAMLError):
        about = yaml.safe_load(path.read_bytes())["rosbag2_bagfile_information"]
        # Early versions put the bag's folder before each name.
        return [PureWindowsPath(name).name for name in about["relative_file_paths"]]
    return []


def missing_parts(part: Path) -> list[str]:
    """The listed parts that are not there, of the bag that this file is a part of."""
    listed = {stem_of(PureWindowsPath(name)): name for name in listed_parts(part.parent)}
    if stem_of(part) not in listed:
        return []
    present = {stem_of(path) for path in part.parent.iterdir()}
    return [name for stem, name in listed.items() if stem not in present]


def numbered_parts(storage: Storage, files: Sequence[Path]) -> Iterator[tuple[str, list[Path]]]:
    """The name and the parts of each split recording among the files of one folder."""
    series: dict[str, dict[int, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for file in files:
        if numbered := PART_STEM.fullmatch(stem_of(file)):
            series[numbered["name"]][int(numbered["number"])].append(file)
    for name, by_number in series.items():
        for first in by_number[0]:
            if storage is MCAP and name != first.parent.name and _is_scripted(first):
                continue
            parts = [first]
            while following := _following(storage, parts[-1], by_number[len(parts)]):
                by_number[len(parts)].remove(following)
                parts.append(following)
            if len(parts) > 1:
                yield stem_of(first).removesuffix("_0"), parts


def _is_scripted(file: Path) -> bool:
    """Whether a Python library wrote the file. Scripts number episodes, often on one clock."""
    return bool(re.search(rb"python|rosbags", first_bytes(file, MCAP_HEADER_BYTES)))


def _following(storage: Storage, part: Path, candidates: Sequence[Path]) -> Path | None:
    with suppress_damage(DamageError, CutOffError, OSError, struct.error):
        if candidates and (span := storage.span(part)):
            usual_gap_ns = (span.end_ns - span.start_ns) // max(1, span.count - 1)
            overlap_ns = min(LONGEST_SEAM_NS, (span.end_ns - span.start_ns) // 10)
            earliest_ns = span.end_ns - overlap_ns
            latest_ns = span.end_ns + max(LONGEST_SEAM_NS, 2 * usual_gap_ns)
            for candidate in candidates:
                start_ns = _start_ns(storage, candidate)
                if start_ns is not None and earliest_ns <= start_ns <= latest_ns:
                    return candidate
    return None


def _start_ns(storage: Storage, file: Path) -> int | None:
    if span := storage.span(file):
        return span.start_ns
    for block in storage.scan(file, WorkBudget(file.stat().st_size)):
        if len(block.log_time_ns):
            return int(block.log_time_ns.min())
    return None
