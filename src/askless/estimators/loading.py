"""A model file as an estimator."""

import math

from askless.core.files import PathLike
from askless.estimators.prediction import AcquisitionClassifier, AcquisitionRegressor
from askless.fitting.settings import POLICIES
from askless.model.storage import load_model

ESTIMATORS = {"classify": AcquisitionClassifier, "regress": AcquisitionRegressor}


def load(path: PathLike) -> AcquisitionClassifier | AcquisitionRegressor:
    """Read a model that `save` or `askless fit` wrote. No code in the file is ever run."""
    model = load_model(path)
    terms, history = model.terms, model.history
    estimator: AcquisitionClassifier | AcquisitionRegressor = ESTIMATORS[model.task.kind](
        history.policy if history.policy in POLICIES else "auto",
        costs=terms.prices,
        given=terms.given,
        max_cost=terms.max_cost if math.isfinite(terms.max_cost) else None,
        cost_weight=model.cost_weight,
        charge_unavailable=terms.charge_unavailable,
        random_state=history.seed,
    )
    return estimator._adopt(model)
