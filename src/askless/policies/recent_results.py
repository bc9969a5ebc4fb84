"""Results that a policy has worked out lately, so that it need not do so again."""

from collections.abc import Hashable

from askless.core.arrays import Floats
from askless.core.market import Market

MOST_NUMBERS = 2**19
"""Remembered cases times items."""


class Memory:
    """A fit runs the same rows several times, and all cases take their first steps from the same few states.

    A key must hold all that its result depends on, the market aside. Then remembering changes no step.
    """

    def __init__(self) -> None:
        self._latest: tuple[Hashable, dict[Hashable, Floats]] = (None, {})

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A pickled model holds nothing about the cases that it has seen."""
        return Memory, ()

    def under(self, market: Market) -> dict[Hashable, Floats]:
        """The results for this market. A full table is replaced, since other threads may be in it."""
        latest_key, results = self._latest
        if market.key != latest_key or len(results) * max(len(market), 32) > MOST_NUMBERS:
            results = {}
            self._latest = (market.key, results)
        return results
