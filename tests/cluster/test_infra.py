import json
import os
import re
import subprocess
from importlib.resources import files
from pathlib import Path

import pytest
import yaml
from kubernetes_validate import validate

from infra.stack import IMAGE_SETTINGS, SERVICES, find_program

INFRA = Path(__file__).parents[2] / "infra"
SECRETS = ("POSTGRES_PASSWORD", "RAY_AUTH_TOKEN", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
KUBERNETES = "1.34"


def kubernetes_file(name):
    return (INFRA / "kubernetes" / name).read_text()


def resources(kind):
    found = yaml.safe_load_all(kubernetes_file("regrasp.yaml"))
    return {x["metadata"]["name"]: x["spec"] for x in found if x["kind"] == kind}


def container_of(group):
    [container] = group["template"]["spec"]["containers"]
    return container


def in_camel_case(settings):
    if not isinstance(settings, dict):
        return settings
    return {
        re.sub("_(.)", lambda letter: letter[1].upper(), key): in_camel_case(value)
        for key, value in settings.items()
    }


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
        assert service["restart"] == "no" or service["healthcheck"]["test"]
        assert service["user"] not in ("0", "root")
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", ()))


def test_no_composed_command_holds_a_secret_and_seaweedfs_offers_s3_alone():
    services = json.loads(compose(**dict.fromkeys(SECRETS, "hush")).stdout)["services"]
    for service in services.values():
        assert "hush" not in str([service.get("command"), service.get("healthcheck")])
    assert {"-ip.bind=127.0.0.1", "-s3.port.iceberg=0"} <= set(services["s3"]["command"])
    [keys] = services["s3-keys"]["volumes"]
    assert keys | {"read_only": True} in services["s3"]["volumes"]
    assert keys["target"] == services["s3-keys"]["command"][-1] == "/etc/seaweedfs"


def test_the_network_policy_selects_all_of_our_pods_and_none_of_a_neighbour():
    kinds = {x["kind"]: x["spec"] for x in yaml.safe_load_all(kubernetes_file("regrasp.yaml"))}
    ray = yaml.safe_load(kubernetes_file("ray-cluster.yaml"))["spec"]
    chart = yaml.safe_load(kubernetes_file("dagster-values.yaml"))
    groups = *resources("Deployment").values(), ray["headGroupSpec"], *ray["workerGroupSpecs"]
    runs = chart["runLauncher"]["config"]["k8sRunLauncher"]["runK8sConfig"]
    ours = [
        *(group["template"]["metadata"] for group in groups),
        *(chart["dagsterWebserver"], chart["dagsterDaemon"], runs["podTemplateSpecMetadata"]),
        *chart["dagster-user-deployments"]["deployments"],
    ]
    policy, neighbour = kinds["NetworkPolicy"], {"app": "mlflow"}
    [[caller]] = (rule["from"] for rule in policy["ingress"])
    for selector in (policy["podSelector"], caller["podSelector"]):
        wanted = selector["matchLabels"].items()
        assert all(wanted <= pod["labels"].items() for pod in ours)
        assert not wanted <= neighbour.items()
    assert not kinds["Service"]["selector"].items() <= neighbour.items()


@pytest.mark.parametrize("absent", SECRETS)
def test_no_secret_has_a_default(absent):
    assert absent in compose(**{name: "x" for name in SECRETS if name != absent}).stderr


def test_the_kubernetes_files_fit_their_schemas():
    for resource in yaml.safe_load_all(kubernetes_file("regrasp.yaml")):
        validate(resource, KUBERNETES, strict=True)
    ray = yaml.safe_load(kubernetes_file("ray-cluster.yaml"))["spec"]
    for group in (ray["headGroupSpec"], *ray["workerGroupSpecs"]):
        pod = {"apiVersion": "v1", "kind": "Pod", **group["template"]}
        validate(pod, KUBERNETES, strict=True)
        assert pod["spec"]["securityContext"]["runAsNonRoot"]


def test_what_the_charts_values_put_into_pods_fits_the_schema_of_a_pod():
    values = yaml.safe_load(kubernetes_file("dagster-values.yaml"))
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


@pytest.mark.parametrize("name", resources("Deployment"))
def test_a_deployment_starts_what_the_native_stack_does(name):
    container, service = container_of(resources("Deployment")[name]), SERVICES[name]
    assert container["command"] == service["command"]
    given = {x["name"]: x.get("value") for x in container["env"] if x["name"] not in IMAGE_SETTINGS}
    assert given == {
        key: None if "${" in value else value
        for key, value in service.get("environment", {}).items()
    }
    [probe] = container["readinessProbe"].values()
    assert f"--port={probe['port']}" in container["command"]


def test_rays_pods_hold_the_settings_of_composes_in_env_which_init_containers_are_given():
    ray = yaml.safe_load(kubernetes_file("ray-cluster.yaml"))["spec"]
    workers = [("ray-worker", group) for group in ray["workerGroupSpecs"]]
    for name, group in [("ray-head", ray["headGroupSpec"]), *workers]:
        container, service = container_of(group), SERVICES[name]
        assert "envFrom" not in container
        secrets = {x["name"]: x["valueFrom"]["secretKeyRef"]["key"] for x in container["env"]}
        assert secrets == {key: key for key in service["environment"]}
        options = {f"--{key}={value}" for key, value in group["rayStartParams"].items()}
        assert options == {word for word in service["command"] if word.startswith("--num-")}


def test_the_chart_starts_the_code_that_the_native_stack_does():
    values = yaml.safe_load(kubernetes_file("dagster-values.yaml"))
    [code] = values["dagster-user-deployments"]["deployments"]
    run = values["runLauncher"]["config"]["k8sRunLauncher"]["runK8sConfig"]["containerConfig"]
    server = ["dagster", "api", "grpc", "-h", "0.0.0.0", "-p", str(code["port"])]
    assert SERVICES["code"]["command"] == [*run["command"], *server, *code["dagsterApiGrpcArgs"]]
    given = {x["name"]: x["value"].replace("regrasp-head-svc", "ray-head") for x in code["env"]}
    [home] = (mount["mountPath"] for mount in code["volumeMounts"])
    assert given.pop("REGRASP_HOME") == home
    assert given.items() <= SERVICES["code"]["environment"].items()
    assert values["global"]["dagsterHome"] == IMAGE_SETTINGS["DAGSTER_HOME"]


def test_the_charts_web_server_is_probed_on_a_port_that_a_user_may_bind():
    server = yaml.safe_load(kubernetes_file("dagster-values.yaml"))["dagsterWebserver"]
    port, probe = server["service"]["port"], server["readinessProbe"]["httpGet"]
    assert port == probe["port"] >= 1024
    assert SERVICES["webserver"]["healthcheck"]["test"][-1].endswith(f":{port}{probe['path']}")


def test_the_chart_gives_dagster_the_settings_of_every_other_instance():
    values = yaml.safe_load(kubernetes_file("dagster-values.yaml"))
    assert values["concurrency"].pop("enabled")
    assert in_camel_case(yaml.safe_load((files("regrasp_jobs") / "dagster.yaml").read_text())) == {
        "telemetry": values["telemetry"],
        "concurrency": values["concurrency"],
        "runMonitoring": values["dagsterDaemon"]["runMonitoring"],
        **in_camel_case(values["additionalInstanceConfig"]),
    }
