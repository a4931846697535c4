"""Start `ros_relay`, and read what it prints."""

import json
from contextlib import contextmanager
from subprocess import PIPE
from threading import Thread

from tests.node.loopback import python_for, running, until


class Relay:
    def __init__(self, process):
        self.process, self.lines = process, []
        own = (json.loads(line) for line in process.stdout if line.startswith("{"))
        self.reader = Thread(target=self.lines.extend, args=[own])
        self.reader.start()

    def heard(self, name, count=1):
        """All the topic's messages so far, once there are that many."""

        def messages():
            found = [line for line in list(self.lines) if line.get("name") == name]
            return len(found) >= count and found

        return until(messages)

    def payloads(self, name, count=1):
        return [bytes.fromhex(line["payload"]) for line in self.heard(name, count)]

    def lost(self):
        known = len(self.lines)
        print(file=self.process.stdin, flush=True)
        return until(lambda: [line for line in self.lines[known:] if "lost" in line])[0]["lost"]

    def end(self):
        """Its exit status after its transport was closed."""
        self.process.stdin.close()
        self.process.stdin = None
        return self.process.wait(30)


@contextmanager
def relay(transport, names, settings, before=()):
    command = [*before, *python_for(transport), "-m", "tests.node.ros_relay", transport, *names]
    with running(command, settings, stdin=PIPE, stdout=PIPE, text=True) as process:
        started = Relay(process)
        try:
            until(lambda: started.lines or process.poll() is not None)
            assert started.lines, "the relay did not start"
            yield started
        finally:
            process.kill()
            started.reader.join()
