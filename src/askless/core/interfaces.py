"""The three roles that a user can fill with an object of their own, and the abilities that one may add."""

from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from askless.core.arrays import Bools, Floats
from askless.core.evidence import Evidence
from askless.core.market import Offer
from askless.core.parallel import chunks


@runtime_checkable
class Predictor(Protocol):
    """Says what to believe, given partial evidence."""

    def predict(self, evidence: Evidence) -> Floats:
        """Return class probabilities, the expected number, or each treatment's benefit: (cases, outputs)."""


class Draws(NamedTuple):
    """Weighted guesses at the whole of each case.

    Attributes
    ----------
    values : array of shape (cases, draws, columns)
        Only the cells that a case has not asked for are used. NaN means "would be unavailable".
    targets : array of shape (cases, draws, outputs)
        One-hot or soft.
    weights : array of shape (cases, draws)
        They sum to 1 for each case.
    """

    values: Floats
    targets: Floats
    weights: Floats


@runtime_checkable
class Scenarios(Protocol):
    """Says what the unseen values and the target might be."""

    def draw(self, evidence: Evidence, count: int) -> Draws:
        """Return about `count` scenarios per case. Seed any randomness with `evidence.keys()`."""


class Scores(NamedTuple):
    """A policy's view of every item, as arrays of shape (cases, items).

    Attributes
    ----------
    priority : array
        The available item of highest priority is bought if that is above zero; otherwise the case stops.
    gain : array
        The drop in loss that the purchase is expected to lead to. Only for display; NaN if unknown.
    """

    priority: Floats
    gain: Floats


@runtime_checkable
class Policy(Protocol):
    """Says what is worth buying."""

    def score(self, evidence: Evidence, offer: Offer) -> Scores:
        """Score the items for each case, from that case's evidence and offer alone."""


@runtime_checkable
class StopsByThreshold(Protocol):
    """A policy that buys in the same order at every cost weight, and only stops sooner at a higher one.

    One replay of such a policy gives its whole curve of quality against cost.
    """

    def stops_by_threshold(self, packs_budget: bool) -> bool:
        """`packs_budget` says that there is a cap, and that items differ in how much of it they take."""


@runtime_checkable
class LearnsFromRows(Protocol):
    """A user's policy that is trained, like the built-in ones, in each fold and then on all rows."""

    def fitted_to(self, evidence: Evidence, targets: Floats) -> Policy:
        """Return a policy that has learned from these whole rows and their targets (rows, outputs)."""


@runtime_checkable
class TiedToPrices(Protocol):
    """A policy that was planned for the prices and given columns of its fit."""

    @property
    def tied_to_prices(self) -> bool: ...


@runtime_checkable
class PredictsMasked(Protocol):
    """A predictor with a faster way to do `predict_masked`."""

    def predict_masked(self, rows: Floats, masks: Bools) -> Floats: ...


@runtime_checkable
class TellsSpread(Protocol):
    """A predictor that knows how far the unseen values could still move its answer."""

    def spread(self, evidence: Evidence) -> Floats: ...


def orders_sets(policy: Policy) -> bool:
    """Whether the policy buys in rounds, requesting all items of positive priority at once.

    Free and mandatory items then join a round, and are not taken one by one before it.
    """
    return bool(getattr(policy, "orders_sets", False))


def work_of(part: object, unknown: float = 50_000) -> float:
    """Return a model's or policy's multiply-adds per case, or `unknown` if it has no `work` attribute.

    Computing budgets count these and not seconds, so that no result depends on the machine's speed.
    """
    return float(getattr(part, "work", unknown))


def gain_per_price(gains: Floats, offer: Offer) -> Scores:
    """Score greedily: the best gain per unit of price, for as long as that beats the cost weight."""
    return Scores(gains / np.maximum(offer.prices, 1e-12) - offer.cost_weight[:, None], gains)


def predict_masked(predictor: Predictor, rows: Floats, masks: Bools) -> Floats:
    """Predict from each case's rows under each of its masks.

    `rows` has shape (cases, draws, columns), `masks` (cases, subsets, columns) and the result
    (cases, draws, subsets, outputs).
    """
    if isinstance(predictor, PredictsMasked):
        return predictor.predict_masked(rows, masks)
    return predict_one_by_one(predictor, rows, masks)


def predict_one_by_one(predictor: Predictor, rows: Floats, masks: Bools) -> Floats:
    """As `predict_masked`, with no work shared between the masks."""
    shape = (*rows.shape[:2], masks.shape[1])
    parts = []
    for part in chunks(int(np.prod(shape)), 2**21 // rows.shape[2]):
        case, draw, subset = np.unravel_index(np.arange(part.start, part.stop), shape)
        parts.append(predictor.predict(Evidence.reveal(rows[case, draw], masks[case, subset])))
    return np.concatenate(parts).reshape(*shape, -1)
