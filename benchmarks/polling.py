"""What a tick of each polling sensor costs, beside a plain full listing.

python -m benchmarks.polling FOLDER | s3://BUCKET/FOLDER | reviews

A folder is filled with 100,000 small logs, which a second start finds there. `reviews` makes a
project of 2,000 annotated tasks on the server at LABEL_STUDIO_URL, and deletes it again.
"""

import os
import secrets
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from unittest.mock import patch

import httpx

from regrasp.core.records import Episode
from regrasp.flow.polling import poll_source
from regrasp.review import store
from regrasp.review.polling import poll_reviews
from regrasp.review.studio import META, Studio
from regrasp.review.tasks import LabelingConfig
from regrasp.storage.bucket import Store
from regrasp.storage.home import Home, ProfileFolder
from regrasp.storage.places import is_remote, place

ROBOTS, DAYS, RUNS = 10, 50, 200
LOGS, EPISODES, NEW = 200, 10, 10
BUDGET_S, IDLE_TICKS, UPLOADERS = 20, 5, 8
LOG = b"time,force\n0,1\n1,2\n"

requests: list[None] = []


@contextmanager
def counting_requests() -> Iterator[None]:
    """Of S3 and of Label Studio."""

    def counted(original):
        return lambda *arguments, **options: (
            requests.append(None) or original(*arguments, **options)
        )

    with (
        patch.object(Store, "get_s3", counted(Store.get_s3)),
        patch.object(httpx.Client, "send", counted(httpx.Client.send)),
    ):
        yield


def measure(what: str, tick: Callable[[], object], is_done: Callable[[list], bool]) -> object:
    """Tick until the answers are as wanted, and print what the ticks cost. Gives the last."""
    answers, costs = [], []
    while not (answers and is_done(answers)):
        requests.clear()
        wall_s, cpu_s = time.perf_counter(), time.process_time()
        answers.append(tick())
        costs.append((time.perf_counter() - wall_s, time.process_time() - cpu_s, len(requests)))
    wall, cpu, asked = zip(*costs, strict=True)
    print(
        f"| {what} | {len(costs)} | {median(wall):.3f} | {max(wall):.3f} | {median(cpu):.3f} "
        f"| {median(asked):.0f} | {sum(wall):.2f} |",
        flush=True,
    )
    return answers[-1]


def measure_ticks(tick: Callable[[], object], changes: dict[str, Callable[[], object]]) -> None:
    key = measure("first ticks", tick, lambda keys: keys[-1])
    assert measure("idle", tick, lambda keys: len(keys) == IDLE_TICKS) == key
    for what, change in changes.items():
        change()
        key = measure(what, tick, lambda keys, before=key: keys[-1] not in (before, None))


def write(path: Path) -> None:
    if not is_remote(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(LOG)


def list_plainly(root: Path) -> int:
    """Each file's size and time, and no more."""
    if is_remote(root):
        return len(root.fs.find(root.path, detail=True))
    walked = ((parent, name) for parent, _, names in os.walk(root) for name in names)
    return len([os.stat(f"{parent}/{name}") for parent, name in walked])  # noqa: PTH116


def files(folder: ProfileFolder, root: Path) -> None:
    def log(robot: int, day: int, run: int) -> Path:
        return root / f"robot-{robot}/day-{day:03}/run-{run:04}.csv"

    if not log(ROBOTS - 1, DAYS - 1, RUNS - 1).exists():
        every = [log(x, y, z) for x in range(ROBOTS) for y in range(DAYS) for z in range(RUNS)]
        with ThreadPoolExecutor(UPLOADERS) as pool:
            list(pool.map(write, every))
    folder.path.mkdir(parents=True)
    folder.profile_file.write_text(f'[logs]\nsource = "{root}"\n')
    new, late = [log(robot, DAYS, 0) for robot in range(NEW)], log(ROBOTS - 2, 0, RUNS)
    for path in (*new, late):
        path.unlink(missing_ok=True)
    listed = measure("peer: a full listing", lambda: list_plainly(root), bool)
    changes = {
        f"{NEW} new files": lambda: list(map(write, new)),
        "a late file in an old folder": lambda: write(late),
    }
    measure_ticks(lambda: poll_source(folder, 0, BUDGET_S).fingerprint, changes)
    assert poll_source(folder, 0, BUDGET_S).files == listed + NEW + 1 > ROBOTS * DAYS * RUNS


def reviews(folder: ProfileFolder, studio: Studio) -> None:
    def saying(outcome: str) -> list[dict]:
        about = {"from_name": "outcome", "to_name": "signals", "type": "choices"}
        return [about | {"value": {"choices": [f"outcome: {outcome}"]}}]

    def list_by_sdk() -> list[int]:
        fields = "id,meta,updated_at,annotations,result,completed_by"
        tasks = sdk.tasks.list(project=project, include=fields, page_size=100)
        return [task.annotations[0]["id"] for task in tasks]

    def edit() -> None:
        for annotation in annotations[:: len(annotations) // NEW]:
            sdk.annotations.update(annotation, result=saying("failure"))

    kinds = ("failure", "recovery", "phase", "outcome", "severity", "recovery_outcome")
    layout = LabelingConfig(("force",), False, dict.fromkeys(kinds, ("success", "failure")))
    sdk, project = studio._sdk, studio.project(f"polling {secrets.token_hex(3)}", layout.xml())
    data = {"episode": "an episode", "signals": {"time": [0, 1], "c0": [0, 1]}}
    try:
        tasks = []
        for log_id in (f"{number:064}" for number in range(LOGS)):
            held = store.LogReviews()
            for number in range(EPISODES):
                key, start_ns = secrets.token_hex(), number * 10**9
                episode = Episode(key, log_id, "log", start_ns, start_ns + 10**9, "", "train")
                held.tasks.append(store.SentTask(episode, studio.url, project, 0, key))
                answer = {"result": saying("success")}
                tasks.append({"data": data, "meta": {META: key}, "annotations": [answer]})
            store.save_log(folder, log_id, held)
        for first in range(0, len(tasks), LOGS):
            sdk.projects.import_tasks(project, request=tasks[first : first + LOGS])
        annotations = measure("peer: a full listing", list_by_sdk, bool)
        measure_ticks(lambda: poll_reviews(folder, studio, BUDGET_S), {f"{NEW} edits": edit})
        assert len(store.all_reviews(folder)) == LOGS * EPISODES + NEW
    finally:
        sdk.projects.delete(project)


def main(what: str) -> None:
    print("| | ticks | median s | longest s | median CPU s | median requests | s in all |")
    with tempfile.TemporaryDirectory() as home, counting_requests():
        folder = Home.at(home).folder("fleet")
        if what == "reviews":
            reviews(folder, Studio.from_environment() or sys.exit(__doc__))
        else:
            files(folder, place(what).absolute())


if __name__ == "__main__":
    main(*sys.argv[1:])
