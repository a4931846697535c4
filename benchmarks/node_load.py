"""`regrasp-robot` on one core under 2,000 messages a second: losses, latency and memory.

python -m benchmarks.node_load load|latency|memory [--keep FOLDER] [--transport NAME] [--seconds N]

The node is pinned to the first core, and the arm and the subscriber to the others. Its model has
the default families and grid, but `memory` has a linear one, so that an hour passes sooner. The
peer of `load` is benchmarks/node_peer.py.
"""

import argparse
import os
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from subprocess import PIPE, Popen
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from mcap.reader import make_reader

import regrasp
from benchmarks.node_arm import (
    CAMERA,
    CAMERA_HZ,
    GRID_HZ,
    JAM_S,
    KINDS,
    SENSOR_HZ,
    STAMP,
    WRENCH,
    one_second,
    stamped,
)
from benchmarks.node_replay import write_mcap
from benchmarks.node_rig import ALARM, Rig, S, installed_transports, network, rig
from regrasp.align.grid import hold_signals
from regrasp.core.labels.kinds import NO_FAILURE
from regrasp.core.records import Episode, Example, Label
from regrasp.profile.schema import Profile
from regrasp_runtime.manifest import Identity
from tests.node.loopback import python_for, running

SECONDS = {"load": 30, "latency": 60, "memory": 3600}
WIDTH, SMALL_WIDTH = 640, 160
TRAINING_LOGS, TRAINING_S, DAYS = 18, 5, 6
REMINDER_STEPS = 3
"""In place of two seconds, so that a minute has hundreds of alarms. Each costs as much as any."""
PROFILE = Profile.model_validate({"align": {"rate_hz": GRID_HZ}})
LINEAR = Profile.model_validate({"align": {"rate_hz": GRID_HZ}, "model": {"families": ["linear"]}})
NODE_CORE, *OTHER_CORES = sorted(os.sched_getaffinity(0))


def example(folder: Path, index: int, has_camera: bool) -> Example:
    onset_s = 2 + index // DAYS if index % 2 else TRAINING_S
    messages = [
        (name, KINDS[name], time_ns := S + second * S + at_ns, stamped(payload, time_ns))
        for second in range(TRAINING_S)
        for at_ns, name, payload in one_second(
            "ros2", SMALL_WIDTH * has_camera, second >= onset_s, seed=100 + index * 10 + second
        )
    ]
    log = regrasp.read(write_mcap(folder / "training.mcap", messages))
    start_ns, end_ns = log.span_ns
    cause, onset_ns = ("jam", S + onset_s * S) if index % 2 else (NO_FAILURE, start_ns)
    name = f"run-{index}"
    episode = Episode(name, name, name, start_ns, end_ns, f"day-{index // 2 % DAYS}", "train")
    return Example(
        episode, hold_signals(log, PROFILE), (Label("failure", cause, onset_ns, end_ns),)
    )


def exported(folder: Path, benchmark: str) -> Path:
    from regrasp.models.export import write_export
    from regrasp.models.training import train_model

    if not (place := folder / benchmark).exists():
        has_camera = benchmark != "latency"
        examples = [example(folder, index, has_camera) for index in range(TRAINING_LOGS)]
        model = train_model(examples, LINEAR if benchmark == "memory" else PROFILE)
        if not has_camera:
            model = replace(
                model, alarm_timing=replace(model.alarm_timing, reminder=REMINDER_STEPS)
            )
        assert any(name.startswith(CAMERA) for name in model.channels) == has_camera
        print(f"A model of {len(model.channels)} channels and {len(model.blend.terms)} detectors")
        write_export(model, place, Identity("arm/1", "arm@1", "0" * 64))
    return place


@contextmanager
def pinned_node(transport: str, *arguments: object) -> Iterator[Rig]:
    program = ["taskset", "-c", NODE_CORE, *python_for(transport), "-m", "regrasp_node"]
    with TemporaryDirectory() as own, rig(transport, arguments, Path(own), program=program) as it:
        yield it


@contextmanager
def arm(transport: str, settings: dict[str, str], *arguments: object) -> Iterator[Popen[str]]:
    """The arm's process, as it sends its first message."""
    sender = "ros1" if transport == "ros1" else "ros2"
    command = [*python_for(sender), "-m", "benchmarks.node_arm", sender, *arguments]
    with running(command, settings, stdout=PIPE, text=True) as process:
        assert process.stdout.readline() == "started\n"
        yield process


def cpu_s(pid: int) -> float:
    return sum(psutil.Process(pid).cpu_times()[:2])


def under_load(transport: str, settings: dict[str, str], pid: int, seconds: int) -> float:
    """The CPU time that a subscriber takes. With a jam every 10 s, the node records it all."""
    with arm(transport, settings, seconds, WIDTH, 10) as sender:
        before_s = cpu_s(pid)
        if (took_s := float(sender.communicate()[0])) > seconds + 1:
            print(f"  The arm was slow, and took {took_s} s.")
        return cpu_s(pid) - before_s


def load(folder: Path, transport: str, seconds: int) -> None:
    model, sent = exported(folder, "load"), seconds * (2 * SENSOR_HZ + CAMERA_HZ)

    def show(what: str, taken: int, used_s: float, more: str) -> None:
        cost = f"{used_s / taken * 1e6:.0f} µs each, {used_s / seconds:.0%} of a core"
        print(f"{transport}, {what}: {taken:,} of {sent:,} messages, {cost}, {more}")

    pinned = ["taskset", "-c", NODE_CORE, *python_for(transport)]
    command = [*pinned, "-m", "benchmarks.node_peer", transport, model]
    with (
        network(transport, folder) as settings,
        running(command, settings, stdin=PIPE, stdout=PIPE, text=True) as peer,
    ):
        peer_s = under_load(transport, settings, peer.pid, seconds)
        print(file=peer.stdin, flush=True)
        taken, alarms = peer.stdout.readline().split()
        show("peer", int(taken), peer_s, f"{alarms} alarms")
        peer_each_s = peer_s / int(taken)
    for what, options in {"node": ["--no-record"], "node, recording": []}.items():
        with pinned_node(transport, model, *options) as node:
            used_s = under_load(transport, node.settings, node.node.pid, seconds)
            health = node.settled_health()
            counts = [
                f"{key} {health[key]}" for key in ("lost", "dropped", "unrecorded") if key in health
            ]
            ratio = f"{used_s / int(health['messages']) / peer_each_s:.2f} x the peer"
            more = ", ".join([f"{len(node.statuses(ALARM))} alarms", *counts, ratio])
            show(what, int(health["messages"]), used_s, more)


def latency(folder: Path, transport: str, seconds: int) -> None:
    """Each alarm is timed from the sending of the newest wrench in its step."""
    with pinned_node(transport, exported(folder, "latency"), "--quiet-share=1") as node:
        with arm(transport, node.settings, seconds, 0, JAM_S + 1) as sender:
            sender.wait()
        node.stop()
        alarms, wrenches = node.statuses(ALARM), []
        for clip in sorted(node.clips.glob("*.mcap")):
            with clip.open("rb") as file:
                for *_, message in make_reader(file).iter_messages([WRENCH]):
                    whole, part = struct.unpack("<II", message.data[STAMP])
                    wrenches.append((whole * S + part, message.log_time))
    sent_ns, received_ns = np.array(wrenches).T
    times_ns = [(one.stamp_ns, one.arrival_ns) for one in alarms if one.stamp_ns < received_ns[-1]]
    step_ns, arrival_ns = np.array(times_ns).T
    newest = np.searchsorted(received_ns, step_ns, side="right") - 1
    print(f"{transport}: {len(step_ns)} alarms, {len(sent_ns):,} wrenches. Median, p99 and most:")
    for what, spans_ns in {
        "message to alarm": arrival_ns - sent_ns[newest],
        "  end of the step to alarm": arrival_ns - step_ns,
        "any message to the node": received_ns - sent_ns,
        "its wait for the step's end": (step_ns[0] - received_ns) % (S // GRID_HZ),
    }.items():
        figures = ", ".join(f"{ms:.2f}" for ms in np.percentile(spans_ns, [50, 99, 100]) / 1e6)
        print(f"  {what}: {figures} ms")


def memory(folder: Path, transport: str, seconds: int) -> None:
    """In simulated time, with a jam every two minutes and a disk limit that is soon reached."""
    model, started_s = exported(folder, "memory"), time.monotonic()
    with (
        pinned_node(transport, model, "--sim-time", "--disk-gb=0.2") as node,
        arm(transport, node.settings, seconds, SMALL_WIDTH, 120, "--sim-time") as sender,
    ):
        process = psutil.Process(node.node.pid)
        sizes_mb = []
        print("Resident MB by minute:", end="")
        for _ in filter("a minute\n".__eq__, sender.stdout):
            sizes_mb.append(process.memory_info().rss / 1e6)
            print(f" {sizes_mb[-1]:.0f}", end="", flush=True)
        print()
        health, sent = node.settled_health(), seconds * (2 * SENSOR_HZ + CAMERA_HZ)
        counts = [
            f"{key} {health[key]}" for key in ("lost", "dropped", "unrecorded", "clips_deleted")
        ]
        print(f"{transport}: {int(health['messages']):,} of {sent:,} messages, {', '.join(counts)}")
        print(f"  {cpu_s(process.pid):.0f} CPU s in {time.monotonic() - started_s:.0f} s")
    sixths = [part.max() for part in np.array_split(np.array(sizes_mb), min(6, len(sizes_mb)))]
    print("  the most in each sixth:", *(f"{size:.1f}" for size in sixths))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=SECONDS)
    parser.add_argument("--keep", type=Path, help="a folder in which the models stay for next time")
    parser.add_argument("--transport", action="append", choices=installed_transports())
    parser.add_argument("--seconds", type=int)
    options = parser.parse_args()
    measure = {"load": load, "latency": latency, "memory": memory}[options.what]
    usual = ["ros2"] if measure is memory else installed_transports()
    with TemporaryDirectory() as scratch:
        (folder := (options.keep or Path(scratch)).absolute()).mkdir(exist_ok=True)
        exported(folder, options.what)
        os.sched_setaffinity(0, OTHER_CORES)
        for transport in options.transport or usual:
            measure(folder, transport, options.seconds or SECONDS[options.what])


if __name__ == "__main__":
    main()
