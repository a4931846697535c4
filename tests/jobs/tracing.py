"""Run a command in a network with loopback alone, and see which addresses it calls."""

import json
import re
import shutil
import subprocess
from functools import cache
from ipaddress import ip_address

import pytest

from tests.shell import EXECUTABLE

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


@cache
def can_trace():
    tools = all(map(shutil.which, ["strace", "unshare", "ip"]))
    return tools and not subprocess.run([*ISOLATED, "true"], capture_output=True).returncode


def skip_without_tracer():
    if not can_trace():
        pytest.skip("needs strace, ip, and permission to make a network namespace")


def traced(command, folder):
    """Its output, and its calls to addresses beyond this machine, or None if none can be seen."""
    trace = folder / "calls.txt"
    strace = ["strace", "-f", "--seccomp-bpf", "-qq", "-o", trace]
    calls = ["-e", "trace=connect,sendto,sendmsg,sendmmsg", "-e", "signal=none", "-s", "0"]
    before = [*ISOLATED, *strace, *calls] if can_trace() else []
    done = subprocess.run([*before, *command], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    if not can_trace():
        return done.stdout, None
    with trace.open() as lines:
        leaving = [line for line in lines if _leaves_the_machine(line)]
    trace.unlink()
    return done.stdout, leaving


def traced_answer(folder, *arguments):
    """The JSON answer of a regrasp command, and its calls."""
    output, calls = traced([EXECUTABLE, *map(str, arguments), "--json"], folder)
    return json.loads(output), calls


def _leaves_the_machine(line):
    addresses = [ip_address(four or six) for four, six in ADDRESS.findall(line)]
    unmapped = [getattr(each, "ipv4_mapped", None) or each for each in addresses]
    return NAME_SERVER_PORT in line or not all(each.is_loopback for each in unmapped)
