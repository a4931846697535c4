"""What a query's own conditions say of the rows that it can need, so that fewer files are read."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

Node = dict[str, Any]
"""Of the syntax tree that DuckDB's `json_serialize_sql` gives."""

OPERATORS = {
    "COMPARE_GREATERTHAN": ">",
    "COMPARE_GREATERTHANOREQUALTO": ">=",
    "COMPARE_LESSTHAN": "<",
    "COMPARE_LESSTHANOREQUALTO": "<=",
}
BY_TEXT = ("query", "query_table")
"""These functions read a view that a text names."""
NUMBER = re.compile(r"-?[\d.]+(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)


@dataclass(frozen=True)
class ViewUse:
    """A place where a query reads a view, with the conditions that every row there must meet."""

    alias: str = ""
    conditions: tuple[Node, ...] = ()

    def texts(self, column: str) -> set[str]:
        """Those of `column = 'text'` or `column IN ('text', ...)`. Empty if it may be any."""
        found = (_equal_to(condition, column, self.alias) for condition in self.conditions)
        return next(filter(None, found), set())

    def limits(self, column: str) -> Iterator[tuple[str, str]]:
        """The operator and the number of each condition such as `column > 40`."""
        for condition in self.conditions:
            if (operator := OPERATORS.get(condition["type"])) and "left" in condition:
                literal = condition["right"].get("literal")
                is_number = (
                    literal
                    and literal["kind"] != "STRING"
                    and NUMBER.fullmatch(literal.get("text", ""))
                )
                if is_number and _is_column(condition["left"], column, self.alias):
                    yield operator, literal["text"]


def uses_of(tree: Node, view: str) -> list[ViewUse]:
    """A use has conditions only where the view stands alone after FROM. There is at least one."""
    count = sum(_is_view(node, view) for node in _nodes(tree))
    is_named_by_text = any(node.get("function_name") in BY_TEXT for node in _nodes(tree))
    alone = [_use(node) for node in _nodes(tree) if _is_view(node.get("from_table") or {}, view)]
    return alone if 0 < count == len(alone) and not is_named_by_text else [ViewUse()]


def fixed_texts(tree: Node, view: str, column: str) -> set[str]:
    """The only values of a column that a query reads of a view. Empty if it may read any."""
    texts = [use.texts(column) for use in uses_of(tree, view)]
    return set().union(*texts) if all(texts) else set()


def compared_texts(tree: Node, column: str) -> set[str]:
    """Every text that a column of this name is said to equal, anywhere."""
    return {text for node in _nodes(tree) for text in _equal_to(node, column)}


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


def _use(select: Node) -> ViewUse:
    table, where = select["from_table"], select.get("where_clause")
    if not where or table["column_name_alias"] or table["sample"] or select.get("sample"):
        return ViewUse()
    conditions = where["children"] if where["type"] == "CONJUNCTION_AND" else [where]
    return ViewUse((table["alias"] or table["table_name"]).lower(), tuple(conditions))


def _equal_to(condition: Node, column: str, alias: str | None = None) -> set[str]:
    if condition.get("type") == "COMPARE_EQUAL" and "left" in condition:
        sides = condition["left"], condition["right"]
        subject, *others = sorted(sides, key=lambda side: side["class"] != "COLUMN_REF")
    elif condition.get("type") == "COMPARE_IN":
        subject, *others = condition["children"]
    else:
        return set()
    literals = [other.get("literal", {}) for other in others]
    are_texts = all(literal.get("kind") == "STRING" for literal in literals)
    is_meant = are_texts and _is_column(subject, column, alias)
    return {literal["text"] for literal in literals} if is_meant else set()


def _is_column(node: Node, column: str, alias: str | None) -> bool:
    """With an alias, the column must be that table's."""
    *owner, name = [part.lower() for part in node.get("column_names", [""])]
    return name == column and (alias is None or owner in ([], [alias]))
