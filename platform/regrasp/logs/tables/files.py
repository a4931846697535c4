"""Which kind of table a file holds, and its cells."""

from pathlib import Path

from regrasp.logs.tables.delimited import read_delimited
from regrasp.logs.tables.parquet import read_parquet
from regrasp.logs.tables.sheet import HeaderTest, Sheet
from regrasp.logs.tables.workbook import read_workbook

SUFFIXES = {".csv": "csv", ".tsv": "csv", ".xlsx": "xlsx", ".xlsm": "xlsx", ".parquet": "parquet"}
LABELS_STEM = "labels"

PARQUET_MAGIC = b"PAR1"
ZIP_MAGIC = b"PK\x03\x04"
WORKBOOK_MEMBER = b"xl/"
HEAD_BYTES = 4096


def table_format(path: Path) -> str | None:
    """The format that a file's first bytes show, or failing that its suffix."""
    try:
        with path.open("rb") as file:
            head = file.read(HEAD_BYTES)
    except OSError:
        head = b""
    if head.startswith(PARQUET_MAGIC):
        return "parquet"
    if head.startswith(ZIP_MAGIC) and WORKBOOK_MEMBER in head:
        return "xlsx"
    return SUFFIXES.get(path.suffix.lower())


def is_labels_file(path: Path) -> bool:
    """Whether a file is `labels.csv`, in any letter case and any format of table."""
    return path.stem.lower() == LABELS_STEM and path.suffix.lower() in SUFFIXES


def read_sheet(
    path: Path, is_header: HeaderTest, encoding: str = "utf-8", sheet_name: str | None = None
) -> Sheet:
    """The table in a file, below the header that `is_header` knows. Errors do not name the file."""
    match table_format(path):
        case "parquet":
            return read_parquet(path)
        case "xlsx":
            return read_workbook(path, is_header, sheet_name)
        case _:
            return read_delimited(path, is_header, encoding)
