"""Call the command line in this process, so that all tests share one Ray and one import."""

import json
import os
import sys
import tempfile
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from alembic.script import ScriptDirectory

from regrasp_jobs.cli.commands import app

EXECUTABLE = str(Path(sys.executable).with_name("regrasp"))
# Dagster would load its migrations again for each database that it opens, several times a run.
ScriptDirectory.from_config = lru_cache(ScriptDirectory.from_config)


@dataclass(frozen=True)
class Reply:
    status: int
    text: str

    @property
    def json(self):
        return json.loads(self.text)


def regrasp(*arguments):
    """The exit status and standard output of a command."""
    with tempfile.TemporaryFile("w+") as captured:
        stdout = os.dup(1)
        os.dup2(captured.fileno(), 1)
        try:
            status = app([str(each) for each in arguments], standalone_mode=False)
        finally:
            os.dup2(stdout, 1)
            os.close(stdout)
        captured.seek(0)
        return Reply(status or 0, captured.read())


def answer(*arguments, status=0):
    """The JSON answer of a command that must exit with a given status."""
    reply = regrasp(*arguments, "--json")
    assert reply.status == status, reply.text
    return reply.json
