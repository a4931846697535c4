"""Which file, path or column each imported label comes from, for the history of labels."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from regrasp.core.records import group_by
from regrasp.privacy.scrub import Stated

IN_PATH, IN_EXPORT = "the log's path", "the log's export"


@dataclass(frozen=True)
class Origins:
    """Most kinds come from one file for all logs, so only the exceptions are listed."""

    usual: dict[str, str]
    """By kind."""
    others: dict[str, dict[str, str]]
    """By log and kind."""
    columns: dict[str, str]
    """The logs' own columns, by kind."""

    @classmethod
    def of(cls, origins: Mapping[tuple[str, str], str], stated: Stated) -> "Origins":
        """`origins` are by `log_id` and kind."""
        by_kind = group_by(stated.columns, lambda pair: pair[1]).items()
        columns = {kind: "column " + ", ".join(name for name, _ in own) for kind, own in by_kind}
        counts = Counter((kind, origin) for (_, kind), origin in origins.items())
        rarest_first = sorted(counts, key=counts.__getitem__)
        usual = {kind: origin for kind, origin in rarest_first if kind not in columns}
        others: dict[str, dict[str, str]] = {}
        for (log_id, kind), origin in origins.items():
            if usual.get(kind) != origin:
                others.setdefault(log_id, {})[kind] = origin
        return cls(usual, others, columns)

    def of_log(self, log_id: str, kinds: Iterable[str]) -> dict[str, str]:
        own = self.usual | self.others.get(log_id, {})
        return {kind: either(own.get(kind), self.columns.get(kind)) for kind in sorted(kinds)}


def either(*origins: str | None) -> str:
    """For a kind that several state of one log."""
    return " or ".join(dict.fromkeys(filter(None, origins)))
