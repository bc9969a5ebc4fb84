"""Order several purchases at once, for when results are slow to arrive.

A batch starts with the policy's own next purchase. To extend it, we imagine plausible values for the unknown
features (each such completion is a "world"), and the purchases that the policy would make in them vote.
"""

from functools import partial

import numpy as np

from askless.core.arrays import Bools, Floats, Ints, uniforms
from askless.core.evidence import Evidence
from askless.core.interfaces import Scenarios
from askless.core.loop import STOP, Moves
from askless.core.market import Offer
from askless.core.schema import Column
from askless.fitted.model import Model
from askless.models.circuits.circuit import Circuit
from askless.models.scenarios import CircuitScenarios, Relabelled
from askless.policies.purchase_sets import Worlds, by_vote, can_join, grow


def extend_to_batches(model: Model, evidence: Evidence, first: Moves, size: int) -> tuple[Ints, Floats]:
    """Return up to `size` items per case, padded with `STOP`, and what each case's items add to its bill."""
    market = model.market
    places = min(size, len(market))
    items = np.full((len(evidence), places), STOP)
    items[:, 0] = first.item
    start = first.item[:, None] == np.arange(len(market))
    totals = market.subset_prices(start, first.offer.paid)
    cases = np.flatnonzero(first.item != STOP)
    if places > 1 and len(cases):
        known = evidence[cases]
        ask = partial(_wishes, model)
        added = grow(
            known, first.offer[cases], start[cases], _imagine(model, known), ask, by_vote, places - 1
        )
        items[cases, 1:] = added.items
        totals[cases] += added.prices.sum(axis=1)
    return items, totals


def orderable(model: Model, known: Evidence, ordered: Bools) -> Bools:
    """Mark the items that can join an order for the columns `ordered`, whatever that order's results are."""
    offer = model.market.offer(known, model.cost_weight, model.cap)
    return can_join(known, offer, model.market.per_item(ordered, np.logical_or))


def _wishes(model: Model, evidence: Evidence, offer: Offer) -> Floats:
    """Rank each case's items: the model's next purchase first, and the rest by the policy's priority."""
    moves = model.step(evidence)
    return np.where(moves.item[:, None] == np.arange(len(offer.market)), np.inf, moves.priority)


def _imagine(model: Model, evidence: Evidence) -> Worlds:
    """Plausible completions of each case, by the model's own scenarios if it has any."""
    seed = model.history.seed
    count = model.batch_worlds
    for part in model.parts(object):
        source = CircuitScenarios(part, seed) if isinstance(part, Circuit) else part
        if isinstance(source, Scenarios) and not isinstance(source, Relabelled):
            draws = source.draw(evidence, count)
            return Worlds(draws.values, draws.weights)
    columns = model.schema.columns
    random_numbers = uniforms(evidence.keys(seed), count * len(columns)).reshape(len(evidence), count, -1)
    levels = (random_numbers.argsort(axis=1) + 0.5) / count  # each column's range is covered evenly
    values = [_spread_over(column, levels[..., index]) for index, column in enumerate(columns)]
    return Worlds(np.stack(values, axis=2), np.full((len(evidence), count), 1 / count))


def _spread_over(column: Column, levels: Floats) -> Floats:
    """Map `levels` between 0 and 1 evenly onto a column's categories, its choices or its range."""
    if column.levels is not None:
        return np.floor(levels * len(column.levels))
    if column.choices:
        return np.take(np.array(column.choices), (levels * len(column.choices)).astype(np.int64))
    return column.low + levels * (column.high - column.low)
