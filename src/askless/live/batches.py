"""Several purchases at once, for when results take a day.

A batch starts with the policy's own step. To extend it, imagine a few plausible results of what it already
holds, take the step in each of those worlds, and let them vote. A near copy of a member adds nothing in any
world, so no world votes for it.
"""

import numpy as np

from askless.core.arrays import Bools, Floats, Ints, uniforms
from askless.core.evidence import Evidence
from askless.core.loop import STOP, Moves
from askless.core.protocols import Scenarios
from askless.core.schema import Column
from askless.fitted.model import Model
from askless.models.circuits.circuit import Circuit
from askless.models.scenarios import CircuitScenarios, Relabelled


def extend_to_batches(model: Model, evidence: Evidence, first: Moves, size: int) -> tuple[Ints, Floats]:
    """Return up to `size` items per case, padded with `STOP`, and what each case's items add to its bill."""
    market = model.market
    items = np.full((len(evidence), min(size, len(market))), STOP)
    items[:, 0] = first.item
    cases = np.flatnonzero(first.item != STOP)
    if items.shape[1] > 1 and len(cases):
        items[cases] = _extend(model, evidence[cases], items[cases])
    return items, market.subset_prices(_as_mask(items, len(market)), first.offer.paid)


def _extend(model: Model, evidence: Evidence, items: Ints) -> Ints:
    """Fill the places after the first, one at a time."""
    market, cases = model.market, np.arange(len(items))
    worlds, weights = _imagine(model, evidence)
    for place in range(1, items.shape[1]):
        known = evidence[cases]
        ordered = market.columns_of(_as_mask(items[cases], len(market))) & ~known.asked
        items[cases, place] = _vote(model, known, ordered, worlds[cases], weights[cases])
        if not len(cases := cases[items[cases, place] != STOP]):
            break
    return items


def _as_mask(items: Ints, count: int) -> Bools:
    mask = np.zeros((len(items), count + 1), dtype=bool)  # STOP indexes the last column
    np.put_along_axis(mask, items, True, axis=1)
    return mask[:, :STOP]


def orderable(model: Model, known: Evidence, ordered: Bools) -> Bools:
    """What can join the batch whatever its results are.

    The cap must hold if all of it is billed, and a prerequisite must hold already.
    """
    all_billed = Evidence(np.where(ordered, 0.0, known.values), known.unavailable, known.volunteered)
    allowed = model.market.offer(all_billed, model.cost_weight, model.cap).available
    for item, condition in model.market.prerequisites:
        allowed[:, item] &= condition.holds(known.values)
    return allowed


def _vote(model: Model, known: Evidence, ordered: Bools, worlds: Floats, weights: Floats) -> Ints:
    """Per case, the item that most worlds buy next, or `STOP` if most would buy nothing that is allowed."""
    allowed = orderable(model, known, ordered)
    case = np.repeat(np.arange(len(known)), worlds.shape[1])
    rows = np.where(ordered[case], worlds.reshape(len(case), -1), known.values[case])
    moves = model.step(Evidence.reveal(rows, (known.asked | ordered)[case]))
    priority = np.where(allowed[case], moves.priority, -np.inf)
    second_best = np.where(priority.max(axis=1) > 0, priority.argmax(axis=1), STOP)
    ballots = np.where((moves.item == STOP) | allowed[case, moves.item], moves.item, second_best)
    tally = np.zeros((len(known), len(model.market) + 1))  # STOP indexes the last column
    np.add.at(tally, (case, ballots), weights.ravel())
    return np.where(tally[:, STOP] < 0.5, tally[:, :STOP].round(9).argmax(axis=1), STOP)


def _imagine(model: Model, evidence: Evidence) -> tuple[Floats, Floats]:
    """Plausible completions of each case (cases, worlds, columns), and their weights (cases, worlds)."""
    seed, count = model.history.seed, model.batch_worlds
    for part in model.parts(object):
        source = CircuitScenarios(part, seed) if isinstance(part, Circuit) else part
        if isinstance(source, Scenarios) and not isinstance(source, Relabelled):
            draws = source.draw(evidence, count)
            return draws.values, draws.weights
    columns = model.schema.columns
    lots = uniforms(evidence.keys(seed), count * len(columns)).reshape(len(evidence), count, -1)
    levels = (lots.argsort(axis=1) + 0.5) / count  # each column's range is covered evenly
    values = [_spread_over(column, levels[..., index]) for index, column in enumerate(columns)]
    return np.stack(values, axis=2), np.full((len(evidence), count), 1 / count)


def _spread_over(column: Column, levels: Floats) -> Floats:
    if column.levels is not None:
        return np.floor(levels * len(column.levels))
    if column.choices:
        return np.take(np.array(column.choices), (levels * len(column.choices)).astype(np.int64))
    return column.low + levels * (column.high - column.low)
