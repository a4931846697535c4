"""The registered formats, and the order in which they may claim files."""

from regrasp.engine.extensions import ExtensionPoint
from regrasp.ingest.bags.formats import BAG_FORMATS
from regrasp.ingest.containers.formats import CONTAINER_FORMATS
from regrasp.ingest.source import Format
from regrasp.ingest.tables.formats import TABLE_FORMATS

FORMATS = ExtensionPoint("formats", Format)

BUILT_IN = (
    # Containers first: their folders hold Parquet files and videos that are no logs of their own.
    # Then bags, and last the tables, which have the weakest signature.
    *CONTAINER_FORMATS,
    *BAG_FORMATS,
    *TABLE_FORMATS,
)


def formats_by_precedence() -> list[Format]:
    """A team's formats come before regrasp's own, so one may claim a `.csv` of its own dialect."""
    extensions = sorted(FORMATS.extensions().values(), key=lambda extension: not extension.code)
    return [extension.value for extension in extensions]
