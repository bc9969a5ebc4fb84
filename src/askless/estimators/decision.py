"""The estimator that buys features in order to choose a treatment."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np

from askless.core import parallel
from askless.core.arrays import Floats
from askless.core.errors import AsklessError
from askless.core.protocols import Policy, Predictor
from askless.estimators.base import Acquirer
from askless.estimators.inputs import as_column, flat
from askless.evaluation.simulation import Simulation
from askless.evaluation.value import with_records
from askless.tables.table import as_table
from askless.tables.targets import match_labels, read_labels
from askless.training.targets import original_labels
from askless.training.treatments import Records, pose_decision


class AcquisitionDecider(Acquirer):
    """Learn which features to buy for each case, and then choose its treatment.

    The features must hold everything that swayed both the logged treatment and the outcome, and nothing
    that was measured after the treatment.

    Parameters
    ----------
    policy : {"auto", "aaco", "learned", "static", "random"} or Policy
    lower_is_better : bool
        Whether the outcome is a harm, such as days in hospital.
    treatment_costs : mapping, optional
        What each treatment costs, in the units of the outcome. One that is not named costs nothing.
    cost_weight : float, optional
        How much of the outcome one unit of a feature's cost is worth.

    The others are as in `AcquisitionRegressor`.
    """

    def __init__(
        self,
        policy: str | Policy = "auto",
        *,
        costs: Any = None,
        treatment_costs: Mapping[Any, float] | None = None,
        lower_is_better: bool = False,
        given: Iterable[str] = (),
        max_cost: float | None = None,
        mean_cost: float | None = None,
        cost_weight: float | None = None,
        predictor: str | Predictor = "auto",
        options: Mapping[str, Any] | None = None,
        effort: float = 1.0,
        categorical: Iterable[str] = (),
        numeric: Iterable[str] = (),
        keep: Iterable[str] = (),
        charge_unavailable: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self._remember(locals())

    def fit(self, X: Any, y: Any, treatment: Any = None, propensity: Any = None, groups: Any = None) -> Self:
        """Learn from past rows, the `treatment` that each got, and its outcome `y`.

        `propensity` is the chance with which each row got its treatment; it is estimated if left out.
        Rows of one of `groups` stay together in every internal split.
        """
        features = as_table(X)
        records = _records(y, treatment, propensity, len(features))
        if (name := records.treatment.names[0]) in features.names:
            raise AsklessError(f"X holds the treatment {name!r}, which is no feature. Drop it from X.")
        together = None if groups is None else as_column(groups, "groups", len(features))
        problem = pose_decision(
            features, records, self._settings(), bool(self.lower_is_better), self.treatment_costs, together
        )
        index = match_labels(read_labels(records.treatment, records.treatment.names[0]), problem.task.labels)
        task = replace(problem.task, originals=original_labels(flat(treatment), index.index))
        return self._fit(replace(problem, task=task))

    @property
    def treatments_(self) -> np.ndarray:
        return np.array(self._model.task.originals)

    def predict_benefits(self, X: Any) -> Floats:
        """Each treatment's net benefit relative to the others, after buying as from live cases."""
        return self._beliefs(X)

    def simulate(
        self, X: Any, y: Any = None, treatment: Any = None, propensity: Any = None, groups: Any = None
    ) -> Simulation:
        """Buy from each row of `X` as from a live case, and return what was bought, chosen and spent.

        With the logged outcomes and treatments, the value of the choices is estimated too.
        """
        cases = self._cases(X, groups)
        if y is not None or treatment is not None:
            with parallel.using(self.n_jobs):
                cases = with_records(cases, _records(y, treatment, propensity, len(cases)), self._model)
        return self._simulate(cases)

    def score(self, X: Any, y: Any, treatment: Any = None, propensity: Any = None) -> float:
        """The doubly robust value; negated if lower is better, so that a higher score is always better."""
        value = self.simulate(X, y, treatment, propensity).metrics.get("value", np.nan)
        return float(-value if self._model.task.treatments.lower_is_better else value)


def _records(outcome: Any, treatment: Any, propensity: Any, rows: int) -> Records:
    if treatment is None:
        raise AsklessError("The treatment that each row got is needed beside its outcome; pass treatment=.")
    return Records(
        as_column(outcome, "y", rows),
        as_column(treatment, "treatment", rows),
        None if propensity is None else as_column(propensity, "propensity", rows),
    )
