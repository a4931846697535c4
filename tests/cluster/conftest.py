import json
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from infra.stack import SERVICES, find_program, started
from tests.cell import write_cell
from tests.shell import EXECUTABLE

RUNS = 24
BUCKET = "regrasp"
DAGSTER = ("instance", "code", "webserver", "daemon", "reports")


@dataclass(frozen=True)
class Shell:
    """Runs the command in a process of its own, which can be killed, with some settings."""

    settings: dict

    def start(self, *arguments, before=()):
        command = [*before, EXECUTABLE, *map(str, arguments), "--json"]
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(
            command, env=os.environ | self.settings, start_new_session=True, **output
        )

    def answer(self, *arguments, status=0):
        return answer_of(self.start(*arguments), status)


def answer_of(process, status=0):
    out, errors = process.communicate(timeout=900)
    assert process.returncode == status, out + errors[-4000:]
    assert "Traceback" not in errors or not status, errors[-4000:]
    return json.loads(out)


@contextmanager
def stack_folder():
    if not all(map(find_program, ["postgres", "weed"])):
        pytest.skip("needs PostgreSQL and SeaweedFS: make stack-programs")
    # PostgreSQL may run as another user, who cannot enter pytest's folders.
    folder = Path(tempfile.mkdtemp(prefix="regrasp-stack-"))
    folder.chmod(0o755)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def stack():
    names = [name for name in SERVICES if name not in DAGSTER]
    with stack_folder() as folder, started(folder, names) as running:
        yield running


@pytest.fixture(scope="module")
def bucket(stack):
    import s3fs

    settings = stack.settings
    keys = {"key": settings["AWS_ACCESS_KEY_ID"], "secret": settings["AWS_SECRET_ACCESS_KEY"]}
    return s3fs.S3FileSystem(
        endpoint_url=settings["AWS_ENDPOINT_URL"], use_listings_cache=False, **keys
    )


@pytest.fixture(scope="module")
def shell(stack):
    return Shell(stack.settings)


@pytest.fixture(scope="package")
def cell(tmp_path_factory):
    return write_cell(tmp_path_factory.mktemp("cluster") / "cell", RUNS)


@pytest.fixture(scope="package")
def digest(cell):
    """Of an undisturbed run on one machine."""
    return Shell({"REGRASP_HOME": str(cell.parent / "home")}).answer(
        "run", cell, "--until", "release"
    )["digest"]


@pytest.fixture(scope="module")
def uploaded(bucket, cell):
    bucket.put(f"{cell}/", f"{BUCKET}/raw/cell", recursive=True)
    return f"s3://{BUCKET}/raw/cell"
