"""A command finds its mistakes before it waits, and waits only for what it writes to."""

import fcntl
from contextlib import contextmanager

import pytest

from regrasp.storage import locks
from tests.cell import run_name
from tests.shell import answer

pytestmark = pytest.mark.slow


class WaitedError(Exception):
    pass


@contextmanager
def in_use(history, name, monkeypatch):
    """Hold a profile as another process would. A command that begins to wait raises instead."""

    def refuse(text):
        raise WaitedError(text)

    monkeypatch.setattr(locks, "notify", refuse)
    with (history.home / "profiles" / name / ".lock").open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def test_wrong_arguments_are_refused_before_any_wait(history, monkeypatch, tmp_path):
    (typo := tmp_path / "typo.toml").write_text("[align]\nrate_hs = 5\n")
    create = ("dataset", "create", "made", "cell@1")
    mistakes = {
        (*create, "--where", "cause=jan"): "jam",
        (*create, "--query", "SELECT nothing"): "nothing",
        ("run", tmp_path / "nowhere", "--name", "cell"): "nowhere",
        ("check", history.cell, "--profile", typo): "rate_hs",
        ("erase", "absent.csv", "--reason", "asked"): "absent.csv",
        ("erase", run_name(0)): "--reason",
        ("review", "push", "cell", "--csv", typo): "exists",
        ("review", "pull", "cell", "--csv", tmp_path / "absent.csv"): "absent.csv",
        ("fleet", "cell", "--out", tmp_path / "absent/page.html"): "--out",
        ("train", "cell@9"): "cell@9",
    }
    with in_use(history, "cell", monkeypatch):
        for arguments, named in mistakes.items():
            assert named in answer(*arguments, status=2)["error"]
        with pytest.raises(WaitedError, match="Waiting for the profile cell"):
            answer(*create, "--where", "cause=jam")


def test_no_command_waits_for_a_profile_that_it_does_not_write_to(history, monkeypatch):
    with in_use(history, "twin", monkeypatch):
        assert answer("dataset", "create", "made", "cell@1")["release"] == "made@1"
        assert answer("dataset", "show", "made@1")["delta_versions"]
        assert "cell@1" in answer("erase", run_name(0), "--dry-run")["releases"]
