"""Find a fallback threshold that keeps a required sensitivity or specificity when tests are unavailable.

The main threshold suits the cases that get what they ask for. With less evidence, beliefs stay nearer to the
prevalence, and may all fall on the wrong side of that threshold. The *owed* cases are the positives for a
sensitivity and the negatives for a specificity. *Sureness* is the predicted chance of a positive, signed so
that higher is safer for an owed case.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from askless.calibration.bounds import Margin, lowest_or_least
from askless.core.arrays import Bools, Floats
from askless.core.evidence import Evidence
from askless.core.loop import STOP, Trace
from askless.core.sample import Sample
from askless.fitted.model import Model
from askless.fitted.sweeps import affordable_rows
from askless.tasks.classify import rule_of

MOST_ITEMS = 8
"""How many of the most requested items are made unavailable in the simulated outages."""
MOST_STEPS = 12
"""Outages are also simulated by cutting each path short, at up to this many lengths."""


def lowest_under_outages(model: Model, owed: Sample, margin: Margin | None) -> float:
    """The fallback threshold, as a sureness, at which the required share holds in every simulated outage.

    The result is never above the main threshold, nor above the sureness of a case of which nothing is known.
    """
    rule = rule_of(model.task)
    assert rule.requirement is not None
    assert rule.threshold is not None
    main = float(rule.signed(np.array(rule.threshold)))
    lowest = [main, *rule.sureness(_beliefs_without_evidence(model)).tolist()]
    if not len(owed):
        return min(lowest)
    owed = owed[np.random.default_rng(model.history.seed).permutation(len(owed))]
    owed = owed[: affordable_rows(model.policy)]
    trace, beliefs = model.replay(owed.records, "")
    # The main threshold has settled the cases that an outage does not reach.
    settled = np.where(rule.sureness(beliefs) >= main, np.inf, -np.inf)
    for is_reached, new_beliefs in (*_without_items(model, owed, trace), *_cut_short(model, owed, trace)):
        scores = settled.copy()
        scores[is_reached] = rule.sureness(new_beliefs)
        kept = lowest_or_least(scores, owed.sampling, rule.requirement.share, margin)
        lowest.append(max(kept, scores[is_reached].min()))
    return min(lowest)


def _beliefs_without_evidence(model: Model) -> Floats:
    """The beliefs about an empty case: after the policy's requests, before any, and after all possible."""
    nothing = np.full((1, len(model.schema.columns)), np.nan)
    others = [model.predictor.predict(Evidence.reveal(nothing, asked)) for asked in (False, True)]
    return np.vstack([model.replay(Evidence.reveal(nothing), "")[1], *others])


def _without_items(model: Model, rows: Sample, trace: Trace) -> Iterator[tuple[Bools, Floats]]:
    """Yield, per outage, a mask of the rows that it affects and their new final beliefs.

    An outage removes the given columns, one common request, or the two, three, ... commonest requests
    together. The policy is free to buy other items instead.
    """
    market = model.market
    counts = np.bincount(trace.requests[trace.requests != STOP], minlength=len(market))
    common = np.argsort(-counts, kind="stable")[: min(MOST_ITEMS, np.count_nonzero(counts))]
    singles = common[:, None] == np.arange(len(market))
    for items in (market.given, *singles, *np.logical_or.accumulate(singles)[1:]):
        columns = market.columns_of(items)
        is_reached = np.asarray((trace.asked & columns).any(axis=1))
        if is_reached.any():
            reached = rows[is_reached]
            reached = replace(reached, values=np.where(columns, np.nan, reached.values))
            yield is_reached, model.replay(reached.records, "")[1]


def _cut_short(model: Model, rows: Sample, trace: Trace) -> Iterator[tuple[Bools, Floats]]:
    """Yield a mask of the rows whose path is cut short and their beliefs, for each length of path.

    Each length comes twice: with the other cells not asked for, and with them unavailable.
    """
    market = model.market
    places = np.arange(trace.requests.shape[1])
    for length in places[:MOST_STEPS]:
        is_reached = trace.requests[:, length] != STOP
        bought = market.columns_of(trace.items_among(places < length, len(market)))
        known = (market.known_at_start(rows.records) | bought)[is_reached]
        values = np.where(known, rows.values[is_reached], np.nan)
        for asked in (known, True):
            yield is_reached, model.predictor.predict(Evidence.reveal(values, asked))
