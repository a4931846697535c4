"""How the terminal and the live picture speak of a verdict."""

from datetime import UTC, datetime

from regrasp.core.journal import Verdict
from regrasp.core.units import NS_PER_S


def clock_time(time_ns: int) -> str:
    """In UTC, as Rerun shows it."""
    moment = datetime.fromtimestamp(time_ns // NS_PER_S, UTC)
    return f"{moment:%H:%M:%S}.{time_ns % NS_PER_S * 10 // NS_PER_S}Z"


def about_verdict(verdict: Verdict) -> str:
    when = clock_time(verdict.about_ns)
    cause = f", with the cause {verdict.cause}" if verdict.cause else ""
    if verdict.judgement == "missed":
        return f"A failure at {when} was missed{cause}."
    return f"The alarm at {when} is {verdict.judgement}{cause}."
