"""The example plug-in, and the code blocks of the manual's page."""

import re
import runpy
import shutil
from pathlib import Path

from deltalake import DeltaTable

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/plugin"
SOURCE = EXAMPLE / "src/regrasp_press"
FILES = {
    ("formats", "press"): "log_format.py",
    ("checks", "overload"): "check.py",
    ("suites", "cycle_time"): "suite.py",
    ("rules", "press_alarms"): "rule.py",
    ("steps", "strokes"): "step.py",
    ("models", "Envelope"): "model.py",
}
PAGE = (ROOT / "docs/plugins.md").read_text()
BLOCKS = {block.partition("\n")[0]: block for block in re.findall(r"(?s)```\w+\n(.*?)```", PAGE)}
"""By first line."""
_SAMPLES = runpy.run_path(str(SOURCE / "samples.py"))
write_samples, write_stroke = _SAMPLES["write_samples"], _SAMPLES["write_stroke"]


def copy_plugins(home, *files):
    (home / "plugins").mkdir(parents=True, exist_ok=True)
    for file in files or FILES.values():
        shutil.copy(SOURCE / file, home / "plugins")
    return home


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def delta_rows(home, table, lakes="profiles"):
    delta = DeltaTable(home / lakes / "press/lake" / table)
    return delta.to_pyarrow_table(engine="datafusion").to_pylist()


def origins(plugins):
    return {(code["kind"], code["name"]): (code["origin"], code["sha256"]) for code in plugins}
