"""A model file as an estimator."""

import math

from askless.core.files import PathLike
from askless.core.objectives import ErrorCosts
from askless.estimators.decision import AcquisitionDecider
from askless.estimators.prediction import AcquisitionClassifier, AcquisitionRegressor
from askless.fitted.storage import load_model
from askless.training.settings import POLICIES

ESTIMATORS = {
    "classify": AcquisitionClassifier,
    "regress": AcquisitionRegressor,
    "decide": AcquisitionDecider,
}
Estimator = AcquisitionClassifier | AcquisitionRegressor | AcquisitionDecider


def load(path: PathLike) -> Estimator:
    """Read a model that `save` or `askless fit` wrote. No code in the file is ever run."""
    model = load_model(path)
    terms, history = model.terms, model.history
    options = dict(history.settings)
    estimator: Estimator = ESTIMATORS[model.task.kind](
        history.policy if history.policy in POLICIES else "auto",
        costs=terms.prices,
        given=terms.given,
        max_cost=terms.max_cost if math.isfinite(terms.max_cost) else None,
        cost_weight=model.cost_weight,
        charge_unavailable=terms.charge_unavailable,
        effort=options.pop("effort", 1.0),
        predictor=options.pop("predictor", "auto"),
        options=options or None,
        random_state=history.seed,
    )
    if isinstance(model.task.objective, ErrorCosts):
        estimator.set_params(error_costs=model.task.objective.table)
    if model.conformal:
        estimator.set_params(coverage=model.conformal.coverage)
    if model.task.kind == "decide":
        rules = model.task.treatments
        costs = (
            dict(zip(model.task.originals, rules.costs.tolist(), strict=True)) if rules.costs.any() else None
        )
        estimator.set_params(lower_is_better=rules.lower_is_better, treatment_costs=costs)
    return estimator._adopt(model)
