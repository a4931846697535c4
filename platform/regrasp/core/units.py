"""Conversions between units, and counts in words."""

NS_PER_S = 1_000_000_000
SECONDS_PER_HOUR = 3600
SECONDS_PER_DAY = 24 * SECONDS_PER_HOUR
NS_PER_HOUR = SECONDS_PER_HOUR * NS_PER_S
NS_PER_DAY = SECONDS_PER_DAY * NS_PER_S
MM_PER_M = 1000


def counted(number: int, noun: str) -> str:
    """Such as "1 log" or "12 logs"."""
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"
