"""How often a copy of a real log is known as one, and how often another log is taken for a copy.

python -m benchmarks.copies FOLDER [FOLDER ...]
"""

import sys
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from regrasp.core.errors import UnreadableLogError
from regrasp.core.records import Log
from regrasp.ingest.copies.signature import find_twins, signature_of
from regrasp.ingest.reader import find_logs, read


def middle(share: float, log: Log) -> Log:
    start_ns, end_ns = log.span_ns
    middle_ns, reach_ns = (start_ns + end_ns) // 2, (end_ns - start_ns) * share / 2
    streams = {
        name: table.filter(abs(log.times(name) - middle_ns) <= reach_ns)
        for name, table in log.streams.items()
    }
    return replace(log, streams=streams)


def as_float32(log: Log) -> Log:
    def narrowed(table: pa.Table) -> pa.Table:
        fields = (x.with_type(pa.float32()) if x.type == pa.float64() else x for x in table.schema)
        return table.cast(pa.schema(fields))

    return replace(log, streams={name: narrowed(table) for name, table in log.streams.items()})


def rounded(decimals: int, log: Log) -> Log:
    def shortened(table: pa.Table) -> pa.Table:
        columns = (pc.round(x, decimals) if x.type == pa.float64() else x for x in table.columns)
        return pa.table(list(columns), table.column_names)

    return replace(log, streams={name: shortened(table) for name, table in log.streams.items()})


COPIES: dict[str, Callable[[Log], Log]] = {
    "float32": as_float32,
    "three decimals": partial(rounded, 3),
    "two decimals": partial(rounded, 2),
    "a half": partial(middle, 0.5),
    "a fifth": partial(middle, 0.2),
    "a twentieth": partial(middle, 0.05),
}


def main() -> None:
    signatures, known, reading_s, signing_s = {}, Counter[str](), 0.0, 0.0
    for source in (each for folder in sys.argv[1:] for each in find_logs(folder)):
        started = time.process_time()
        try:
            log = read(source)
        except UnreadableLogError as error:
            print(f"Not counted: {error}", file=sys.stderr)
            continue
        was_read = time.process_time()
        signature = signatures[str(source.files[0])] = signature_of(log)
        reading_s += was_read - started
        signing_s += time.process_time() - was_read
        known.update(
            {x: signature_of(copy(log)).is_twin_of(signature) for x, copy in COPIES.items()}
        )
    print(f"{len(signatures)} files, of which {len(find_twins(signatures))} are taken for copies")
    print("Copies known:", ", ".join(f"{name} {count}" for name, count in known.items()))
    print(f"Signatures cost {signing_s / reading_s:.2f} times as much as reading")


if __name__ == "__main__":
    main()
