import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml
from kubernetes_validate import validate

from infra.stack import find_program

INFRA = Path(__file__).parents[2] / "infra"
SECRETS = ("POSTGRES_PASSWORD", "RAY_AUTH_TOKEN", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
KUBERNETES = "1.34"


def compose(**secrets):
    if not (program := find_program("docker-compose")):
        pytest.skip("needs docker-compose: make stack-programs")
    command = [program, "-f", INFRA / "compose.yaml", "config", "--format", "json"]
    return subprocess.run(
        command, env={"PATH": os.environ["PATH"], **secrets}, capture_output=True, text=True
    )


def test_every_composed_service_is_checked_unprivileged_and_closed_to_the_world():
    done = compose(**dict.fromkeys(SECRETS, "x"))
    assert done.returncode == 0, done.stderr
    for service in json.loads(done.stdout)["services"].values():
        assert service["healthcheck"]["test"]
        assert service["user"] not in ("0", "root")
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", ()))


@pytest.mark.parametrize("absent", SECRETS)
def test_no_secret_has_a_default(absent):
    assert absent in compose(**{name: "x" for name in SECRETS if name != absent}).stderr


def test_the_kubernetes_files_fit_their_schemas():
    for resource in yaml.safe_load_all((INFRA / "kubernetes/regrasp.yaml").read_text()):
        validate(resource, KUBERNETES, strict=True)
    ray = yaml.safe_load((INFRA / "kubernetes/ray-cluster.yaml").read_text())["spec"]
    for group in (ray["headGroupSpec"], *ray["workerGroupSpecs"]):
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "ray"}, **group["template"]}
        validate(pod, KUBERNETES, strict=True)
        assert pod["spec"]["securityContext"]["runAsNonRoot"]


def test_what_the_charts_values_put_into_pods_fits_the_schema_of_a_pod():
    values = yaml.safe_load((INFRA / "kubernetes/dagster-values.yaml").read_text())
    [code] = values["dagster-user-deployments"]["deployments"]
    run = values["runLauncher"]["config"]["k8sRunLauncher"]["runK8sConfig"]
    container = {
        "name": "run",
        "env": code["env"],
        "envFrom": [{"secretRef": each} for each in code["envSecrets"]],
        "volumeMounts": code["volumeMounts"],
        **run["containerConfig"],
    }
    servers = values["dagsterWebserver"], values["dagsterDaemon"], code
    for user in [
        *(x["podSecurityContext"] for x in servers),
        run["podSpecConfig"]["securityContext"],
    ]:
        spec = {"containers": [container], "volumes": code["volumes"], "securityContext": user}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "run"}, "spec": spec}
        validate(pod, KUBERNETES, strict=True)
        assert user["runAsNonRoot"]
