import pytest
from mlflow import MlflowClient

from regrasp.core.labels.truth import Failure
from regrasp.evaluation.gates import held_out_gate
from regrasp.evaluation.protocol import EpisodeResult, ExecutionResult, FailureResult
from regrasp.storage import record
from regrasp.storage.home import Home
from regrasp_runtime.alarms import Alarm
from tests.audit.history import PRIVATE
from tests.shell import answer

pytestmark = pytest.mark.slow


def champion():
    return answer("trace", "cell/champion")["model"]


def test_a_person_makes_a_champion_and_can_take_it_back(trained):
    assert "regrasp approve" in answer("trace", "cell/champion", status=2)["error"]
    refusal = answer("approve", "cell/1", "--by", "shift lead", status=2)["error"]
    assert "not tested on" in refusal
    assert "safety: The profile names no scenario" in refusal
    assert (
        MlflowClient(Home.at().tracking_uri).get_model_version("cell", "1").tags["gates"]
        == "incomplete"
    )
    first = answer("approve", "cell/1", "--by", "shift lead", "--reason", "trial on line 2")
    assert {each["name"]: each["passed"] for each in first["gates"]}["safety"] is None
    assert (
        "first champion" in answer("approve", "cell", "--by", "x", "--rollback", status=1)["error"]
    )
    answer("train", "cell/1")
    second = answer("approve", "cell/2", "--by", "shift lead", "--reason", "the same")
    assert (champion(), second["previous"], second["gates"][-1]["passed"]) == (
        "cell/2",
        "cell/1",
        True,
    )
    assert answer("approve", "cell", "--by", "night lead", "--rollback")["rollback"]
    assert champion() == "cell/1"
    assert [
        (each.subject, each.by, each.details["reason"])
        for each in record.entries(Home.at(), "approval")
    ] == [
        ("cell/1", "shift lead", "trial on line 2"),
        ("cell/2", "shift lead", "the same"),
        ("cell/1", "night lead", ""),
    ]


def test_a_model_of_erased_data_cannot_be_approved(trained):
    answer("erase", PRIVATE, "--reason", "request 1")
    assert "now erased" in answer("approve", "cell/1", "--by", "lead", status=1)["error"]


def test_a_model_that_misses_more_than_the_champion_fails_though_it_is_quieter():
    def verdicts(caught, false_alarms):
        failure = FailureResult(Failure("slip", 0, ()), (Alarm(0, 1, "slip"),) * caught)
        clean = (ExecutionResult(None, 0, 0, 1, 1),) * false_alarms
        return [EpisodeResult("day", "import", clean, (failure,), 0, 0)]

    assert held_out_gate(verdicts(1, 1), "cell/1", verdicts(1, 2)).passed
    assert not held_out_gate(verdicts(1, 3), "cell/1", verdicts(1, 2)).passed
    assert not held_out_gate(verdicts(0, 0), "cell/1", verdicts(1, 2)).passed
