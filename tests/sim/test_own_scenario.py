"""The guide's example, and the mistakes that a user may make in it."""

import shutil
from pathlib import Path

import pytest

from regrasp.core.errors import UsageError
from regrasp_jobs.cli.scenarios import scenario_named
from regrasp_sim import toolkit
from regrasp_sim.branching import try_each_once
from regrasp_sim.seeding import Case, CasePool

ROOT = Path(__file__).parents[2]
EXAMPLE = (ROOT / "examples/own_robot.py").read_text()
GUIDE = (ROOT / "docs/own-robot.md").read_text()


@pytest.fixture
def file(tmp_path):
    shutil.copy(ROOT / "examples/own_robot.xml", tmp_path)
    (tmp_path / "mine.py").write_text(EXAMPLE)
    return tmp_path / "mine.py"


def cures(file, typed=None, attempts=3, seed=0):
    """For each cause, the recoveries that worked."""
    with scenario_named(file.parent / "home", typed or str(file)) as name:
        cases = [Case(name, seed, index, CasePool.PRACTICE) for index in range(attempts)]
        tried = [try_each_once(case, reaction_s=0.2) for case in cases]
    return {
        branches["wait"].cause: [recovery for recovery in branches if branches[recovery].success]
        for branches in tried
    }


def test_the_guide_shows_the_example_and_names_the_whole_toolkit():
    assert f"```python\n{EXAMPLE}```" in GUIDE
    kinds = [*toolkit.faults.Fault.__subclasses__(), *toolkit.sensors.Sensor.__subclasses__()]
    own = [kind.__name__ for kind in kinds if kind.__module__.startswith(toolkit.__name__)]
    assert [name for name in (*toolkit.__all__, *own) if f"`{name}" not in GUIDE] == []


def test_a_load_must_be_compensated_and_a_snag_waited_out(file):
    expected = {"heavy_load": ["compensate"], "weak_elbow": ["compensate"], "snagged": ["wait"]}
    assert cures(file) == expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("arm.gain = 4.0", "arm.gain = 4 / 0", r"mine\.py, line {line}: .*ZeroDivisionError"),
        ('Mass("tool"', 'Mass("toool"', 'fault "heavy_load".* no body "toool". It has: tool,'),
        ("yield arm.target + arm.correction", "yield [0, 0]", "not 3 finite numbers"),
        ("mass_kg=(4, 6)", "mass_kg=5", "heavy_load: mass_kg is 5. Give a range"),
        ("mass_kg=(4, 6)", "mass_kg=(6, 4)", "heavy_load: mass_kg .* Give a range"),
        ('sim.draw("goal_pan",', "np.random.uniform(", "went differently"),
        ("self.progress == 1 and not self.in_trouble()", "True", "into no trouble in 50 attempts"),
        ("plant=ModelFile(", "plant=dict(path=", "the plant must be a ModelFile"),
    ],
)
def test_a_mistake_is_named(file, old, new, message):
    line = EXAMPLE[: EXAMPLE.index(old)].count("\n") + 1
    file.write_text(EXAMPLE.replace(old, new))
    with pytest.raises(UsageError, match=message.format(line=line)):
        cures(file, seed=line)


def test_a_scenario_is_known_by_name_until_its_file_moves(file):
    cures(file, attempts=0)
    cures(file, "swing", attempts=0)
    moved = file.rename(file.with_name("moved.py"))
    with pytest.raises(UsageError, match=r"mine\.py: No such file.*in its new place"):
        cures(file, "swing", attempts=0)
    cures(moved, attempts=0)
    assert cures(file, "swing", attempts=1)


def test_of_two_scenarios_in_a_file_one_must_be_named(file):
    file.write_text(f"{EXAMPLE}\nimport dataclasses\nB = dataclasses.replace(SCENARIO, name='b')")
    with pytest.raises(UsageError, match=r"as .*mine\.py:NAME\. It has: swing, b"):
        cures(file)
    assert cures(file, f"{file}:b", attempts=1)
