"""Results that a policy has worked out lately, so that it need not do so again."""

from collections.abc import Hashable

from askless.core.arrays import Floats
from askless.core.market import Market

MOST_NUMBERS = 2**19
"""The cache is emptied when its cases times items exceed this."""


class Memory:
    """A cache of a policy's results, for one market at a time.

    A fit runs the same rows several times, and all cases start from the same few states. A key must hold all
    that its result depends on, apart from the market, so that caching changes no step.
    """

    def __init__(self) -> None:
        self._latest: tuple[Hashable, dict[Hashable, Floats]] = (None, {})

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A pickled model holds nothing about the cases that it has seen."""
        return Memory, ()

    def under(self, market: Market) -> dict[Hashable, Floats]:
        """The cache for this market.

        A full one is replaced, not cleared, as other threads may be using it.
        """
        latest_key, results = self._latest
        if market.key != latest_key or len(results) * max(len(market), 32) > MOST_NUMBERS:
            results = {}
            self._latest = (market.key, results)
        return results
