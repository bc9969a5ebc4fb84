"""How the share of findings differs between groups of cases."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from askless.core.arrays import Bools
from askless.core.sampling import Estimate, Sampling


class Findings(NamedTuple):
    """The share of a group's cases whose answer is a positive class."""

    share: Estimate
    ratio: Estimate
    """The share over that of the group with the highest one."""


def findings_by_group(
    is_finding: Bools, groups: Mapping[str, Bools], sampling: Sampling
) -> dict[str, Findings]:
    shares = {name: sampling[cases].estimate_share(is_finding[cases] * 1.0) for name, cases in groups.items()}
    highest = max(shares.values(), key=lambda share: share.value if share.value > 0 else 0.0, default=None)
    return {
        name: Findings(
            share, Estimate(1.0, 1.0, 1.0) if share is highest and share.value else ratio(share, highest)
        )
        for name, share in shares.items()
        if highest is not None
    }


def ratio(share: Estimate, other: Estimate) -> Estimate:
    """The ratio of two independent shares, with an interval that is made from their own two intervals.

    This is the method of variance estimates recovery (MOVER). It also holds where a group has no finding.
    """
    if not (other.low > 0 and share.value >= 0):
        return Estimate(math.nan, math.nan, math.nan)
    product = share.value * other.value

    def limit(own_end: float, other_end: float, sign: int) -> float:
        share_term = own_end * (2 * share.value - own_end)
        other_term = other_end * (2 * other.value - other_end)
        root = math.sqrt(max(product**2 - share_term * other_term, 0.0))
        # The two forms are equal. Each is the one that never divides by zero on its side.
        return (
            (product + root) / other_term
            if sign > 0
            else share_term / (product + root)
            if share_term
            else 0.0
        )

    return Estimate(
        share.value / other.value, limit(share.low, other.high, -1), limit(share.high, other.low, 1)
    )
