"""A time that a reviewer left alone keeps its exact value, though their tool rounded it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from operator import attrgetter

from regrasp.core.records import Label, group_by, times_of

COARSEST_DIGITS = 7
"""A spreadsheet may show as few as two decimals of a second, which is seven digits of ns fewer."""
SAID = attrgetter("kind", "value", "start_ns", "end_ns")

StandsFor = Callable[[int, int], bool]
"""Whether a time that came back is a time that was sent, as the tool would give it."""


def with_exact_times(
    said: Iterable[Label], sent: Sequence[Label], stands_for: StandsFor
) -> Iterator[Label]:
    """Each start and end as it was sent for a label of that kind, unless it was moved."""
    by_kind, as_sent = group_by(sent, attrgetter("kind")), set(map(SAID, sent))

    def exact(label: Label, edge: int) -> int:
        time_ns = times_of(label)[edge]
        fitting = [
            (other.value != label.value, abs(sent_ns - time_ns), sent_ns)
            for other in by_kind.get(label.kind, ())
            if stands_for(time_ns, sent_ns := times_of(other)[edge])
        ]
        return min(fitting)[-1] if fitting else time_ns

    for label in said:
        if label.start_ns is None or SAID(label) in as_sent:
            yield label
        else:
            start_ns = exact(label, 0)
            end_ns = exact(label, 1) if label.start_ns != label.end_ns else start_ns
            yield replace(label, start_ns=start_ns, end_ns=end_ns)


def by_rounding(origin_ns: int) -> StandsFor:
    """For seconds since an origin that come back with fewer decimals."""

    def stands_for(time_ns: int, sent_ns: int) -> bool:
        steps_ns = (int(10**digits) for digits in range(COARSEST_DIGITS + 1))
        step_ns = max(step for step in steps_ns if (time_ns - origin_ns) % step == 0)
        return 2 * abs(time_ns - sent_ns) <= step_ns

    return lambda time_ns, sent_ns: (
        abs(time_ns - sent_ns) <= 10**COARSEST_DIGITS and stands_for(time_ns, sent_ns)
    )
