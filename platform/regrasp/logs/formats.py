"""Every format, in the order in which they may claim files."""

from regrasp.logs.bags.formats import BAG_FORMATS
from regrasp.logs.containers.formats import CONTAINER_FORMATS
from regrasp.logs.source import Format
from regrasp.logs.tables.formats import TABLE_FORMATS

FORMATS: tuple[Format, ...] = (
    # Containers first: their folders hold Parquet files and videos that are no logs of their own.
    # Then bags, and last the tables, which have the weakest signature.
    *CONTAINER_FORMATS,
    *BAG_FORMATS,
    *TABLE_FORMATS,
)
