"""The cells of coverage as a table: cause and severity down, object and condition across."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from regrasp.check.coverage import CoverageCell

MOST_ROWS, MOST_COLUMNS = 60, 30

Heading = tuple[str, str]
"""Two label values. One that is not stated is empty."""


@dataclass(frozen=True)
class CoverageMap:
    """The episodes at each row and column. Of too many rows or columns, the fullest are kept."""

    rows: list[Heading]
    columns: list[Heading]
    episodes: Mapping[tuple[Heading, Heading], int]
    is_whole: bool


def map_coverage(cells: Sequence[CoverageCell]) -> CoverageMap:
    episodes: dict[tuple[Heading, Heading], int] = {}
    rows: Counter[Heading] = Counter()
    columns: Counter[Heading] = Counter()
    for cell in cells:
        row, column = (cell.cause, cell.severity or ""), (cell.object or "", cell.condition or "")
        episodes[row, column] = cell.episodes
        rows[row] += cell.episodes
        columns[column] += cell.episodes
    return CoverageMap(
        sorted(row for row, _ in rows.most_common(MOST_ROWS)),
        sorted(column for column, _ in columns.most_common(MOST_COLUMNS)),
        episodes,
        len(rows) <= MOST_ROWS and len(columns) <= MOST_COLUMNS,
    )
