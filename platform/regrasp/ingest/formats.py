"""The registered formats, and the order in which they may claim files."""

from regrasp.core.errors import UsageError, list_choices
from regrasp.engine.extensions import Extension, ExtensionPoint, plugin_of
from regrasp.ingest.bags.formats import BAG_FORMATS
from regrasp.ingest.containers.formats import CONTAINER_FORMATS
from regrasp.ingest.source import Format, LogSource
from regrasp.ingest.tables.formats import TABLE_FORMATS
from regrasp.ingest.validation import CheckedFormat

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
    return list(map(_checked, extensions))


def format_of(source: LogSource) -> Format:
    """The format that found a log, perhaps in an earlier run."""
    extensions = FORMATS.extensions()
    if source.format not in extensions:
        raise UsageError(
            f'{source.name}: is in the format "{source.format}", which is not installed. Install '
            "its package, or put its file into the home's plugins folder. Installed are: "
            f"{list_choices(source.format, extensions)}."
        )
    return _checked(extensions[source.format])


def _checked(extension: Extension[Format]) -> Format:
    if extension.code is None:
        return extension.value
    return CheckedFormat(extension.value, plugin_of(extension.code)).as_format()
