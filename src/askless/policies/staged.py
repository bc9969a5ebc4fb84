"""All cases buy in one order, in blocks called stages, and each case decides when to stop.

A *horizon* is a number of further stages, and its *worth* is the drop in loss expected from them.
"""

from dataclasses import dataclass, replace

import numpy as np

from askless.core.arrays import Bools, Floats, Ints
from askless.core.evidence import Evidence
from askless.core.interfaces import Predictor, Scores, work_of
from askless.core.market import Market, Offer
from askless.core.objectives import Objective, class_weights, only_answers_count
from askless.core.sample import Sample
from askless.core.sampling import Sampling
from askless.models.trees.boosting import BinnedTable, Growth, averaged_forest, boost
from askless.models.trees.forest import Forest

HORIZONS = (1, 2, 3, 5, 8)
"""A case may go on for the sake of any of these numbers of further stages."""
MOST_ROWS = 6000
LEAST_WORTH = 1e-4
"""No case's worth is taken to be under this share of the mean, as the trees may dip below zero."""


@dataclass(frozen=True, eq=False)
class Staged:
    """Goes on to the next stage if the next few are expected to be worth their price to this case.

    The prices are those on offer, so it follows other prices and caps, though its order stays.
    """

    order: Ints
    """The items in order, each given by a column. A panel is given by one of its columns."""
    stage_of: Ints
    """Per item of the order, how many stages a case has finished when the item comes up."""
    billed: Floats
    """Per item of the order, the share of the requests that are paid for."""
    predictor: Predictor
    horizons: Ints
    worths: tuple[Forest, ...]
    """Per stage: from the present belief, the expected drop in loss up to each horizon."""
    least_worths: Floats
    """(stages, horizons): a floor under the predicted worths."""
    class_weights: Floats
    open_leads: Floats
    """(stages, horizons): a case whose answer has a larger lead than this is settled, and gains nothing."""
    opening: float = 1.0
    """Raises the rate of the first stage, so that the mean cost does not leap from nothing to a long path."""

    tied_to_prices = True

    @property
    def work(self) -> float:
        return work_of(self.predictor) + 10_000

    def stops_by_threshold(self, packs_budget: bool) -> bool:
        return True

    def score(self, evidence: Evidence, offer: Offer) -> Scores:
        priority = np.full(offer.prices.shape, -np.inf)
        gain = np.full(offer.prices.shape, np.nan)
        items = offer.market.item_of[self.order]
        pending = offer.available[:, items]
        if not len(items):
            return Scores(priority, gain)
        upcoming = pending.argmax(axis=1)
        stages = np.where(pending.any(axis=1), self.stage_of[upcoming], -1)
        for stage in np.unique(stages[stages >= 0]):
            cases = np.flatnonzero(stages == stage)
            rates, gains = self._best_horizon(stage, evidence[cases], offer[cases])
            priority[cases, items[upcoming[cases]]] = rates - offer.cost_weight[cases]
            gain[cases, items[upcoming[cases]]] = gains
        return Scores(priority, gain)

    def _best_horizon(self, stage: int, evidence: Evidence, offer: Offer) -> tuple[Floats, Floats]:
        """Per case, the best worth per unit of price among the affordable horizons, and that worth."""
        market = offer.market
        items = market.item_of[self.order]
        # Half a stage has no model of its own, so the decision rests on what was known when it began.
        in_stage = market.columns_of(np.isin(np.arange(len(market)), items[self.stage_of == stage]))
        is_begun = in_stage & ~market.known_at_start(evidence)
        is_begun &= ~market.columns_of(market.required | (market.prices_alone == 0))
        beliefs = self.predictor.predict(evidence.only(~is_begun))
        worths = self.worths_of(stage, beliefs, _stake_column(market, evidence.values))
        prices = self._prices(stage, offer)
        rates = np.where(prices < np.inf, worths / np.maximum(prices, 1e-12), 0.0)
        best = np.arange(len(rates)), rates.argmax(axis=1)
        return rates[best] * (self.opening if stage == 0 else 1.0), worths[best]

    def worths_of(self, stage: int, beliefs: Floats, stakes: Floats) -> Floats:
        """The expected drop in loss from going on from `stage` to each horizon: (cases, horizons)."""
        summary = np.hstack([summarise(beliefs, self.class_weights), stakes])
        worths = np.maximum(self.worths[stage].predict(summary), self.least_worths[stage])
        return np.where(summary[:, :1] <= self.open_leads[stage], worths, 0.0)

    def _prices(self, stage: int, offer: Offer) -> Floats:
        """Per case, the expected bill up to each horizon; infinite where the cap could stop it halfway."""
        market = offer.market
        items = market.item_of[self.order]
        prices = np.empty((len(offer.budget), len(self.horizons)))
        for place, horizon in enumerate(self.horizons):
            is_within = (self.stage_of >= stage) & (self.stage_of < stage + horizon)
            wanted = offer.available & np.isin(np.arange(len(market)), items[is_within])
            whole = market.subset_prices(wanted, offer.paid)
            billed = self.billed[is_within].mean()
            prices[:, place] = np.where(whole <= offer.budget, whole * billed, np.inf)
        return prices


def summarise(beliefs: Floats, weights: Floats) -> Floats:
    """What the stop is decided on: the lead of the best output over the next, and the beliefs themselves."""
    if beliefs.shape[1] == 1:
        return np.column_stack([np.zeros(len(beliefs)), beliefs])
    ranked = np.sort(beliefs * weights, axis=1)
    return np.column_stack([ranked[:, -1] - ranked[:, -2], ranked[:, -1], beliefs])


def _stake_column(market: Market, rows: Floats) -> Floats:
    """Each case's stake (how much its mistakes count) as one column, or no column without stakes.

    The stake is an input because a referral costs the same at any stake, so worth is not proportional to
    stake.
    """
    return market.stakes(rows)[:, None] if market.stake else np.zeros((len(rows), 0))


def fit_staged(
    blocks: tuple[Ints, ...],
    predictor: Predictor,
    rows: Sample,
    beliefs: Floats,
    objective: Objective,
    market: Market,
    seed: int,
) -> Staged:
    """Learn when to stop from held-out `beliefs` (stages, rows, outputs). No label is needed.

    `blocks` has the items that each stage adds, and the first holds those that every case has anyway.
    """
    picks = np.random.default_rng(seed).permutation(len(rows))[:MOST_ROWS]
    rows = rows[picks]
    beliefs = beliefs[:, picks]
    items = np.concatenate(blocks) if len(blocks) > 1 else np.zeros(0, int)
    stage_of = np.repeat(np.arange(len(blocks)) - 1, [len(block) for block in blocks])[: len(items)].clip(0)
    is_filled = market.per_item(~np.isnan(rows.values), np.logical_or) | market.charge_unavailable
    horizons = np.array(HORIZONS)
    weights = class_weights(objective, beliefs.shape[2])
    stakes = market.stakes(rows.values)[:, None]
    forests = []
    means = []
    open_leads = []
    for stage, now in enumerate(beliefs[:-1]):
        later = beliefs[np.minimum(stage + horizons, len(beliefs) - 1)]
        # Judging by the later belief rather than the label has the same mean and far less noise.
        gains = objective.loss(now * stakes, later * stakes) - objective.loss(later * stakes, later * stakes)
        worths = gains.T / stakes
        summary = np.hstack([summarise(now, weights), _stake_column(market, rows.values)])
        forests.append(regress_worths(summary, worths, rows.sampling, seed))
        means.append(rows.sampling.mean(worths))
        open_leads.append(_open_leads(summary[:, 0], now, later, objective))
    policy = Staged(
        np.unique(market.item_of, return_index=True)[1][items],
        stage_of,
        np.maximum(rows.sampling.mean(is_filled)[items], 0.05),
        predictor,
        horizons,
        tuple(forests),
        LEAST_WORTH * np.reshape(means, (-1, len(horizons))),
        weights,
        np.reshape(open_leads, (-1, len(horizons))),
    )
    return _with_opening(policy, blocks, beliefs, market)


def regress_worths(summary: Floats, worths: Floats, sampling: Sampling, seed: int) -> Forest:
    """A few small trees for all horizons at once, each in units of its own mean."""
    scales = np.maximum(sampling.mean(worths), 1e-300)
    sample = Sample(summary, worths / scales, np.zeros(summary.shape[1], int), False, sampling)
    table = BinnedTable.of(sample.values, sample.n_codes)
    growth = Growth(20, 0.25, 6, least_rows=int(np.clip(len(sample) / 30, 5, 40)), penalty=1.0, cut_share=0.5)
    run = boost(table, sample, np.arange(len(sample)), np.zeros(0, int), growth, seed)
    forest = averaged_forest(table, [run], classify=False)
    return replace(forest, values=forest.values * scales, base=forest.base * scales)


def _open_leads(leads: Floats, now: Floats, later: Floats, objective: Objective) -> Floats:
    """Where only answers count: per horizon, the largest lead that was ever overturned by then."""
    if not only_answers_count(objective):
        return np.full(len(later), np.inf)
    is_overturned: Bools = objective.answer(later) != objective.answer(now)
    return np.asarray(np.where(is_overturned, leads, -np.inf).max(axis=1))


def _with_opening(policy: Staged, blocks: tuple[Ints, ...], beliefs: Floats, market: Market) -> Staged:
    """Set `opening` so that some cost weight buys the first stage and no more.

    This applies only if all cases start with the same belief, when the mean cost could otherwise leap.
    """
    if len(blocks) < 3 or market.stake or np.ptp(beliefs[0], axis=0).any():
        return policy
    bills = np.cumsum([market.prices_alone[block].sum() for block in blocks])

    def rates(stage: int) -> Floats:
        prices = bills[np.minimum(stage + policy.horizons, len(bills) - 1)] - bills[stage]
        worths = policy.worths_of(stage, beliefs[stage], stakes=beliefs[stage][:, :0])
        return np.asarray((worths / np.maximum(prices, 1e-12)).max(axis=1))

    first = rates(0)[0]
    return replace(policy, opening=max(1.0, float(1.01 * rates(1).max() / first))) if first > 0 else policy
