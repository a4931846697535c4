"""Against a real Label Studio, started once. Its database is reset for each test."""

import json
import os
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from operator import itemgetter
from pathlib import Path
from threading import Thread

import pytest
import requests

import regrasp
from regrasp.engine.results import Results
from regrasp.label.service.incidents import incidents_in
from regrasp.review import store
from regrasp.review.polling import poll_reviews
from regrasp.review.studio import Studio
from regrasp.storage.home import Home
from tests.feedback import clips
from tests.ports import free_ports
from tests.review.shifts import BY_CYCLE, release, reviewed
from tests.shell import answer

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
ENVIRONMENT = Path(os.environ.get("LABEL_STUDIO_VENV", ROOT / ".venv-label-studio"))
ACCESS_S = 10
SETTINGS = f"""
from datetime import timedelta
from core.settings.base import *
SIMPLE_JWT = {{"ACCESS_TOKEN_LIFETIME": timedelta(seconds={ACCESS_S})}}
SENTRY_DSN = ""  # It is read while the next line runs.
from label_studio.core.settings.label_studio import *
"""


def failure(cause):
    """An annotation of a failure 1.5 s into an episode."""
    value = {"start": 1.5, "end": 1.5, "timeserieslabels": [f"failure: {cause}"]}
    about = {"from_name": "failure", "to_name": "signals", "type": "timeserieslabels"}
    return {"result": [about | {"value": value}]}


@dataclass
class Server:
    url: str
    data: Path

    @property
    def token(self):
        return (self.data / "token").read_text().strip()

    def sign_up(self, email, link=None):
        """A browser in which someone has made an account, by default through the invitation."""
        browser = requests.Session()
        browser.get(f"{self.url}/user/signup/")
        form = {"email": email, "password": "a long password", "how_find_us": "Other"}
        form["csrfmiddlewaretoken"] = browser.cookies["csrftoken"]
        link = link or self.call("GET", "invite")["invite_url"]
        browser.post(f"{self.url}{link}", form, allow_redirects=False)
        browser.headers["X-CSRFToken"] = browser.cookies["csrftoken"]
        return browser

    def call(self, method, path, by=None, **more):
        """As the owner, or by someone's browser."""
        headers = {} if by else {"Authorization": f"Token {self.token}"}
        reply = (by or requests).request(method, f"{self.url}/api/{path}", headers=headers, **more)
        reply.raise_for_status()
        return reply.json() if reply.content else None

    def tasks(self):
        """By the name of their episode."""
        projects = self.call("GET", "projects/")["results"]
        listed = (self.call("GET", f"tasks/?project={x['id']}&fields=all") for x in projects)
        return {task["data"]["episode"]: task for page in listed for task in page["tasks"]}

    def annotate(self, name, cause="jam", by=None):
        """Gives the annotation's path."""
        path = f"tasks/{self.tasks()[name]['id']}/annotations/"
        made = self.call("POST", path, by, json=failure(cause))
        return f"annotations/{made['id']}/"

    def back_up(self, name):
        self._copy("label_studio", name)

    def restore(self, name):
        self._copy(name, "label_studio")

    def _copy(self, *names):
        source, target = (sqlite3.connect(self.data / f"{name}.sqlite3") for name in names)
        with closing(source), closing(target):
            source.backup(target)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    if not (ENVIRONMENT / "bin/label-studio").exists():
        pytest.skip("needs Label Studio: infra/label-studio.sh install")
    port, data = free_ports(), tmp_path_factory.mktemp("studio")
    (data / "brief_tokens.py").write_text(SETTINGS)
    environment = os.environ | {
        "LABEL_STUDIO_VENV": str(ENVIRONMENT),
        "LABEL_STUDIO_DATA": str(data),
        "LABEL_STUDIO_PORT": str(port),
        "DJANGO_SETTINGS_MODULE": "brief_tokens",
        "PYTHONPATH": str(data),
    }
    server, script = Server(f"http://127.0.0.1:{port}", data), ROOT / "infra/label-studio.sh"
    with (
        (data / "studio.log").open("w") as log,
        subprocess.Popen([script], stdout=log, stderr=log, env=environment) as process,
    ):
        try:
            while True:
                assert process.poll() is None, (data / "studio.log").read_text()
                with suppress(requests.ConnectionError):
                    requests.get(f"{server.url}/health")
                    break
                time.sleep(1)
            server.back_up("empty")
            yield server
        finally:
            process.kill()


@pytest.fixture
def studio(server, shifts, monkeypatch):
    server.restore("empty")
    monkeypatch.setenv("LABEL_STUDIO_URL", server.url)
    monkeypatch.setenv("LABEL_STUDIO_API_KEY", server.token)
    return server


def push(*options):
    return [each["log"] for each in answer("review", "push", "shifts", *options)["episodes"]]


def pull():
    """How many reviews are new, retracted and in force."""
    answered = answer("review", "pull", "shifts")
    return answered["new"], answered["retracted"], answered["reviews"]


def causes_by_start(shifts):
    """Of each stored review, when its episode starts and the cause that it gives."""
    reviews = store.all_reviews(Home.at(shifts.with_name("home")).folder("shifts"))
    return {(each.start_ns, each.failures[0].value) for each in reviews}


def test_a_correction_in_label_studio_reaches_the_next_release(studio, tmp_path):
    answer("simulate", "pick", logs := tmp_path / "pick", "--episodes", 3)
    (logs / "labels.csv").unlink()
    answer("run", logs, "--until", "release")
    assert [len(answer("review", "push", "pick")["episodes"]) for _ in range(2)] == [3, 0]

    task = next(
        task
        for task in studio.tasks().values()
        if any(each["from_name"] == "failure" for each in task["predictions"][0]["result"])
    )
    assert task["data"]["video"].startswith("data:video/mp4")
    results = task["predictions"][0]["result"]
    drawn = next(each for each in results if each["from_name"] == "failure")
    drawn["value"] |= {"start": 2.5, "end": 2.5, "timeserieslabels": ["failure: wet_surface"]}
    studio.call("POST", f"tasks/{task['id']}/annotations/", json={"result": results})
    pulls = [answer("review", "pull", "pick") for _ in range(2)]
    assert [each["new"] for each in pulls] == [1, 0]

    assert answer("run", logs, "--until", "release")["logs"]["new"] == 0
    data, log = regrasp.dataset("pick@2"), task["data"]["episode"]
    [episode] = [each for each in data.episodes.to_pylist() if each["log"] == log]
    [label] = [x for x in data.labels.to_pylist() if (x["log"], x["kind"]) == (log, "failure")]
    assert (label["value"], label["start_ns"] - episode["start_ns"]) == ("wet_surface", 25 * 10**8)
    [reviewer] = pulls[0]["reviewers"]
    assert reviewer["name"] == "reviewer@localhost"
    assert label["version"].startswith(f"{reviewer['pseudonym']} 20")

    answer("erase", log, "--reason", "request 1")
    assert len(studio.tasks()) == 2
    assert log not in studio.tasks()


def test_an_alarm_goes_first_and_its_annotation_is_its_verdict(studio, shifts):
    events = clips.journal((0, 10), [clips.alarm(2)])
    clip = clips.write_clip(shifts, events, clips.readings((0, 10)))
    release(shifts, home := shifts.with_name("home"))
    assert push("--episodes", 1) == [clip]
    assert "At 2.00 s: An alarm of" in studio.tasks()[clip]["data"]["notices"]
    studio.annotate(clip)
    assert pull() == (1, 0, 1)
    release(shifts, home)
    [incident] = incidents_in(Results(Home.at(home).folder("shifts")))
    assert (incident.status, incident.cause) == ("confirmed", "jam")


def test_a_deleted_annotation_leaves_force_and_a_deleted_task_is_sent_again(studio, shifts):
    push()
    studio.annotate("early.csv#2", "slip")
    second = studio.annotate("early.csv#2")
    only = studio.annotate("late.csv#2")
    assert pull() == (3, 0, 3)
    for path in second, only, f"tasks/{studio.tasks()['late.csv#3']['id']}/":
        studio.call("DELETE", path)
    assert pull() == (0, 2, 1)
    assert push() == ["late.csv#3"]
    answered = release(shifts, shifts.with_name("home"), f"{BY_CYCLE}\nmin_s = 3")
    assert reviewed(answered["release"]) == [(0, 3.5, "slip")]
    assert push() == []


def test_two_reviewers_agree_disagree_and_edit(studio, shifts):
    def pulled():
        answered = answer("review", "pull", "shifts")
        names.update({each["pseudonym"]: each["name"][0] for each in answered["reviewers"]})
        agreement = answered["agreement"]
        return answered["new"], agreement["pairs"], agreement["share"], len(agreement["disputed"])

    def released():
        """Of each reviewed episode: the cause, who said so, and how sure that is."""
        pin = release(shifts, shifts.with_name("home"))["release"]
        return [
            (row["value"], names[row["version"].split()[0]], row["confidence"])
            for row in sorted(regrasp.dataset(pin).labels.to_pylist(), key=itemgetter("log"))
            if (row["source"], row["kind"]) == ("review", "failure")
        ]

    names, early, late = {}, "early.csv#2", "late.csv#2"
    push()
    with studio.sign_up("ada@example.com") as ada, studio.sign_up("bo@example.com") as bo:
        first = studio.annotate(early, "jam", ada)
        studio.annotate(early, "jam", bo)
        disputed = studio.annotate(late, "slip", ada)
        studio.annotate(late, "jam", bo)
        assert pulled() == (4, 2, 0.5, 1)
        assert released() == [("jam", "b", 1), ("jam", "b", 0.5)]
        assert push() == [late]

        studio.call("PATCH", disputed, ada, json=failure("jam"))
        studio.call("PATCH", first, json={"ground_truth": True})
        assert pulled() == (1, 2, 1, 0), "The owner's star is no review."
        assert released() == [("jam", "b", 1), ("jam", "a", 1)]

        studio.call("PATCH", first, bo, json=failure("slip"))
        assert pulled() == (1, 2, 0.5, 1), "Ada has not said what Bo wrote over her answer."
        assert released() == [("slip", "b", 0.5), ("jam", "a", 1)]


def test_a_poll_asks_only_for_what_changed_and_goes_on_where_it_stopped(
    studio, shifts, monkeypatch
):
    def poll(budget_s=60):
        fetched.clear()
        return poll_reviews(folder, Studio.from_environment(), budget_s)

    def counting(*arguments):
        listed, is_last = tasks(*arguments)
        fetched.extend(listed)
        return listed, is_last

    folder, tasks, fetched = Home.at().folder("shifts"), Studio.tasks, []
    monkeypatch.setattr(Studio, "tasks", counting)
    monkeypatch.setattr("regrasp.review.studio.PAGE_SIZE", 2)
    annotations = [studio.annotate(name) for name in push()]
    polls = [(poll(budget_s=0), len(fetched)) for _ in range(10)]
    *unfinished, key = dict.fromkeys(key for key, _ in polls)
    assert (unfinished, [count for _, count in polls]) == ([None], [2, 2, 2] + 7 * [0])
    assert len(store.all_reviews(folder)) == 6

    with monkeypatch.context() as idle:
        idle.delattr(store, "load_log")
        assert (poll(), fetched) == (key, [])
    shutil.rmtree(folder.cache)
    assert (poll(), len(fetched)) == (key, 6)

    keys = {key}
    for method, path, more in (
        ("PATCH", annotations[0], failure("slip")),
        ("DELETE", annotations[1], None),
        ("POST", "dm/actions?id=delete_tasks_annotations&project=1", {}),
    ):
        studio.call(method, path, json=more)
        keys.add(poll())
        assert len(fetched) == (5 if method == "POST" else 1)
    assert (len(keys - {None}), store.all_reviews(folder)) == (4, [])


def test_after_a_reset_no_number_stands_for_another_episode(studio, shifts):
    first, *_ = before = push()
    studio.annotate(first, "slip")
    assert pull() == (1, 0, 1)
    [(first_start_ns, _)] = causes_by_start(shifts)
    studio.restore("empty")
    assert "no longer has: 5." in answer("review", "pull")["warnings"][0]

    assert sorted(push()) == sorted(before[1:])
    [name] = [name for name, task in studio.tasks().items() if task["id"] == 1]
    studio.annotate(name)
    assert pull() == (1, 0, 2)
    [(start_ns, _)] = causes_by_start(shifts) - {(first_start_ns, "slip")}
    assert start_ns == start_of(name)

    others = {name for name in studio.tasks() if not name.startswith(first[:4])}
    answer("erase", first.partition("#")[0], "--reason", "request 1")
    assert set(studio.tasks()) == others != set()


def start_of(name):
    log, _, number = name.partition("#")
    episodes = regrasp.dataset("shifts@1").episodes.to_pylist()
    return sorted(each["start_ns"] for each in episodes if each["log"] == log)[int(number) - 1]


@pytest.mark.parametrize("is_annotated_again", [False, True])
def test_an_older_backup_takes_no_review_away(studio, shifts, is_annotated_again):
    [name] = push("--episodes", 1)
    studio.back_up("sent")
    studio.annotate(name, "slip")
    assert pull() == (1, 0, 1)
    studio.restore("sent")
    if is_annotated_again:
        again = studio.annotate(name)
        assert pull() == (1, 0, 2)
        studio.call("DELETE", again)
    assert pull() == (0, is_annotated_again, 1)
    assert causes_by_start(shifts) == {(start_of(name), "slip")}


def as_the_first_version_left_them(studio, home):
    """Tasks without a key, which the home knows by their numbers."""
    numbers = {task["meta"].get("regrasp"): task["id"] for task in studio.tasks().values()}
    for number in numbers.values():
        studio.call("PATCH", f"tasks/{number}/", json={"meta": {}})
    for path in home.glob("profiles/shifts/reviews/*.json"):
        stamped = json.loads(path.read_text())
        for task in stamped["content"]["tasks"]:
            task["number"] = task.get("number") or numbers[task["key"]]
            task.pop("key", None)
            task.pop("pulled", None)
        path.write_text(json.dumps(stamped))


def test_tasks_of_the_first_version_are_known_by_what_they_show(studio, shifts):
    home = shifts.with_name("home")
    first, second = push("--episodes", 2)
    annotation = studio.annotate(first, "slip")
    assert pull() == (1, 0, 1)
    as_the_first_version_left_them(studio, home)
    stored = shutil.copytree(home / "profiles/shifts/reviews", home.with_name("stored"))
    studio.call("DELETE", annotation)
    studio.annotate(second)
    assert pull() == (1, 1, 1)
    assert causes_by_start(shifts) == {(start_of(second), "jam")}

    shutil.copytree(stored, home / "profiles/shifts/reviews", dirs_exist_ok=True)
    studio.restore("empty")
    [third] = push("--episodes", 1)
    as_the_first_version_left_them(studio, home)
    studio.annotate(third)
    assert pull() == (1, 0, 2)
    assert causes_by_start(shifts) == {(start_of(first), "slip"), (start_of(third), "jam")}


def test_a_server_is_known_under_another_name_and_a_wrong_one_is_an_error(
    studio, shifts, monkeypatch, tmp_path
):
    def pull_from(url, status=1):
        monkeypatch.setenv("LABEL_STUDIO_URL", url)
        return answer("review", "pull", status=status)

    assert "refused" in pull_from(f"http://127.0.0.1:{free_ports()}")["error"]
    (tmp_path / "api/users").mkdir(parents=True)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as other:
        Thread(target=other.serve_forever, daemon=True).start()
        for page in "<p>Welcome</p>", "[]", "{}":
            (tmp_path / "api/users/index.html").write_text(page)
            assert "LABEL_STUDIO_URL" in pull_from(f"http://127.0.0.1:{other.server_port}")["error"]
        other.shutdown()

    pull_from(studio.url, status=0)
    studio.annotate(push("--episodes", 1)[0])
    assert pull_from(studio.url.replace("127.0.0.1", "localhost"), status=0)["new"] == 1

    [path] = shifts.with_name("home").glob("profiles/shifts/reviews/*.json")
    path.write_text(path.read_text().replace(studio.url, "http://127.0.0.1:1"))
    assert pull_from(studio.url, status=0)["reviews"] == 1
    studio.restore("empty")
    assert "were sent to http://127.0.0.1:1." in pull_from(studio.url)["error"]
    assert "http://127.0.0.1:1." in answer("erase", path.stem, "--reason", "1", status=1)["error"]


def test_a_personal_access_token_outlasts_its_access_tokens(server):
    client = Studio(server.url, server.call("POST", "token/")["token"])
    assert client.accounts() == {1: "reviewer@localhost"}
    time.sleep(ACCESS_S)
    assert client.accounts() == {1: "reviewer@localhost"}


def test_only_the_invited_can_sign_up(server):
    server.restore("empty")
    server.sign_up("new@example.com", "/user/signup/").close()
    assert len(server.call("GET", "users/")) == 1
    server.sign_up("new@example.com").close()
    assert len(server.call("GET", "users/")) == 2
