"""Each model's hours and incidents since the node started, whether or not they were recorded."""

from collections import Counter, defaultdict

from regrasp.core.journal import Alarmed, Event, RecoveryBegan, Takeover, Tally
from regrasp.core.units import NS_PER_S


class Tallies:
    def __init__(self) -> None:
        self._counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._counted_to_ns: int | None = None

    def pass_time(self, model: str, time_ns: int, was_blind: bool) -> None:
        if self._counted_to_ns is not None:
            self._counts[model]["blind" if was_blind else "served"] += time_ns - self._counted_to_ns
        self._counted_to_ns = time_ns

    def count(self, event: Event) -> bool:
        """Whether it changed a count."""
        match event:
            case Alarmed() if event.incident_ns == event.time_ns:
                self._counts[event.model]["incidents"] += 1
            case Takeover(on=True):
                self._counts[event.model]["takeovers"] += 1
            case RecoveryBegan():
                self._counts[event.model]["recoveries"] += 1
            case _:
                return False
        return True

    def of(self, model: str, time_ns: int) -> Tally:
        counts = self._counts[model]
        return Tally(
            time_ns=time_ns,
            model=model,
            served_s=counts["served"] / NS_PER_S,
            blind_s=counts["blind"] / NS_PER_S,
            incidents=counts["incidents"],
            takeovers=counts["takeovers"],
            recoveries=counts["recoveries"],
        )
