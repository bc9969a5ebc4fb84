"""Estimators that buy features in order to predict."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from askless.core.arrays import Floats
from askless.core.errors import AsklessError
from askless.core.protocols import Policy, Predictor
from askless.estimators.base import Acquirer
from askless.estimators.inputs import as_column
from askless.evaluation.cases import with_targets
from askless.evaluation.simulation import Simulation
from askless.tables.table import as_table
from askless.training.fit import pose


class _Predicting(Acquirer):
    def simulate(self, X: Any, y: Any = None, groups: Any = None) -> Simulation:
        """Buy from each row of `X` as from a live case, and return what was bought, answered and spent.

        With `y` the answers are scored too. Rows of one of `groups` count as one draw in the intervals.
        To simulate other spending or prices, `adjust` the model first.
        """
        cases = self._cases(X, groups)
        if y is not None:
            target = as_column(y, "y", len(cases))
            cases = with_targets(cases, target, target.names[0], self._model.task)
        return self._simulate(cases)


class AcquisitionClassifier(ClassifierMixin, _Predicting):  # type: ignore[misc]
    __doc__ = f"""Learn which features to buy for each case, and then predict its class.

    {Acquirer.__doc__}error_costs : mapping, square array, data frame or path, optional
        What each mistake costs, by true class and answer, in the currency of the prices.
    """

    def __init__(
        self,
        policy: str | Policy = "auto",
        *,
        costs: Any = None,
        error_costs: Any = None,
        given: Iterable[str] = (),
        max_cost: float | None = None,
        mean_cost: float | None = None,
        cost_weight: float | None = None,
        predictor: str | Predictor = "auto",
        trees: Any = None,
        options: Mapping[str, Any] | None = None,
        coverage: float | None = None,
        effort: float = 1.0,
        categorical: Iterable[str] = (),
        numeric: Iterable[str] = (),
        keep: Iterable[str] = (),
        charge_unavailable: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self._remember(locals())

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Learn from past rows. Rows of one of `groups` stay together in every internal split."""
        features = as_table(X)
        target = as_column(y, "y", len(features))
        numbers = target.plain_numbers(target.names[0])
        if numbers is not None and np.any(np.nan_to_num(numbers) % 1) and np.asarray(y).dtype.kind == "f":
            raise AsklessError(
                "Unknown label type: y is continuous. Use AcquisitionRegressor, or make classes."
            )
        together = None if groups is None else as_column(groups, "groups", len(features))
        settings = self._settings(error_costs=self.error_costs)
        return self._fit(pose(features, target, "classify", settings, together, spelled=y))

    @property
    def classes_(self) -> np.ndarray:
        return np.array(self._model.task.originals)

    def predict_proba(self, X: Any) -> Floats:
        """Each class's probability, after buying from each row as from a live case."""
        return self._beliefs(X)


class AcquisitionRegressor(RegressorMixin, _Predicting):  # type: ignore[misc]
    __doc__ = f"""Learn which features to buy for each case, and then predict a number.

    {Acquirer.__doc__}"""

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Learn from past rows. Rows of one of `groups` stay together in every internal split."""
        features = as_table(X)
        target = as_column(y, "y", len(features))
        together = None if groups is None else as_column(groups, "groups", len(features))
        return self._fit(pose(features, target, "regress", self._settings(), together))
