import os
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest
import requests

import regrasp
from tests.shell import answer

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
ENVIRONMENT = Path(os.environ.get("LABEL_STUDIO_VENV", ROOT / ".venv-label-studio"))


@pytest.fixture
def studio(tmp_path, monkeypatch):
    """Calls the real server's API."""
    if not (ENVIRONMENT / "bin/label-studio").exists():
        pytest.skip("needs Label Studio: infra/label-studio.sh install")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    for name, value in {
        "VENV": ENVIRONMENT,
        "DATA": tmp_path / "studio",
        "PORT": port,
        "URL": url,
    }.items():
        monkeypatch.setenv(f"LABEL_STUDIO_{name}", str(value))
    with (
        (tmp_path / "studio.log").open("w") as log,
        subprocess.Popen([ROOT / "infra/label-studio.sh"], stdout=log, stderr=log) as server,
    ):
        try:
            while server.poll() is None:
                with suppress(requests.ConnectionError):
                    requests.get(f"{url}/health")
                    break
                time.sleep(1)
            token = (tmp_path / "studio/token").read_text().strip()
            monkeypatch.setenv("LABEL_STUDIO_API_KEY", token)
            headers = {"Authorization": f"Token {token}"}
            yield lambda method, path, **more: requests.request(
                method, f"{url}/api/{path}", headers=headers, **more
            )
        finally:
            server.kill()


def test_a_correction_in_label_studio_reaches_the_next_release(studio, tmp_path, monkeypatch):
    monkeypatch.setenv("REGRASP_HOME", str(tmp_path / "home"))
    answer("simulate", "pick", logs := tmp_path / "pick", "--episodes", 3)
    (logs / "labels.csv").unlink()
    answer("run", logs, "--until", "release")
    assert [len(answer("review", "push")["episodes"]) for _ in range(2)] == [3, 0]

    tasks = [studio("GET", f"tasks/{number}/").json() for number in (1, 2, 3)]
    task = next(
        x for x in tasks if any(r["from_name"] == "failure" for r in x["predictions"][0]["result"])
    )
    assert task["data"]["video"].startswith("data:video/mp4")
    results = task["predictions"][0]["result"]
    failure = next(each for each in results if each["from_name"] == "failure")
    failure["value"] |= {"start": 2.5, "end": 2.5, "timeserieslabels": ["failure: wet_surface"]}
    assert studio("POST", f"tasks/{task['id']}/annotations/", json={"result": results}).ok
    assert [answer("review", "pull")["new"] for _ in range(2)] == [1, 0]

    assert answer("run", logs, "--until", "release")["logs"]["new"] == 0
    data, log = regrasp.dataset("pick@2"), task["data"]["episode"]
    [episode] = [each for each in data.episodes.to_pylist() if each["log"] == log]
    [label] = [x for x in data.labels.to_pylist() if (x["log"], x["kind"]) == (log, "failure")]
    assert (label["value"], label["start_ns"] - episode["start_ns"]) == (
        "wet_surface",
        2_500_000_000,
    )
    assert label["version"].startswith("reviewer@localhost 20")

    answer("erase", log, "--reason", "request 1")
    assert studio("GET", f"tasks/{task['id']}/").status_code == 404
