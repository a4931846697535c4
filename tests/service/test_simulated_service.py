"""A simulated robot under the real node, and its clips in the flow."""

import io
from collections import Counter

import pytest
from mcap.reader import make_reader

import regrasp
from regrasp.core.journal import EVENT, JOURNAL, SCORE
from regrasp_runtime import Runtime
from regrasp_sim.closed_loop import RolloutOptions, run_model
from regrasp_sim.runner import cause_of
from regrasp_sim.seeding import Case, CasePool
from regrasp_sim.service import Service, serve, serve_and_record
from tests.shell import answer

pytestmark = pytest.mark.slow
S = 10**9
OFFSET = next(
    case
    for index in range(4)
    if cause_of(case := Case("insert", 5, index, CasePool.PRACTICE)) == "offset"
)


@pytest.fixture(scope="module")
def exported(trained_lab, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served") / "model"
    answer("export", "insert/1", folder, "--home", trained_lab[0] / ".regrasp")
    return folder


def test_the_node_drives_the_robot_as_the_runtime_alone_does(lab, exported):
    [expected] = run_model(regrasp.model("insert/1"), [OFFSET], RolloutOptions())
    served = serve(Service(exported, attended=False), OFFSET)
    assert expected.recoveries
    assert (served.rollout.recoveries, served.rollout.success) == (expected.recoveries, True)
    assert (served.rollout.cause, served.took_over, served.false_alarms) == ("offset", None, 0)


def test_where_the_model_does_not_act_the_operator_recovers_and_the_journal_alone_says_so(exported):
    attempt = serve_and_record(Service(exported, shadow=True), OFFSET)
    [clip] = attempt.clips.values()
    messages = list(make_reader(io.BytesIO(clip)).iter_messages())
    events = [EVENT.validate_json(own.data) for _, at, own in messages if at.topic == JOURNAL]
    last = {event.event: event for event in events}
    on, off = (event.time_ns for event in events if event.event == "takeover")

    assert (attempt.took_over, attempt.rollout.success) == ("no_recovery", True)
    assert on < last["recovery_began"].time_ns < last["recovery_ended"].time_ns <= off
    assert (last["outcome"].recovery, last["outcome"].worked) == ("spiral_search", True)
    verdict = last["verdict"]
    assert (verdict.judgement, verdict.cause) == ("confirmed", "offset")
    assert on - 2 * S < verdict.about_ns < on
    others = [(at.topic, own.data) for _, at, own in messages if at.topic != JOURNAL]
    assert {topic for topic, _ in others} >= {*Runtime.load(exported).streams, SCORE}
    assert not any(b"offset" in payload for _, payload in others)


def test_served_attempts_reach_the_page_as_the_simulator_counted_them(lab, exported, tmp_path):
    clips, request = tmp_path / "clips", ("--serve", exported, "--episodes", 4, "--seed", 1)
    served = answer("simulate", "insert", clips, *request)
    assert [path.suffix for path in clips.iterdir()] == [".mcap"] * 4
    again = answer("simulate", "insert", clips, *request, status=2)
    assert "has been served into this folder" in again["error"]

    assert answer("run", clips, "--until", "service")["refused"] == []
    page = answer("service", "clips")
    [row] = page["models"]
    assert (row["model"], row["digest"]) == ("insert/1", lab[1]["digest"])
    counts = Counter(row["counts"])
    assert counts["confirmed"] + counts["missed"] == sum(served["failures"].values()) > 0
    assert (counts["false"], row["unjudged"], row["lost"]) == (served["false_alarms"], 0, 0)
    worked = sum(own["worked"] for own in page["recoveries"] if own["chosen_by"] == "model")
    assert worked == sum(served["recovered_alone"].values())
    spans_ns = [regrasp.read(path).span_ns for path in clips.iterdir()]
    whole_h = sum(end - start for start, end in spans_ns) / S / 3600
    assert row["served_h"] + row["blind_h"] == pytest.approx(whole_h, rel=0.02)


def test_a_model_of_another_robot_or_none_is_refused(exported, tmp_path):
    refusal = answer("simulate", "navigate", tmp_path, "--serve", exported, status=2)["error"]
    assert "not trained on the robot of navigate" in refusal
    assert "needs a model" in answer("simulate", "insert", tmp_path, "--shadow", status=2)["error"]
    assert not list(tmp_path.iterdir())
