"""Put releases of different rates on one grid, by holding their stored samples anew.

So each step has what had arrived by then, with its extremes, as a run at that rate would give. The
new files lie beside those of their logs, where `erase`, `gc` and the Delta tables reach them.
"""

from collections.abc import Sequence
from dataclasses import asdict

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import ValidationError

from regrasp.align.grid import hold_signals
from regrasp.core.errors import ProfileError, UsageError
from regrasp.core.progress import track
from regrasp.ingest.fit import Grid, with_rate
from regrasp.profile.align import AlignSettings
from regrasp.storage.files import DataFile, LogWriter
from regrasp.storage.manifest import PARTS
from regrasp.storage.release import Release
from regrasp.storage.signals import write_signals
from regrasp.storage.tables import SIGNALS


def rate_of(release: Release) -> float:
    return release.profile.align.rate_hz or 1.0


def common_rate(sources: Sequence[Release], wanted_hz: float | None) -> float:
    """The fastest, unless one is wanted: then no source has fewer steps than it had."""
    try:
        return AlignSettings(rate_hz=wanted_hz).rate_hz or max(map(rate_of, sources))
    except ValidationError as invalid:
        cause = invalid.errors()[0]["msg"].removeprefix("Input ")
        raise UsageError(f"--rate-hz {wanted_hz:g} {cause}.") from None


def on_one_grid(sources: Sequence[Release], files: pa.Table, rate_hz: float) -> pa.Table:
    """A merge's files, with new signals for each log whose first source has another rate."""
    if all(rate_of(source) == rate_hz for source in sources):
        return files
    owners = dict(zip(files["log_id"].to_pylist(), files["owner"].to_pylist(), strict=True))
    first = {log_id: source for source in reversed(sources) for log_id in source.files}
    others = [log_id for log_id in owners if rate_of(first[log_id]) != rate_hz]
    rows = [
        asdict(file) | {"log_id": log_id, "owner": owners[log_id]}
        for log_id in track(others, f"Holding logs at {rate_hz:g} Hz", len(others))
        for file in _held_anew(first[log_id], log_id, owners[log_id], rate_hz)
    ]
    is_of_others = pc.field("log_id").isin(pa.array(others, pa.string()))
    kept = files.filter(~(is_of_others & (pc.field("table") == SIGNALS.name)))
    return pa.concat_tables([kept, pa.Table.from_pylist(rows, PARTS["files"])]).sort_by("log_id")


def _held_anew(source: Release, log_id: str, owner: str, rate_hz: float) -> tuple[DataFile, ...]:
    profile = with_rate(source.profile_of(log_id), Grid(rate_hz))
    try:
        signals = hold_signals(source.log(log_id), profile)
    except ProfileError as error:
        cause = str(error).partition(" Lower")[0]
        raise UsageError(f"{source.pin}: {cause} Give a lower --rate-hz.") from None
    writer = LogWriter(source.folder.home.folder(owner).lake, log_id)
    try:
        write_signals(writer, signals)
        return writer.finish()
    except BaseException:
        writer.discard()
        raise
