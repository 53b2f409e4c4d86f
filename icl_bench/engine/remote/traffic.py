"""What a run sent to servers, and how much of what it got was complete."""

import threading
from collections import Counter

from icl_bench.engine.models.endpoint import TokenPrices


class Traffic:
    """Shared by a worker's threads and backends."""

    def __init__(self) -> None:
        self._sums: Counter[str] = Counter()
        self._lock = threading.Lock()

    def request(self, sent: int, cached: int | None, generated: int, prices: TokenPrices | None) -> None:
        """Counts of tokens. `cached` is None where the server does not tell."""
        self._add(requests=1, tokens_sent=sent, tokens_generated=generated)
        if cached is not None:
            self._add(tokens_cached=cached)
        if prices:
            self._add(money=prices.cost(sent, cached or 0, generated))

    def scored(self, prompts: int, incomplete: int) -> None:
        """Prompts from our own cache count too, as the run's result rests on them."""
        self._add(scored=prompts, incomplete=incomplete)

    def take(self) -> dict[str, float]:
        """The metrics since the last call. None for a run that used no server."""
        with self._lock:
            sums: dict[str, float] = dict(self._sums)
            self._sums.clear()
        if scored := sums.pop("scored", 0):
            sums["missing_label_share"] = sums.pop("incomplete") / scored
        return sums

    def _add(self, **amounts: float) -> None:
        with self._lock:
            self._sums.update(amounts)
