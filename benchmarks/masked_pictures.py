"""Faces, text, screens and plates in photos, for `benchmarks.deidentification`."""

import json
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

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
HELD_OUT = slice(2, None, 3)
"""Every third picture or clip was kept out of sight while thresholds were chosen."""
MAGENTA = (255, 0, 255)
DEFACE_SCORE, DEFACE_MASK_SCALE = 0.2, 1.3
BLUR_PX = 9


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


def try_pictures(
    data: Path, tool: str, find_mask: Callable[[np.ndarray], np.ndarray], trials: Iterable[Trial]
) -> None:
    print(f"| {tool} | masked | held-out part | other pixels; held-out part | CPU s a picture |")
    find_mask(np.zeros((1, 1, 3), np.uint8))
    for trial in trials:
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
        held_out = hits[HELD_OUT]
        shares = [share([hit for each in part for hit in each]) for part in (hits, held_out)]
        cells = [
            *shares,
            f"{np.mean(others):.1%}; {np.mean(others[HELD_OUT]):.1%}",
            f"{(cpu_s() - started) / len(hits):.2f}",
        ]
        print(f"| {trial.name} |", " | ".join(cells), "|", flush=True)
