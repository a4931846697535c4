"""Alerts for zones beside the flow's labels, and what the live picture costs the node.

python -m benchmarks.live_node zones RELEASE LOGS   the logs of a release, whose profile has zones
python -m benchmarks.live_node load CLIP [--seconds 300]

The load is played in real time: joints and a wrench at 1,000 Hz each, tf at 50 Hz, and CLIP as raw
640 x 480 frames at 30 Hz. A hand enters a zone every 4 s. The peer is the same play unobserved.
"""

import argparse
import heapq
import time
import tomllib
from collections.abc import Iterator
from dataclasses import replace
from itertools import count, cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

import regrasp
from regrasp.profile.schema import PROFILE_FILE, Profile
from regrasp_node.live.observer import Live, LiveSettings
from regrasp_node.live.parcels import Entry, Setup
from regrasp_node.live.topics import Use, use_of
from regrasp_node.live.zones import CLEAR_NS, SETTLING_NS, ZoneWatch
from regrasp_node.observer import Message
from tests.node import live_robot
from tests.node.live_robot import START_NS, S

TURN_S, SAME_ENTRY_NS = 0.04, S // 5
CYCLE_S, ENTERS_S, WARM_UP_S = 4, 1.5, 20


def entries_beside_labels(release: str, logs: Path) -> Iterator[tuple[list[int], list[int]]]:
    """For each log and zone: when the flow's labels call for an alert, and when alerts came."""
    profile = Profile.model_validate(tomllib.loads((logs / PROFILE_FILE).read_text()))
    data = regrasp.dataset(release)
    labels = data.labels.sort_by("start_ns").to_pylist()
    for episode in data.episodes.to_pylist():
        messages = live_robot.messages_in((logs / episode["log"]).read_bytes())
        wanted = [own for own in messages if use_of(own.topic, profile) in (Use.POSE, Use.LATCHED)]
        watch, turns = ZoneWatch(Setup(profile)), live_robot.turns(wanted, TURN_S)
        told = [(time_ns, report) for time_ns, parcels in turns for report in watch.take(parcels)]
        for zone in profile.spatial.zones:
            about, due_ns, left_ns = (episode["episode_id"], f"zone:{zone}"), [], 0
            for label in (own for own in labels if (own["episode_id"], own["value"]) == about):
                if label["start_ns"] - left_ns > CLEAR_NS:
                    due_ns.append(max(label["start_ns"], wanted[0].time_ns + SETTLING_NS))
                left_ns = label["end_ns"]
            yield due_ns, [at for at, own in told if isinstance(own, Entry) and own.zone == zone]


def try_zones(release: str, logs: Path) -> None:
    lags_ns, labelled, alerts = [], 0, 0
    for due_ns, alerts_ns in entries_beside_labels(release, logs):
        labelled, alerts = labelled + len(due_ns), alerts + len(alerts_ns)
        pairs = (alert - due for due in due_ns for alert in alerts_ns)
        lags_ns += [lag for lag in pairs if abs(lag) < SAME_ENTRY_NS]
    print(f"{labelled} labelled entries, {alerts} alerts, and {len(lags_ns)} in common.")
    print(f"An alert came {min(lags_ns) / 1e6:.0f} to {max(lags_ns) / 1e6:.0f} ms after its label.")


def repeated(messages: list[Message], rate_hz: int) -> Iterator[Message]:
    for number, message in zip(count(), cycle(messages)):
        yield replace(message, time_ns=START_NS + number * S // rate_hz)


def play(live: Live, streams: list[tuple[list[Message], int]], seconds: float) -> Iterator[float]:
    """Yields the time of the start, and then once each second."""
    started_s, due_s = time.monotonic(), 0
    messages = heapq.merge(*(repeated(*own) for own in streams), key=lambda own: own.time_ns)
    for message in messages:
        if (at_s := (message.time_ns - START_NS) / S) >= due_s:
            due_s += 1
            yield started_s
        if at_s >= seconds:
            return
        time.sleep(max(0, started_s + at_s - time.monotonic()))
        live.message(message)


def try_load(clip: Path, seconds: int) -> None:
    from benchmarks.masked_video import read_video

    streams = [
        (live_robot.sliding([0, 2, CYCLE_S], [0, 1.2, 0], 1000)[:-1], 1000),
        ([live_robot.sent("/wrench", "geometry_msgs/msg/WrenchStamped", 0, {})], 1000),
        ([live_robot.tf(0, "base", "eye", (1, 0, -4))], 50),
        ([live_robot.calibration()], 30),
        ([live_robot.image(0, picture) for picture in read_video(clip)], 30),
    ]
    cases = {"unobserved": (Profile(), False), "zones": (live_robot.profile_with(), False)}
    cases["zones and view"] = live_robot.profile_with(), True
    for name, (profile, view) in cases.items():
        print(name)
        try_case(profile, view, streams, seconds if view else 2 * WARM_UP_S)


def try_case(
    profile: Profile, view: bool, streams: list[tuple[list[Message], int]], seconds: int
) -> None:
    alerts_s: list[float] = []

    def alert(*_: str) -> None:
        alerts_s.append(time.monotonic())

    with TemporaryDirectory() as folder:
        (urdf := Path(folder, "slide.urdf")).write_text(live_robot.URDF)
        live = Live(profile, LiveSettings(view, urdf), [], alert, lambda text: print(" ", text))
    workers = {own.cmdline()[-2].rpartition(":")[2]: own for own in psutil.Process().children()}
    processes, samples = {"the node": psutil.Process(), **workers}, []
    for started_s in play(live, streams, seconds):
        warm_s = started_s + WARM_UP_S
        samples.append(
            [(sum(own.cpu_times()[:2]), own.memory_info().rss) for own in processes.values()]
        )
    live.close()
    for name, own in zip(processes, np.array(samples).swapaxes(0, 1), strict=True):
        share = (own[-1, 0] - own[WARM_UP_S, 0]) / (seconds - WARM_UP_S)
        peaks = ", ".join(f"{part.max() / 1e6:.0f}" for part in np.array_split(own[:, 1], 5))
        print(f"  {name}: {share:.1%} of a core; MB in each fifth of the time: {peaks}")
    if delays_s := [(at_s - warm_s - ENTERS_S) % CYCLE_S for at_s in alerts_s if at_s > warm_s]:
        median_ms, most_ms = 1000 * np.percentile(delays_s, [50, 100])
        entries = (seconds - WARM_UP_S) // CYCLE_S
        print(
            f"  {len(delays_s)} alerts of {entries}: median {median_ms:.0f} ms, most {most_ms:.0f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parts = parser.add_subparsers(dest="part", required=True)
    zones, load = parts.add_parser("zones"), parts.add_parser("load")
    zones.add_argument("release")
    zones.add_argument("logs", type=Path)
    load.add_argument("clip", type=Path)
    load.add_argument("--seconds", type=int, default=300)
    arguments = parser.parse_args()
    if arguments.part == "zones":
        try_zones(arguments.release, arguments.logs)
    else:
        try_load(arguments.clip, arguments.seconds)


if __name__ == "__main__":
    main()
