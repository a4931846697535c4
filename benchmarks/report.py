"""Times the verdict and the run report with 10,000 flagged episodes, against the same with 100.

python -m benchmarks.report [--episodes N] [--keep FILE]

A few simulated logs, each with a planted fault, stand in under many names. Footage is read from a
lake for every episode that gets some. Opening and searching the page are timed inside Chromium.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from itertools import cycle
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks import faults
from benchmarks.chromium import evaluate
from benchmarks.planted_faults import NO_PROFILE, TABLES, Case, Corpus
from regrasp.check.dataset import CheckedDataset, Located
from regrasp.check.verdict import judge
from regrasp.core import schemas
from regrasp.core.records import Finding
from regrasp.core.roles import Role
from regrasp.deidentify.large_masks import large_masks
from regrasp.deidentify.lineage import Applied
from regrasp.deidentify.pictures import PixelBox
from regrasp.deidentify.shares import MaskedShares, ShareMeter
from regrasp.ingest.reader import read_frames
from regrasp.report.frames import StoredFrames
from regrasp.report.masking import Masking, describe_masking
from regrasp.report.run import RunReport, render_run
from regrasp.report.timeline import read_footage
from regrasp.storage.files import DataFile, LogWriter
from regrasp.storage.media import encode
from regrasp.storage.rows import as_records
from regrasp.storage.samples import write_log
from regrasp_sim.simulate import simulate

SMALL_RUN = 100
CAMERA = "/camera/image_raw"
PLANTERS = (faults.silence, faults.stuck_sensor, faults.narrow_range, faults.lost_frames) * 2
TIMING = """
const opened = (document.body.offsetHeight, performance.now());
part("search").value = "frozen";
search();
const searched = (document.body.offsetHeight, performance.now());
return { open_ms: opened, search_ms: searched - opened, nodes: document.all.length };
"""

Stored = tuple[Case, tuple[DataFile, ...]]


@contextmanager
def timed(what: str) -> Iterator[None]:
    started = time.process_time()
    yield
    print(f"  {what}: {time.process_time() - started:.2f} CPU s")


def store_originals(folder: Path) -> Iterator[Stored]:
    simulate("pick", folder / "pick", len(PLANTERS), seed=0)
    random = np.random.default_rng(0)
    for recording, planter in zip(Corpus(folder / "pick").recordings, PLANTERS, strict=True):
        with suppress(faults.NoPlaceError):
            case = Case(planter(random, recording).log, recording.labels)
            writer = LogWriter(folder / "lake", case.log.name)
            write_log(writer, case.log)
            frames = read_frames(recording.source, CAMERA, NO_PROFILE.logs)
            for rows in encode(CAMERA, Role.RGB, frames):
                writer.write("media", rows)
            yield case, writer.finish()


def renamed(case: Case, name: str) -> schemas.Curated:
    """The case's rows under another name, without the sketch that would give the copy away."""
    findings = pa.Table.from_pylist(
        [vars(each) for each in case.checked.findings], schemas.FINDINGS
    )
    curated = replace(case.curated, findings=findings)
    tables = {key: getattr(curated, key) for key in TABLES}
    texts = {"log_id": name, "episode_id": name, "log": name, "sketch": ""}
    for key, table in tables.items():
        columns = [
            pa.repeat(texts[column], len(table)) if column in texts else table[column]
            for column in table.column_names
        ]
        tables[key] = pa.table(columns, schema=table.schema)
    return schemas.Curated(**tables)


def masked_everywhere(
    dataset: CheckedDataset, logs: dict[str, Stored], lake: Path
) -> tuple[Masking, list[Located]]:
    """As if a fifth of the camera were masked in every log, so that each has that finding too."""

    @cache
    def shares_at(times_ns: tuple[int, ...]) -> MaskedShares:
        meter = ShareMeter(CAMERA)
        for index, time_ns in enumerate(times_ns):
            meter.add(time_ns, (100, 100), {"text": [PixelBox(0, 0, 100, 15 + index % 10)]})
        return meter.result()

    shares = {name: [shares_at(tuple(case.log.times(CAMERA)))] for name, (case, _) in logs.items()}
    applied = dict.fromkeys(logs, (Applied(CAMERA, Role.RGB, "masked", 0, 0, ""),))
    warnings = [(name, large_masks(own, NO_PROFILE.privacy)) for name, [own] in shares.items()]
    masking = describe_masking(
        dataset, warnings, applied, shares, lambda name: StoredFrames(lake, logs[name][1])
    )
    return masking, warnings


def measure(originals: list[Stored], lake: Path, episodes: int, page: Path) -> dict[str, float]:
    print(f"{episodes:,} episodes")
    logs = dict(zip((f"pick-{index:05}.mcap" for index in range(episodes)), cycle(originals)))
    parts = [renamed(case, name) for name, (case, _) in logs.items()]
    curated = schemas.Curated(
        *(pa.concat_tables(getattr(part, key) for part in parts).combine_chunks() for key in TABLES)
    )
    del parts
    with timed("verdict and Data Docs"):
        verdict = judge(curated, NO_PROFILE, page.parent / "data-docs")
    located = zip(
        verdict.findings["log_id"].to_pylist(), as_records(verdict.findings, Finding), strict=True
    )
    dataset = CheckedDataset(curated, NO_PROFILE)
    with timed("masking"):
        masking, warnings = masked_everywhere(dataset, logs, lake)
    run = RunReport(
        "pick",
        dataset,
        [*located, *warnings],
        verdict.quarantined,
        verdict.suites,
        verdict.coverage,
        verdict.corrections,
        masking=masking,
    )
    footage = {}
    with timed("footage, which later runs reuse"):
        for episode in run.worth_footage():
            shown = [(episode, run.findings_of_episode[episode.episode_id])]
            [footage[episode.episode_id]] = read_footage(
                lake, logs[episode.log_id][1], NO_PROFILE, shown
            )
    with timed("page"):
        page.write_text(render_run(run, footage), "utf-8")
    figures = evaluate(page, TIMING) | {"megabytes": page.stat().st_size / 1e6}
    print("  " + ", ".join(f"{name} {value:,.1f}" for name, value in figures.items()))
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--episodes", type=int, default=10_000)
    parser.add_argument("--keep", type=Path, help="where to leave the large report")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        originals = list(store_originals(folder))
        small = measure(originals, folder / "lake", SMALL_RUN, folder / "small.html")
        page = arguments.keep or folder / "large.html"
        large = measure(originals, folder / "lake", arguments.episodes, page)
    print(
        "Large over small: " + ", ".join(f"{key} {large[key] / small[key]:.1f}x" for key in small)
    )


if __name__ == "__main__":
    main()
