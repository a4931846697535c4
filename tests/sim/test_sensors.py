"""Each sensor of the toolkit, against MuJoCo's own sensors, its kinematics, or statics."""

import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from regrasp.core.errors import UsageError
from regrasp_sim.seeding import CasePool, ParameterSampler
from regrasp_sim.toolkit import ModelFile, Simulation, sensors
from regrasp_spatial.geometry import from_frame
from regrasp_spatial.robot import Robot

G = 9.81
ARM = """
<mujoco>
  <worldbody>
    <camera name="above" pos="0 0 2"/>
    <body name="upper" pos="0 0 1" euler="0 0 30">
      <joint name="shoulder" axis="0 1 0" damping="0.5"/>
      <geom type="capsule" fromto="0 0 0 0.3 0 0" size="0.02" mass="1"/>
      <body name="hand" pos="0.3 0 0" euler="20 0 40">
        <joint name="wrist" axis="0 0 1" damping="0.5"/>
        <geom pos="0.1 0 0" size="0.05" mass="2"/>
        <site name="at_hand"/>
      </body>
    </body>
    <geom type="plane" size="0 0 1"/>
  </worldbody>
  <actuator><motor joint="shoulder" gear="2"/><motor joint="wrist"/></actuator>
  <sensor>
    <gyro name="gyro" site="at_hand"/><accelerometer name="accelerometer" site="at_hand"/>
    <force name="force" site="at_hand"/><torque name="torque" site="at_hand"/>
    <framepos name="place" objtype="site" objname="at_hand"/>
    <jointpos name="angle" joint="wrist"/><jointvel name="rate" joint="wrist"/>
  </sensor>
</mujoco>"""
SLED = """
<mujoco>
  <worldbody>
    <geom type="plane" size="0 0 1"/>
    <body name="sled" pos="0 0 0.05" euler="0 0 90">
      <freejoint/>
      <geom type="box" size="0.3 0.2 0.05" mass="4"/>
      <body pos="0.1 0 0.2"><joint name="turret"/><geom size="0.05" mass="1"/></body>
    </body>
  </worldbody>
  <actuator><motor joint="turret"/></actuator>
</mujoco>"""
ODD_ROBOT = """
<mujoco>
  <asset><mesh name="wedge" vertex="0 0 0  0.2 0 0  0 0.1 0  0 0 0.3"/></asset>
  <default><geom size="0.03" contype="0" conaffinity="0"/></default>
  <worldbody>
    <camera name="on_wall" pos="1 2 3" euler="10 20 30"/>
    <body name="trunk" {place}>
      {joints}<geom type="ellipsoid" size="0.2 0.1 0.05"/>
      <body name="bracket" pos="0.1 0 0" quat="1 0 1 0">
        <geom type="mesh" mesh="wedge"/>
        <body pos="0 0.1 0.2" euler="30 0 50">
          <joint name="swing" axis="0 1 1" pos="0.05 0 0.02" ref="20" range="-90 90"/>
          <joint type="slide" axis="1 0 0" ref="0.1"/>
          <joint name="roll" axis="1 0 0" pos="0 0.03 0"/>
          <geom type="capsule" fromto="0 0 0 0.2 0.1 0"/>
          <body name="hand" pos="0.2 0.1 0" euler="0 -90 0">
            <joint type="ball" pos="0.01 0.02 0"/>
            <geom pos="0.05 0 0"/><site name="tip" pos="0.1 0 0" euler="40 90 0"/>
          </body>
        </body>
      </body>
    </body>
    {more}
  </worldbody>
  <actuator><motor joint="swing"/>{motors}</actuator>
</mujoco>"""
AWAY = 'pos="1 2 0.5" euler="0 10 70"'
PLANAR = '<joint type="slide" axis="1 0 0"/><joint type="slide"/><joint axis="0 1 0" pos="0 0 1"/>'
SECOND = {
    "more": '<body name="other" pos="0 1 0"><joint name="turn"/><geom pos="0.1 0 0"/></body>',
    "motors": '<motor joint="turn"/>',
}
ROOTS = {
    "at the origin": ({}, "trunk"),
    "bolted down elsewhere": ({"place": AWAY}, "world"),
    "on a hinge": ({"place": AWAY, "joints": '<joint pos="0.1 0 0"/>'}, "world"),
    "free": ({"place": AWAY, "joints": "<freejoint/>"}, "odom"),
    "in a plane": ({"place": AWAY, "joints": PLANAR}, "odom"),
    "free, beside a second arm": ({"joints": "<freejoint/>", **SECOND}, "world"),
}


@pytest.fixture
def simulate(tmp_path):
    def simulate(scene, *attached):
        (tmp_path / "scene.xml").write_text(scene)
        sampler = ParameterSampler(np.random.default_rng(0), CasePool.TRAINING)
        return Simulation(ModelFile(tmp_path / "scene.xml"), sampler, attached)

    return simulate


@pytest.fixture
def swinging(simulate):
    """The arm in motion, with MuJoCo's sensors up to date."""

    def swinging(*attached):
        sim = simulate(ARM, *attached)
        for _ in range(10):
            sim.step([1.5, -0.5])
        sim.forward()
        return sim

    return swinging


def declared(sim, *names):
    return np.concatenate([sim.data.sensor(name).data for name in names])


def test_the_imu_reads_as_a_gyro_and_an_accelerometer_do(swinging):
    sim = swinging(sensors.Imu("hand"))
    assert sim.sense("/imu") == pytest.approx(declared(sim, "gyro", "accelerometer"))


def test_the_wrench_is_the_reaction_to_what_holds_the_last_body(swinging):
    sim = swinging(sensors.Wrench())
    assert sim.sense("/wrench") == pytest.approx(-declared(sim, "force", "torque"))


def test_joints_give_positions_then_velocities_then_efforts(swinging):
    sim = swinging(sensors.Joints(), sensors.Actions())
    positions, velocities, efforts = sim.sense("/joint_states").reshape(3, 2)
    assert [positions[1], velocities[1]] == pytest.approx(declared(sim, "angle", "rate"))
    assert efforts == pytest.approx([2 * 1.5, -0.5])
    assert sim.sense("/action") == pytest.approx([1.5, -0.5])


def test_positions_signals_and_declared_sensors_follow_the_motion(swinging):
    clock = sensors.Signal("/clock", lambda sim: sim.time_s)
    sim = swinging(sensors.Position("hand"), sensors.Declared("place"), clock)
    assert sim.sense("/hand/position") == pytest.approx(sim.sense("/sensors/place"))
    assert sim.sense("/hand/position")[2] < 0.99
    assert sim.sense("/clock") == pytest.approx([0.2])


def test_a_contact_force_bears_the_weight_where_it_lies(simulate):
    sim = simulate(SLED, sensors.ContactForce("sled"))
    for _ in range(50):
        sim.step([0])
    turret_n_m = 0.1 * 1 * G
    assert sim.sense("/sled/wrench") == pytest.approx([0, 0, 5 * G, 0, -turret_n_m, 0], abs=0.02)


def test_a_camera_sees_how_far_the_floor_is(simulate):
    sim = simulate(ARM, sensors.Camera("above", stream="/top"))
    assert sim.sense("/top/image_raw").shape == (48, 64, 3)
    depth_mm = sim.sense("/top/depth/image_raw")
    assert np.median(depth_mm) == pytest.approx(2000, abs=1)
    assert depth_mm.min() < 1000


@pytest.mark.parametrize(
    ("scene", "stream"), [(ARM, "/wrench"), (SLED, "/imu")], ids=["arm", "sled"]
)
def test_the_usual_sensors_suit_the_robot(simulate, scene, stream):
    published = simulate(scene, sensors.Usual()).published()
    assert {sensor.stream for sensor in published} == {"/joint_states", "/action", stream}


def test_settings_replace_the_usual_ones(simulate):
    imu = sensors.Imu(stream="/head/imu", rate_hz=10, noise=0.5, delay_s=0.03)
    [own] = simulate(SLED, imu).published()
    assert (own.stream, own.rate_hz, own.noise, own.delay_s) == ("/head/imu", 10, 0.5, 0.03)


def odd_robot(simulate, parts, frames):
    """In a random pose. Returns the simulation, the root of its tf, each frame's pose, its URDF."""
    blank = dict.fromkeys(["place", "joints", "more", "motors"], "")
    sim = simulate(ODD_ROBOT.format_map(blank | parts), sensors.Transforms(frames))
    moves = np.random.default_rng(1).uniform(-1, 1, sim.model.nv)
    mujoco.mj_integratePos(sim.model, sim.data.qpos, moves, 1)
    sent = {own.stream: own.message(0, np.array(own.read())) for own in sim.published()}
    sim.forward()
    edges = {}
    for stamped in (*sent["/tf"].transforms, *sent["/tf_static"].transforms):
        shift, turn, pose = stamped.transform.translation, stamped.transform.rotation, np.eye(4)
        pose[:3, :3] = Rotation.from_quat([turn.x, turn.y, turn.z, turn.w]).as_matrix()
        pose[:3, 3] = shift.x, shift.y, shift.z
        edges[stamped.child_frame_id] = stamped.header.frame_id, pose
    [root] = {parent for parent, _ in edges.values()} - edges.keys()

    def pose_of(frame):
        return np.eye(4) if frame == root else pose_of(edges[frame][0]) @ edges[frame][1]

    return sim, root, pose_of, Robot(sent["/robot_description"].data)


def rows_of(part):
    return np.column_stack([part.xmat.reshape(3, 3), part.xpos])


@pytest.mark.parametrize(("parts", "fixed_frame"), ROOTS.values(), ids=ROOTS)
def test_tf_and_the_urdf_put_any_robot_where_mujoco_has_it(simulate, parts, fixed_frame):
    sim, root, pose_of, robot = odd_robot(simulate, parts, "tip")
    model, data = sim.model, sim.data
    joints = map(model.joint, range(model.njnt))
    angles = {joint.name or f"joint_{joint.id}": data.qpos[joint.qposadr] for joint in joints}
    [by_urdf] = robot.poses(angles, 1, lambda link: pose_of(link)[None])
    bodies = {model.body(at).name or f"body_{at}": data.body(at) for at in range(1, model.nbody)}
    assert root == fixed_frame
    for name, part in (bodies | {"tip": data.site("tip")}).items():
        assert pose_of(name)[:3] == pytest.approx(rows_of(part), abs=1e-9)
        assert by_urdf[robot.links.index(name), :3] == pytest.approx(rows_of(part), abs=1e-4)
    centre = robot.masses_kg @ from_frame(by_urdf, robot.mass_centres) / robot.masses_kg.sum()
    assert centre == pytest.approx(data.subtree_com[0], abs=1e-4)


def test_the_urdf_has_shapes_around_capsules_and_meshes(simulate):
    *_, robot = odd_robot(simulate, {}, ())
    centres, radii_m = robot.balls("body_3")
    assert np.unique(centres.round(4), axis=0) == pytest.approx(
        np.array([[0, 0, 0], [0.2, 0.1, 0]])
    )
    assert radii_m == pytest.approx(0.03)
    around_wedge = robot.corners("bracket")
    assert (around_wedge.min(axis=0) < 1e-4).all()
    assert (around_wedge.max(axis=0) > np.array([0.2, 0.1, 0.3]) - 1e-4).all()


def test_a_camera_beside_the_robot_gets_a_frame_with_optical_axes(simulate):
    sim, _, pose_of, _ = odd_robot(simulate, {}, "on_wall")
    assert pose_of("on_wall")[:3] == pytest.approx(rows_of(sim.data.camera(0)) * [1, -1, -1, 1])


def test_an_unknown_frame_is_refused_with_the_choices(simulate):
    with pytest.raises(UsageError, match=r'no site or camera "top".*tip'):
        odd_robot(simulate, {}, "top")
