"""Write made-up logs of the press, with a profile: `python -m regrasp_press.samples FOLDER`."""

import json
from argparse import ArgumentParser
from pathlib import Path

import numpy as np

FIRST_DAY_MS, DAY_MS, MINUTE_MS, PERIOD_MS = 1_767_261_600_000, 86_400_000, 60_000, 20
DAYS = 6
CONTACT_MM, SEATED_MM = 10, 30
ALARM_AT_KN = 1.0
FAULTS = {"tilted": ("E41", 0.8), "cracked": ("E42", -0.8)}
"""Each with its alarm, and the kN by which the force strays for each further mm."""
KINDS = (
    *(["good"] * DAYS + ["tilted"] * DAYS + ["good"] * DAYS + ["cracked"] * DAYS),
    *("loose", "overloaded", "interrupted"),
)
PROFILE = """\
[model]
model = "Envelope"

[steps.strokes]
min_peak_kn = 5.0
"""


def write_stroke(path: Path, kind: str = "good", number: int = 0) -> Path:
    """One log, of one of the `KINDS`. Its number decides its day and its noise."""
    random = np.random.default_rng(number)
    time_ms = np.arange(0, 9000 if kind == "interrupted" else 4000, PERIOD_MS)
    position_mm = np.linspace(0, SEATED_MM, len(time_ms))
    seated_kn = {"loose": 4.5, "overloaded": 24}.get(kind, random.normal(6, 0.1))
    force_kn = np.interp(position_mm, [CONTACT_MM, SEATED_MM], [0, seated_kn])
    alarm, kn_per_mm = FAULTS.get(kind, ("", 0))
    stray_kn = kn_per_mm * np.clip(position_mm - random.uniform(20, 25), 0, 4)

    time_ms += FIRST_DAY_MS + number % DAYS * DAY_MS + number * MINUTE_MS
    position_mm += random.normal(0, 0.01, len(time_ms))
    force_kn += stray_kn + random.normal(0, 0.03, len(time_ms))
    messages = [
        {"t_ms": int(t_ms), "position_mm": round(mm, 3), "force_kn": round(kn, 3)}
        for t_ms, mm, kn in zip(time_ms, position_mm, force_kn, strict=True)
    ]
    if alarm:
        row = int(np.argmax(abs(stray_kn) > ALARM_AT_KN))
        messages.insert(row + 1, {"t_ms": int(time_ms[row]), "alarm": alarm})
    path.write_text("".join(f"{json.dumps(message)}\n" for message in messages))
    return path


def write_samples(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for number, kind in enumerate(KINDS):
        write_stroke(folder / f"stroke-{number:02}.jsonl", kind, number)
    (folder / "regrasp.toml").write_text(PROFILE)
    return folder


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    print(f"Wrote {len(KINDS)} logs to {write_samples(parser.parse_args().folder)}.")
