import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytransform3d.urdf import UrdfTransformManager

from regrasp.core.errors import RegraspError
from regrasp_spatial.robot import Robot

KINDS = ("revolute", "continuous", "prismatic", "fixed")


def random_urdf(random, links=8):
    def numbers():
        return " ".join(map(str, random.uniform(-1, 1, 3)))

    parts = [f'<link name="l{number}"/>' for number in range(links)]
    for number in range(1, links):
        parts.append(
            f'<joint name="j{number}" type="{random.choice(KINDS)}"><child link="l{number}"/>'
            f'<parent link="l{random.integers(number)}"/>'
            f'<origin xyz="{numbers()}" rpy="{numbers()}"/>'
            f'<axis xyz="{" ".join(map(str, np.eye(3)[random.integers(3)]))}"/>'
            '<limit lower="-9" upper="9" effort="1" velocity="1"/></joint>'
        )
    return f'<robot name="r">{"".join(parts)}</robot>'


@given(seed=st.integers(0, 999))
def test_poses_agree_with_a_second_kinematics_library(seed):
    random = np.random.default_rng(seed)
    robot, oracle = Robot(urdf := random_urdf(random)), UrdfTransformManager()
    oracle.load_urdf(urdf)
    angles = {name: random.uniform(-2, 2, 1) for name in robot.joints}
    for name, (angle,) in angles.items():
        oracle.set_joint(name, angle)
    for link, pose in zip(robot.links, robot.poses(angles, 1)[0], strict=True):
        np.testing.assert_allclose(pose, oracle.get_transform(link, "l0"), atol=1e-6)


def test_a_mimic_follows_a_mesh_is_not_opened_and_an_unknown_joint_places_nothing():
    slide = '<joint name="{0}" type="prismatic"><parent link="world"/>'
    slide += '<child link="{0}"/><axis xyz="1 0 0"/>{1}</joint>'
    mesh = '<visual><geometry><mesh filename="package://absent.stl"/></geometry></visual>'
    links = "".join(f'<link name="{name}">{mesh}</link>' for name in ("world", "a", "b", "c"))
    joints = (
        slide.format("a", "")
        + slide.format("b", '<mimic joint="a" multiplier="-2"/>')
        + slide.format("c", "")
    )
    robot = Robot(f'<robot name="r">{links}{joints}</robot>')
    along = dict(zip(robot.links, robot.poses({"a": np.array([0.1])}, 1)[0, :, 0, 3], strict=True))
    assert along == pytest.approx({"world": 0, "a": 0.1, "b": -0.2, "c": np.nan}, nan_ok=True)


@pytest.mark.parametrize(
    "urdf", ["not xml", "<robot/>", '<robot><link name="a"/><joint name="j" type="${t}"/></robot>']
)
def test_a_broken_urdf_is_refused_with_a_sentence(urdf):
    with pytest.raises(RegraspError, match="URDF cannot be read"):
        Robot(urdf)
