"""Turn noisy counts into leaves, by empirical Bayes."""

import numpy as np

from askless.circuits.bins import Bins
from askless.core.arrays import Floats, softmax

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
