"""Which text is masked and which is spared, and what a look for it costs.

python -m benchmarks.text_masking DATA [FONTS ...]

DATA holds privacy/, failures/ and logs/. FONTS are more folders of fonts, best with some that
imitate handwriting. The default is set beside `text = "all"`, and its cost beside the detector's.
"""

import json
import os
import sys
import time
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import matplotlib
import numpy as np
from PIL import Image

from benchmarks.text_scenes import HARMLESS, PERSONAL, SCENE_SIZE, draw_scene
from regrasp.deidentify.networks import run_network
from regrasp.deidentify.paint import mask_of
from regrasp.deidentify.pictures import PixelBox, as_batch, as_rgb8, zoomed
from regrasp.deidentify.text import TextFinder
from regrasp.deidentify.weights import TEXT
from regrasp.profile.privacy import PrivacySettings

SETTINGS = (PrivacySettings(), PrivacySettings(text="all"))
HELD_OUT_SCENES = range(96, 132)
"""The rules were chosen on the scenes before these."""
INK_COVERED, INK_SPARED, BOX_COVERED = 0.9, 0.1, 0.8
ROBOT_CLIPS = ("failures/rollout-clips", "failures/gelsight-slip", "logs/lerobot")
ROBOT_FRAME = 10
"""Of each clip, counted from its start."""


def masks(picture: np.ndarray) -> list[np.ndarray]:
    """What each of the settings masks."""
    picture, whole = as_rgb8(picture), PixelBox.of_picture(picture.shape)
    found = (TextFinder(settings).find(picture, [whole]) for settings in SETTINGS)
    return [mask_of(picture.shape, [seen.box for seen in each]) for each in found]


def robot_frames(folder: Path) -> Iterator[np.ndarray]:
    for clip in sorted(folder.rglob("*.mp4")):
        with av.open(clip) as container:
            *_, frame = islice(container.decode(video=0), ROBOT_FRAME)
            yield frame.to_ndarray(format="rgb24")


def report(name: str, cells: Sequence[str]) -> None:
    print(f"| {name} |", " | ".join(cells), "|", flush=True)


def counts(hits: Sequence[Sequence[bool]]) -> list[str]:
    return [f"{sum(column)} of {len(column)}" for column in zip(*hits, strict=True)]


def try_drawn(photos: Sequence[Path], fonts: Sequence[Path]) -> None:
    for kind in PERSONAL + HARMLESS:
        scenes = (draw_scene(kind, number, photos, fonts) for number in HELD_OUT_SCENES)
        shares = np.array([[mask[s.ink].mean() for mask in masks(s.picture)] for s in scenes])
        if kind in PERSONAL:
            report(f"{kind}, masked", counts(shares >= INK_COVERED))
        else:
            report(f"{kind}, spared", counts(shares < INK_SPARED))


def try_labelled(folder: Path, zoom: float = 1) -> None:
    hits = []
    for name, things in json.loads((folder / "boxes.json").read_text()).items():
        found = masks(zoomed(np.asarray(Image.open(folder / name).convert("RGB")), zoom))
        for box in (PixelBox(*thing["box"]).scaled(zoom, zoom) for thing in things):
            hits.append([mask[box.slices].mean() >= BOX_COVERED for mask in found])
    report(f"public {folder.name} at {zoom:.0%}, masked", counts(hits))


def try_speed(pictures: Sequence[np.ndarray]) -> None:
    whole, spent_s = [PixelBox(0, 0, *SCENE_SIZE)], np.zeros(len(SETTINGS) + 1)
    finders = [TextFinder(settings) for settings in SETTINGS]
    for picture in pictures:
        marks = [time.process_time()]
        for finder in finders:
            finder.find(picture, whole)
            marks.append(time.process_time())
        run_network(TEXT.path(), as_batch(picture) / 127.5 - 1)
        spent_s += np.diff([*marks, time.process_time()])
    *looks_ms, bare_ms = 1000 * spent_s / len(pictures)
    report("CPU a look", [f"{ms:.0f} ms, {ms / bare_ms:.2f}x the detector" for ms in looks_ms])


def main(folder: str, *font_folders: str) -> None:
    os.environ["OMP_NUM_THREADS"] = "1"
    data, own_fonts = Path(folder), Path(matplotlib.get_data_path(), "fonts")
    fonts = [font for font in sorted(own_fonts.rglob("DejaVu*.ttf")) if "Display" not in font.name]
    fonts += [font for more in font_folders for font in sorted(Path(more).rglob("*.[ot]tf"))]
    print('| | default | `text = "all"` |')
    for name, zoom in ("plates", 1), ("plates", 0.5), ("plates", 0.3), ("text", 1):
        try_labelled(data / "privacy" / name, zoom)
    for clips in ROBOT_CLIPS:
        shares = [[mask.mean() for mask in masks(frame)] for frame in robot_frames(data / clips)]
        report(f"{clips}, pixels masked", [f"{share:.2%}" for share in np.mean(shares, axis=0)])
    frames = [frame for frame in robot_frames(data / ROBOT_CLIPS[0]) if len(frame) == SCENE_SIZE[1]]
    try_speed(frames)
    with TemporaryDirectory() as photos:
        for number, frame in enumerate(frames):
            Image.fromarray(frame).save(Path(photos, f"{number}.bmp"))
        try_drawn(sorted(Path(photos).iterdir()), fonts)


if __name__ == "__main__":
    main(*sys.argv[1:])
