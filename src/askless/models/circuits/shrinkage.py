"""Turn noisy counts into leaves, by empirical Bayes."""

import numpy as np

from askless.core.arrays import Bools, Floats
from askless.core.logarithms import softmax
from askless.models.circuits.bins import Bins

NEWTON_STEPS = 4
RIDGES = (1.0, 4.0)
"""In rows: how strongly a tilt's shift and stretch are held at zero."""
STRENGTHS = (0.5, 4.0, 32.0, 256.0, 4096.0)
"""In rows: how strongly a leaf may be tied to a parent."""


def shrink(bins: Bins, counts: Floats, parents: list[Floats]) -> Floats:
    """The posterior mean of each leaf, given its `counts` (components, bins).

    A leaf is drawn from a Dirichlet around one of the `parents`, with one of several strengths. How often
    each occurs is learned per column. So a leaf departs from its parents only where its rows insist.
    """
    from scipy.special import gammaln

    priors = [(strength, strength * parent) for parent in parents for strength in STRENGTHS]
    sizes = bins.totals(counts)
    fits = [
        bins.totals(gammaln(counts + prior) - gammaln(prior)) - gammaln(sizes + strength) + gammaln(strength)
        for strength, prior in priors
    ]
    likelihoods = softmax(np.stack(fits, axis=-1))
    chances = likelihoods
    for _ in range(5):
        chances = likelihoods * (chances.sum(axis=0) + 1 / len(priors))
        chances /= chances.sum(axis=-1, keepdims=True)
    leaves = np.zeros(counts.shape)
    for option, (strength, prior) in enumerate(priors):
        leaves += (counts + prior) * np.repeat(chances[..., option] / (sizes + strength), bins.sizes, axis=1)
    return leaves


def tilt(bins: Bins, counts: Floats, parent: Floats, positions: Floats) -> Floats:
    """Shift and stretch `parent` toward each component's counts, keeping its shape: (components, bins).

    The result is `parent * exp(a * position + b * position**2)`, fitted by a few Newton steps with a ridge.
    """

    if not positions.any():
        return parent

    def spread(per_column: Floats) -> Floats:
        return np.repeat(per_column, bins.sizes, axis=-1)

    sizes, bends = bins.totals(counts), (positions**2 - 1) / 2
    slope, bend = np.zeros((2, *sizes.shape), dtype=counts.dtype)
    leaves = np.broadcast_to(parent, counts.shape)
    for _ in range(NEWTON_STEPS):
        first, second = (f - spread(bins.totals(leaves * f)) for f in (positions, bends))
        a, b, c = (sizes * bins.totals(leaves * f) for f in (first * first, first * second, second * second))
        a, c = a + RIDGES[0], c + RIDGES[1]
        u = bins.totals(counts * first) - RIDGES[0] * slope
        v = bins.totals(counts * second) - RIDGES[1] * bend
        step = np.array([c * u - b * v, a * v - b * u]) / (a * c - b * b)
        slope, bend = (slope, bend) + step / np.maximum(1, np.abs(step).max(axis=0) / 1.5)
        leaves = bins.normalised(parent * np.exp(spread(slope) * positions + spread(bend) * bends))
    return np.maximum(leaves, 1e-7)


def bin_positions(bins: Bins, marginals: Floats, ordered: Bools) -> Floats:
    """Each bin's normal score in its column, or 0 in columns that are not `ordered`."""
    from scipy.special import ndtri

    middles = marginals.cumsum() - marginals / 2 - bins.column_of
    positions: Floats = ndtri(middles.clip(1e-3, 1 - 1e-3)) * ordered[bins.column_of]
    return positions
