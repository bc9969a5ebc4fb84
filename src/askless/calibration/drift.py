"""What `monitor` expects of live cases."""

from dataclasses import replace

from askless.core.sample import Sample
from askless.fitted.model import Model
from askless.fitted.sweeps import affordable_rows

MOST_FROZEN_ROWS = 1000
"""The most rows that are run through a user's own tree model, whose answers are slow to compute."""


def with_drift_baseline(model: Model, rows: Sample, optimism: float) -> Model:
    """Record what the model does with `rows`, as the baseline with which live cases are compared.

    A model spends `optimism` times as much on new rows as on rows that it has learned from. To make up for
    that, the model is run here at a lower cost weight. Otherwise every live log would seem to overspend.
    """
    most = MOST_FROZEN_ROWS if model.history.imported_trees else len(rows)
    rows = rows[: min(most, affordable_rows(model.policy))]
    stand_in = model
    curve = model.plan.curve
    if optimism > 1 and model.usual_cost is not None:
        optional = model.usual_cost - curve.costs[0]
        stand_in = replace(model, cost_weight=curve.weight_near(curve.costs[0] + optimism * optional))
    weights = rows.sampling.row_weights(len(rows))
    return replace(model, expectation=stand_in.expected_of(rows.records, weights))
