import os
import pty
import select
import signal
import subprocess
import sys
import termios
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from regrasp_node import keys
from regrasp_node.console import said_of
from regrasp_node.keys import Keys
from regrasp_node.node import Node
from tests.models.examples import S, log_of
from tests.node.loopback import until
from tests.node.robot import START_NS, Heard, serialised

pytestmark = pytest.mark.slow

IDLE_NODE = """
import fcntl, os, sys, termios, time
from concurrent.futures import Future
from regrasp_node.keys import Keys
fcntl.ioctl(0, termios.TIOCSCTTY, 0)
if sys.argv[1] == "background" and (child := os.fork()):
    sys.exit(os.waitpid(child, os.WUNTRACED)[1])
if sys.argv[1] == "background":
    os.setpgid(0, 0)
with Keys(lambda work: Future(), print):
    time.sleep(0.5 if sys.argv[1] == "background" else 600)
"""


@pytest.fixture
def terminal():
    keyboard, device = pty.openpty()
    yield keyboard, device
    os.close(keyboard)
    os.close(device)


def takes_single_keys(device):
    return not termios.tcgetattr(device)[3] & termios.ICANON


class Desk:
    """A node, and an engineer at its terminal."""

    def __init__(self, exported, terminal):
        self.heard, self.said = Heard(), []
        self.node, (self.keyboard, self.device) = Node(exported, [self.heard]), terminal

    def fail(self, start_s=0):
        for message in serialised(log_of(100, "jam"), START_NS + start_s * S):
            self.node.receive(*message)
        return self.node.latest_alarm.incident_ns

    @contextmanager
    def listening(self, **options):
        with ThreadPoolExecutor(1) as self.thread:

            def call(work):
                return self.thread.submit(work, self.node)

            with Keys(call, self.said.append, terminal=self.device, **options):
                until(lambda: self.said)
                yield

    def press(self, text):
        """The first thing that comes of it: a verdict, or words."""
        verdicts, lines = len(self.heard.of("verdict")), len(self.said)
        os.write(self.keyboard, text.encode())
        return until(lambda: self.heard.of("verdict")[verdicts:] or self.said[lines:])[0]


@pytest.fixture
def desk(exported, terminal):
    return Desk(exported, terminal)


def gist(verdict):
    return verdict.judgement, verdict.about_ns, verdict.cause


def test_keys_confirm_reject_and_mark_a_miss(desk):
    incident_ns, causes = desk.fail(), desk.node.causes
    with desk.listening(by="night shift"):
        assert f"1 {causes[0]}, " in desk.said[0]
        assert gist(desk.press("c")) == ("confirmed", incident_ns, None)
        assert gist(named := desk.press("1")) == ("confirmed", incident_ns, causes[0])
        assert (named.by, causes[0] in said_of(named)) == ("night shift", True)
        assert gist(desk.press("r")) == ("rejected", incident_ns, None)
        assert "Press c or m first" in desk.press("1")
        assert gist(desk.press("m")) == ("missed", desk.node.now_ns, None)
        assert "knows no cause 9" in desk.press("9")
        desk.press("u")
    assert gist(desk.heard.of("verdict")[-1]) == ("rejected", desk.node.now_ns, None)


def test_a_typed_cause_goes_to_the_alarm_that_was_confirmed_though_another_has_come(desk):
    first_ns = desk.fail()
    with desk.listening():
        desk.press("c")
        assert "Type the cause" in desk.press("n")
        assert desk.fail(start_s=100) > first_ns
        assert gist(desk.press("crushed carx\x7fton\r")) == (
            "confirmed",
            first_ns,
            "crushed_carton",
        )
        until(lambda: takes_single_keys(desk.device))


def test_keys_that_are_pressed_while_the_node_is_busy_all_count(desk):
    desk.fail()
    with desk.listening():
        desk.thread.submit((is_free := threading.Event()).wait)
        for key in b"c", b"r", b"m", b"1":
            os.write(desk.keyboard, key)
            time.sleep(0.05)
            until(lambda: not select.select([desk.device], [], [], 0)[0])
        is_free.set()
        until(lambda: len(desk.heard.of("verdict")) == 4)
    judgements = [verdict.judgement for verdict in desk.heard.of("verdict")]
    assert judgements == ["confirmed", "rejected", "missed", "missed"]


def test_a_verdict_that_cannot_be_taken_says_why(desk, monkeypatch):
    desk.node.advance(START_NS)
    with desk.listening():
        assert "There has been no alarm" in desk.press("c")
        desk.press("m")
        monkeypatch.setattr(keys, "NAMING_S", -1)
        assert "Press c or m first" in desk.press("n")
    desk.said.clear()
    with desk.listening(is_recorded=False):
        assert "records nothing" in desk.press("m")


@pytest.mark.parametrize("stray", ["rm -r clips\r", "\x1b[C", "\x1b[15~", "\x1bc", "\x1b[<0;5;5m"])
def test_pasted_text_and_special_keys_are_no_verdict(desk, stray):
    desk.fail()
    with desk.listening():
        os.write(desk.keyboard, stray.encode())
        until(lambda: os.write(desk.keyboard, b"?") and desk.said[1:])
    assert not desk.heard.of("verdict")


def test_the_terminal_is_restored_after_an_error(desk):
    before = termios.tcgetattr(desk.device)
    with pytest.raises(ZeroDivisionError), desk.listening():
        assert takes_single_keys(desk.device) / 0
    assert termios.tcgetattr(desk.device) == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGQUIT])
def test_the_terminal_is_restored_when_a_signal_ends_the_program(terminal, number, tmp_path):
    _, device = terminal
    before, command = termios.tcgetattr(device), [sys.executable, "-c", IDLE_NODE, "foreground"]
    with subprocess.Popen(command, stdin=device, start_new_session=True, cwd=tmp_path) as program:
        until(lambda: takes_single_keys(device))
        program.send_signal(number)
    assert (program.returncode, termios.tcgetattr(device)) == (-number, before)


def test_in_the_background_the_node_is_not_stopped(terminal):
    keyboard, device = terminal
    os.write(keyboard, b"ls\n")
    command = [sys.executable, "-c", IDLE_NODE, "background"]
    subprocess.run(command, stdin=device, start_new_session=True, check=True)
    assert os.read(device, 10) == b"ls\n"


def test_without_a_terminal_nothing_is_read():
    reading, writing = os.pipe()
    os.write(writing, b"c")
    with Keys(pytest.fail, pytest.fail, terminal=reading):
        assert os.read(reading, 1) == b"c"
    os.close(reading)
    os.close(writing)
