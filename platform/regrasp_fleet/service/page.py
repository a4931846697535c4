"""The page of the models in service."""

from datetime import UTC, datetime

from regrasp.core.units import NS_PER_S, SECONDS_PER_DAY, SECONDS_PER_HOUR, counted
from regrasp.evaluation.record import Estimate
from regrasp.report.page import render_page
from regrasp_fleet.service.comparison import MEASURES, ServiceComparison, title_of

MOST_ROWS = 60
FIRST_YEAR = 2000
"""An earlier time is of a clock that counts from a boot, or from the start of a simulation."""


def render_service(name: str, found: ServiceComparison) -> str:
    rates = {key: [row.per_hour[key] for row in found.models[:MOST_ROWS]] for key in MEASURES}
    return render_page(
        "templates/service.html",
        package="regrasp_fleet",
        name=name,
        found=found,
        measures=MEASURES,
        scales={key: max((r.high for r in own if r), default=1) for key, own in rates.items()},
        most_rows=MOST_ROWS,
        hour_s=SECONDS_PER_HOUR,
        title_of=title_of,
        figure=figure,
        interval=interval,
        moment=moment,
        last_heard=lambda time_ns: last_heard(time_ns, found.written_ns),
    )


def figure(rate: float) -> str:
    """Two digits or a whole number, and never an exponent."""
    rounded = float(f"{rate:.2g}")
    return f"{rate:,.0f}" if rounded >= 10 else f"{rounded:f}".rstrip("0").rstrip(".")


def interval(rate: Estimate) -> str:
    return f"{figure(rate.low)} to {figure(rate.high)}"


def moment(time_ns: int) -> str:
    return f"{datetime.fromtimestamp(time_ns // NS_PER_S, UTC):%Y-%m-%d %H:%M} UTC"


def last_heard(time_ns: int, written_ns: int) -> str:
    if datetime.fromtimestamp(time_ns // NS_PER_S, UTC).year < FIRST_YEAR:
        return "not known: its clock tells no date"
    days = (written_ns - time_ns) // NS_PER_S // SECONDS_PER_DAY
    return moment(time_ns) + (f", {counted(days, 'day')} earlier" if days > 0 else "")
