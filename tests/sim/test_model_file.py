"""Models load as their owners keep them."""

import importlib
import runpy

import mujoco
import numpy as np
import pytest
import trimesh

from regrasp.core.errors import UsageError
from regrasp_sim.toolkit import ModelFile
from regrasp_sim.toolkit.parts import main_body, names_of

BOX = '<box size="0.3 0.04 0.04"/>'
SLIDER = """<mujoco><worldbody><body pos="0 0 1">
<joint name="lift" type="slide"/><geom size="0.1" mass="2"/></body></worldbody>{}</mujoco>"""


def link(name, shape=BOX, mass=1, inertia=0.01, more=""):
    inertial = f"""<inertial><origin xyz="0.15 0 0"/><mass value="{mass}"/>
        <inertia ixx="{inertia}" iyy="{inertia}" izz="{inertia}" ixy="0" ixz="0" iyz="0"/>
    </inertial>"""
    collision = f'<collision><origin xyz="0.15 0 0"/><geometry>{shape}</geometry></collision>'
    return f'<link name="{name}">{inertial if mass is not None else ""}{collision}{more}</link>'


def joint(name, parent, child, kind="revolute", limit='lower="-2" upper="2" effort="50"', more=""):
    return f"""<joint name="{name}" type="{kind}"><parent link="{parent}"/><child link="{child}"/>
        <origin xyz="0.25 0 0"/><axis xyz="0 1 0"/><limit {limit} velocity="1"/>{more}</joint>"""


def urdf(path, *parts, upper=None, shoulder=None):
    """An arm whose first link overlaps its base, with more parts."""
    arm = link("base") + (upper or link("upper")) + (shoulder or joint("shoulder", "base", "upper"))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'<robot name="arm">{arm}{"".join(parts)}</robot>')
    return path


def loaded(path, **options):
    plant = ModelFile(path, **options)
    plant.reset(seed=0)
    return plant


def after_a_second(plant, action):
    for _ in range(round(1 / plant.step_s)):
        plant.step(np.array(action, float))
    return plant.data.qpos


@pytest.mark.parametrize("mass", [0.02, 1, 400])
def test_an_arm_of_any_weight_reaches_its_target_though_it_overlaps_its_base(tmp_path, mass):
    shoulder = joint("shoulder", "base", "upper", limit='lower="-2" upper="2" effort="0"')
    plant = loaded(urdf(tmp_path / "a.URDF", upper=link("upper", mass=mass), shoulder=shoulder))
    assert after_a_second(plant, [-0.5]) == pytest.approx([-0.5], abs=0.05)
    assert plant.data.ncon == 0


def test_a_joint_gives_no_more_than_its_effort(tmp_path):
    shoulder = joint("shoulder", "base", "upper", limit='lower="-2" upper="2" effort="0.7"')
    plant = loaded(urdf(tmp_path / "a.urdf", shoulder=shoulder))
    assert after_a_second(plant, [0])[0] > 0.2  # Its weight needs 1.5 N m.
    assert plant.data.qfrc_actuator == pytest.approx([-0.7])


@pytest.mark.parametrize("inertial", [{"mass": None}, {"mass": 0}, {"inertia": 0}, {"inertia": -1}])
def test_a_link_without_a_sound_inertia_still_moves(tmp_path, inertial):
    plant = loaded(urdf(tmp_path / "a.urdf", upper=link("upper", **inertial)))
    of_water_kg = 0.3 * 0.04 * 0.04 * 1000
    assert plant.model.body("upper").mass == pytest.approx(of_water_kg if "mass" in inertial else 1)
    assert after_a_second(plant, [0.4]) == pytest.approx([0.4], abs=0.05)


def test_fixed_links_keep_their_names_and_the_tool_is_the_main_body(tmp_path):
    frames = '<link name="tool0"/><link name="zero"/><gazebo><sensor:camera/></gazebo>'
    fixed = joint("flange", "upper", "tool0", "fixed") + joint("origin", "base", "zero", "fixed")
    model = loaded(urdf(tmp_path / "a.urdf", frames, fixed)).model
    assert {"base", "zero"} < set(names_of(model, "body"))
    assert model.body(main_body(model)).name == "tool0"


def test_a_mimic_joint_follows_and_a_continuous_one_turns_on(tmp_path):
    mimic = '<mimic joint="shoulder" multiplier="-0.25" offset="0.1"/>'
    parts = link("finger", mass=0.1), joint("knuckle", "upper", "finger", more=mimic)
    shoulder = joint("shoulder", "base", "upper", "continuous")
    plant = loaded(urdf(tmp_path / "a.urdf", *parts, shoulder=shoulder))
    assert plant.data.qpos == pytest.approx([0, 0.1])
    assert after_a_second(plant, [4]) == pytest.approx([4, -0.9], abs=0.06)


def test_a_joint_starts_within_its_range_or_where_it_is_told(tmp_path):
    shoulder = joint("shoulder", "base", "upper", limit='lower="1" upper="2" effort="9"')
    file = urdf(tmp_path / "a.urdf", shoulder=shoulder)
    assert loaded(file).resting_action() == pytest.approx([1.5])
    assert loaded(file, pose={"sh*": 1.2}).resting_action() == pytest.approx([1.2])


@pytest.mark.parametrize(
    "name",
    [
        "package://arm/meshes/part.STL",
        "package://renamed/meshes/part.STL",
        "package://other/meshes/part.STL",
        "file://{root}/my%20ws/arm/meshes/part.STL",
        "../meshes/part.STL",
        "meshes\\part.STL",
    ],
)
def test_a_mesh_is_found_and_visual_ones_are_not_needed(tmp_path, monkeypatch, name):
    package = tmp_path / ("opt/share/other" if "other" in name else "my ws/arm")
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path / "opt"))
    (package / "meshes").mkdir(parents=True)
    trimesh.creation.box((100, 200, 300)).export(package / "meshes/part.STL", "stl_ascii")
    mesh = f'<mesh filename="{name.format(root=tmp_path)}" scale="0.001 0.001 0.001"/>'
    visual = '<visual><geometry><mesh filename="package://arm/part.dae"/></geometry></visual>'
    file = urdf(tmp_path / "my ws/arm/urdf/a.urdf", upper=link("upper", mesh, None, more=visual))
    assert loaded(file).model.body("upper").mass == pytest.approx(6)


def test_a_collision_mesh_that_is_missing_is_named(tmp_path):
    file = urdf(tmp_path / "a.urdf", upper=link("upper", '<mesh filename="package://x/gone.stl"/>'))
    with pytest.warns(UserWarning, match="nothing can touch .*package://x/gone.stl"):
        assert loaded(file).model.ngeom == 1


def test_a_floating_robot_rests_on_a_floor(tmp_path):
    plant = loaded(urdf(tmp_path / "a.urdf"), floating=True)
    assert plant.data.qpos[2] == pytest.approx(0.02, abs=0.002)
    assert after_a_second(plant, [0])[2] == pytest.approx(0.02, abs=0.002)


def test_a_floating_robot_keeps_its_keyframe(tmp_path):
    (file := tmp_path / "a.xml").write_text(
        SLIDER.format('<keyframe><key qpos="0.3"/></keyframe>')
        .replace("<body", '<body><geom size="0.2"/><body')
        .replace("</body>", "</body></body>")
    )
    assert loaded(file, floating=True).data.qpos[[2, 7]] == pytest.approx([0.2, 0.3], abs=0.002)


@pytest.mark.parametrize("name", ["a.xml", "A.XML", "a b.mjcf"])
def test_mjcf_finds_its_includes_and_assets(tmp_path, name):
    (tmp_path / "assets").mkdir()
    trimesh.creation.box((0.1, 0.2, 0.3)).export(tmp_path / "assets/part.stl")
    (tmp_path / "slider.xml").write_text(SLIDER.format(""))
    assets = '<compiler meshdir="assets"/><asset><mesh file="part.stl"/></asset>'
    (tmp_path / name).write_text(f'<mujoco>{assets}<include file="slider.xml"/></mujoco>')
    plant = loaded(tmp_path / name)
    assert plant.model.nmesh == 1
    assert after_a_second(plant, [0.2]) == pytest.approx([0.2], abs=0.006)


def test_a_motor_takes_forces_or_as_a_servo_positions_and_keeps_its_strength(tmp_path):
    motor = '<actuator><motor joint="lift" gear="10" ctrlrange="-3 3"/></actuator>'
    (file := tmp_path / "a.xml").write_text(SLIDER.format(motor))
    assert after_a_second(loaded(file), [2.162]) == pytest.approx([0.5], abs=0.01)  # 1 m/s².
    servo = loaded(file, servos=True)
    assert after_a_second(servo, [0.05]) == pytest.approx([0.05], abs=0.006)
    after_a_second(servo, [100])
    assert servo.data.qfrc_actuator == pytest.approx([30])


def test_a_robot_at_rest_does_not_sink(tmp_path):
    plant = loaded(urdf(tmp_path / "a.urdf"))
    for _ in range(100):
        plant.step(plant.resting_action())
    assert plant.data.qpos == pytest.approx([0], abs=0.05)


def test_a_relative_path_starts_beside_the_file_that_names_it(tmp_path):
    urdf(tmp_path / "a.urdf")
    (tmp_path / "s.py").write_text("import regrasp_sim.toolkit as kit\nP = kit.ModelFile('a.urdf')")
    plant = runpy.run_path(str(tmp_path / "s.py"))["P"]
    plant.reset(seed=0)
    assert isinstance(plant.model, mujoco.MjModel)


def test_a_package_is_needed_only_once_its_model_is():
    plant = ModelFile(lambda: importlib.resources.files("absent_robots") / "arm.xml")
    with pytest.raises(UsageError, match=r"in absent_robots\. Install it"):
        plant.reset(seed=0)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('<robot><xacro:include filename="x"/></robot>', 'xacro template.*`xacro "a.urdf" >'),
        ('<robot><link name="${prefix}base"/></robot>', "xacro template"),
        ("<sdf/>", "root element is <sdf>"),
        ("<robot>\n<link>\n</robot>", "not XML.*line 3"),
        ('<robot name="r"><link name="base"/></robot>', "nothing can move it"),
        ("<mujoco><wroldbody/></mujoco>", "MuJoCo cannot load it.*wroldbody"),
    ],
)
def test_a_file_that_cannot_be_used_is_named_with_the_cause(tmp_path, content, message):
    (file := tmp_path / "a.urdf").write_text(content)
    with pytest.raises(UsageError, match=rf"a\.urdf: .*{message}"):
        loaded(file)
