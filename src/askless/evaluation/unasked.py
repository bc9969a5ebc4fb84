"""The empty cells of recorded cases that were merely not asked, and whether they matter to the bill."""

import re
from dataclasses import replace

import numpy as np

from askless.core.arrays import Bools, Floats
from askless.core.errors import AsklessError, option
from askless.core.loop import Trace
from askless.core.market import Market
from askless.core.schema import Schema
from askless.fitted.model import Model
from askless.fitted.sweeps import affordable_rows
from askless.tables.encoding import find_columns
from askless.tables.logs import UNAVAILABLE
from askless.tables.table import JOINT, Table
from askless.tasks.metrics import Cases

MATTERING_SHARE = 0.05
"""Gaps matter if they move the mean bill by more than this share."""
FEWEST_ROWS = 30
"""With fewer rows than this, the empty cells are not imputed by default."""
MOST_ROWS = 1000
_MARK = re.compile(rf"{JOINT}\s*({UNAVAILABLE}|\?)\s*({JOINT}|$)", re.IGNORECASE)


def read_unavailable(
    table: Table, schema: Schema, values: Floats, as_live: bool, as_recorded: bool
) -> Bools | None:
    """The empty cells that cannot be had live: those marked as in a worklist, or all, or none."""
    if as_live and as_recorded:
        raise AsklessError(f"{option('as_live')} and {option('as_recorded')} are opposites; give only one.")
    is_empty = np.isnan(values)
    if as_live or not is_empty.any():
        return None
    if as_recorded:
        return is_empty
    if not (with_marks := {name for name in table.names if table.matches(name, _MARK)}):
        return None
    marked = np.zeros_like(is_empty)
    for column, name in enumerate(find_columns(table, schema, absent_ok=False)):
        if name in with_marks:
            marked[:, column] = [_MARK.match(JOINT + cell) is not None for cell in table.text(name)]
    return np.asarray(marked & is_empty)


def with_unavailable(
    cases: Cases, table: Table, model: Model, as_live: bool = False, as_recorded: bool = False
) -> Cases:
    """Mark the empty cells that could not be had live either.

    For a model that was fitted with `as_recorded`, that is all of them, unless `as_live` is set.
    """
    as_recorded = as_recorded or (not as_live and model.history.parameters.get("as_recorded", False))
    return replace(cases, unavailable=read_unavailable(table, model.schema, cases.rows, as_live, as_recorded))


def unasked_cells(market: Market, cases: Cases) -> Bools:
    """The empty cells that a live case could buy. Those whose prerequisite is not met do not count."""
    cells: Bools = np.isnan(cases.rows) & market.columns_of(market.for_sale)
    for others in (cases.unavailable, cases.volunteered):
        cells = cells if others is None else cells & ~others
    for item, condition in market.prerequisites:
        is_barred = ~condition.holds(cases.rows) & ~cells[:, condition.column]
        cells[np.ix_(is_barred, market.item_of == item)] = False
    return cells


def unasked_share_of_price(market: Market, cases: Cases) -> float:
    """How much of the price of all features the rows lack only because nobody asked."""
    unasked = market.per_item(unasked_cells(market, cases), np.logical_and)
    return float(cases.sampling.mean(market.subset_prices(unasked, ~unasked)) / (market.full_price or 1))


def gaps_move_bill(model: Model, cases: Cases, trace: Trace | None = None) -> bool:
    """Whether the policy would spend otherwise if every request that can be answered were.

    A gap hides its own price, and also those of the purchases that its value would lead to. To see both at
    little cost, each gap borrows the value of a random row. `trace` is the run on the cases as recorded.
    """
    unasked = unasked_cells(model.market, cases)
    counted = np.flatnonzero(cases.sampling.row_weights(len(cases)))
    if len(counted) < FEWEST_ROWS or not unasked[counted].any():
        return False
    rng = np.random.default_rng(model.history.seed)
    picks = rng.permutation(counted)[: min(MOST_ROWS, affordable_rows(model.policy))]
    probe = cases[picks]
    unasked = unasked[picks]
    gappy = np.flatnonzero(unasked.any(axis=1))
    if not len(gappy):
        return False
    if trace is None:
        curve = model.plan.curve
        mean_bill = float(curve.at_weight(model.cost_weight, curve.costs))
        recorded = model.run(probe[gappy].records)
    else:
        mean_bill = float(cases.sampling.mean(trace.cost))
        recorded = trace[picks[gappy]]
    is_reached = np.asarray((recorded.asked & unasked[gappy]).any(axis=1))
    if not is_reached.any():
        return False
    reached = gappy[is_reached]
    rows = np.where(unasked[reached], _borrowed(cases.rows, len(reached), rng), probe.rows[reached])
    asked = model.run(replace(probe[reached], rows=rows).records).asked
    # A column with no value to borrow is billed all the same.
    answered = replace(probe[reached], rows=np.where(unasked[reached], 0.0, rows)).reveal(asked)
    changes = np.zeros(len(probe))
    changes[reached] = model.market.bill(answered) - recorded.cost[is_reached]
    least = max(MATTERING_SHARE * mean_bill, float(np.nan_to_num(probe.sampling.error(changes))))
    return bool(abs(probe.sampling.mean(changes)) > least)


def _borrowed(values: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Rows whose cells are each drawn from the values that their column has."""
    known = (cells[~np.isnan(cells)] for cells in values.T)
    return np.column_stack([rng.choice(cells if len(cells) else [np.nan], count) for cells in known])
