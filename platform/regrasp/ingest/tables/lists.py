"""Cells that hold a whole vector, such as `[0.1, 0.2]`, as pandas and NumPy write them."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from regrasp.ingest.limits import MOST_ARRAY_COLUMNS
from regrasp.ingest.tables.sheet import Column

ELEMENT = r"[-+]?(\d+\.?\d*(e[-+]?\d+)?|nan|inf)"
LIST = rf"(?i)^(\[\s*{ELEMENT}(,?\s+{ELEMENT}|,{ELEMENT})*\s*\]|\({ELEMENT}(, {ELEMENT})+\))$"
NUMPY_SCALAR = r"np\.\w+\(([^()]*)\)"
"""NumPy 2 prints the numbers in a list as `np.float64(0.1)`."""


def parse_lists(column: Column) -> pa.Array | None:
    """The column as lists of float64, or None unless most of its cells are lists of numbers."""
    cells = column.cells
    first = pc.first(cells).as_py() or ""
    if not first.startswith(("[", "(")):
        return None
    if "np." in first:
        cells = pc.replace_substring_regex(cells, NUMPY_SCALAR, r"\1")
    listed = pc.match_substring_regex(cells, LIST)
    if listed.true_count <= listed.false_count:
        return None
    wrong = pc.and_(pc.invert(listed), pc.not_equal(cells, "[]"))
    if wrong.true_count:
        raise column.error_at(wrong, "is no list of numbers, as others there are. Mend it.")
    inside = pc.utf8_trim(pc.if_else(listed, cells, None), "[]() \r\n")
    elements = pc.ascii_split_whitespace(pc.replace_substring(inside, ",", " "))
    return elements.cast(pa.list_(pa.float64()))


def list_slots(lists: pa.Array) -> Iterator[pa.Array]:
    """A column for each position, null where a list is shorter. No column if one is too long."""
    length = pc.max(pc.list_value_length(lists)).as_py() or 0
    for index in range(length if length <= MOST_ARRAY_COLUMNS else 0):
        padded = pc.list_slice(lists, index, index + 1, return_fixed_size_list=True)
        yield pc.list_element(padded, 0)
