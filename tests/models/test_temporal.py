"""The temporal network on Ray Data and Ray Train, through the command line."""

import numpy as np
import pytest
from mlflow import MlflowClient

import regrasp
from regrasp.storage.home import Home
from regrasp_runtime import Runtime
from tests.cell import run_name, write_cell, write_run
from tests.jobs.tracing import skip_without_tracer, traced_answer
from tests.models.examples import messages_of
from tests.shell import answer

pytestmark = pytest.mark.slow

NETWORK = """
from torch import nn

class Recent(nn.Module):
    def __init__(self, features, outputs):
        super().__init__()
        recent = nn.ConstantPad1d((7, 0), 0), nn.Conv1d(features, 16, 8)
        self.layers = nn.Sequential(*recent, nn.ReLU(), nn.Conv1d(16, outputs, 1))

    def forward(self, features):
        return self.layers(features.transpose(1, 2)).transpose(1, 2)

class Mine:
    context_steps = 8

    def network(self, features, outputs):
        return Recent(features, outputs)
"""


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("temporal")
    (write_cell(root / "cell", 48) / "regrasp.toml").write_text('model.families = ["temporal"]')
    write_run(root, 54)
    return root, *traced_answer(root, "run", "cell", "--home", "home")


@pytest.fixture
def root(trained, monkeypatch):
    monkeypatch.setenv("REGRASP_HOME", str(trained[0] / "home"))
    return trained[0]


def assert_it_names_the_jam_in_predict_and_on_the_robot(model, root):
    log = regrasp.read(root / run_name(54))
    expected = [(alarm.time_ns, alarm.cause) for alarm in regrasp.model(model).predict(log).alarms]
    runtime = Runtime.load(answer("export", model, root / "exported")["path"])
    alarms = [alarm for message in messages_of(log) for alarm in runtime.receive(*message)]
    assert "jam" in dict(expected).values()
    assert [(alarm.time_ns, alarm.cause) for alarm in alarms + runtime.finish()] == expected


def test_ray_train_contacts_no_other_host(trained):
    assert trained[1]["compared"][0]["name"].startswith("temporal")
    skip_without_tracer()
    assert trained[2] == []


def test_it_learns_the_causes_and_exports(root):
    assert answer("evaluate", "cell/1")["named"] == 1
    assert_it_names_the_jam_in_predict_and_on_the_robot("cell/1", root)


def test_its_run_shows_the_loss_falling_while_it_trained(root):
    client = MlflowClient(Home.at().tracking_uri)
    run_id = client.get_model_version("cell", "1").run_id
    losses = sorted(client.get_metric_history(run_id, "loss/temporal"), key=lambda x: x.step)
    assert len(losses) == 20
    assert losses[-1].value < losses[0].value / 2
    assert np.all(
        np.diff([client.get_run(run_id).info.start_time, *(x.timestamp for x in losses)]) > 0
    )


def test_a_users_own_network_is_trained_in_the_same_way(root):
    (root / "mine.py").write_text(NETWORK)
    trained = answer("train", "cell@1", "--model", f"{root}/mine.py:Mine")
    assert_it_names_the_jam_in_predict_and_on_the_robot(trained["model"], root)
