"""Real logs, played live to `regrasp-robot` over each transport, beside `regrasp predict`.

python -m benchmarks.node_replay [--keep FOLDER] [--runs N] [--transport NAME] [--at-once N]

Kitting's model learns from all days but the last two, whose runs are played as a WrenchStamped
topic. Each bag's model learns, without labels, from the start of the bag, and the rest is played.
ROS 1 plays with `rosbag play`, and ROS 2 with rclpy and Fast DDS if `make ros2-install` was run.
"""

import argparse
import csv
import json
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

from mcap.reader import make_reader
from mcap.writer import Writer as McapWriter
from rosbags.rosbag1 import Reader as BagReader
from rosbags.rosbag1 import Writer as BagWriter

from benchmarks.node_rig import ALARM, Rig, S, installed_transports, rig, store_of, topic_for
from regrasp.core.journal import NAMESPACE
from tests.node import loopback
from tests.node.loopback import python_for, running

DATA = Path(__file__).parents[2] / "shared/data"
WRENCH = "geometry_msgs/msg/WrenchStamped"
WRENCH_FIELDS = [f"wrench.{part}.{axis}" for part in ("force", "torque") for axis in "xyz"]
BAGS = {
    # The file, its topics, and the seconds at which training, and then playing, end.
    "drill": ("ros1/drill_wrench.bag", ["/bl_force_torque_sensor_driver/output/wrench"], 4, 11),
    "husky": (
        "ros1/husky_imu_gps_odom.bag",
        ["/imu/data", "/husky_velocity_controller/odom"],
        60,
        110,
    ),
    "pr2": ("ros1/pr2_joint_states.bag", ["joint_states"], 6, 16),
}
TRAINING_LOGS, HELD_OUT_DAYS, TOLERANCE_STEPS = 8, 2, 2

Message = tuple[str, str, int, bytes]
"""Its topic, its type, its time, and its bytes in CDR."""
Alarms = list[tuple[int, str]]
"""The time and the cause of each."""


@dataclass(frozen=True)
class Case:
    model: str
    log: Path
    messages: list[Message]
    remap: Sequence[str] = ()


def write_mcap(path: Path, messages: Sequence[Message]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        writer, channels = McapWriter(file), {}
        writer.start("ros2")
        for name, kind, time_ns, payload in messages:
            if name not in channels:
                text = topic_for("ros2", name, kind).schema
                schema = writer.register_schema(kind, "ros2msg", text)
                channels[name] = writer.register_channel(name, "cdr", schema)
            writer.add_message(channels[name], time_ns, payload, time_ns)
        writer.finish()
    return path


def write_ros1_bag(path: Path, messages: Sequence[Message]) -> Path:
    store, connections = store_of("ros1"), {}
    with BagWriter(path) as bag:
        for name, kind, time_ns, payload in messages:
            if name not in connections:
                connections[name] = bag.add_connection(name, kind, typestore=store)
            bag.write(connections[name], time_ns, store_of("ros2").cdr_to_ros1(payload, kind))
    return path


def wrench(time_ns: int, values: Sequence[float]) -> bytes:
    store = store_of("ros2")
    types: Any = {name.rpartition("/")[2]: kind for name, kind in store.types.items()}
    header = types["Header"](types["Time"](*divmod(time_ns, S)), "tool")
    load = types["Wrench"](types["Vector3"](*values[:3]), types["Vector3"](*values[3:]))
    return bytes(store.serialize_cdr(types["WrenchStamped"](header, load), WRENCH))


def play(started: Rig, messages: Sequence[Message], folder: Path) -> None:
    if started.transport == "ros1":
        bag = write_ros1_bag(folder / "played.bag", messages)
        command = ["rosbag", "play", "--quiet", "--wait-for-subscribers", "--queue=9999", bag]
    else:
        player = "rclpy" if loopback.has_ros2() else "ros2"
        bag = write_mcap(folder / "played.mcap", messages)
        command = [*python_for(player), "-m", "benchmarks.node_player", player, bag]
    with running(command, started.settings, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as it:
        assert it.wait() == 0


def received_span_ns(clip: Path) -> tuple[int, int]:
    with clip.open("rb") as file:
        messages = make_reader(file).iter_messages()
        times = [one.log_time for _, own, one in messages if not own.topic.startswith(NAMESPACE)]
    return min(times), max(times)


def unmatched(alarms: Alarms, others: Alarms, tolerance_ns: int) -> Alarms:
    """Those that have no other of their cause so near."""
    return [
        (time_ns, cause)
        for time_ns, cause in alarms
        if not any(cause == other and abs(time_ns - at) <= tolerance_ns for at, other in others)
    ]


def regrasp(folder: Path, *arguments: object) -> Any:
    program = Path(sys.executable).with_name("regrasp")
    command = [program, *arguments, "--home", folder / "home", "--json"]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


def train(folder: Path, name: str) -> None:
    if not (folder / "exported" / name).exists():
        assert regrasp(folder, "run", folder / name)["model"]
        regrasp(folder, "export", f"{name}/1", folder / "exported" / name)


def bag_case(folder: Path, name: str) -> Case:
    file, topics, learned_s, played_s = BAGS[name]
    with BagReader(DATA / "logs" / file) as bag:
        start_ns, messages = bag.start_time, []
        for own, time_ns, payload in bag.messages(
            [c for c in bag.connections if c.topic in topics]
        ):
            in_cdr = store_of("ros2").ros1_to_cdr(payload, own.msgtype)
            messages.append((own.topic, own.msgtype, time_ns, bytes(in_cdr)))

    def between(first_s: float, last_s: float) -> list[Message]:
        return [one for one in messages if first_s * S <= one[2] - start_ns < last_s * S]

    for part in range(TRAINING_LOGS):
        edges_s = (learned_s * edge / TRAINING_LOGS for edge in (part, part + 1))
        write_mcap(folder / name / f"part-{part}.mcap", between(*edges_s))
    train(folder, name)
    played = between(learned_s, played_s)
    return Case(name, write_mcap(folder / "played" / f"{name}.mcap", played), played)


def kitting_cases(folder: Path, runs: int) -> Iterator[Case]:
    source = DATA / "failures/kitting"
    rows = list(csv.reader((source / "labels.csv").read_text().splitlines()))
    days = {log: value for log, _, _, kind, value in rows if kind == "group"}
    held_out = sorted(set(days.values()))[-HELD_OUT_DAYS:]
    (logs := folder / "kitting").mkdir(exist_ok=True)
    for log in (log for log in days if days[log] not in held_out):
        (logs / log).write_bytes((source / log).read_bytes())
    with (logs / "labels.csv").open("w") as file:
        csv.writer(file).writerows(row for row in rows if days.get(row[0]) not in held_out)
    train(folder, "kitting")
    channels = json.loads((folder / "exported/kitting/model.json").read_text())["channels"]
    unseen = sorted(log for log in days if days[log] in held_out)
    for log in unseen[:: max(len(unseen) // runs, 1)][:runs]:
        (_, *names), *cells = csv.reader((source / log).read_text().splitlines())
        times_ns = [round(float(row[0]) * 1000) * 10**6 for row in cells]
        payloads = map(
            wrench, times_ns, ([float(cell or "nan") for cell in row[1:]] for row in cells)
        )
        messages = [("/ft", WRENCH, *pair) for pair in zip(times_ns, payloads, strict=True)]
        own = {channel.rpartition(":")[2]: channel for channel in channels}
        remap = [f"--remap=/ft:{a}={own[b]}" for a, b in zip(WRENCH_FIELDS, names, strict=True)]
        yield Case("kitting", source / log, messages, remap)


@cache
def domain_of(_log: Path) -> int:
    return loopback.free_domain()


def serve(folder: Path, case: Case, transport: str) -> tuple[Alarms, Path, int]:
    """The alarms that a subscriber got, the node's recording, and how many messages it lacks."""
    own = Path(mkdtemp(dir=folder, prefix=f"{transport}-{case.model}-"))
    arguments = [folder / "exported" / case.model, *case.remap, "--quiet-share=1", "--after=600"]
    with rig(transport, arguments, own, domain_of(case.log)) as started:
        play(started, case.messages, own)
        missing = len(case.messages) - int(started.settled_health()["messages"])
        started.stop()
        alarms = [(alarm.stamp_ns, alarm.message) for alarm in started.statuses(ALARM)]
    return alarms, max(started.clips.glob("*.mcap"), key=lambda clip: clip.stat().st_size), missing


def predicted(folder: Path, model: str, logs: Sequence[Path]) -> list[Alarms]:
    answer = regrasp(folder, "predict", f"{model}/1", *logs)
    assert not answer["refused"], answer["refused"]
    return [[(one["time_ns"], one["cause"]) for one in log["alarms"]] for log in answer["logs"]]


def compare(folder: Path, cases: list[Case], transport: str, at_once: int) -> None:
    with ThreadPoolExecutor(at_once) as pool:
        served = list(pool.map(lambda case: serve(folder, case, transport), cases))
    for model in dict.fromkeys(case.model for case in cases):
        own = [(case, *run) for case, run in zip(cases, served, strict=True) if case.model == model]
        found = predicted(folder, model, [log for run in own for log in (run[0].log, run[2])])
        step_ns = json.loads((folder / "exported" / model / "model.json").read_text())["step_ns"]
        counts: Counter[str] = Counter()
        for (case, heard, clip, missing), offline, on_clip in zip(
            own, found[::2], found[1::2], strict=True
        ):
            first_ns, last_ns = received_span_ns(clip)
            # A log's last step holds its last message. The node runs on, blind, in the silence.
            live = [alarm for alarm in heard if alarm[0] < last_ns + step_ns]
            on_clip = [alarm for alarm in on_clip if alarm[0] < last_ns + step_ns]
            live_s = [(time_ns - first_ns, cause) for time_ns, cause in live]
            logged_s = [(time_ns - case.messages[0][2], cause) for time_ns, cause in offline]
            differences = {
                "only live": unmatched(live_s, logged_s, TOLERANCE_STEPS * step_ns),
                "only in the log": unmatched(logged_s, live_s, TOLERANCE_STEPS * step_ns),
                "not as on the recording": [(t - first_ns, c) for t, c in set(live) ^ set(on_clip)],
            }
            counts.update(logs=1, messages=len(case.messages), missing=missing)
            counts.update({"predict": len(offline), "live": len(live)})
            counts.update({"after the end": len(heard) - len(live)})
            for kind, alarms in differences.items():
                counts[kind] += len(alarms)
                if alarms:
                    listed = ", ".join(f"{at / S:.2f} s {cause}" for at, cause in sorted(alarms))
                    print(f"    {case.log.name}, {kind}: {listed}")
        print(f"{transport}, {model}: " + ", ".join(f"{key} {counts[key]}" for key in counts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--keep", type=Path, help="a folder in which the models stay for next time")
    parser.add_argument("--runs", type=int, default=5, help="of kitting")
    parser.add_argument("--at-once", type=int, default=4, help="nodes, each in a graph of its own")
    parser.add_argument("--transport", action="append", choices=installed_transports())
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        (folder := (options.keep or Path(scratch)).absolute()).mkdir(exist_ok=True)
        cases = [*(bag_case(folder, name) for name in BAGS), *kitting_cases(folder, options.runs)]
        for transport in options.transport or installed_transports():
            compare(folder, cases, transport, options.at_once)


if __name__ == "__main__":
    main()
