"""What another user of the machine can reach of the native stack. It needs two services alone."""

import subprocess

import psutil
import psycopg2
import pytest
import requests
import s3fs

from infra.stack import HOST, PORTS, started
from tests.cluster.conftest import BUCKET, stack_folder

pytestmark = pytest.mark.slow

STORES = ("postgres", "s3-keys", "s3", "bucket")


def bucket_of(stack):
    keys = {"key": "regrasp", "secret": stack.settings["AWS_SECRET_ACCESS_KEY"]}
    return s3fs.S3FileSystem(endpoint_url=stack.settings["AWS_ENDPOINT_URL"], **keys)


def assert_only_s3_answers_without_a_certificate(stack):
    listening = psutil.Process(stack.running["s3"].pid).net_connections("tcp")
    ports = {each.laddr.port for each in listening if each.status == "LISTEN"}
    assert len(ports) == 8, "S3, the master, the volume server and the filer, and gRPC of each"
    assert requests.get(f"http://{HOST}:{PORTS['s3']}/{BUCKET}/kept").status_code == 403
    for port in ports - {PORTS["s3"]}:
        with pytest.raises(requests.ConnectionError, match=r"CERTIFICATE_REQUIRED|reset|EOF|pipe"):
            requests.get(f"https://{HOST}:{port}/", verify=stack.folder / "s3-keys/internal.crt")


def test_a_stack_of_one_secret_starts_with_its_data_and_a_secret_for_each_service(monkeypatch):
    commands, start = [], subprocess.Popen.__init__

    def noting(process, command, *arguments, **options):
        commands.append(str(command))
        start(process, command, *arguments, **options)

    monkeypatch.setattr(subprocess.Popen, "__init__", noting)
    with stack_folder() as folder:
        with started(folder, STORES) as stack:
            bucket_of(stack).pipe(f"{BUCKET}/kept", b"force" * 10**6)
        old = (folder / "postgres.secret").rename(folder / "secret").read_text()
        for name in ("s3", "ray"):
            (folder / f"{name}.secret").unlink()
        with started(folder, STORES) as stack:
            assert bucket_of(stack).cat(f"{BUCKET}/kept") == b"force" * 10**6
            assert_only_s3_answers_without_a_certificate(stack)
            database = stack.settings["DAGSTER_POSTGRES_URL"].replace("+psycopg2", "")
            psycopg2.connect(database).close()
            with pytest.raises(psycopg2.OperationalError, match="password"):
                psycopg2.connect(database, password=old)
            secrets = {path.read_text() for path in folder.glob("*secret")} | {old}
            environment = str(psutil.Process(stack.running["s3"].pid).environ())
    assert len(secrets) == 4
    assert any("psql" in command for command in commands)
    assert not [secret for secret in secrets if secret in str(commands)]
    own = stack.settings["AWS_SECRET_ACCESS_KEY"]
    assert [secret for secret in secrets if secret in environment] == [own]
