"""What de-identification masks, what it spares and what it costs, beside deface.

python -m benchmarks.deidentification DATA [PART ...]

DATA holds privacy/, failures/ and logs/. regrasp is judged by the files that it writes. The parts:

deface, standard, strict   photos of faces, text, screens and plates
robots                     what is masked of robot video without people
people                     faces missed in video, and the speed beside deface's
brief                      faces that show for a moment, also turned or blurred
passing                    documents and plates that cross the view in half a second
speed                      `regrasp redact` on minutes of video
"""

import argparse
import os
import tempfile
from functools import partial
from pathlib import Path

from benchmarks import masked_video
from benchmarks.masked_pictures import TRIALS, Deface, deface_mask, regrasp_mask, try_pictures

PARTS = ("deface", "standard", "strict", "robots", "people", "brief", "passing", "speed")


def run(part: str, options: argparse.Namespace, scratch: Path) -> None:
    data, trials = options.data, [trial for trial in TRIALS if trial.name in options.trials]
    if part == "robots":
        masked_video.try_robots(data, scratch)
    elif part == "people":
        masked_video.try_people(data, scratch, options.levels)
    elif part == "brief":
        masked_video.try_brief_faces(data, scratch)
    elif part == "passing":
        masked_video.try_passing_text(data, scratch)
    elif part == "speed":
        masked_video.try_speed(data, scratch, options.minutes)
    elif part == "deface":
        peer = Deface()
        try_pictures(
            data / "privacy", part, lambda rgb: deface_mask(rgb.shape, peer(rgb)[0]), trials
        )
    else:
        try_pictures(data / "privacy", part, partial(regrasp_mask, part), trials)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=PARTS)
    parser.add_argument("--trials", nargs="+", default=[trial.name for trial in TRIALS])
    parser.add_argument("--levels", nargs="+", default=list(masked_video.VIDEO_SETTINGS))
    parser.add_argument("--minutes", type=float, default=2)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no part {', '.join(sorted(unknown))}. There are: {', '.join(PARTS)}.")
    os.environ["OMP_NUM_THREADS"] = "1"
    for part in options.parts:
        with tempfile.TemporaryDirectory() as scratch:
            run(part, options, Path(scratch))


if __name__ == "__main__":
    main()
