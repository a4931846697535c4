"""Small pictures and logs in which the place of each face is known."""

from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from PIL import Image, ImageDraw, ImageFont
from skimage import data

from regrasp.core.records import LOG_TIME, STAMP, Frame, Log
from regrasp.deidentify.redact import redact_log
from regrasp.profile.privacy import PrivacySettings
from regrasp.storage import media

FACES_ONLY = PrivacySettings(show=("text",))
STEP_NS = 100_000_000
HEAD = (145, 35, 305, 195)
FACE_IN_HEAD = np.array([35, 40, 125, 140]) / 160
"""Left, top, right and bottom of the face in NASA's public-domain photo of Eileen Collins."""


@cache
def head(side):
    return np.asarray(Image.fromarray(data.astronaut()).crop(HEAD).resize((side, side)))


def room(height=96, width=128):
    """A wall with soft shading, and nothing on it."""
    shades = np.random.default_rng(0).integers(90, 170, (height // 32 + 2, width // 32 + 2, 3))
    return np.array(Image.fromarray(shades.astype(np.uint8)).resize((width, height)))


def with_face(picture, left, top, side=56):
    """The picture with a head pasted in, and the rows and columns of the face."""
    picture = picture.copy()
    picture[top : top + side, left : left + side] = head(side)
    x0, y0, x1, y1 = (FACE_IN_HEAD * side).astype(int) + np.array([left, top, left, top])
    return picture, (slice(y0, y1), slice(x0, x1))


def with_text(picture, left, top, text="Invoice 48213"):
    """The picture with a line of text on a card, and the rows and columns of the line."""
    image = Image.fromarray(picture)
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(16)
    x0, y0, x1, y1 = draw.textbbox((left, top), text, font)
    draw.rectangle((x0 - 4, y0 - 4, x1 + 4, y1 + 4), "white")
    draw.text((left, top), text, "black", font)
    return np.asarray(image), (slice(y0, y1), slice(x0, x1))


def masked(pixels):
    """Which pixels are the masks' magenta, give or take what compression does."""
    return np.abs(pixels[..., :3].astype(int) - (255, 0, 255)).max(axis=-1) < 60


def timed(arrays, step_ns=STEP_NS, **more):
    return [Frame(index * step_ns, array, **more) for index, array in enumerate(arrays)]


def redacted(streams, settings=FACES_ONLY, frame_ids=None):
    """The redaction of `{name: (role, frames)}`, and each stream's frames as they were stored."""
    tables = {}
    for name, (_, frames) in streams.items():
        times = pa.array([frame.log_time_ns for frame in frames], pa.int64())
        frame_id = pa.array([(frame_ids or {}).get(name)] * len(times), pa.string())
        tables[name] = pa.table({LOG_TIME: times, STAMP: times, "frame_id": frame_id})
    roles = {name: role for name, (role, _) in streams.items()}
    log = Log("pick.mcap", "mcap", tables, dict.fromkeys(streams, ""), roles)
    written = [media.MEDIA.empty_table()]
    redaction = redact_log(log, lambda name: iter(streams[name][1]), settings, written.append)
    rows = pa.concat_tables(written)
    stored = {name: list(media.decode(rows.filter(pc.field("stream") == name))) for name in streams}
    return redaction, stored
