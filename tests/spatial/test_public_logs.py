import numpy as np
import pytest

import regrasp
from regrasp.core.records import Episode
from regrasp.label.rules.apply import apply_rules
from regrasp.profile.schema import Profile
from regrasp_fleet.measures import measure
from regrasp_spatial.labelling import label_space
from regrasp_spatial.scene import Scene
from regrasp_spatial.views import PlacedSensor


def in_space(log):
    return label_space(Scene(log, Profile().spatial), Profile(), log.frames, [], {})


def test_every_public_log_is_labelled_within_its_own_span(public_data):
    for source in regrasp.find_logs(public_data / "logs"):
        if "mangled" not in source.name:
            log = regrasp.read(source)
            start_ns, end_ns = log.span_ns
            measure(
                log, Episode("", "", "", start_ns, end_ns, "", "train"), lambda stream: iter(())
            )
            for label in (*apply_rules(log, [log.span_ns], Profile()), *in_space(log).labels):
                assert start_ns <= label.start_ns <= label.end_ns <= end_ns, (source.name, label)


def test_a_cloud_of_a_watering_can_alone_has_no_ground_and_gives_its_body_a_box(public_data):
    results = in_space(regrasp.read(public_data / "logs/ros1/watercan.bag"))
    largest = max(results.tables["objects"].to_pylist(), key=lambda row: row["length"])
    assert 0.2 < largest["length"] < 0.45
    assert (len(results.tables["objects"]) <= 2, results.labels) == (True, [])


def test_a_real_lens_takes_each_pixel_to_a_ray_and_back(public_data):
    log = regrasp.read(public_data / "logs/ros1/camera_imu_pose.bag")
    sensor = PlacedSensor(Scene(log, Profile().spatial), "/camera/image_raw")
    pixels = np.random.default_rng(0).uniform(0.1, 0.9, (100, 2)) * sensor.size
    assert sensor.project(0, 2 * sensor.camera.rays(pixels)) == pytest.approx(pixels, abs=0.1)
