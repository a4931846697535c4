"""Serve a home on loopback: Dagster with its daemon, MLflow, and the reports."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from regrasp.core.errors import RegraspError, UsageError
from regrasp.registry.lookup import create_database
from regrasp.storage.aliases import linked
from regrasp.storage.home import Home
from regrasp_assets.links import HOST, Links
from regrasp_jobs.instance import open_instance

START_LIMIT_S = 300
STOP_LIMIT_S = 4
POLL_S = 0.5
WORKSPACE = Path(__file__).with_name("workspace.yaml")


@contextmanager
def serving(links: Links) -> Iterator[list[subprocess.Popen[bytes]]]:
    """The servers, once each answers. They stop when the block ends."""
    home = links.home
    commands = _commands(links)
    for port in commands:
        if _answers(port):
            raise UsageError(f"Port {port} is in use. Choose another with --port.")
    open_instance(home).dispose()
    create_database(home)
    links.remember()
    environment = os.environ | {
        "REGRASP_HOME": str(home.path),
        "DAGSTER_HOME": str(linked(home.dagster)),
        # It may hold a password, which any user could read on a command line.
        "MLFLOW_BACKEND_STORE_URI": home.tracking_uri,
    }
    log_file = home.path / "ui.log"
    with ExitStack() as stack:
        log = stack.enter_context(log_file.open("wb"))
        servers: dict[int, subprocess.Popen[bytes]] = {}
        stack.callback(_stop, servers.values(), home)
        for port, command in commands.items():
            servers[port] = subprocess.Popen(
                [sys.executable, "-m", *command],
                env=environment,
                cwd=home.path,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        for port, server in servers.items():
            _wait_for(port, server, log_file)
        yield list(servers.values())


def _commands(links: Links) -> dict[int, list[str]]:
    commands = {
        links.dagster_port: ["dagster", "dev", "--workspace", str(WORKSPACE)],
        links.files_port: ["uvicorn", "--factory", "regrasp_jobs.pages:create_app"],
    }
    if links.serves_mlflow:
        commands[links.mlflow_port] = ["regrasp.registry.server"]
    return {
        port: [*command, "--host", HOST, "--port", str(port)] for port, command in commands.items()
    }


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def _wait_for(port: int, server: subprocess.Popen[bytes], log_file: Path) -> None:
    deadline = time.monotonic() + START_LIMIT_S
    while not _answers(port):
        if server.poll() is not None or time.monotonic() > deadline:
            raise RegraspError(f"The server on port {port} did not start. See {log_file}.")
        time.sleep(POLL_S)


def _stop(servers: Collection[subprocess.Popen[bytes]], home: Home) -> None:
    """Ask the servers to stop, then end whatever is left of the process groups that they lead.

    A run is among those processes. It loses only the logs that it was working on.
    """
    deadline_s = time.monotonic() + STOP_LIMIT_S
    try:
        for server in servers:
            server.terminate()
        for server in servers:
            with suppress(subprocess.TimeoutExpired):
                server.wait(max(0, deadline_s - time.monotonic()))
    finally:
        for server in servers:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)
            server.wait()
    # Opening the instance marks those runs as failed.
    open_instance(home).dispose()
