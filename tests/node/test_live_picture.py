import urllib.request
from dataclasses import replace

import av
import numpy as np
import psutil
import pytest
from rerun.chunk import RrdReader

from regrasp.core import journal
from regrasp.deidentify import weights
from regrasp.deidentify.detect import Detectors
from regrasp.deidentify.keyframes import LiveSearch
from regrasp.deidentify.paint import mask_of
from regrasp.profile.schema import Profile
from regrasp_node.live.masker import Masker
from regrasp_node.live.observer import Live, LiveSettings
from regrasp_node.live.parcels import MaskedPicture, Score, Setup, Tick, Withheld
from regrasp_node.live.topics import Use, camera_topics, may_be_video, use_of
from regrasp_node.live.viewer import Viewer
from tests.node import live_robot
from tests.node.live_robot import (
    HEIGHT,
    START_NS,
    URDF,
    WIDTH,
    S,
    as_jpeg,
    compressed,
    image,
    pixels_of,
    profile_with,
    sliding,
)
from tests.node.loopback import until
from tests.ports import free_ports
from tests.privacy.scenes import FACES_ONLY, masked, room, timed, with_face, with_text

WALL = room(HEIGHT, WIDTH)
VISITED, FACE = with_face(WALL, 60, 20)
EYE = "/eye/image_raw"
START_S = 120
ABOUT = {"time_ns": START_NS, "model": "arm/3"}
LOADED = journal.ModelLoaded(
    **ABOUT, release="arm@2", digest="ab", export_sha256="cd", threshold=0.6, shadow=False
)


def privacy(**settings):
    return Setup(Profile.model_validate({"privacy": {"show": ["text"], **settings}}))


def shown(masker, *parcels):
    [picture] = masker.take(list(parcels))
    return masked(pixels_of(picture.jpeg))


def test_a_face_is_masked_from_the_first_frame_in_which_it_is_seen():
    scenes = [(WALL, None)] * 2 + [with_face(WALL, 5 + 3 * step, 10) for step in range(12)]
    search = LiveSearch(Detectors(FACES_ONLY))
    frames = timed([picture for picture, _ in scenes], S // 30)
    for frame, (_, face) in zip(frames, scenes, strict=True):
        mask = mask_of(WALL.shape, [found.box for found in search.detect(frame)])
        assert mask[face].mean() > 0.9 if face else not mask.any()


def test_only_the_newest_frame_is_masked_and_that_by_the_profile():
    picture, line = with_text(VISITED, 4, 76)
    masker = Masker(privacy(show=[], text="all", zones={"/eye/*": [[0.9, 0, 1, 1]]}))
    [newest] = masker.take([image(0, WALL), image(0.1, picture)])
    mask = masked(pixels_of(newest.jpeg))
    assert newest.time_ns == START_NS + S // 10
    assert min(mask[FACE].mean(), mask[line].mean(), mask[:, -16:].mean()) > 0.9
    assert mask.mean() < 0.5


def test_a_zone_holds_for_the_compressed_topic_and_no_people_does_not():
    masker = Masker(privacy(zones={EYE: [[0, 0, 0.1, 1]]}, no_people=[EYE]))
    unsearched = shown(masker, image(0, VISITED))
    searched = shown(masker, compressed(0, as_jpeg(VISITED)))
    assert unsearched[:, :16].all()
    assert searched[:, :16].all()
    assert (unsearched[FACE].mean(), searched[FACE].mean()) == pytest.approx((0, 1), abs=0.1)


def test_a_new_models_profile_holds_at_once():
    masker = Masker(privacy(no_people=[EYE]))
    assert not shown(masker, image(0, VISITED)).any()
    assert shown(masker, privacy(), image(0.1, VISITED))[FACE].mean() > 0.9


def test_every_packet_of_a_video_is_decoded_and_the_last_picture_is_masked():
    encoder = av.CodecContext.create("libx264", "w")
    encoder.width, encoder.height, encoder.pix_fmt = WIDTH, HEIGHT, "yuv420p"
    encoder.options = {"tune": "zerolatency", "x264-params": "scenecut=0"}
    frames = map(av.VideoFrame.from_ndarray, [WALL] * 4 + [VISITED] * 2)
    packets = [bytes(packet) for frame in frames for packet in encoder.encode(frame)]
    messages = [compressed(at / 30, data, coding="h264") for at, data in enumerate(packets)]
    assert all(may_be_video(message.payload) for message in messages)
    assert shown(Masker(privacy()), *messages)[FACE].mean() > 0.9


def test_without_its_detector_no_picture_is_shown(monkeypatch):
    monkeypatch.setattr(weights, "find_spec", lambda name: None)
    masker = Masker(privacy())
    assert list(masker.take([image(0, VISITED)])) == [Withheld(EYE)]
    assert "is not shown" in masker.problems[0]
    assert "CenterFace is missing" in masker.problems[0]


def test_a_damaged_frame_costs_only_itself():
    masker = Masker(privacy())
    assert list(masker.take([image(0, VISITED, encoding="unheard_of")])) == [Withheld(EYE)]
    assert masker.problems
    assert shown(masker, image(0.1, VISITED))[FACE].mean() > 0.9
    assert not masker.problems


def test_depth_and_an_ignored_camera_are_not_shown():
    profile = Profile.model_validate({"streams": {"/door/image": {"role": "ignore"}}})
    names = EYE, "/eye/depth/image_raw", "/door/image"
    uses = [use_of(image(0, WALL, name).topic, profile) for name in names]
    assert uses == [Use.CAMERA, Use.NONE, Use.NONE]
    topics = camera_topics(profile, ["/wrench", f"{EYE}/compressed"], ["/top/cam"])
    assert {"/eye/camera_info", "/top/cam", "/top/camera_info"} <= topics
    assert "/wrench" not in topics


def drawn(tmp_path, *turns):
    """The viewer's problems, and the last row that it logged of each entity."""
    viewer = Viewer(Setup(profile_with(), URDF.encode(), free_ports(3)))
    viewer.stream.save(path := tmp_path / "live.rrd")
    for parcels in turns:
        list(viewer.take(parcels))
    viewer.stream.disconnect()
    rows = {}
    for chunk in RrdReader(path).stream():
        for row in chunk.to_record_batch().to_pylist():
            rows.setdefault(str(chunk.entity_path), []).append(row)
    last = {
        name: max(own, key=lambda row: row["rerun.controls.RowId"]) for name, own in rows.items()
    }
    return viewer.problems, last


def picture_at(seconds):
    time_ns = START_NS + round(seconds * S)
    return MaskedPicture(EYE, time_ns, time_ns, "eye", (WIDTH, HEIGHT), as_jpeg(WALL))


def test_the_lines_lie_where_the_robot_was_when_the_picture_was_taken(tmp_path):
    geometry = [live_robot.camera_mount(), live_robot.calibration(), *sliding([0, 2], [0, 2])]
    _, rows = drawn(tmp_path, [*geometry, Tick(START_NS + 2 * S)], [picture_at(0.6)])
    px_per_m = live_robot.FOCAL_PX / live_robot.CAMERA_M
    over = "/cameras/eye.image_raw/overlay"
    bones = np.concatenate(rows[f"{over}/skeleton"]["LineStrips2D:strips"])
    base_and_hand = WIDTH / 2 + px_per_m * (np.array([0, 0.6]) - 1)
    assert [bones[:, 0].min(), bones[:, 0].max()] == pytest.approx(base_and_hand, abs=0.1)
    zone = np.concatenate(rows[f"{over}/zones"]["LineStrips2D:strips"])
    near_corner = np.array([1, 0.5]) * live_robot.FOCAL_PX / (live_robot.CAMERA_M - 0.5)
    assert zone.max(axis=0) == pytest.approx(near_corner + np.array([WIDTH, HEIGHT]) / 2, abs=0.1)
    assert rows[f"{over}/names"]["Points2D:labels"] == ["walkway"]
    then, now = rows[f"{over}/zones"]["LineStrips2D:colors"], rows["/world/robot/zones"]
    assert then[0] != now["LineStrips3D:colors"][0]


def test_the_picture_bears_the_alarm_and_the_status_names_the_model_and_the_verdict(tmp_path):
    alarm = journal.Alarmed(**ABOUT, incident_ns=START_NS, score=0.9, cause="slip", recovery="grip")
    verdict = journal.Verdict(**ABOUT, judgement="confirmed", about_ns=START_NS, cause="wet")
    parcels = [LOADED, Score(START_NS, 0.9), alarm, verdict, picture_at(0), Tick(START_NS + S)]
    problems, rows = drawn(tmp_path, parcels)
    [banner] = rows["/cameras/eye.image_raw/state/words"]["Points2D:labels"]
    assert banner == "ALARM: slip, try grip\nscore 0.90, threshold 0.60"
    [status] = rows["/status"]["TextDocument:text"]
    assert all(word in status for word in ("arm/3", "arm@2", "confirmed", "wet"))
    assert rows["/status"]["TextDocument:media_type"] == ["text/plain"]
    assert rows["/score/threshold"]["Scalars:scalars"] == [0.6]
    assert "no calibration has come" in problems[0]


def test_a_blind_model_shows_no_score_and_an_old_picture_is_taken_down(tmp_path):
    blind = journal.Blindness(**ABOUT, streams="/wrench")
    first = [LOADED, Score(START_NS, 0.1), picture_at(0), blind, Tick(START_NS + S)]
    _, rows = drawn(tmp_path, first, [Tick(START_NS + 20 * S)])
    assert rows["/status"]["TextDocument:text"][0].splitlines()[1:] == ["BLIND without /wrench"]
    assert any(column.startswith("Clear:") for column in rows["/cameras/eye.image_raw"])


@pytest.mark.slow
def test_the_view_is_served_on_loopback_alone_and_skips_what_it_cannot_mask_in_time():
    said, before, port = [], set(psutil.Process().children()), free_ports(3)
    profile = privacy().profile
    live = Live(profile, LiveSettings(view=True, port=port), [EYE], print, said.append)
    workers = set(psutil.Process().children()) - before
    try:
        live.event(LOADED)
        frame = image(0, VISITED)
        for number in range(300):
            live.message(replace(frame, time_ns=START_NS + number * S // 30))
        address = until(lambda: [text for text in said if "http" in text], START_S)[0].split()[-1]
        assert address == f"http://127.0.0.1:{port}"
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(address) as page:
            assert b"re_viewer" in page.read()
        assert "analytics=off" in page.url
        policy = page.headers["Content-Security-Policy"]
        assert policy.startswith(f"default-src 'self' http://127.0.0.1:{port + 1} data: blob: '")
        assert until(lambda: live.frames[EYE][0], START_S) < 10
        sockets = [own for worker in workers for own in worker.net_connections()]
        assert {tuple(own.laddr) for own in sockets} == {("127.0.0.1", port + n) for n in range(3)}

        second = Live(profile, LiveSettings(view=True, port=port), [], print, lambda text: None)
        try:
            until(lambda: "Give another --view-port" in "".join(second.problems), START_S)
        finally:
            second.close()
    finally:
        live.close()
    assert sum(live.frames[EYE]) == 300
    assert said[-1].endswith(f"{live.frames[EYE][1]} skipped.")
    assert not any(worker.is_running() for worker in workers)
