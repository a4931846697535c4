"""Start the production services natively, on loopback: `make stack`.

PostgreSQL, SeaweedFS as S3, MLflow, a Ray head and a second node, and Dagster. `initdb`,
`postgres` and `weed` must be on the PATH, or in .stack/programs or `REGRASP_STACK_PROGRAMS`.
"""

import json
import os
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

import regrasp.offline  # noqa: F401
from regrasp.storage.stored import write_whole

HOST = "127.0.0.1"
PROGRAMS = Path(
    os.environ.get("REGRASP_STACK_PROGRAMS", Path(__file__).parents[1] / ".stack/programs")
)
SERVICES = ("postgres", "s3", "mlflow", "ray-head", "ray-node", "dagster")
PORTS = {name: 21_400 + 10 * number for number, name in enumerate(SERVICES)}
SETTINGS_USED: dict[str, tuple[str, ...]] = {
    "postgres": (),
    "s3": (),
    "mlflow": (),
    "ray-head": ("AWS_", "RAY_"),
    "ray-node": ("AWS_", "RAY_"),
    "dagster": ("",),
}
"""How the names of the settings start that each service is given."""
BUCKET = "regrasp"
START_LIMIT_S = 240
NOBODY = 65534
CPUS_EACH, STORE_BYTES = max(1, (os.cpu_count() or 2) // 2), 2**28


@dataclass
class Stack:
    """Its data stays in `folder`. Each service leads a process group, and logs to a file there."""

    folder: Path
    running: dict[str, subprocess.Popen[bytes]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        self._secrets = {name: self._secret_of(name) for name in ("postgres", "s3", "ray")}
        # Ray's sockets need a short path.
        self._scratch = Path(tempfile.mkdtemp(prefix="stack-"))
        (self._scratch / "ray_bootstrap_config.yaml").write_text("{}")

    @property
    def settings(self) -> dict[str, str]:
        """All that makes regrasp use these services."""
        return {
            "REGRASP_HOME": str(self.folder / "home"),
            "REGRASP_LAKE": f"s3://{BUCKET}/lake",
            "AWS_ENDPOINT_URL": f"http://{HOST}:{PORTS['s3']}",
            "AWS_ACCESS_KEY_ID": "regrasp",
            "AWS_SECRET_ACCESS_KEY": self._secrets["s3"],
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "MLFLOW_TRACKING_URI": f"http://{HOST}:{PORTS['mlflow']}",
            "DAGSTER_POSTGRES_URL": self._database("dagster"),
            "RAY_ADDRESS": f"{HOST}:{PORTS['ray-head']}",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": self._secrets["ray"],
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }

    def start(self, *names: str) -> None:
        for name in names:
            if _answers(PORTS[name]):
                sys.exit(f"Port {PORTS[name]} is in use, so {name} cannot start.")
            command, options = getattr(self, f"_{name.replace('-', '_')}")()
            environment = self._environment(name) | options.pop("env", {})
            with (self.folder / f"{name}.log").open("ab") as log:
                self.running[name] = subprocess.Popen(
                    command,
                    env=environment,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                    **options,
                )
            if name in ("postgres", "ray-head"):
                self._wait_for(name)
        for name in names:
            self._wait_for(name)

    def stop(self, name: str, how: int = signal.SIGINT) -> None:
        process = self.running.pop(name)
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, how)
            process.wait(20)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def close(self) -> None:
        for name in reversed(list(self.running)):
            self.stop(name, signal.SIGKILL if name.startswith("ray") else signal.SIGINT)
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _secret_of(self, name: str) -> str:
        if not (kept := self.folder / f"{name}.secret").exists():
            write_whole(kept, secrets.token_hex(32).encode(), mode=0o600)
        return kept.read_text()

    def _environment(self, name: str) -> dict[str, str]:
        """A service is told the secrets of those services alone that it uses."""
        everything, settings = os.environ | self.settings, self.settings.keys()
        withheld = {key for key in settings if not key.startswith(SETTINGS_USED[name])}
        return {key: value for key, value in everything.items() if key not in withheld}

    def _wait_for(self, name: str) -> None:
        deadline = time.monotonic() + START_LIMIT_S
        while not (_answers(PORTS[name]) and self._prepare(name)):
            if self.running[name].poll() is not None or time.monotonic() > deadline:
                sys.exit(f"{name} did not start. See {self.folder / name}.log.")
            time.sleep(0.3)

    def _prepare(self, name: str) -> bool:
        """Make the databases and the bucket. False while the service is not ready for that."""
        if name == "postgres":
            password, shared = self._secrets["postgres"], self.folder / "secret"
            held = self._psql("select datname from pg_database", password)
            if not held.returncode:
                for database in {"dagster", "mlflow"} - set(held.stdout.split()):
                    self._psql(f"create database {database}", password).check_returncode()
                shared.unlink(missing_ok=True)
            elif shared.exists():
                # A stack of version 0.1 had this one secret for all services.
                self._psql(f"alter role regrasp password '{password}'", shared.read_text())
            return not held.returncode
        if name == "s3":
            probe = f"import s3fs; s = s3fs.S3FileSystem(); s.makedirs('{BUCKET}', True); "
            probe += f"s.pipe('{BUCKET}/.ready', b'1')"
            return not subprocess.run(
                [sys.executable, "-c", probe], env=os.environ | self.settings, capture_output=True
            ).returncode
        return True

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

    def _database(self, name: str) -> str:
        password = self._secrets["postgres"]
        return f"postgresql+psycopg2://regrasp:{password}@{HOST}:{PORTS['postgres']}/{name}"

    def _postgres(self) -> tuple[list[str], dict]:
        """It refuses to run as root, and so then runs as nobody, who must be able to reach it."""
        data, options = (
            self.folder / "postgres",
            {"user": NOBODY, "group": NOBODY} if not os.geteuid() else {},
        )
        if not data.exists():
            data.mkdir(0o700)
            if options:
                os.chown(data, NOBODY, NOBODY)
            with tempfile.NamedTemporaryFile("w") as password:
                print(self._secrets["postgres"], file=password, flush=True)
                if options:
                    os.chown(password.name, NOBODY, NOBODY)
                initdb = [
                    _program("initdb"),
                    "-D",
                    data,
                    "-U",
                    "regrasp",
                    "-A",
                    "scram-sha-256",
                    "-E",
                    "UTF8",
                ]
                subprocess.run(
                    [*initdb, f"--pwfile={password.name}"],
                    check=True,
                    stdout=subprocess.DEVNULL,
                    cwd="/",
                    **options,
                )
        return [
            _program("postgres"),
            "-D",
            str(data),
            "-h",
            HOST,
            "-p",
            str(PORTS["postgres"]),
            "-k",
            "",
        ], options | {"cwd": "/"}

    def _s3(self) -> tuple[list[str], dict]:
        (data := self.folder / "s3").mkdir(exist_ok=True)
        data.chmod(0o700)
        subprocess.run([sys.executable, Path(__file__).with_name("seaweedfs.py"), data], check=True)
        keys = {"accessKey": "regrasp", "secretKey": self._secrets["s3"]}
        identity = {"name": "regrasp", "credentials": [keys], "actions": ["Admin"]}
        (config := data / "identities.json").touch(0o600)
        config.write_text(json.dumps({"identities": [identity]}))
        ports = [
            f"-{part}.port={PORTS['s3'] + n}"
            for n, part in enumerate(("s3", "master", "volume", "filer"))
        ]
        sizes = ["-volume.max=100", "-master.volumeSizeLimitMB=1000", "-master.peers=none"]
        quiet = ["-master.telemetry=false", "-s3.port.iceberg=0", f"-ip={HOST}", f"-ip.bind={HOST}"]
        return [
            _program("weed"),
            "server",
            "-s3",
            f"-s3.config={config}",
            f"-dir={data}",
            *ports,
            *sizes,
            *quiet,
        ], {"cwd": data, "umask": 0o077}

    def _mlflow(self) -> tuple[list[str], dict]:
        command = [sys.executable, "-m", "mlflow", "server", "--workers", "1", *_address("mlflow")]
        uri = self._database("mlflow")
        env = {"MLFLOW_BACKEND_STORE_URI": uri, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
        return [*command, "--artifacts-destination", str(self.folder / "mlflow")], {"env": env}

    def _ray_head(self) -> tuple[list[str], dict]:
        command = [_program("ray"), "start", "--head", "--block", "--include-dashboard=false"]
        places = [f"--port={PORTS['ray-head']}", f"--temp-dir={self._scratch}"]
        sizes = [f"--num-cpus={CPUS_EACH}", f"--object-store-memory={STORE_BYTES}"]
        return self._ray([*command, *places, *sizes, '--resources={"TPU": 0}'])

    def _ray_node(self) -> tuple[list[str], dict]:
        settings = (
            Path(__file__).with_name("ray_node.py"),
            PORTS["ray-node"],
            CPUS_EACH,
            STORE_BYTES,
        )
        return self._ray([sys.executable, *map(str, settings)])

    def _ray(self, command: Sequence[str]) -> tuple[list[str], dict]:
        """Ray probes cloud metadata addresses unless its home holds ray_bootstrap_config.yaml."""
        env = {
            "HOME": str(self._scratch),
            "RAY_USAGE_STATS_REPORT_URL": f"http://{HOST}:9",
            "RAY_worker_niceness": "0",
            "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        }
        return [*self._apart(), *command], {"env": env, "cwd": self._scratch}

    def _apart(self) -> list[str]:
        """Where the system allows, Ray's nodes cannot see this folder, as on other machines."""
        hide = [
            "unshare",
            "--mount",
            "sh",
            "-c",
            f'mount -t tmpfs none {shlex.quote(str(self.folder))} && exec "$@"',
            "-",
        ]
        can = (
            shutil.which("unshare")
            and not subprocess.run([*hide, "true"], capture_output=True).returncode
        )
        return hide if can else []

    def _dagster(self) -> tuple[list[str], dict]:
        return [_program("regrasp"), "ui", "--port", str(PORTS["dagster"])], {}


@contextmanager
def started(folder: Path, names: Sequence[str] = SERVICES) -> Iterator[Stack]:
    stack = Stack(folder)
    try:
        stack.start(*names)
        yield stack
    finally:
        stack.close()


def find_program(name: str) -> str | None:
    folders = [Path(sys.executable).parent, PROGRAMS / "bin", os.environ["PATH"]]
    return shutil.which(name, path=os.pathsep.join(map(str, folders)))


def _program(name: str) -> str:
    return find_program(name) or sys.exit(f"{name} is not installed. See docs/operations.md.")


def _address(name: str) -> list[str]:
    return ["--host", HOST, "--port", str(PORTS[name])]


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), started(Path(".stack/data").absolute()) as stack:
        (file := stack.folder / "settings.sh").touch(0o600)
        file.write_text(
            "".join(f"export {key}={shlex.quote(x)}\n" for key, x in stack.settings.items())
        )
        print(
            f"Dagster is at http://{HOST}:{PORTS['dagster']}. For the shell: . {file}", flush=True
        )
        while all(each.poll() is None for each in stack.running.values()):
            time.sleep(1)


if __name__ == "__main__":
    main()
