"""Buy what most lowers the expected error of several targets, until each is precise enough."""

from dataclasses import dataclass, replace
from numbers import Integral, Real

import numpy as np

from askless.core.arrays import Bools, Floats
from askless.core.errors import AsklessError, option
from askless.core.evidence import Evidence
from askless.core.interfaces import Scores, gain_per_price
from askless.core.market import Offer
from askless.core.parallel import chunks
from askless.models.gaussians import Gaussians

CHUNK_NUMBERS = 2**21


@dataclass(frozen=True, eq=False)
class Precision:
    """Buys the item that explains most variance of the targets per price, under a Gaussian mixture."""

    gaussians: Gaussians
    spreads: Floats
    """Per output, one standard deviation of its target; infinite for that of a class."""
    members: Bools
    """(columns, outputs): which columns are questions of each scale, such as a questionnaire's subscore."""
    max_error: float | None = None
    """In standard deviations. A target that is this precise no longer counts."""
    min_items: int | None = None
    """Until every scale has this many answers, only items of the scales that are short are asked."""

    @property
    def work(self) -> int:
        return self.gaussians.work

    def until(self, max_error: float | None, min_items: int | None) -> "Precision":
        """A copy with these stopping rules, after checking them."""
        if max_error is not None and not (isinstance(max_error, Real) and 0 < float(max_error) < np.inf):
            raise AsklessError(
                f"{option('max_error')} is {max_error!r}; use standard deviations, such as 0.3."
            )
        if max_error is not None and np.isinf(self.spreads).all():
            raise AsklessError(f"{option('max_error')} is for targets that are numbers. Leave it out.")
        if min_items is not None and not (
            isinstance(min_items, Integral) and int(min_items) >= 0 and self.members.any()
        ):
            raise AsklessError(
                f"{option('min_items')} is a count of items for each of the {option('scales')}."
            )
        return replace(self, max_error=max_error, min_items=min_items)

    def stops_by_threshold(self, packs_budget: bool) -> bool:
        return True

    def score(self, evidence: Evidence, offer: Offer) -> Scores:
        parts = chunks(len(evidence), max(1, CHUNK_NUMBERS // (self.members.size + 1)))
        gains = offer.market.per_item(np.vstack([self._gains(evidence[part]) for part in parts]), np.add)
        scores = gain_per_price(gains, offer)
        is_short = evidence.observed.astype(np.float32) @ self.members < (self.min_items or 0)
        owed = offer.market.per_item(is_short @ self.members.T, np.logical_or) & offer.available
        # Items that a short scale needs get a priority far above any cost weight, so they are always bought.
        urgent = np.where(owed, 1e40 * (1e-6 + gains / np.maximum(offer.prices, 1e-12)), -np.inf)
        return Scores(np.where(owed.any(axis=1, keepdims=True), urgent, scores.priority), gains)

    def _gains(self, evidence: Evidence) -> Floats:
        """Per case and column, the variance of the outputs that it would explain."""
        model = self.gaussians
        inputs = len(self.gaussians.column_of)
        moments = model.moments(evidence, with_inputs=True)
        still_counts: Floats = np.ones((len(evidence), len(self.spreads)))
        if self.max_error is not None:
            still_counts = (model.errors(moments) / self.spreads > self.max_error) * 1.0
            still_counts[:, np.isinf(self.spreads)] = still_counts.any(axis=1, keepdims=True)
        explained = np.einsum("co,coi->ci", still_counts, moments.covariances[..., :inputs] ** 2)
        variances = moments.variances[:, :inputs]
        gains = np.zeros(evidence.values.shape)
        np.add.at(gains.T, model.column_of, (explained / np.where(variances > 0, variances, np.inf)).T)
        return gains
