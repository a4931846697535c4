"""Every format, in the order in which they may claim files."""

from regrasp.ingest.bags.formats import BAG_FORMATS
from regrasp.ingest.containers.formats import CONTAINER_FORMATS
from regrasp.ingest.source import Format
from regrasp.ingest.tables.formats import TABLE_FORMATS

FORMATS: tuple[Format, ...] = (
    # Containers first: their folders hold Parquet files and videos that are no logs of their own.
    # Then bags, and last the tables, which have the weakest signature.
    *CONTAINER_FORMATS,
    *BAG_FORMATS,
    *TABLE_FORMATS,
)
