import json
import re
import shutil
import subprocess
import sys
from ipaddress import ip_address

import pytest

from tests.shell import EXECUTABLE

pytestmark = pytest.mark.slow

ADDRESS = re.compile(r'inet_addr\("([^"]+)"\)|inet_pton\(AF_INET6, "([^"]+)"')
NAME_SERVER_PORT = "htons(53)"
# A network with loopback alone, so that even a failing test contacts nobody.
ISOLATED = [
    "unshare",
    "--net",
    "--map-root-user",
    "sh",
    "-c",
    'ip link set lo up && exec "$@"',
    "-",
]


@pytest.fixture
def traced(tmp_path):
    """Runs a command, and gives its output and its calls to addresses beyond this machine."""
    tools = all(map(shutil.which, ["strace", "unshare", "ip"]))
    if not tools or subprocess.run([*ISOLATED, "true"], capture_output=True).returncode:
        pytest.skip("needs strace, ip, and permission to make a network namespace")

    def run(*command):
        trace = tmp_path / "calls.txt"
        strace = ["strace", "-f", "--seccomp-bpf", "-qq", "-o", trace]
        calls = ["-e", "trace=connect,sendto,sendmsg,sendmmsg", "-e", "signal=none", "-s", "0"]
        done = subprocess.run(
            [*ISOLATED, *strace, *calls, *command], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        with trace.open() as lines:
            return done.stdout, [line for line in lines if _leaves_the_machine(line)]

    return run


def _leaves_the_machine(line):
    addresses = [ip_address(four or six) for four, six in ADDRESS.findall(line)]
    unmapped = [getattr(each, "ipv4_mapped", None) or each for each in addresses]
    return NAME_SERVER_PORT in line or not all(each.is_loopback for each in unmapped)


def test_the_trace_would_show_a_call_to_a_name_server(traced):
    call = "import socket; socket.socket().connect_ex(('127.0.0.1', 53))"
    assert len(traced(sys.executable, "-c", call)[1]) == 1


def test_a_whole_run_from_simulation_to_registry_contacts_no_other_host(traced, tmp_path):
    _, while_simulating = traced(EXECUTABLE, "simulate", "insert", "insert", "--episodes", "9")
    profile = tmp_path / "insert/regrasp.toml"
    profile.write_text(
        profile.read_text()
        .replace("attempts = 40", "attempts = 2")
        .replace("[model]", '[model]\nfamilies = ["temporal"]')
    )
    output, while_running = traced(EXECUTABLE, "run", "insert", "--home", "home", "--json")
    assert json.loads(output)["model"] == "insert/1"
    assert "temporal" in [row["name"] for row in json.loads(output)["compared"]]
    assert while_simulating + while_running == []
