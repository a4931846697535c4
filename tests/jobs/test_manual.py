"""Every command of the manual, as it is printed.

The scenario `insert` stands in for `pick`, whose model takes longer to train.
"""

import re
import shlex
import subprocess
from pathlib import Path

import pytest
from PIL import Image

from regrasp_node.cli import parser
from tests.cell import add_labels, write_cell, write_run
from tests.shell import answer, regrasp

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SERVERS = ("regrasp ui", "DAGSTER_HOME=")
"""They run until they are stopped, which test_ui.py does."""
STAND_INS = {
    "demo/pick": "insert",
    "pick": "insert",
    "drop,missed_grasp": "offset,tilted",
    "examples/": f"{ROOT}/examples/",
    "path/to/logs": "logs/cell",
    ".venv/bin/": "",
    "--episodes 24": "--episodes 3",
    "--episodes 60": "--episodes 3",
}


def commands_of(page):
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)
    for line in (
        line.partition(" # ")[0].strip() for block in blocks for line in block.splitlines()
    ):
        for printed, stand_in in STAND_INS.items():
            line = line.replace(printed, stand_in)
        if line and not line.startswith(SERVERS):
            yield line


def test_every_command_runs(lab, monkeypatch):
    monkeypatch.chdir(lab[0].parent)
    answer("run", cell := write_cell(Path("logs/cell"), 24), "--until", "release")
    add_labels(cell, *write_run(cell, 24))
    answer("run", cell)
    Path("photos").mkdir()
    Image.new("RGB", (64, 48), "grey").save("photos/wall.png")
    # A review would make the next run train again, and the audit's page erases a log.
    for page in sorted(PAGES, key=lambda each: (each.name == "audit.md", each.name == "review.md")):
        for line in commands_of(page):
            program, *arguments = shlex.split(line)
            if program == "regrasp":
                reply = regrasp(*arguments)
                assert reply.status == 0, (page.name, line, reply.text)
            elif program == "regrasp-robot":
                # It runs until it is stopped, which the node's tests do.
                parser().parse_args(arguments)
            elif program == "make":
                subprocess.run(["make", "--dry-run", *arguments], cwd=ROOT, check=True)
            else:
                subprocess.run(line, shell=True, check=True)


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md"], ids=lambda page: page.name
)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            words = (re.sub(r"[^\w -]", "", heading.lower()) for heading in headings)
            assert anchor in [heading.replace(" ", "-") for heading in words], anchor
