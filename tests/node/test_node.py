import shutil
from dataclasses import replace

import numpy as np
import pytest

import regrasp
from regrasp.core.errors import RegraspError, UsageError
from regrasp.ingest.bags.messages import Topic
from regrasp_node.health import Level, health_of
from regrasp_node.node import Node
from regrasp_node.recorder import Recorder, RecorderSettings
from regrasp_runtime.manifest import Manifest
from regrasp_runtime.remap import Remap
from tests.audit.history import replace_in
from tests.models.examples import COMMAND, S, log_of
from tests.node.robot import START_NS, Heard, export_arm, serialised, simple

pytestmark = pytest.mark.slow
JAM = log_of(100, "jam")


def serve(exported, messages, *observers, at=None, **options):
    """`at` has, for some seconds, what to do with the node then."""
    heard, due = Heard(), sorted((at or {}).items())
    node = Node(exported, [heard, *observers], **options)
    for topic, time_ns, payload in messages:
        while due and START_NS + due[0][0] * S <= time_ns:
            due.pop(0)[1](node)
        node.receive(topic, time_ns, payload)
    node.close()
    return node, heard


def send(name, value):
    topic, payload = simple(name, value)
    return lambda node: node.receive(topic, node.now_ns, payload)


def alarms_in(alarms, start_ns=0):
    return [(alarm.time_ns - start_ns, alarm.cause, round(alarm.score, 3)) for alarm in alarms]


@pytest.mark.parametrize("log", [JAM, log_of(102, "drop"), log_of(101, "rattle")])
def test_serialised_messages_give_the_alarms_of_predict(model, exported, log):
    node, heard = serve(exported, serialised(log))
    assert alarms_in(heard.of("alarm"), START_NS) == alarms_in(model.predict(log).alarms) != []
    assert (node.blind, heard.of("blind")) == ([], [])


@pytest.mark.parametrize(
    ("names", "rules"),
    [
        ({}, []),
        ({"/wrench": "/ft"}, ["/ft=/wrench"]),
        ({"/wrench": "/ft"}, ["wrench:=ft"]),
        ({"/wrench": "/ft"}, ["/ft:force.x=/wrench:force.x", "/ft:force.z=/wrench:force.z"]),
        ({"/wrench": "/tactile", "/tactile": "/wrench"}, ["/tactile=/wrench", "/wrench=/tactile"]),
    ],
)
def test_under_any_names_its_recording_gives_predict_the_same_alarms(
    model, exported, tmp_path, names, rules
):
    recorder = Recorder(tmp_path, RecorderSettings(quiet_share=1))
    node, heard = serve(exported, serialised(JAM, names=names), recorder, remap=Remap.parse(rules))
    assert set(names.values()) <= node.topics
    assert alarms_in(heard.of("alarm"), START_NS) == alarms_in(model.predict(JAM).alarms)
    assert alarms_in(model.predict(regrasp.read(tmp_path)).alarms) == alarms_in(heard.of("alarm"))


def test_a_remapping_to_no_stream_is_refused_with_the_choices(exported):
    with pytest.raises(UsageError, match=r'Cannot remap to "/wrnech".*one of: /wrench'):
        Node(exported, remap=Remap.parse(["/ft=/wrnech"]))


def test_it_says_why_it_is_blind_and_then_advises_only_to_stop(exported):
    node, heard = serve(exported, serialised(JAM, names={"/tactile": "/pads"}))
    assert [event.streams for event in heard.of("blind")] == ["/tactile"]
    health = health_of(node, [], {})
    assert (health.level, "nothing has come of /tactile" in health.message) == (Level.ERROR, True)
    assert [event.recovery for event in heard.of("choice")] == ["give_up"]
    assert heard.of("tally")[-1].served_s == 0


def test_silence_is_blindness_and_no_time_in_service(exported):
    node = Node(exported, [heard := Heard()])
    for message in serialised(log_of(104, None)):
        node.receive(*message)
    node.advance(START_NS + 60 * S)
    assert node.blind == ["/command", "/tactile", "/wrench"]
    tally = heard.of("tally")[-1]
    assert (tally.served_s, tally.blind_s) == pytest.approx((8, 52), abs=0.5)


def test_damaged_messages_are_named_and_the_rest_go_on(exported):
    messages = [
        (
            topic,
            time_ns,
            payload[:7] if topic.name == "/tactile" and time_ns > START_NS + S else payload,
        )
        for topic, time_ns, payload in serialised(JAM)
    ]
    node, heard = serve(exported, messages)
    assert "Messages of /tactile cannot be decoded" in health_of(node, [], {}).message
    assert (node.blind, bool(heard.of("alarm"))) == (["/tactile"], True)


def test_a_recovery_is_advised_watched_and_journalled(exported):
    reports = {
        4.6: send("/regrasp/recovering", "back_off"),
        4.8: send("/regrasp/recovering", "back_off"),
        5.6: send("/regrasp/recovering", ""),
        5.7: send("/regrasp/recovery_worked", True),
    }
    _, heard = serve(exported, serialised(log_of(100, "jam", recovery="back_off")), at=reports)
    assert heard.of("choice")[0].recovery == "back_off"
    (began,), (ended,), (outcome,) = map(heard.of, ("recovery_began", "recovery_ended", "outcome"))
    assert (ended.began_ns, outcome.began_ns, outcome.worked) == (
        began.time_ns,
        began.time_ns,
        True,
    )
    assert not [own for own in heard.of("choice") if began.time_ns < own.time_ns < ended.time_ns]


def test_nothing_is_advised_while_an_operator_has_control(exported):
    flags = {1: send("/teleop", True), 2: send("/regrasp/takeover", False)}
    _, heard = serve(exported, serialised(JAM), at=flags, takeover="/teleop")
    assert ([event.on for event in heard.of("takeover")], heard.of("choice")) == ([True], [])


def test_a_joystick_is_a_takeover_until_it_has_rested(exported):
    def push(axis):
        payload = b'{"x": %f, "y": 0}' % axis
        return lambda node: node.receive(Topic("/joy", "Joy", "json"), node.now_ns, payload)

    pushes = {1: push(0), 2: push(0.5), 2.5: push(0.1), 3: push(0)}
    _, heard = serve(exported, serialised(log_of(104, None)), at=pushes, takeover="/joy")
    seconds = [(event.time_ns - START_NS) / S for event in heard.of("takeover")]
    assert seconds == pytest.approx([2, 3.5], abs=0.1)


def test_a_verdict_is_about_the_first_alarm_of_the_latest_incident(exported):
    def too_early(node):
        with pytest.raises(UsageError, match="no alarm"):
            node.judge("confirmed")

    at = {1: too_early, 7.9: lambda node: node.judge("confirmed", " jam ", "lead")}
    _, heard = serve(exported, serialised(log_of(101, "rattle")), at=at)
    (verdict,), alarms = heard.of("verdict"), heard.of("alarm")
    assert len(alarms) > 1
    assert (verdict.about_ns, verdict.cause, verdict.by) == (alarms[0].time_ns, "jam", "lead")
    assert heard.of("tally")[-1].incidents == 1


@pytest.fixture(scope="module")
def second(model, tmp_path_factory):
    return export_arm(model, tmp_path_factory.mktemp("second"), version=2)


def test_a_swap_and_a_swap_back_leave_no_step_unscored(exported, second):
    clean = [serialised(log_of(104, None), START_NS + turn * 8 * S) for turn in range(4)]
    messages = [message for turn in clean for message in turn]
    _, unswapped = serve(exported, messages)
    at = {1: lambda node: node.swap(second), 15: lambda node: node.swap(exported)}
    _, heard = serve(exported, messages, at=at)
    assert [event.model for event in heard.of("model")] == ["arm/1", "arm/2", "arm/1"]
    assert heard.of("model")[1].time_ns - START_NS >= 6 * S
    assert heard.scores.keys() == unswapped.scores.keys()
    with_all_their_past = ([*own.scores.values()][-100:] for own in (heard, unswapped))
    assert np.allclose(*with_all_their_past, atol=1e-4)
    served_s = {tally.model: tally.served_s for tally in heard.of("tally")}
    assert sum(served_s.values()) == pytest.approx(32, abs=0.3)


@pytest.fixture(scope="module")
def with_skin(model, tmp_path_factory):
    """A model that reads `/skin` in place of `/tactile`."""

    def renamed(name):
        return name.replace("/tactile", "/skin")

    needs = replace(
        model.needs, channels={renamed(own): need for own, need in model.needs.channels.items()}
    )
    other = replace(model, channels=tuple(map(renamed, model.channels)), needs=needs)
    return export_arm(other, tmp_path_factory.mktemp("skin"), version=3)


def test_a_successor_that_lacks_a_stream_waits_through_any_pause_and_says_so(exported, with_skin):
    messages = [
        *serialised(JAM),
        *serialised(JAM, START_NS + 9 * S),
        *serialised(JAM, START_NS + 60 * S),
    ]
    node, _ = serve(exported, messages, at={0.5: lambda node: node.swap(with_skin)})
    assert (node.identity.model, "/skin" in node.topics) == ("arm/1", True)
    assert "arm/3 waits for /skin" in health_of(node, [], {}).message


def test_a_remapping_that_a_successor_does_not_need_stays_valid(exported, with_skin):
    messages, at = (
        serialised(JAM, names={"/tactile": "/skin"}),
        {0.5: lambda node: node.swap(with_skin)},
    )
    node, _ = serve(exported, messages, at=at, remap=Remap.parse(["/pad=/tactile"]))
    assert (node.identity.model, node.blind) == ("arm/3", [])


def test_a_successor_gets_what_was_sent_only_once(model, tmp_path):
    once = replace(model.needs.channels[COMMAND], longest_gap_s=None)
    latched = replace(
        model, needs=replace(model.needs, channels=model.needs.channels | {COMMAND: once})
    )
    first = export_arm(latched, tmp_path / "first")
    second = shutil.copytree(first, tmp_path / "second")
    replace_in(second / "manifest.json", "arm/1", "arm/2")
    messages = (
        own for own in serialised(JAM) if own[0].name != "/command" or own[1] < START_NS + S
    )
    node, _ = serve(first, messages, at={2: lambda node: node.swap(second)})
    assert (node.identity.model, node.blind) == ("arm/2", [])


def test_a_swap_that_waited_for_a_recovery_does_not_judge_by_its_motion(exported, second):
    at = {
        0.1: lambda node: node.swap(second),
        4.6: send("/regrasp/recovering", "back_off"),
        7: send("/regrasp/recovering", ""),
    }
    _, heard = serve(exported, serialised(log_of(100, "jam", recovery="back_off")), at=at)
    assert heard.of("model")[1].time_ns >= heard.of("recovery_ended")[0].time_ns
    assert "arm/2" not in {event.model for event in heard.of("choice")}


def test_another_spelling_of_an_input_does_not_blind_it(exported):
    node, heard = serve(exported, serialised(JAM), also=["wrench"], takeover="command:position.x")
    assert (node.blind, heard.of("takeover")) == ([], [])


def test_a_folder_that_another_version_wrote_is_refused(exported, tmp_path):
    folder = shutil.copytree(exported, tmp_path / "newer")
    replace_in(folder / "model.json", '"reminder"', '"novel": 1, "reminder"')
    manifest = Manifest.read(folder)
    contents = {name: (folder / name).read_bytes() for name in manifest.files}
    (folder / "manifest.json").write_bytes(Manifest.of(manifest.identity, contents).to_bytes())
    with pytest.raises(RegraspError, match="arm/1 cannot be loaded"):
        Node(folder)


@pytest.mark.parametrize(
    "name", ["model.onnx", "model.json", "profile.json", "regrasp_runtime/hold.py"]
)
def test_a_folder_with_a_wrong_hash_is_refused_and_the_model_stays(
    exported, second, tmp_path, name
):
    folder = shutil.copytree(second, tmp_path / "copy")
    (folder / name).write_bytes((folder / name).read_bytes() + b" ")
    node = Node(exported)
    for load in Node, node.swap:
        with pytest.raises(RegraspError, match=f"{name}: does not have the hash"):
            load(folder)
    assert (node.identity.model, node.successor) == ("arm/1", None)
