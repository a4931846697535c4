"""What a query's own conditions say of the rows that it can need, so that fewer files are read."""

from collections.abc import Iterator
from typing import Any

Node = dict[str, Any]
"""Of the syntax tree that DuckDB's `json_serialize_sql` gives."""


def fixed_values(tree: Node, view: str, column: str) -> set[str] | None:
    """The only values of a column that a query reads of a view, or None if that is not plain.

    It is plain where the view stands alone after each FROM that names it, and the WHERE there
    requires `column = 'text'` or `column IN ('text', ...)`.
    """
    uses = sum(_is_view(node, view) for node in _nodes(tree))
    alone = [node for node in _nodes(tree) if _is_view(node.get("from_table") or {}, view)]
    required = [_required(select, column) for select in alone]
    if not uses or len(alone) < uses or None in required:
        return None
    return {value for values in required for value in values or ()}


def compared_values(tree: Node, column: str) -> set[str]:
    """Every text that a column of this name is said to equal, anywhere."""
    return {value for node in _nodes(tree) for value in _equal_to(node, column) or ()}


def _nodes(tree: Any) -> Iterator[Node]:
    waiting = [tree]
    while waiting:
        node = waiting.pop()
        if isinstance(node, dict):
            yield node
            waiting.extend(node.values())
        elif isinstance(node, list):
            waiting.extend(node)


def _is_view(node: Node, view: str) -> bool:
    return node.get("type") == "BASE_TABLE" and node["table_name"].lower() == view


def _required(select: Node, column: str) -> set[str] | None:
    table, where = select["from_table"], select.get("where_clause") or {}
    if table["column_name_alias"] or table["sample"] or select.get("sample"):
        return None
    conditions = where["children"] if where.get("type") == "CONJUNCTION_AND" else [where]
    found = (
        _equal_to(condition, column, table["alias"] or table["table_name"])
        for condition in conditions
    )
    return next((values for values in found if values is not None), None)


def _equal_to(condition: Node, column: str, table: str | None = None) -> set[str] | None:
    """The texts of `column = ...` or `column IN (...)`. With `table`, the column must be its."""
    if condition.get("type") == "COMPARE_EQUAL" and "left" in condition:
        sides = condition["left"], condition["right"]
        subject, *others = sorted(sides, key=lambda side: side["class"] != "COLUMN_REF")
    elif condition.get("type") == "COMPARE_IN":
        subject, *others = condition["children"]
    else:
        return None
    *owner, name = [part.lower() for part in subject.get("column_names", [""])]
    literals = [other.get("literal", {}) for other in others]
    is_meant = name == column and (table is None or owner in ([], [table.lower()]))
    if is_meant and all(literal.get("kind") == "STRING" for literal in literals):
        return {literal["text"] for literal in literals}
    return None
