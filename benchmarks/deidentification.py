"""What de-identification masks, what it spares and what it costs, beside deface.

python -m benchmarks.deidentification FOLDER [PART ...]

FOLDER holds faces/, text/, screens/ and plates/, each with a boxes.json, and clips/. A PART is
`standard`, `strict` or `deface` for pictures, or `video`. regrasp is judged by the files it writes.
"""

import json
import math
import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import av
import numpy as np
import onnx
import onnxruntime
from deface import centerface, deface
from PIL import Image
from scipy import ndimage

from regrasp.deidentify.files import redact_path
from regrasp.deidentify.paint import mask_of
from regrasp.deidentify.pictures import PixelBox
from regrasp.profile.privacy import PrivacySettings

COVERED = 0.8
SMALLEST_FACE_PX = 20
HELD_OUT_EVERY = 3
"""Every third picture was kept out of sight while thresholds were chosen."""
MAGENTA, MAGENTA_TOLERANCE = (255, 0, 255), 60
DEFACE_SCORE, DEFACE_MASK_SCALE = 0.2, 1.3
SURE_SCORE = 0.5
BLUR_PX = 9
VIDEO_SIZE, VIDEO_HZ = (640, 480), 30
PANNED_SIZE, PANNED_PHOTOS, FRAMES_PER_PHOTO = (800, 600), 8, 30
VIDEO_SETTINGS = {
    "faces only": PrivacySettings(show=("text",)),
    "standard": PrivacySettings(),
    "strict": PrivacySettings(level="strict"),
}


@dataclass(frozen=True)
class Trial:
    """A folder of pictures, and what is done to each first."""

    folder: str
    name: str
    degrees: int = 0
    spoil: Callable[[np.ndarray], np.ndarray] = np.asarray


TRIALS = [
    Trial("faces", "faces"),
    *(Trial("faces", f"faces turned {degrees}", degrees) for degrees in (90, 180, 45)),
    Trial("faces", "faces blurred", spoil=partial(ndimage.uniform_filter1d, size=BLUR_PX, axis=1)),
    Trial(
        "faces",
        "faces grey",
        spoil=lambda rgb: rgb.mean(2).astype(np.uint8)[..., None].repeat(3, 2),
    ),
    *(Trial(folder, folder) for folder in ("text", "screens", "plates")),
]


class Deface:
    """deface's detector with its default settings, on one thread. It remembers what it finds."""

    def __init__(self) -> None:
        self._network = centerface.CenterFace(None, None, "onnxrt", "CPUExecutionProvider")
        model = self._network.dynamicize_shapes(onnx.load(centerface.default_onnx_path))
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._network.sess = onnxruntime.InferenceSession(model.SerializeToString(), options)
        self.found: list[np.ndarray] = []

    def __call__(self, picture: np.ndarray, threshold: float = DEFACE_SCORE) -> tuple:
        faces, landmarks = self._network(picture, threshold)
        self.found.append(faces)
        return faces, landmarks

    def redact_video(self, source: Path, target: Path) -> None:
        deface.video_detect(
            *(str(source), str(target), self, DEFACE_SCORE),
            **dict.fromkeys(["enable_preview", "cam", "nested", "ellipse", "draw_scores"], False),
            replacewith="solid",
            mask_scale=DEFACE_MASK_SCALE,
            ffmpeg_config={"codec": "libx264"},
        )


def deface_mask(shape: tuple[int, ...], faces: np.ndarray) -> np.ndarray:
    return mask_of(
        shape, [PixelBox(*deface.scale_bb(*face[:4], DEFACE_MASK_SCALE)) for face in faces]
    )


def regrasp_mask(level: str, picture: np.ndarray) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "in.bmp"), Path(folder, "out.bmp")
        Image.fromarray(picture).save(source)
        redact_path(source, target, PrivacySettings(level=level))
        return (np.asarray(Image.open(target)) == MAGENTA).all(axis=2)


def cpu_s() -> float:
    """Of this process and its children, as deface leaves coding to ffmpeg."""
    return sum(os.times()[:4])


def labelled(folder: Path) -> Iterator[tuple[Image.Image, list[PixelBox]]]:
    for name, things in sorted(json.loads((folder / "boxes.json").read_text()).items()):
        boxes = [PixelBox(*thing["box"]) for thing in things if thing["kind"] != "person"]
        yield Image.open(folder / name).convert("RGB"), boxes


def is_large(box: PixelBox) -> bool:
    return max(box.width, box.height) >= SMALLEST_FACE_PX


def covered(mask: np.ndarray, boxes: Iterable[PixelBox]) -> list[bool]:
    return [mask[box.slices].mean() >= COVERED for box in boxes]


def turned_back(mask: np.ndarray, degrees: int, size: tuple[int, int]) -> np.ndarray:
    whole = Image.fromarray(mask).rotate(-degrees, expand=True)
    left, top = (whole.width - size[0]) // 2, (whole.height - size[1]) // 2
    return np.asarray(whole.crop((left, top, left + size[0], top + size[1])))


def share(hits: list[bool]) -> str:
    return f"{np.mean(hits):.1%} ({sum(hits)}/{len(hits)})"


def try_pictures(data: Path, tool: str, find_mask: Callable[[np.ndarray], np.ndarray]) -> None:
    print(f"| {tool} | masked | held-out part | other pixels | CPU s a picture |")
    find_mask(np.zeros((*VIDEO_SIZE, 3), np.uint8))
    for trial in TRIALS:
        hits, others, started = [], [], cpu_s()
        for image, boxes in labelled(data / trial.folder):
            turned = image.rotate(trial.degrees, Image.Resampling.BILINEAR, expand=True)
            mask = turned_back(
                find_mask(trial.spoil(np.asarray(turned))), trial.degrees, image.size
            )
            hits.append(
                covered(mask, filter(is_large, boxes) if trial.folder == "faces" else boxes)
            )
            others.append(mask[~mask_of(mask.shape, boxes)].mean())
        held_out = hits[HELD_OUT_EVERY - 1 :: HELD_OUT_EVERY]
        shares = [share([hit for each in part for hit in each]) for part in (hits, held_out)]
        cells = [*shares, f"{np.mean(others):.1%}", f"{(cpu_s() - started) / len(hits):.2f}"]
        print(f"| {trial.name} |", " | ".join(cells), "|", flush=True)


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
    photos = list(labelled(folder))[HELD_OUT_EVERY - 1 :: HELD_OUT_EVERY]
    radii = np.subtract(PANNED_SIZE, VIDEO_SIZE) / 2
    for image, boxes in photos[:PANNED_PHOTOS]:
        scene = image.resize(PANNED_SIZE)
        boxes = [box.scaled(*np.divide(PANNED_SIZE, image.size)) for box in boxes]
        for angle in np.linspace(0, math.pi, FRAMES_PER_PHOTO):
            x, y = (radii * (1 + np.array([math.cos(angle), math.sin(angle)]))).round()
            view = PixelBox(0, 0, *VIDEO_SIZE).moved(x, y)
            inside = [box.moved(-x, -y) for box in boxes if box.within(view) == box]
            yield np.asarray(scene.crop(view)), list(filter(is_large, inside))


def try_video(source: Path, faces: list[list[PixelBox]] | None, peer: Deface) -> None:
    """Where no faces are given, they are those that deface is sure of: it can then miss none."""
    target = source.with_stem("masked")
    peer.found.clear()
    started = cpu_s()
    peer.redact_video(source, target)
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
    for name, settings in VIDEO_SETTINGS.items():
        regrasp_mask(settings.level, np.zeros((1, 1, 3), np.uint8))
        started = cpu_s()
        redact_path(source, target, settings)
        spent_s = cpu_s() - started
        errors = (np.abs(each - np.int16(MAGENTA)).max(axis=2) for each in read_video(target))
        report(name, (error < MAGENTA_TOLERANCE for error in errors), spent_s)


def try_videos(data: Path) -> None:
    peer = Deface()
    print("| clip | tool | frames per CPU s | faces missed | pixels masked |")
    with tempfile.TemporaryDirectory() as folder:
        for clip in sorted((data / "clips").iterdir()):
            with av.open(clip) as container:
                rate_hz = round(container.streams.video[0].guessed_rate)
            source = Path(folder, f"{clip.stem}.mp4")
            write_video(source, read_video(clip), rate_hz)
            try_video(source, None, peer)
        pictures, faces = zip(*panned(data / "faces"), strict=True)
        write_video(Path(folder, "panned.mp4"), pictures, VIDEO_HZ)
        try_video(Path(folder, "panned.mp4"), list(faces), peer)


def main(folder: str, *parts: str) -> None:
    os.environ["OMP_NUM_THREADS"] = "1"
    for part in parts or ("deface", "standard", "strict", "video"):
        if part == "video":
            try_videos(Path(folder))
        elif part == "deface":
            peer = Deface()
            try_pictures(
                Path(folder), part, lambda rgb, peer=peer: deface_mask(rgb.shape, peer(rgb)[0])
            )
        else:
            try_pictures(Path(folder), part, partial(regrasp_mask, part))


if __name__ == "__main__":
    main(*sys.argv[1:])
