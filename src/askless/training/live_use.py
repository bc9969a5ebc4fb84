"""When a fit must allow for empty cells that can be had live, and are then billed."""

from dataclasses import replace

from askless.core.errors import option, warn
from askless.evaluation.gaps import blind_spot_texts, blind_spots
from askless.evaluation.unasked import (
    FEWEST_ROWS,
    gaps_move_bill,
    read_unavailable,
    unasked_cells,
    unasked_share_of_price,
)
from askless.fitted.model import Model
from askless.tables.table import Table
from askless.tasks.metrics import Cases
from askless.training.problem import Problem

PLAINLY_DEAR = 0.1
"""If this share of the price of all features was never asked for, no fit is needed to see that it matters."""
LATER_PURCHASES = 10
"""The spending may be raised after the fit: to twice as much, or to this many purchases of typical price."""


def with_gaps_read(problem: Problem, features: Table) -> Problem:
    """Mark the empty cells that are unavailable, and prepare for live use if the others are plainly dear."""
    settings = problem.settings
    recorded = problem.recorded
    marks = read_unavailable(
        features, problem.schema, recorded.values, settings.as_live, settings.as_recorded
    )
    problem = replace(problem, recorded=replace(recorded, unavailable=marks))
    is_dear = unasked_share_of_price(problem.market, _cases(problem)) > PLAINLY_DEAR
    return (
        for_live_use(problem) if settings.as_live or (is_dear and len(recorded) >= FEWEST_ROWS) else problem
    )


def misjudges_bill(model: Model, problem: Problem, usual_cost: float) -> bool:
    """Whether buying the empty cells live would change the bill, at this spending or a higher one."""
    if problem.fills_gaps:
        return False

    def at(mean_cost: float) -> Model:
        chosen = model.winner_at(mean_cost)
        return replace(model, chosen=chosen, cost_weight=model.plans[chosen].curve.weight_near(mean_cost))

    mean_costs = problem.budgets or [usual_cost]
    later = min(max(2 * max(mean_costs), LATER_PURCHASES * problem.market.typical_price), model.levels[-1])
    mean_costs = list(dict.fromkeys([*mean_costs, later]))
    return any(gaps_move_bill(at(mean_cost), _cases(problem)) for mean_cost in mean_costs)


def for_live_use(problem: Problem) -> Problem:
    """The problem with its gaps to be filled, and without the purchases that its rows say nothing about."""
    if not problem.settings.as_live:
        warn(
            "Empty cells count as not asked, and here they change the bill. So the model is fitted for live "
            "use, where they are bought and billed. If they cannot be had live either, fit with "
            f"{option('as_recorded')}."
        )
    schema = problem.schema
    unasked = unasked_cells(problem.market, _cases(problem))
    spots = blind_spots(problem.recorded.values, schema, problem.market)
    spots = [spot for spot in spots if unasked[:, spot.column].any()]
    for text in blind_spot_texts(spots, schema):
        warn(f"{text}, so the data cannot tell what a request would show. The policy keeps to that.")
    terms = replace(problem.terms, kept_out=tuple(spot.price(schema) for spot in spots))
    return replace(problem, terms=terms, fills_gaps=True)


def _cases(problem: Problem) -> Cases:
    rows = problem.recorded
    return Cases(rows.values, None, rows.sampling, volunteered=rows.volunteered, unavailable=rows.unavailable)
