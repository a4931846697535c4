"""A release as plain Parquet: its signals by split, its episodes, labels and statistics."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import get_args

import pyarrow as pa
import pyarrow.parquet as pq

from regrasp.align.examples import Clock, read_examples, wide_rows
from regrasp.core.records import Split
from regrasp.releases.corrected import labels_on
from regrasp.releases.export.extension import ExportFormat
from regrasp.releases.statistics import statistics_of
from regrasp.storage.release import Release

BYTES_PER_FILE = 100 * 2**20


def write_parquet(release: Release, out: Path, clock: Clock) -> dict[str, str]:
    """Returns the pattern of each table's files."""
    tables = write_descriptions(release, out, clock)
    for split in get_args(Split):
        examples = read_examples(release, [split], clock)
        rows = (wide_rows(example.episode.episode_id, example.signals) for example in examples)
        for index, batch in enumerate(in_files(rows)):
            write_table(batch, out / "signals" / f"{split}-{index:05}.parquet")
            tables[split] = f"signals/{split}-*.parquet"
    return tables


def write_descriptions(release: Release, out: Path, clock: Clock) -> dict[str, str]:
    training = (example.signals.last for example in read_examples(release, ["train"], clock))
    tables = {
        "episodes": release.part("episodes"),
        "labels": labels_on(release, clock),
        "statistics": statistics_of(release.manifest.channels, training),
    }
    for name, table in tables.items():
        write_table(table, out / f"{name}.parquet")
    return {name: f"{name}.parquet" for name in tables}


def in_files(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Whole tables, gathered into about a file's worth each."""
    gathered, size = [], 0
    for table in tables:
        gathered.append(table)
        size += table.nbytes
        if size >= BYTES_PER_FILE:
            yield pa.concat_tables(gathered)
            gathered, size = [], 0
    if gathered:
        yield pa.concat_tables(gathered)


def write_table(table: pa.Table, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path, compression="zstd")


FORMAT = ExportFormat("parquet", write_parquet)
