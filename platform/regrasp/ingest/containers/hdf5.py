"""HDF5 files: a group for each episode as in robomimic, or one episode a file as in ALOHA."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from regrasp.ingest.bags.storage.compression import first_bytes
from regrasp.ingest.containers.hdf5_arrays import add_arrays
from regrasp.ingest.containers.recording import LogBuilder
from regrasp.ingest.errors import DamageError
from regrasp.ingest.limits import WorkBudget
from regrasp.ingest.source import Claim, LogSource
from regrasp.profile.logs import LogSettings
from regrasp.storage.outages import suppress_damage
from regrasp.storage.places import for_library

MAGIC = b"\x89HDF\r\n\x1a\n"
SUFFIXES = (".h5", ".hdf5")
EPISODE_GROUP = re.compile(
    r"(demo|episode|ep|traj|trajectory|trial|rollout|run|attempt|pick|grasp|take|)[-_ ]?\d+",
    re.IGNORECASE,
)
EPISODE_PARENTS = ("/", "data", "episodes", "demos", "trajectories")
RATE_NAMES = ("fps", "rate_hz", "rate", "frame_rate", "frequency", "control_freq", "hz")
SLOWEST_HZ, FASTEST_HZ = 0.001, 1e9
ROBOSUITE_HZ, ALOHA_HZ = 20, 50
# h5py maps the errors of the HDF5 library to these.
LIBRARY_ERRORS = (OSError, RuntimeError, KeyError, ValueError, TypeError, OverflowError)


def find_hdf5(root: Path, files: Sequence[Path], settings: LogSettings) -> Claim:
    sources = []
    for file in files:
        start = first_bytes(file, len(MAGIC))
        if start == MAGIC or file.suffix.lower() in SUFFIXES:
            groups = []
            with suppress_damage(DamageError), _open(file) as opened:
                groups = _episode_groups(opened)
            name = file.relative_to(root).as_posix()
            sources += [
                LogSource(f"{name}/{group.rpartition('/')[-1]}", "hdf5", (file,), group)
                for group in groups
            ] or [LogSource(name, "hdf5", (file,))]
    return Claim(sources)


@contextmanager
def open_hdf5(source: LogSource, settings: LogSettings) -> Iterator[LogBuilder]:
    (path,) = source.files
    with _open(path) as file:
        group = file[source.part or "/"]
        rates = (_stated_rate_hz(holder.attrs) for holder in (group, group.parent, file))
        recording = LogBuilder(settings, next(filter(None, rates), None))
        if "observations/qpos" in group:
            recording.usual_rate_hz = ALOHA_HZ
        elif source.part.startswith("/data/demo_"):
            recording.usual_rate_hz = ROBOSUITE_HZ
        add_arrays(recording, group, settings, WorkBudget(path.stat().st_size))
        yield recording


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    import h5py

    try:
        with h5py.File(for_library(path), "r", locking=False) as file:
            yield file
    except LIBRARY_ERRORS as error:
        raise DamageError(f"is no whole HDF5 file ({error}). Copy it again.") from error


def _episode_groups(file: Any) -> list[str]:
    """The paths of the numbered groups, in the first of the usual places that has any."""
    for parent in EPISODE_PARENTS:
        if parent == "/" or _is_own_group(file, parent):
            group = file[parent]
            names = [name for name in group if isinstance(name, str)]
            numbered = filter(EPISODE_GROUP.fullmatch, names)
            if paths := [group[name].name for name in numbered if _is_own_group(group, name)]:
                return paths
    return []


def _is_own_group(parent: Any, name: str) -> bool:
    """Links are not followed, since they can lead to any other file."""
    import h5py

    is_link = not isinstance(parent.get(name, getlink=True), h5py.HardLink)
    return not is_link and parent.get(name, getclass=True) is h5py.Group


def _stated_rate_hz(attributes: Mapping[str, Any]) -> float | None:
    """From an attribute, or from robosuite's settings, which are JSON within one."""
    stated = {name: attributes[name] for name in (*RATE_NAMES, "dt") if name in attributes}
    for name in ("env_args", "env_info"):
        with suppress(KeyError, TypeError, ValueError, AttributeError, RecursionError):
            about = json.loads(attributes[name])
            stated["control_freq"] = about.get("env_kwargs", about)["control_freq"]
    for name, value in stated.items():
        with suppress(TypeError, ValueError, ZeroDivisionError):
            number = float(np.asarray(value).item())
            if SLOWEST_HZ <= (rate_hz := 1 / number if name == "dt" else number) <= FASTEST_HZ:
                return rate_hz
    return None
