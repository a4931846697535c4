"""The example as a package: installed, tested and run as its README says, and then uninstalled."""

import ast
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import regrasp
from tests.plugins.press import BLOCKS, EXAMPLE, FILES, SOURCE, origins
from tests.shell import answer

pytestmark = pytest.mark.slow

PROGRAMS = Path(sys.executable).parent


def test_the_example_uses_only_public_names():
    nodes = [node for path in SOURCE.glob("*.py") for node in ast.walk(ast.parse(path.read_text()))]
    imports = (ast.unparse(node) for node in nodes if isinstance(node, ast.Import | ast.ImportFrom))
    sources = {line.partition(" import ")[0] for line in imports if "regrasp" in line}
    assert sources == {"import regrasp", "from regrasp_sim.toolkit"}
    attributes = (node for node in nodes if isinstance(node, ast.Attribute))
    used = {node.attr for node in attributes if ast.unparse(node.value) == "regrasp"}
    assert {"Step"} <= used <= set(regrasp.__all__)


def test_the_manuals_entry_point_is_the_examples_and_every_other_block_has_a_test():
    entry_point, *others = BLOCKS
    assert BLOCKS[entry_point] in (EXAMPLE / "pyproject.toml").read_text()
    tests = "".join(path.read_text() for path in Path(__file__).parent.glob("test_*.py"))
    assert [first_line for first_line in others if f'BLOCKS["{first_line}"]' not in tests] == []


def test_the_installed_example_passes_its_tests_and_runs_as_its_readme_says(tmp_path):
    site, package = tmp_path / "site", shutil.copytree(EXAMPLE, tmp_path / "examples/plugin")
    paths = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
    home = tmp_path / ".regrasp"

    def call(program, *arguments, folder=tmp_path):
        environment = os.environ | {"PYTHONPATH": paths}
        command = [PROGRAMS / program, *arguments]
        return subprocess.check_output(command, cwd=folder, env=environment, text=True)

    [block] = re.findall(r"(?s)```sh\n(.*?)```", (EXAMPLE / "README.md").read_text())
    install, *commands = map(shlex.split, block.splitlines())
    call("python", "-m", *install, "--no-deps", "--target", site)
    call("pytest", folder=package)
    for command in commands:
        call(*command)

    listed = origins(json.loads(call("regrasp", "trace", "press/1", "--json"))["plugins"])
    assert listed.keys() == FILES.keys()
    sources = b"".join(path.read_bytes() for path in sorted(SOURCE.glob("*.py")))
    assert set(listed.values()) == {("regrasp-press 1.0.0", hashlib.sha256(sources).hexdigest())}

    # This process never had the package.
    assert answer("verify", "press@1", "--home", home)["ok"]
    assert len(regrasp.dataset("press@1", home).table("strokes")) == 25
    del listed["models", "Envelope"]
    assert origins(answer("dataset", "show", "press@1", "--home", home)["plugins"]) == listed
