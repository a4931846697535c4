"""Messages decoded per CPU second, beside Rerun's McapReader and rosbags.

    python -m benchmarks.decoding [PUBLIC_DATA]

regrasp and Rerun end with Arrow arrays. rosbags ends with Python objects, which it drops.
"""

import argparse
import io
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image
from rerun.chunk import McapReader
from rosbags.highlevel import AnyReader, AnyReaderError
from rosbags.typesys import Stores, get_typestore

from benchmarks.arm_bags import write_mcap, write_ros1, write_sqlite
from regrasp.core.errors import UnreadableLogError
from regrasp.ingest.reader import read

SECONDS = 120
ROUNDS = 3
PUBLIC_ROUNDS = 5
BAG_FOLDERS = ("mcap", "ros1", "ros2_sqlite")
PNG_MAGIC = b"\x89PNG"


def with_regrasp(path: Path) -> int:
    return sum(map(len, read(path).streams.values()))


def with_rerun(path: Path) -> None:
    for chunk in McapReader(path).stream():
        chunk.to_record_batch()


def with_rosbags(path: Path) -> None:
    """Compressed images are decoded too, since regrasp measures their pixels."""
    with AnyReader([path], default_typestore=get_typestore(Stores.ROS2_FOXY)) as reader:
        for connection, _, data in reader.messages():
            message = reader.deserialize(data, connection.msgtype)
            if connection.msgtype.endswith("/CompressedImage"):
                stored = bytes(vars(message)["data"])
                Image.open(io.BytesIO(stored[max(0, stored.find(PNG_MAGIC, 0, 16)) :])).load()


def cpu_seconds(readers: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Each reader's best round, all threads counted. They take turns, so drift hits all alike."""
    best = dict.fromkeys(readers, float("inf"))
    for _ in range(rounds):
        for name, reader in readers.items():
            start = time.process_time()
            reader()
            best[name] = min(best[name], time.process_time() - start)
    return best


def compare_generated(title: str, path: Path) -> None:
    count = with_regrasp(path)
    readers = {"regrasp": partial(with_regrasp, path), "rosbags": partial(with_rosbags, path)}
    if path.suffix == ".mcap":
        readers["Rerun"] = partial(with_rerun, path)
    seconds = cpu_seconds(readers, ROUNDS)
    print(f"{title}, {count:,} messages")
    for name, spent in seconds.items():
        ratio = "" if name == "regrasp" else f"  regrasp is {spent / seconds['regrasp']:.1f}x"
        print(f"  {name:8} {count / spent:>10,.0f} a CPU second{ratio}", flush=True)


def compare_public(logs: Path) -> None:
    print("Public bags, in CPU milliseconds")
    for path in sorted(path for folder in BAG_FOLDERS for path in (logs / folder).iterdir()):
        name = path.relative_to(logs).as_posix()
        readers = {"regrasp": partial(with_regrasp, path), "rosbags": partial(with_rosbags, path)}
        try:
            ours, theirs = cpu_seconds(readers, PUBLIC_ROUNDS).values()
        except UnreadableLogError:
            print(f"  {name:38} refused")
        except (AnyReaderError, FileNotFoundError, KeyError, AssertionError):
            print(f"  {name:38} rosbags cannot read it")
        else:
            print(
                f"  {name:38} {1e3 * ours:6.1f} against {1e3 * theirs:6.1f}  {theirs / ours:5.1f}x"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("public_data", nargs="?", type=Path, help="the folder that holds logs/")
    public_data = parser.parse_args().public_data
    with TemporaryDirectory() as folder:
        for title, name, write in [
            ("MCAP with zstd", "arm.mcap", write_mcap),
            ("ROS 1 with lz4", "arm.bag", write_ros1),
            ("ROS 2 SQLite", "arm", write_sqlite),
        ]:
            write(Path(folder, name), SECONDS)
            compare_generated(title, Path(folder, name))
    if public_data:
        compare_public(public_data / "logs")


if __name__ == "__main__":
    main()
