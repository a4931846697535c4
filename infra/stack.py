"""Start the services of compose.yaml natively, on loopback: `make stack`.

Commands and settings are those of that file and the Dockerfile, with this machine's addresses and
folders. What else differs is in `Stack._adapted`. `initdb`, `postgres` and `weed` must
be on the PATH, or in .stack/programs or `REGRASP_STACK_PROGRAMS`.
"""

import os
import re
import secrets
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from regrasp.storage.home import Home
from regrasp.storage.stored import write_whole
from regrasp_assets.links import HOST, Links

INFRA = Path(__file__).absolute().parent
PROGRAMS = Path(os.environ.get("REGRASP_STACK_PROGRAMS", INFRA.parent / ".stack/programs"))
COMPOSE = yaml.safe_load((INFRA / "compose.yaml").read_text())
SERVICES = COMPOSE["services"]
[_ENV_LINE] = re.findall(r"^ENV (.*)", (INFRA / "Dockerfile").read_text().replace("\\\n", ""), re.M)
IMAGE_SETTINGS = dict(word.split("=", 1) for word in _ENV_LINE.split())
_PORT_PAIRS = {
    "postgres": (5432, 21_400),
    "s3": (8333, 21_410),
    "mlflow": (5000, 21_420),
    "ray-head": (6379, 21_430),
    "ray-worker": (None, 21_440),
    "webserver": (3000, 21_450),
    "reports": (3002, 21_452),
    "code": (3030, 21_460),
}
"""Each service's port in its container, and here."""
PORTS = {name: here for name, (_, here) in _PORT_PAIRS.items()}
SECRETS = {"POSTGRES_PASSWORD": "postgres", "AWS_SECRET_ACCESS_KEY": "s3", "RAY_AUTH_TOKEN": "ray"}
ON_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "AWS_EC2_METADATA_DISABLED": "true"}
START_LIMIT_S, STOP_LIMIT_S, RESTARTS = 240, 20, 2
NOBODY = 65534
CPUS_EACH, STORE_BYTES = max(1, (os.cpu_count() or 2) // 2), 2**28


@dataclass
class Stack:
    """Its volumes are in `folder`. Each service leads a process group, and logs to a file there."""

    folder: Path
    running: dict[str, subprocess.Popen[bytes]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for volume in COMPOSE["volumes"]:
            (self.folder / volume).mkdir(0o700, parents=True, exist_ok=True)
        Links(Home.at(self.folder / "home"), PORTS["webserver"]).remember()
        self._given = {variable: self._secret_of(name) for variable, name in SECRETS.items()}
        self._given["AWS_ACCESS_KEY_ID"] = "regrasp"
        # Ray's sockets need a short path.
        self._scratch = Path(tempfile.mkdtemp(prefix="stack-"))
        (self._scratch / "ray_bootstrap_config.yaml").write_text("{}")

    @property
    def settings(self) -> dict[str, str]:
        """All that makes regrasp use these services."""
        return self._settings_of("code")

    def start(self, *names: str) -> None:
        """Return once each answers, or has done its one job."""
        waiting = list(names)
        for name in names:
            for needed in SERVICES[name].get("depends_on", {}).keys() & waiting:
                self._wait_for(needed)
                waiting.remove(needed)
            self._spawn(name)
        for name in waiting:
            self._wait_for(name)

    def is_healthy(self, name: str) -> bool:
        """By the service's own health check."""
        _, program, *words = self._localised_all(name, SERVICES[name]["healthcheck"]["test"])
        check = [_program(program), *words]
        return not subprocess.run(
            check, env=self._environment(name), capture_output=True
        ).returncode

    def stop(self, name: str, how: int = signal.SIGINT) -> None:
        """Ask, wait and then kill. Ctrl-C cuts only the wait short, so that nothing is left."""
        process = self.running.pop(name)
        with suppress(ProcessLookupError, subprocess.TimeoutExpired, KeyboardInterrupt):
            os.killpg(process.pid, how)
            process.wait(STOP_LIMIT_S)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def close(self) -> None:
        for name in [name for name in reversed(SERVICES) if name in self.running]:
            self.stop(name, signal.SIGKILL if name.startswith("ray") else signal.SIGINT)
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _secret_of(self, name: str) -> str:
        if not (kept := self.folder / f"{name}.secret").exists():
            write_whole(kept, secrets.token_hex(32).encode(), mode=0o600)
        return kept.read_text()

    def _localised(self, name: str, text: str) -> str:
        """A word of a service's command or settings, with this machine's addresses and folders."""
        text = re.sub(rf"\b({'|'.join(SERVICES)})(?=:\d)|^code$|0\.0\.0\.0", HOST, text)
        for inside, here in _PORT_PAIRS.values():
            text = re.sub(rf"\b{inside}\b", str(here), text) if inside else text
        mounts = {"/infra": INFRA, "/data": self.folder / "home"}
        for volume, target, *_ in (line.split(":") for line in SERVICES[name].get("volumes", ())):
            mounts[target] = self.folder / volume
        text = re.sub(r"\$\{(\w+):[-?](.*?)\}", lambda use: self._given.get(use[1], use[2]), text)
        return re.sub(rf"(?<![^=])({'|'.join(mounts)})\b", lambda use: str(mounts[use[0]]), text)

    def _localised_all(self, name: str, words: Sequence[str]) -> list[str]:
        return [self._localised(name, word) for word in words]

    def _settings_of(self, name: str) -> dict[str, str]:
        service = SERVICES[name]
        declared = (IMAGE_SETTINGS if "build" in service else {}) | service.get("environment", {})
        own = {key: self._localised(name, value) for key, value in declared.items() if value}
        return own | ON_LOOPBACK

    def _environment(self, name: str) -> dict[str, str]:
        """A service is told the secrets of those services alone that it uses."""
        withheld = self.settings
        inherited = {key: value for key, value in os.environ.items() if key not in withheld}
        return inherited | self._settings_of(name)

    def _adapted(self, name: str, command: list[str]) -> tuple[list[str], dict]:
        """What must differ without containers, and the options of the process."""
        if name == "postgres":
            return self._postgres()
        if name == "s3":
            parts = enumerate(("master", "volume", "filer"), start=PORTS["s3"] + 1)
            ports = [f"-{part}.port={port}" for port, part in parts]
            return [*command, *ports, "-volume.max=100"], {"umask": 0o077}
        if name == "ray-head":
            # The driver sits on the head, and the head takes half of the work.
            sizes = [f"--num-cpus={CPUS_EACH}", f"--object-store-memory={STORE_BYTES}"]
            places = [f"--temp-dir={self._scratch}", '--resources={"TPU": 0}']
            return self._ray([_program(command[0]), *command[1:], *sizes, *places])
        if name == "ray-worker":
            address = self.settings["RAY_ADDRESS"]
            node = INFRA / "ray_node.py", address, PORTS[name], CPUS_EACH, STORE_BYTES
            return self._ray([sys.executable, *map(str, node)])
        return [word for word in command if word != str(INFRA / "with-ray.sh")], {}

    def _postgres(self) -> tuple[list[str], dict]:
        """It refuses to run as root, and so then runs as nobody, who must be able to reach it."""
        data = self.folder / "postgres"
        user = {} if os.geteuid() else {"user": NOBODY, "group": NOBODY}
        if not (data / "PG_VERSION").exists():
            with tempfile.NamedTemporaryFile("w") as password:
                print(self._given["POSTGRES_PASSWORD"], file=password, flush=True)
                for path in (data, password.name) if user else ():
                    os.chown(path, NOBODY, NOBODY)
                initdb = [_program("initdb"), "-D", data, "-U", "regrasp", "-E", "UTF8"]
                login = ["-A", "scram-sha-256", f"--pwfile={password.name}"]
                quietly = {"stdout": subprocess.DEVNULL, "cwd": "/"}
                subprocess.run([*initdb, *login], check=True, **quietly, **user)
        address = ["-h", HOST, "-p", str(PORTS["postgres"]), "-k", ""]
        return ["postgres", "-D", str(data), *address], user

    def _ray(self, command: Sequence[str]) -> tuple[list[str], dict]:
        """Ray probes cloud metadata addresses unless its home holds ray_bootstrap_config.yaml.

        Where the system allows, its nodes cannot see the volumes, as on other machines.
        """
        env = {
            "HOME": str(self._scratch),
            "RAY_worker_niceness": "0",
            "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        }
        cover = f'mount -t tmpfs none {shlex.quote(str(self.folder))} && exec "$@"'
        apart = ["unshare", "--mount", "sh", "-c", cover, "-"]
        has_unshare = shutil.which("unshare")
        if not has_unshare or subprocess.run([*apart, "true"], capture_output=True).returncode:
            apart = []
        return [*apart, *command], {"env": env}

    def _spawn(self, name: str) -> None:
        if name in PORTS and _answers(PORTS[name]):
            sys.exit(f"Port {PORTS[name]} is in use, so {name} cannot start.")
        service = SERVICES[name]
        words = [*service.get("entrypoint", ()), *service.get("command", ())]
        command, options = self._adapted(name, self._localised_all(name, words))
        with (self.folder / f"{name}.log").open("ab") as log:
            self.running[name] = subprocess.Popen(
                [_program(command[0]), *command[1:]],
                env=self._environment(name) | options.pop("env", {}),
                cwd=self._localised(name, service.get("working_dir", "/")),
                stdout=log,
                stderr=log,
                start_new_session=True,
                **options,
            )

    def _wait_for(self, name: str) -> None:
        """One that fails is started again, as Ray gives up after 30 s on a busy machine."""
        deadline, restarts = time.monotonic() + START_LIMIT_S, RESTARTS
        while not self._is_ready(name):
            has_failed = bool(self.running[name].poll())
            if (has_failed and not restarts) or time.monotonic() > deadline:
                sys.exit(f"{name} did not start. See {self.folder / name}.log.")
            if has_failed:
                restarts -= 1
                self.stop(name, signal.SIGKILL)
                time.sleep(1)
                self._spawn(name)
            time.sleep(0.2)

    def _is_ready(self, name: str) -> bool:
        if SERVICES[name]["restart"] == "no":
            return self.running[name].poll() == 0 and bool(self.running.pop(name))
        if name == "postgres":
            return _answers(PORTS[name]) and self._make_databases()
        if name == "ray-head":
            # Its port answers before its own node is there, and this file is written after.
            return (self._scratch / "ray_current_cluster").exists()
        return name not in PORTS or _answers(PORTS[name])

    def _make_databases(self) -> bool:
        """False while PostgreSQL is not ready for that."""
        password, shared = self._given["POSTGRES_PASSWORD"], self.folder / "secret"
        held = self._psql("select datname from pg_database", password)
        if not held.returncode:
            for database in {"dagster", "mlflow"} - set(held.stdout.split()):
                self._psql(f"create database {database}", password).check_returncode()
            shared.unlink(missing_ok=True)
        elif shared.exists():
            # A stack of version 0.1 had this one secret for all services.
            self._psql(f"alter role regrasp password '{password}'", shared.read_text())
        return not held.returncode

    def _psql(self, statement: str, password: str) -> subprocess.CompletedProcess[str]:
        """Any user can read a command line, so it holds neither the password nor the statement."""
        server = ["-h", HOST, "-p", str(PORTS["postgres"]), "-U", "regrasp", "postgres"]
        return subprocess.run(
            [_program("psql"), "-XqAtw", "-v", "ON_ERROR_STOP=1", *server],
            input=statement,
            env=self._environment("postgres") | {"PGPASSWORD": password},
            capture_output=True,
            text=True,
        )


@contextmanager
def started(folder: Path, names: Sequence[str] = tuple(SERVICES)) -> Iterator[Stack]:
    stack = Stack(folder)
    try:
        stack.start(*names)
        yield stack
    finally:
        stack.close()


def find_program(name: str) -> str | None:
    folders = [Path(sys.executable).parent, PROGRAMS.absolute() / "bin", os.environ["PATH"]]
    return shutil.which(name, path=os.pathsep.join(map(str, folders)))


def _program(name: str) -> str:
    return find_program(name) or sys.exit(f"{name} is not installed. See docs/operations.md.")


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def main() -> None:
    # SIGINT too: a shell's background job ignores it, and the services would inherit that.
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    with suppress(KeyboardInterrupt), started(Path(".stack/data").absolute()) as stack:
        (file := stack.folder / "settings.sh").touch(0o600)
        lines = (f"export {key}={shlex.quote(value)}\n" for key, value in stack.settings.items())
        file.write_text("".join(lines))
        address = f"http://{HOST}:{PORTS['webserver']}"
        print(f"Dagster is at {address}. For the shell: . {file}", flush=True)
        while True:
            for name in (name for name, run in stack.running.items() if run.poll() is not None):
                sys.exit(f"{name} has stopped. See {stack.folder / name}.log.")
            time.sleep(1)


if __name__ == "__main__":
    main()
