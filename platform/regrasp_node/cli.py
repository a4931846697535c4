"""The `regrasp-robot` program."""

import gc
import os
import signal
import sys
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack
from pathlib import Path

from regrasp.core.errors import RegraspError, UsageError

BYTES_PER_GB = 10**9
SWITCH_INTERVAL_S = 0.0005
"""Python's 5 ms would be the model's wait for the recorder or the transport, again and again."""


def parser() -> ArgumentParser:
    from regrasp_node.recorder import RecorderSettings
    from regrasp_node.transports import TRANSPORTS

    usual = RecorderSettings()
    program = ArgumentParser(
        prog="regrasp-robot",
        description="Run an exported model on a robot. It publishes alarms, and commands nothing.",
    )
    add = program.add_argument
    add("exported", type=Path, help="a folder that `regrasp export` wrote; it is watched for swaps")
    add("--transport", choices=TRANSPORTS, help="default: ros1 if ROS_VERSION is 1, else ros2")
    add(
        "--remap",
        action="append",
        default=[],
        metavar="ROBOT=MODEL",
        help="a topic, or topic:field",
    )
    add("--shadow", action="store_true", help="only record, and publish nothing")
    add("--sim-time", action="store_true", help="take the time from /clock")
    add("--takeover", metavar="TOPIC", help="a flag or a joystick; default: the profile's")

    add = program.add_argument_group("recording").add_argument
    add("--record", type=Path, default=Path("clips"), metavar="FOLDER", help="default: ./clips")
    add("--no-record", action="store_true", help="write nothing to disk")
    add("--also", action="append", default=[], metavar="TOPIC", help="record this topic too")
    add("--robot", default=usual.robot, metavar="NAME", help="default: this computer's name")
    add("--reviewer", default="", metavar="NAME", help="who gives the verdicts")
    for name, default, meaning in (
        ("--before", usual.before_s, "seconds kept before an alarm"),
        ("--after", usual.after_s, "seconds kept after it"),
        ("--quiet-share", usual.quiet_share, "the share of quiet time that is kept; 1 keeps all"),
        ("--disk-gb", usual.most_bytes / BYTES_PER_GB, "past this, old clips are deleted"),
        ("--ring-gb", usual.ring_bytes / BYTES_PER_GB, "the memory for the time before an alarm"),
    ):
        add(name, type=float, default=default, metavar="N", help=f"{meaning}; default: {default:g}")

    add = program.add_argument_group("the live picture and zones").add_argument
    add("--view", action="store_true", help="stream the masked cameras to Rerun, on loopback")
    add("--view-port", type=int, metavar="PORT")
    add("--camera", action="append", default=[], metavar="TOPIC", help="show this camera too")
    add("--urdf", type=Path, metavar="FILE", help="default: /robot_description")
    return program


def main() -> None:
    # The node keeps to one core, and leaves the others to the robot.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    try:
        _serve(parser().parse_args())
    except RegraspError as error:
        print(error, file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def _serve(options: Namespace) -> None:
    from regrasp_node.console import Console
    from regrasp_node.decoder import warm_up
    from regrasp_node.keys import Keys
    from regrasp_node.live.observer import Live, LiveSettings
    from regrasp_node.loop import Loop
    from regrasp_node.node import Node
    from regrasp_node.recorder import Recorder, RecorderSettings
    from regrasp_node.transports import open_transport
    from regrasp_runtime.remap import Remap

    if options.shadow and options.no_record:
        raise UsageError("In shadow mode the node only records. Leave out --no-record.")
    try:
        remap = Remap.parse(options.remap)
        limits = (int(size * BYTES_PER_GB) for size in (options.disk_gb, options.ring_gb))
        margins = options.before, options.after, options.quiet_share
        recording = RecorderSettings(options.robot, *margins, *limits)
    except (ValueError, OverflowError) as error:
        raise UsageError(str(error)) from error
    given = {"remap": remap, "takeover": options.takeover, "also": options.also}
    node = Node(options.exported, shadow=options.shadow, **given)
    warm_up()

    def follow_the_profile() -> None:
        live.use(node.profile)
        node.listen_to(live.topics)

    def alert(zone: str, what: str) -> None:
        loop.call(lambda node: node.alert(zone, what))

    with ExitStack() as unless_it_runs:
        console = Console(on_swap=follow_the_profile)
        unless_it_runs.callback(node.close)
        node.observers.append(console)
        shown = options.view, options.urdf, tuple(options.camera), options.view_port, node.folder
        live = Live(node.profile, LiveSettings(*shown), node.topics, alert, console.say)
        node.observers.insert(0, live)
        node.listen_to(live.topics)
        usual = "ros1" if os.environ.get("ROS_VERSION") == "1" else "ros2"
        transport = open_transport(options.transport or usual)
        unless_it_runs.callback(transport.close)
        if not options.no_record:
            node.observers.insert(0, Recorder(options.record, recording))
            console.say(f"Recording clips in {options.record.absolute()}.")
        loop = Loop(
            node,
            transport,
            sim_time=options.sim_time,
            robot=options.robot,
            reviewer=options.reviewer,
            say=console.say,
            warnings=lambda: live.problems,
        )
        unless_it_runs.pop_all()
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: loop.stop())
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    # A search for cycles among all that was imported would delay an alarm.
    gc.freeze()
    with Keys(loop.call, console.say, by=options.reviewer, is_recorded=not options.no_record):
        loop.run()
