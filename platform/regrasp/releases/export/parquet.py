"""A release as plain Parquet: its signals by split, its episodes, labels and statistics."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import get_args

import pyarrow as pa
import pyarrow.parquet as pq

from regrasp.align.examples import Clock, read_examples, wide_rows
from regrasp.core.records import Split
from regrasp.core.signals import select
from regrasp.releases.channel_order import in_robot_order
from regrasp.releases.corrected import labels_on
from regrasp.releases.export.extension import ExportFormat
from regrasp.releases.statistics import statistics_of
from regrasp.storage.release import Release

BYTES_PER_FILE = 100 * 2**20
USAGE = """```python
from glob import glob

import pandas as pd

train = pd.concat(map(pd.read_parquet, sorted(glob("signals/train-*.parquet"))))
labels = pd.read_parquet("labels.parquet")  # Joins on episode_id, and has spans in time_ns.
```"""


def write_parquet(release: Release, out: Path, clock: Clock) -> dict[str, str]:
    """Returns the pattern of each table's files."""
    channels = [channel.name for channel in in_robot_order(release)]
    tables = write_descriptions(release, out, clock, channels)
    for split in get_args(Split):
        examples = read_examples(release, [split], clock)
        rows = (
            wide_rows(example.episode.episode_id, select(example.signals, channels))
            for example in examples
        )
        for index, batch in enumerate(_in_files(rows)):
            write_table(batch, out / "signals" / f"{split}-{index:05}.parquet")
            tables[split] = f"signals/{split}-*.parquet"
    return tables


def write_descriptions(
    release: Release, out: Path, clock: Clock, channels: Sequence[str] = ()
) -> dict[str, str]:
    """The episodes, the labels, and the statistics of the channels in the order given, if any."""
    channels = channels or release.manifest.channels
    examples = read_examples(release, ["train"], clock)
    training = (select(example.signals, channels).last for example in examples)
    tables = {
        "episodes": release.part("episodes"),
        "labels": labels_on(release, clock),
        "statistics": statistics_of(channels, training),
    }
    for name, table in tables.items():
        write_table(table, out / f"{name}.parquet")
    return {name: f"{name}.parquet" for name in tables}


def _in_files(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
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


FORMAT = ExportFormat("parquet", write_parquet, usage=USAGE)
