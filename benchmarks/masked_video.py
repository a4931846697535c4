"""Harm, missed faces and speed in video, for `benchmarks.deidentification`."""

import json
import math
import subprocess
import sys
from collections.abc import Iterable, Iterator
from itertools import chain, cycle, islice
from pathlib import Path
from random import Random

import av
import matplotlib
import numpy as np
from PIL import Image, ImageFilter
from scipy import ndimage

from benchmarks.masked_pictures import (
    HELD_OUT,
    MAGENTA,
    Deface,
    covered,
    cpu_s,
    deface_mask,
    is_large,
    labelled,
    regrasp_mask,
    share,
)
from benchmarks.text_masking import INK_COVERED
from benchmarks.text_scenes import DRAWN_PX, INK_LEVEL, Printer
from regrasp.deidentify.files import redact_path
from regrasp.deidentify.pictures import PixelBox
from regrasp.profile.privacy import PrivacySettings

MAGENTA_TOLERANCE = 60
SURE_SCORE = 0.5
VIDEO_SIZE, VIDEO_HZ = (640, 480), 30
PEER_FRAMES = 150
PANNED_SIZE, PANNED_PHOTOS, FRAMES_PER_PHOTO = (800, 600), 8, 30
VIDEO_SETTINGS = {
    "faces only": PrivacySettings(show=("text",)),
    "standard": PrivacySettings(),
    "strict": PrivacySettings(level="strict"),
}
ROBOT_SETS = (
    "failures/rollout-clips",
    "failures/gelsight-slip",
    "logs/lerobot/v20_groot_picknplace",
    "logs/lerobot/v21_unitree_g1",
)
HELD_OUT_ROBOT = "rt1_robot"
HARM_SHARE = 0.005
BRIEF_FRAMES = (1, 4, 15)
BRIEF_FACE_PX = (32, 48, 96)
BRIEF_FACES, FRAMES_PER_BRIEF_FACE, BRIEF_START = 36, 20, 3
BRIEF_BLUR_SHARE = 0.15
PASSING_KINDS = ("page", "plate", "shipping_label", "badge", "screen")
PASSING_LETTER_PX = (12, 16, 22)
PASSING_THINGS, PASSING_FRAMES, FRAMES_PER_PASSING_THING = 15, 15, 53


def read_video(path: Path) -> Iterator[np.ndarray]:
    with av.open(path) as container:
        for frame in container.decode(video=0):
            yield frame.to_ndarray(width=VIDEO_SIZE[0], height=VIDEO_SIZE[1], format="rgb24")


def write_video(path: Path, pictures: Iterable[np.ndarray], rate_hz: int) -> None:
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", rate_hz, {"crf": "18", "preset": "veryfast"})
        stream.width, stream.height = VIDEO_SIZE
        for picture in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture)))
        container.mux(stream.encode(None))


def panned(folder: Path) -> Iterator[tuple[np.ndarray, list[PixelBox]]]:
    """A camera that circles over one held-out photo after another, and the faces wholly in view."""
    photos = list(labelled(folder))[HELD_OUT]
    radii = np.subtract(PANNED_SIZE, VIDEO_SIZE) / 2
    for image, boxes in photos[:PANNED_PHOTOS]:
        scene = image.resize(PANNED_SIZE)
        boxes = [box.scaled(*np.divide(PANNED_SIZE, image.size)) for box in boxes]
        for angle in np.linspace(0, math.pi, FRAMES_PER_PHOTO):
            x, y = (radii * (1 + np.array([math.cos(angle), math.sin(angle)]))).round()
            view = PixelBox(0, 0, *VIDEO_SIZE).moved(x, y)
            inside = [box.moved(-x, -y) for box in boxes if box.within(view) == box]
            yield np.asarray(scene.crop(view)), list(filter(is_large, inside))


def try_video(
    source: Path, faces: list[list[PixelBox]] | None, peer: Deface, levels: Iterable[str]
) -> None:
    """Where no faces are given, they are those that deface is sure of: it can then miss none."""
    target = source.with_stem("masked")
    peer.found.clear()
    started = cpu_s()
    peer.redact_video(source, source.with_stem("deface"))
    peer_s = cpu_s() - started
    if faces is None:
        sure = (found[found[:, 4] >= SURE_SCORE, :4] for found in peer.found)
        faces = [[box for box in map(PixelBox._make, each) if is_large(box)] for each in sure]

    def report(tool: str, masks: Iterable[np.ndarray], spent_s: float) -> None:
        judged = [
            (covered(mask, each), mask.mean()) for mask, each in zip(masks, faces, strict=True)
        ]
        hits = [hit for each, _ in judged for hit in each]
        cells = [
            f"{len(faces) / spent_s:.1f} ({peer_s / spent_s:.1f}x)",
            f"{len(hits) - sum(hits)} of {len(hits)}",
            f"{np.mean([masked for _, masked in judged]):.1%}",
        ]
        print(f"| {source.stem} | {tool} |", " | ".join(cells), "|", flush=True)

    report("deface", (deface_mask(VIDEO_SIZE[::-1], found) for found in peer.found), peer_s)
    for name in levels:
        settings = VIDEO_SETTINGS[name]
        regrasp_mask(settings.level, np.zeros((1, 1, 3), np.uint8))
        started = cpu_s()
        redact_path(source, target, settings)
        spent_s = cpu_s() - started
        report(name, masks_in(target), spent_s)


def masks_in(path: Path) -> Iterator[np.ndarray]:
    for picture in read_video(path):
        red, green, blue = np.moveaxis(picture, 2, 0)
        yield (np.minimum(red, blue) > max(MAGENTA) - MAGENTA_TOLERANCE) & (
            green < MAGENTA_TOLERANCE
        )


def try_people(data: Path, scratch: Path, levels: Iterable[str]) -> None:
    """Each clip at its own rate, and a pan over crowds with a cut every second."""
    peer = Deface()
    print("| clip | tool | frames per CPU s | faces missed | pixels masked |")
    for clip in sorted((data / "privacy/clips").iterdir()):
        with av.open(clip) as container:
            rate_hz = round(container.streams.video[0].guessed_rate)
        write_video(source := scratch / f"{clip.stem}.mp4", read_video(clip), rate_hz)
        try_video(source, None, peer, levels)
    pictures, faces = zip(*panned(data / "privacy/faces"), strict=True)
    write_video(scratch / "panned.mp4", pictures, VIDEO_HZ)
    try_video(scratch / "panned.mp4", list(faces), peer, levels)


def try_robots(data: Path, scratch: Path) -> None:
    """Nobody is in view, so whatever is masked is harm."""
    print("| set | part | clips | pixels masked | worst clip | clips over 0.5% |")
    for name in ROBOT_SETS:
        clips = sorted((data / name).rglob("*.mp4"))
        results = {
            clip: redact_path(clip, scratch / "masked.mp4", PrivacySettings())[0] for clip in clips
        }
        held_out = [
            clip for clip in clips if clip in clips[HELD_OUT] or HELD_OUT_ROBOT in clip.parts
        ]
        for part, chosen in ("all", clips), ("held out", held_out):
            shares = np.array([results[clip].masked_share for clip in chosen])
            mean = np.average(shares, weights=[results[clip].frames for clip in chosen])
            worst = f"{shares.max():.2%} {chosen[shares.argmax()].relative_to(data / name)}"
            cells = [part, len(chosen), f"{mean:.3%}", worst, (shares > HARM_SHARE).sum()]
            print(f"| {Path(name).name} |", " | ".join(map(str, cells)), "|", flush=True)


def robot_pictures(data: Path) -> Iterator[np.ndarray]:
    """The clips of 640 x 480, joined without end."""
    clips = [
        *(data / ROBOT_SETS[-1]).rglob("*.mp4"),
        *(data / ROBOT_SETS[0]).rglob("franka*/*.mp4"),
    ]
    return chain.from_iterable(map(read_video, cycle(sorted(clips))))


def swayed(pictures: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """As from a wrist: the view rolls, zooms and pans, and no pixel stays."""
    centre = np.divide(VIDEO_SIZE, 2)
    for index, picture in enumerate(pictures):
        roll, zoom, *pan = np.sin(np.array([1.1, 0.7, 2, 1.3]) * index / VIDEO_HZ) * (
            0.2,
            0.06,
            60,
            30,
        )
        steps = (0.6 + zoom) * np.array(
            [[np.cos(roll), -np.sin(roll)], [np.sin(roll), np.cos(roll)]]
        )
        affine = np.column_stack([steps, centre + pan - steps @ centre]).ravel().tolist()
        image = Image.fromarray(picture)
        yield np.asarray(
            image.transform(VIDEO_SIZE, Image.Transform.AFFINE, affine, Image.Resampling.BILINEAR)
        )


def try_speed(data: Path, scratch: Path, minutes: float) -> None:
    """The command as a user runs it, with its start."""
    people = cycle(sorted((data / "privacy/clips").iterdir()))
    videos = {
        "robots": robot_pictures(data),
        "robots, moving camera": swayed(robot_pictures(data)),
        "people": chain.from_iterable(map(read_video, people)),
    }
    source, frames = scratch / "joined.mp4", round(minutes * 60 * VIDEO_HZ)
    command = [Path(sys.executable).with_name("regrasp"), "redact", source, scratch / "masked.mp4"]
    columns = "CPU ms a frame | hours per core-hour | speed against deface | pixels masked"
    print(f"| {minutes} minutes of | {columns} |")
    peer = Deface()
    for name, pictures in videos.items():
        write_video(source, islice(pictures, frames), VIDEO_HZ)
        started = cpu_s()
        done = subprocess.run([*command, "--json"], check=True, capture_output=True)
        frame_s = (cpu_s() - started) / frames
        masked_share = json.loads(done.stdout)["files"][0]["masked_share"]
        # deface spends the same on every frame, so it is timed on a part, and without its start.
        write_video(part := scratch / "part.mp4", islice(read_video(source), PEER_FRAMES), VIDEO_HZ)
        started = cpu_s()
        peer.redact_video(part, scratch / "deface.mp4")
        peer_frame_s = (cpu_s() - started) / min(frames, PEER_FRAMES)
        cells = [
            f"{1000 * frame_s:.1f}",
            f"{1 / frame_s / VIDEO_HZ:.2f}",
            f"{peer_frame_s / frame_s:.1f}x",
            f"{masked_share:.2%}",
        ]
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


def brief_faces(data: Path) -> Iterator[tuple[str, Image.Image]]:
    """The largest face of each photo, with half its size of surroundings, spoilt in turn."""
    photos = labelled(data / "privacy/faces")
    kinds = cycle(["upright", "turned", "blurred", "upright"])
    sizes = cycle(BRIEF_FACE_PX)
    for index, ((image, boxes), kind, size) in enumerate(zip(photos, kinds, sizes, strict=False)):
        face = image.crop(max(boxes, key=lambda box: box.area).grown(0.5))
        face = face.resize((size * 3 // 2, size * 2))
        if kind == "turned":
            face = face.rotate(90 * (1 + index // 12 % 3), expand=True)
        if kind == "blurred":
            blur_px = round(BRIEF_BLUR_SHARE * size)
            face = Image.fromarray(ndimage.uniform_filter1d(np.asarray(face), blur_px, axis=1))
        yield kind, face


def with_brief_faces(data: Path) -> Iterator[tuple[np.ndarray, tuple[str, int, PixelBox] | None]]:
    """One face at a time shows for a moment while a robot works: its kind, frames and box."""
    pictures, random = robot_pictures(data), np.random.default_rng(0)
    for index, (kind, face) in enumerate(islice(brief_faces(data), BRIEF_FACES)):
        frames = BRIEF_FRAMES[index // len(BRIEF_FACE_PX) % len(BRIEF_FRAMES)]
        left, top = random.integers(0, np.subtract(VIDEO_SIZE, face.size)).tolist()
        box = PixelBox(0, 0, *face.size).grown(-0.25).moved(left, top)
        for step, picture in enumerate(islice(pictures, FRAMES_PER_BRIEF_FACE)):
            image, is_shown = Image.fromarray(picture), 0 <= step - BRIEF_START < frames
            if is_shown:
                image.paste(face, (left, top))
            yield np.asarray(image), (kind, frames, box) if is_shown else None


def try_brief_faces(data: Path, scratch: Path) -> None:
    truth = [shown for _, shown in with_brief_faces(data)]
    write_video(scratch / "brief.mp4", (picture for picture, _ in with_brief_faces(data)), VIDEO_HZ)
    redact_path(scratch / "brief.mp4", scratch / "masked.mp4", PrivacySettings(show=("text",)))
    hits: dict[str, list[bool]] = {}
    for mask, shown in zip(masks_in(scratch / "masked.mp4"), truth, strict=True):
        if shown:
            kind, frames, box = shown
            for group in kind, f"for {frames} frames":
                hits.setdefault(group, []).extend(covered(mask, [box]))
    print("| a brief face | frames in which it is masked |")
    for group in sorted(hits):
        print(f"| {group} | {share(hits[group])} |")


def passing_things() -> Iterator[tuple[str, Image.Image, Image.Image]]:
    """Drawn documents and plates of several sizes, each with its ink."""
    fonts = sorted(Path(matplotlib.get_data_path(), "fonts").rglob("DejaVuSans-Bold.ttf"))
    for index in range(PASSING_THINGS):
        kind = PASSING_KINDS[index % len(PASSING_KINDS)]
        thing, ink = getattr(Printer(fonts, Random(index)), kind)()
        letter_px = PASSING_LETTER_PX[index // len(PASSING_KINDS) % len(PASSING_LETTER_PX)]
        scale = min(letter_px / DRAWN_PX, 0.7 * VIDEO_SIZE[1] / max(thing.size))
        size = round(scale * thing.width), round(scale * thing.height)
        yield kind, thing.resize(size).filter(ImageFilter.GaussianBlur(0.5)), ink.resize(size)


def with_passing_text(data: Path) -> Iterator[tuple[np.ndarray, str, np.ndarray]]:
    """Each thing crosses a robot's view in half a second: pictures, its kind and its ink."""
    pictures = robot_pictures(data)
    for index, (kind, thing, ink) in enumerate(passing_things()):
        axis, is_backwards = index // 2 % 2, index % 3 == 0
        corner = np.subtract(VIDEO_SIZE, thing.size) // 2
        for step, picture in enumerate(islice(pictures, FRAMES_PER_PASSING_THING)):
            gone = 1 - step / PASSING_FRAMES if is_backwards else step / PASSING_FRAMES
            corner[axis] = gone * (VIDEO_SIZE[axis] + thing.size[axis]) - thing.size[axis]
            image, inked = Image.fromarray(picture), Image.new("L", VIDEO_SIZE)
            image.paste(thing, corner.tolist(), thing)
            inked.paste(ink, corner.tolist())
            yield np.asarray(image), kind, np.asarray(inked) > INK_LEVEL


def try_passing_text(data: Path, scratch: Path) -> None:
    pictures = (picture for picture, _, _ in with_passing_text(data))
    write_video(scratch / "passing.mp4", pictures, VIDEO_HZ)
    redact_path(scratch / "passing.mp4", scratch / "masked.mp4", PrivacySettings())
    hits: dict[str, list[bool]] = {}
    masks = masks_in(scratch / "masked.mp4")
    for mask, (_, kind, ink) in zip(masks, with_passing_text(data), strict=True):
        if ink.any():
            hits.setdefault(kind, []).append(mask[ink].mean() >= INK_COVERED)
    print("| crosses the view in half a second | frames in which it is masked |")
    for kind, each in hits.items():
        print(f"| {kind} | {share(each)} |")
