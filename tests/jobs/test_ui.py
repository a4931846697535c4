import json
import socket
import subprocess
import time
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from regrasp.storage.home import Home
from regrasp_assets.links import HOST, Links
from tests.cell import add_labels, write_cell, write_run
from tests.ports import free_ports
from tests.shell import EXECUTABLE, answer

pytestmark = pytest.mark.slow

PATIENCE_S = 400
fetch = build_opener(ProxyHandler({})).open


def ask(links, query):
    body, kind = json.dumps({"query": query}).encode(), {"Content-Type": "application/json"}
    return json.load(fetch(Request(f"{links.dagster}/graphql", body, kind)))["data"]


def statuses_of_runs(links):
    runs = ask(links, "{ runsOrError { ... on Runs { results { status } } } }")
    return [run["status"] for run in runs["runsOrError"]["results"]]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    root = tmp_path_factory.mktemp("served")
    links = Links(Home.at(root / "home"), free_ports(3))
    links.remember()
    home = ["--home", links.home.path]
    answer("run", write_cell(root / "cell", 3), "--until", "release", *home)
    with subprocess.Popen([EXECUTABLE, "ui", "--json", *home], stdout=subprocess.PIPE) as ui:
        try:
            assert json.loads(ui.stdout.readline())["dagster"] == links.dagster
            yield links
        finally:
            ui.terminate()
    for port in (links.dagster_port, links.mlflow_port, links.files_port):
        socket.create_server((HOST, port)).close()


def test_a_run_from_the_shell_is_in_dagster_and_mlflow_answers(served):
    assert statuses_of_runs(served) == ["SUCCESS"]
    assert fetch(f"{served.mlflow}/health").read() == b"OK"


def test_reports_are_served_and_the_lake_is_not(served):
    folder = served.home.folder("cell")
    assert b"cell" in fetch(served.file(folder.reports / "run.html")).read()
    with pytest.raises(HTTPError, match="404"):
        fetch(served.file(next(folder.lake.glob("samples/*.parquet"))))


def test_the_sensor_releases_a_log_that_is_dropped_in(served):
    cell = served.home.path.parent / "cell"
    add_labels(cell, *write_run(cell, 3))
    sensor = """{repositoryLocationName: "regrasp", repositoryName: "__repository__",
                 sensorName: "new_logs"}"""
    started = ask(served, f"mutation {{ startSensor(sensorSelector: {sensor}) {{ __typename }} }}")
    assert started["startSensor"]["__typename"] == "Sensor"
    deadline = time.monotonic() + PATIENCE_S
    while not (served.home.folder("cell").releases / "2.json").exists():
        assert "FAILURE" not in statuses_of_runs(served)
        assert time.monotonic() < deadline
        time.sleep(2)
    assert answer("dataset", "show", "cell@2", "--home", served.home.path)["episodes"] == 4
