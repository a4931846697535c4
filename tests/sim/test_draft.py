"""A model file alone is enough to simulate."""

import shutil
from pathlib import Path

import pytest

from regrasp.core.errors import UsageError
from regrasp.engine.plugins import Plugin
from regrasp.evaluation.scenario_files import scenario_in_use
from regrasp.storage.home import Home
from regrasp_sim.draft import saving
from regrasp_sim.draft.measuring import draft_for
from regrasp_sim.draft.text import Draft, Servo
from regrasp_sim.policy import ReferencePolicy
from regrasp_sim.runner import rollout
from regrasp_sim.seeding import Case, CasePool
from regrasp_sim.toolkit import faults
from tests.shell import answer

ARM = Path(__file__).parents[2] / "examples/own_robot.xml"
AWKWARD = 'a "b" \\n\n{{ 1 / 0 }}""" + exit() # ü'


@pytest.fixture
def unmeasured(monkeypatch):
    """Drafts without the trials, and with awkward names for all that a model can name."""

    def draft(name, path):
        parts = {AWKWARD: 0.5}, AWKWARD, {AWKWARD: Servo(0, 1, 0.1)}
        return Draft(name, path, False, *parts, {"push": faults.Push(AWKWARD, (1, 2))}, [AWKWARD])

    monkeypatch.setattr(saving, "draft_for", draft)


def leg(name, x, y):
    """Its knee cannot be straight, so the hip must bend to keep the foot below it."""

    def segment(link, parent, xyz, limits):
        return f"""<link name="{link}"><collision><origin xyz="0 0 -0.15"/>
            <geometry><sphere radius="0.03"/></geometry></collision></link>
            <joint name="{link}" type="revolute"><parent link="{parent}"/><child link="{link}"/>
            <origin xyz="{xyz}"/><axis xyz="0 1 0"/><limit {limits} effort="20" velocity="9"/>
            </joint>"""

    hip = segment(f"{name}_hip", "trunk", f"{x} {y} 0", 'lower="-2" upper="2"')
    return hip + segment(f"{name}_knee", f"{name}_hip", "0 0 -0.15", 'lower="-2" upper="-1"')


@pytest.mark.slow
def test_an_arm_with_torque_motors_is_recorded_and_meets_trouble_only_by_a_fault(tmp_path):
    model, home = shutil.copy(ARM, tmp_path / "My Arm.MJCF"), Home.at(tmp_path / "home")
    logs = tmp_path / "logs"
    assert answer("simulate", model, logs, "--episodes", 1, "--home", tmp_path / "home")["logs"]
    assert 'scenario = "my_arm"' in (logs / "regrasp.toml").read_text()
    with scenario_in_use(home, "my_arm") as scenario:
        assert set(scenario.causes) == {"push", "payload", "weak_servo", "jam"}
        for index in range(4):
            cases = (Case("my_arm", 1, index, CasePool.EVALUATION, calm) for calm in (True, False))
            calm, struck = (rollout(case, ReferencePolicy(0.2)) for case in cases)
            assert (calm.success, calm.cause) == (True, None)
            assert struck.cause in scenario.causes


@pytest.mark.slow
def test_a_urdf_with_legs_stands_on_them(tmp_path):
    trunk = '<collision><geometry><box size="0.4 0.2 0.05"/></geometry></collision>'
    corners = {"a": (0.2, 0.15), "b": (0.2, -0.15), "c": (-0.2, 0.15), "d": (-0.2, -0.15)}
    legs = "".join(leg(name, *corner) for name, corner in corners.items())
    (file := tmp_path / "dog.urdf").write_text(
        f'<robot name="dog"><link name="trunk">{trunk}</link>{legs}</robot>'
    )
    draft = draft_for("dog", file)
    assert draft.floating
    assert draft.pose == {f"{name}_hip": 0.75 for name in corners}  # Half of the knee's bend.
    assert draft.may_touch == [f"{name}_knee" for name in corners]


@pytest.mark.parametrize(
    ("root", "actuator", "message"),
    [
        ("<freejoint/>", '<motor joint="hip"/>', "falls over"),
        ("", '<motor site="fan" gear="0 0 1 0 0 0"/>', "no actuator is a motor or servo of a"),
        ("", '<motor joint="hip" ctrlrange="-0.01 0.01"/>', "too weak to hold a pose"),
    ],
)
def test_a_model_that_cannot_do_the_task_is_told_why(tmp_path, root, actuator, message):
    (file := tmp_path / "stick.xml").write_text(f"""<mujoco><worldbody>
        <body pos="0 0 1">{root}<geom size="0.05"/><body><joint name="hip" axis="0 1 0"/>
        <site name="fan"/><geom pos="0.1 0 0.5" size="0.1"/></body></body>
        </worldbody><actuator>{actuator}</actuator></mujoco>""")
    with pytest.raises(UsageError, match=rf"stick\.xml: .*{message}.*by hand"):
        saving.draft_file(Home.at(tmp_path), file)
    assert not list(tmp_path.rglob("*.py"))


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("2F-85 Größe.urdf", "robot_2f_85_groe"),
        ("机器人.xml", "robot"),
        ("pick.xml", "pick_2"),
        (f"{AWKWARD.replace('/', '')}.xml", "a_b_n_1_0_exit_u"),
    ],
)
def test_any_name_gives_a_scenario_and_stays_text(tmp_path, unmeasured, file, name):
    drafted, _ = saving.draft_file(Home.at(tmp_path), tmp_path / file)
    module = Plugin("draft.py:", drafted.read_bytes()).module()
    assert (drafted.stem, module.SCENARIO.name, list(module.SERVOS)) == (name, name, [AWKWARD])
    with pytest.raises(UsageError) as missing:
        module.PLANT.reset(seed=0)
    assert str(missing.value).startswith(f"{tmp_path / file}: No such file")


def test_an_edited_draft_is_kept_and_another_model_of_that_name_gets_its_own(tmp_path, unmeasured):
    home = Home.at(tmp_path)
    first, _ = saving.draft_file(home, tmp_path / "a/arm.xml")
    first.write_text(edited := first.read_text().replace("POSES = 3", "POSES = 2"))
    assert saving.draft_file(home, tmp_path / "b/../a/arm.xml") == (first, False)
    assert saving.draft_file(home, tmp_path / "b/arm.xml") == (first.with_stem("arm_2"), True)
    assert first.read_text() == edited
