"""Answer one SELECT with a DuckDB in memory, which reads the queried tables and no other file."""

import re
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from tempfile import TemporaryDirectory

import duckdb
import pyarrow as pa

from regrasp.core.errors import RegraspError, UsageError
from regrasp.releases.query.sources import Queried
from regrasp.releases.query.stored import StoredTables
from regrasp.releases.query.views import Views, view_names
from regrasp.storage.outages import watching_the_store

OFFLINE = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_persistent_secrets": False,
    "python_enable_replacements": False,
}
QUESTIONS = (duckdb.StatementType.SELECT, duckdb.StatementType.MULTI)
"""Whatever holds a PIVOT is of the second kind."""
WRITING = re.compile(rb"(copy|create|export|insert)\b", re.IGNORECASE)
LONGEST_QUERY = 1_000_000
"""Characters."""


def ask(
    queried: Queried, sql: str, most_rows: int | None = None, *, is_stored: bool = False
) -> pa.Table:
    """The answer to one SELECT. With `most_rows`, only its first rows.

    One that `is_stored`, as a release's recipe, is refused if it holds a person's real name.
    """
    with (
        TemporaryDirectory() as spill,
        closing(duckdb.connect(config=OFFLINE | {"temp_directory": spill})) as connection,
        _explaining(queried),
        watching_the_store(),
    ):
        _require_one_question(connection, sql)
        stored = StoredTables(connection, queried)
        views = Views(stored, queried, sql)
        views.create()
        for name, stand_in in views.real_names(everywhere=is_stored).items():
            message = f'SQL does not see "{name}", which is stored as {stand_in}. Write that'
            if is_stored:
                raise UsageError(f"{message}, or use --where and --exclude, which take real names.")
            warnings.warn(f"{message}.", stacklevel=1)
        for notice in views.notices():
            warnings.warn(notice, stacklevel=1)
        stored.allow_no_other_file()
        answer = connection.sql(sql)
        return (answer if most_rows is None else answer.limit(most_rows)).to_arrow_table()


def _require_one_question(connection: duckdb.DuckDBPyConnection, sql: str) -> None:
    """A COPY may stand within a SELECT, and could overwrite a file that the query may read."""
    if len(sql) > LONGEST_QUERY:
        raise UsageError(f"A query may have {LONGEST_QUERY:,} characters, and this has more.")
    example = "Try: SELECT * FROM episodes WHERE cause = 'jam'"
    try:
        text = sql.encode()
        statements = connection.extract_statements(sql)
    except (UnicodeError, duckdb.ParserException) as error:
        raise UsageError(f"{error}\nA query is a whole SELECT. {example}") from None
    keywords = (at for at, kind in duckdb.tokenize(sql) if kind == duckdb.token_type.keyword)
    writes = any(WRITING.match(text, at) for at in keywords)
    if writes or len(statements) != 1 or statements[0].type not in QUESTIONS:
        raise UsageError(f"A query is one SELECT, and changes nothing. {example}")


@contextmanager
def _explaining(queried: Queried) -> Iterator[None]:
    try:
        yield
    except duckdb.CatalogException as error:
        first_line, known = str(error).partition("\n")[0], ", ".join(view_names(queried))
        is_table = "Table with name" in first_line
        message = f"{first_line} {queried.name} has: {known}." if is_table else str(error)
        raise UsageError(message) from None
    except duckdb.PermissionException:
        message = f"A query reads the views of {queried.name}, and no file or address."
        raise UsageError(message) from None
    except duckdb.IOException as error:
        advice = "`regrasp verify` names lost and damaged files, and a run makes lost ones again."
        raise RegraspError(f"{error}\n{advice}") from None
    except duckdb.OutOfMemoryException as error:
        raise RegraspError(f"The query needs too much memory. Ask for less. {error}") from None
    except duckdb.Error as error:
        raise UsageError(str(error)) from None
