"""Several purchases at once, for when results take a day.

A batch starts with the policy's own step. To extend it, imagine a few plausible results of what it already
holds, take the step in each of those worlds, and let them vote. A near copy of a member adds nothing in any
world, so no world votes for it.
"""

from collections.abc import Iterator
from dataclasses import fields, is_dataclass

import numpy as np

from askless.core.arrays import Bools, Floats, Ints, uniforms
from askless.core.evidence import Evidence
from askless.core.loop import STOP, Moves
from askless.core.protocols import Scenarios
from askless.core.schema import Column
from askless.fitted.model import Model
from askless.models.circuits.circuit import Circuit
from askless.models.scenarios import CircuitScenarios, Relabelled

WORLDS = 9


def extend_to_batches(model: Model, evidence: Evidence, first: Moves, size: int) -> tuple[Ints, Floats]:
    """Return up to `size` items per case, padded with `STOP`, and what each case's items add to its bill."""
    market = model.market
    items, totals = np.full((len(evidence), min(size, len(market))), STOP), first.price.copy()
    items[:, 0] = first.item
    cases = np.flatnonzero(first.item != STOP)
    if items.shape[1] == 1 or not len(cases):
        return items, totals
    worlds, weights = _imagine(model, evidence[cases])
    for place in range(1, items.shape[1]):
        known = evidence[cases]
        ordered = (market.item_of[:, None] == items[cases, None, :place]).any(axis=2) & ~known.asked
        allowed, prices = _orderable(model, known, ordered)
        winners = _vote(model, known, ordered, worlds, weights, allowed)
        going = winners != STOP
        cases, worlds, weights = cases[going], worlds[going], weights[going]
        items[cases, place] = winners[going]
        totals[cases] += prices[going, winners[going]]
        if not len(cases):
            break
    return items, totals


def _orderable(model: Model, known: Evidence, ordered: Bools) -> tuple[Bools, Floats]:
    """What can join the batch whatever its results are, and at what price.

    The cap must hold if all of it is billed, and a prerequisite must hold already.
    """
    all_billed = Evidence(np.where(ordered, 0.0, known.values), known.unavailable)
    offer = model.market.offer(all_billed, model.cost_weight, model.cap)
    allowed = offer.available.copy()
    for item, condition in model.market.prerequisites:
        allowed[:, item] &= condition.holds(known.values)
    return allowed, offer.prices


def _vote(
    model: Model, known: Evidence, ordered: Bools, worlds: Floats, weights: Floats, allowed: Bools
) -> Ints:
    """Per case, the item that most worlds buy next, or `STOP` if most would buy nothing that is allowed."""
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
    seed = model.history.seed
    for part in _parts((model.plan, model.plans, model.baseline)):
        source = CircuitScenarios(part, seed) if isinstance(part, Circuit) else part
        if isinstance(source, Scenarios) and not isinstance(source, Relabelled):
            draws = source.draw(evidence, WORLDS)
            return draws.values, draws.weights
    columns = model.schema.columns
    lots = uniforms(evidence.keys(seed), WORLDS * len(columns)).reshape(len(evidence), WORLDS, -1)
    levels = (lots.argsort(axis=1) + 0.5) / WORLDS  # each column's range is covered evenly
    values = [_spread_over(column, levels[..., index]) for index, column in enumerate(columns)]
    return np.stack(values, axis=2), np.full((len(evidence), WORLDS), 1 / WORLDS)


def _parts(whole: object) -> Iterator[object]:
    yield whole
    if is_dataclass(whole):
        whole = tuple(getattr(whole, field.name) for field in fields(whole))
    if isinstance(whole, tuple):
        for member in whole:
            yield from _parts(member)


def _spread_over(column: Column, levels: Floats) -> Floats:
    if column.levels is not None:
        return np.floor(levels * len(column.levels))
    if column.choices:
        return np.take(np.array(column.choices), (levels * len(column.choices)).astype(np.int64))
    return column.low + levels * (column.high - column.low)
