import ast
import json
import os
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions, requires
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.cell import write_cell

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
SOURCES = PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
# Parts of a declared dependency, and the standard module that backports.zstd stands in for.
COME_WITH_ANOTHER = {"pydantic_core", "compression"}
COME_WITH_ROS = {"rclpy", "std_srvs"}


def canonical(requirement):
    return re.sub(r"[-_.]+", "-", re.match(r"[\w.-]+", requirement)[0]).lower()


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module.partition(".")[0]


def test_all_that_the_source_imports_is_a_declared_dependency():
    project = PROJECT["project"]
    extras = project["optional-dependencies"]
    for_users = [each for name in extras.keys() - {"dev", "benchmarks"} for each in extras[name]]
    declared = set(map(canonical, [*project["dependencies"], *for_users]))
    files = [file for source in SOURCES for file in (ROOT / source).rglob("*.py")]
    own = {Path(source).name for source in SOURCES}
    modules = {name for file in files for name in imported_by(file)}
    modules -= own | sys.stdlib_module_names | COME_WITH_ANOTHER | COME_WITH_ROS
    providers = packages_distributions()
    assert "numpy" in modules
    assert {name for name in modules if not declared & {*map(canonical, providers[name])}} == set()


def locked():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    return [Requirement(line) for line in lines if not line.startswith("#")]


def test_the_lock_pins_exact_versions_and_names_no_place():
    for pin in locked():
        assert re.fullmatch(r"[\w.-]+==[\d.]+[a-z\d.]*", f"{pin.name}{pin.specifier}"), pin
        assert not pin.url


def test_the_lock_agrees_with_pyproject_and_with_the_largest_dependencies():
    """If this fails, run `make lock`."""
    here = [pin for pin in locked() if not pin.marker or pin.marker.evaluate()]
    versions = {canonical(pin.name): str(pin.specifier).removeprefix("==") for pin in here}
    project, extras = PROJECT["project"], PROJECT["project"]["optional-dependencies"]
    for_tests = [line for name in extras.keys() - {"benchmarks"} for line in extras[name]]
    declared = [*project["dependencies"], *for_tests, *PROJECT["dependency-groups"]["lock"]]
    declared += PROJECT["build-system"]["requires"]
    brought = [line for name in ("dagster", "mlflow", "torch") for line in requires(name)]
    for wanted in map(Requirement, declared + brought):
        if wanted.name != "regrasp" and (
            not wanted.marker or wanted.marker.evaluate({"extra": ""})
        ):
            assert versions[canonical(wanted.name)] in wanted.specifier, wanted


@pytest.mark.slow
def test_a_wheel_built_from_the_git_url_runs_the_flow_from_another_folder(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("this is no git checkout")
    site = tmp_path / "site"

    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(site)}
        command = [sys.executable, *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    python("-m", "pip", "install", "--no-deps", "--target", site, f"git+{ROOT.as_uri()}")
    assert python("-c", "import regrasp; print(regrasp.__file__)").startswith(str(site))
    python(site / "bin/regrasp", "simulate", "insert", "insert", "--episodes", "1")
    (write_cell(tmp_path / "cell", 12) / "regrasp.toml").write_text('model.families = ["linear"]')
    run = python(site / "bin/regrasp", "run", "cell", "--home", "home", "--json")
    assert json.loads(run)["model"] == "cell/1"
