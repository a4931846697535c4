"""A hand on a slide along x, watched by a camera, as serialised messages."""

import io

import numpy as np
from mcap.reader import make_reader
from PIL import Image

from regrasp.ingest.bags.messages import Topic
from regrasp.profile.schema import Profile
from regrasp_node.live.parcels import Tick
from regrasp_node.observer import Message
from tests.ingest.bags.writing import header, standard_types

S = 10**9
START_NS = 1_800_000_000 * S
HAND = '<visual><geometry><box size="0.2 0.2 0.2"/></geometry></visual>'
URDF = f"""<robot name="slide"><link name="base"/><link name="hand">{HAND}</link>
<joint name="slide" type="prismatic"><parent link="base"/><child link="hand"/><axis xyz="1 0 0"/>
</joint></robot>"""
WALKWAY = {"centre": [1.5, 0, 0], "size": [1, 1, 1]}
"""The hand reaches into it from x = 0.9."""
FOCAL_PX, WIDTH, HEIGHT, CAMERA_M = 100, 192, 96, 4


def profile_with(zone=WALKWAY, **sections):
    return Profile.model_validate({"spatial": {"zones": {"walkway": zone}}, **sections})


def sent(name, kind, seconds, fields):
    types = standard_types()
    topic = Topic(name, kind, "cdr", "ros2msg", types.definition(kind).encode())
    return Message(topic, START_NS + round(seconds * S), types.serialize(kind, fields))


def description(urdf=URDF):
    return sent("/robot_description", "std_msgs/msg/String", 0, {"data": urdf})


def joints(seconds, x):
    fields = {"name": ["slide"], "position": [x]}
    return sent("/joint_states", "sensor_msgs/msg/JointState", seconds, fields)


def sliding(knots_s, knots_m, rate_hz=50):
    times_s = np.arange(knots_s[0] * rate_hz, knots_s[-1] * rate_hz + 1) / rate_hz
    return list(map(joints, times_s, np.interp(times_s, knots_s, knots_m)))


def tf(seconds, parent, child, place, name="/tf"):
    pose = {"translation": dict(zip("xyz", place, strict=True)), "rotation": {"w": 1}}
    edge = {"header": header(0, parent), "child_frame_id": child, "transform": pose}
    return sent(name, "tf2_msgs/msg/TFMessage", seconds, {"transforms": [edge]})


def camera_mount():
    """It looks along z at the slide."""
    return tf(0, "base", "eye", (1, 0, -CAMERA_M), "/tf_static")


def calibration():
    k = [FOCAL_PX, 0, (WIDTH - 1) / 2, 0, FOCAL_PX, (HEIGHT - 1) / 2, 0, 0, 1]
    fields = {"header": header(0, "eye"), "width": WIDTH, "height": HEIGHT, "k": k}
    return sent("/eye/camera_info", "sensor_msgs/msg/CameraInfo", 0, fields)


def image(seconds, pixels, name="/eye/image_raw", encoding="rgb8"):
    height, width = pixels.shape[:2]
    sizes = {"width": width, "height": height, "step": pixels[0].nbytes}
    fields = {"header": header(0, "eye"), "encoding": encoding, "data": pixels.tobytes(), **sizes}
    return sent(name, "sensor_msgs/msg/Image", seconds, fields)


def compressed(seconds, data, name="/eye/image_raw/compressed", coding="jpeg"):
    fields = {"header": header(0, "eye"), "format": coding, "data": data}
    return sent(name, "sensor_msgs/msg/CompressedImage", seconds, fields)


def as_jpeg(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


def pixels_of(jpeg):
    return np.asarray(Image.open(io.BytesIO(jpeg)))


def messages_in(mcap):
    return [
        Message(
            Topic(channel.topic, kind.name, channel.message_encoding, kind.encoding, kind.data),
            message.log_time,
            message.data,
        )
        for kind, channel, message in make_reader(io.BytesIO(mcap)).iter_messages()
    ]


def turns(messages, turn_s=0.1):
    """The parcels that a worker would get in each of its turns, with the time of the last."""
    parcels, due_ns = [], 0
    for message in sorted(messages, key=lambda message: message.time_ns):
        parcels.append(message)
        if message.time_ns >= due_ns:
            yield message.time_ns, [*parcels, Tick(message.time_ns)]
            parcels, due_ns = [], message.time_ns + turn_s * S
    if parcels:
        yield parcels[-1].time_ns, [*parcels, Tick(parcels[-1].time_ns)]
