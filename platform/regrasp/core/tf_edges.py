"""How a log names the edges of its tf tree, and which of them are sent only once."""

LAST_POSE_COLUMN = ".rotation.w"


def edge_of(column: str) -> tuple[str, str] | None:
    """The parent and the child, if the column is the last of those that hold an edge's pose."""
    parent, arrow, child = column.removesuffix(LAST_POSE_COLUMN).partition("->")
    return (parent, child) if arrow and column.endswith(LAST_POSE_COLUMN) else None


def is_static_tf(stream: str) -> bool:
    """Whether a stream's transforms stay in force from when they are sent."""
    return stream.endswith("tf_static")
