"""What the estimators share: their parameters, and every use of a fitted model."""

import copy
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from askless.core import parallel
from askless.core.arrays import Floats
from askless.core.errors import AsklessError
from askless.core.files import PathLike
from askless.core.protocols import Policy, Predictor
from askless.estimators.inputs import as_column, as_names
from askless.evaluation.assessment import Assessment
from askless.evaluation.cases import Cases
from askless.evaluation.simulation import Simulation
from askless.fitted.model import Model
from askless.fitted.spending import Spending
from askless.fitted.storage import save_model
from askless.live.answers import by_column, evidence_from
from askless.live.steps import Ask, Stop, take_steps
from askless.tables.encoding import read_rows
from askless.tables.price_lists import as_prices
from askless.tables.table import as_table
from askless.training.fit import Problem, fit_model, group_codes
from askless.training.settings import Options, Settings


class Acquirer(BaseEstimator):  # type: ignore[misc]
    """Parameters
    ----------
    policy : {"auto", "aaco", "measures", "information", "learned", "static", "random"} or Policy
        How to choose purchases. "auto" races several and keeps the best for each spending level.
    costs : mapping, sequence of numbers or of Price, data frame or path, optional
        The price list. Without it every feature costs 1.
    given : list of str
        Columns that are known for free at the start of each case.
    max_cost : float, optional
        A hard cap per case. Alone, it means: do the best possible within it.
    mean_cost : float, optional
        Spend this much per case on average, or just under.
    cost_weight : float, optional
        The loss that one unit of cost is worth. With no spending option, the cheapest setting whose
        held-out loss is within noise of the best is used.
    predictor : {"auto", "network", "trees", "per-subset", "circuit"} or Predictor
        What predicts from partial evidence. "auto" blends a network, boosted trees and a circuit.
    trees : fitted XGBoost, LightGBM or scikit-learn ensemble, or path, optional
        An existing model to buy features for. It is kept unchanged.
    options : dict, optional
        Finer settings of the policy, such as ``{"search": "sampled"}``.
    coverage : float, optional
        Keep rows back to calibrate conformal sets or intervals that hold the truth this often.
    effort : float
        Scales the work of fitting.
    categorical, numeric, keep : list of str
        Columns to read as categories, to read as numbers, and never to set aside.
    charge_unavailable : bool
        Whether a request that comes back empty is paid for.
    random_state : int, RandomState or None
    n_jobs : int, optional
        Threads; every core by default. Results do not depend on it.
    """

    def __init__(
        self,
        policy: str | Policy = "auto",
        *,
        costs: Any = None,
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

    def _remember(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's arguments untouched, as scikit-learn requires."""
        for name in self._get_param_names():
            setattr(self, name, arguments[name])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def __sklearn_clone__(self) -> Self:
        # The default would clone the user's fitted trees into unfitted ones.
        return type(self)(**self.get_params(deep=False))

    @property
    def _model(self) -> Model:
        check_is_fitted(self)
        return self._fitted

    @property
    def policy_(self) -> str:
        """The policy in use; under "auto", the winner at the present spending."""
        return self._model.plan.name

    @property
    def cost_weight_(self) -> float:
        """The cost weight in use, however it was set."""
        return self._model.cost_weight

    def _settings(self, **more: Any) -> Settings:
        seed = self.random_state
        return Settings(
            policy=self.policy,
            predictor=self.predictor,
            options=Options.parse(self.options),
            spending=Spending(self.max_cost, self.mean_cost, self.cost_weight),
            costs=self.costs,
            trees=getattr(self, "trees", None),
            given=as_names(self.given),
            categorical=as_names(self.categorical),
            numeric=as_names(self.numeric),
            keep=as_names(self.keep),
            charge_unavailable=bool(self.charge_unavailable),
            coverage=getattr(self, "coverage", None),
            effort=self.effort,
            seed=int(seed) if isinstance(seed, Integral) else check_random_state(seed).randint(2**31),
            **more,
        )

    def _fit(self, problem: Problem) -> Self:
        with parallel.using(self.n_jobs):
            return self._adopt(fit_model(problem))

    def _adopt(self, model: Model) -> Self:
        self._fitted = model
        self.n_features_in_ = len(model.schema.inputs)
        if model.schema.named:
            self.feature_names_in_ = np.array(model.schema.inputs, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return self

    def _rows(self, X: Any) -> Floats:
        schema, table = self._model.schema, as_table(X)
        if not table.named and len(table.names) != len(schema.inputs):
            raise AsklessError(
                f"X has {len(table.names)} features, but {type(self).__name__} is expecting "
                f"{len(schema.inputs)} features as input. Pass the training columns, or a data frame."
            )
        return read_rows(table if table.named else replace(table, names=schema.inputs, named=True), schema)

    def _cases(self, X: Any, groups: Any) -> Cases:
        rows = self._rows(X)
        together = None if groups is None else as_column(groups, "groups", len(rows))
        return Cases(rows, groups=group_codes(together, np.arange(len(rows))))

    def _simulate(self, cases: Cases) -> Simulation:
        with parallel.using(self.n_jobs):
            return Simulation(Assessment.of(self._model, cases).warn_if_doubtful())

    def _beliefs(self, X: Any) -> Floats:
        rows = self._rows(X)
        with parallel.using(self.n_jobs):
            return self._model.replay(rows)[1]

    def predict(self, X: Any) -> np.ndarray:
        """Answer each row after buying from it as from a live case, so that any score is honest."""
        return self._model.task.answers(self._beliefs(X))

    def next(self, answers: Mapping[str, Any] | None = None) -> Ask | Stop:
        """Take one step for a live case.

        `answers` maps the columns asked so far to their values. None means "asked, but unavailable".
        """
        model = self._model
        known = by_column({} if answers is None else answers, model.market, model.schema)
        return take_steps(model, evidence_from(known, model.schema))[0]

    def acquire(self, fetch: Callable[[str], Any], answers: Mapping[str, Any] | None = None) -> Stop:
        """Finish a live case, calling `fetch(feature)` once for each purchase.

        `fetch` returns the value, None if it is unavailable, or for a panel a mapping of its columns to
        values. `answers` are those known already. If `fetch` raises, `AcquisitionInterrupted` holds what
        was paid for.
        """
        from askless.live.acquiring import acquire

        return acquire(self._model, fetch, answers)

    async def acquire_async(
        self, fetch: Callable[[str], Awaitable[Any]], answers: Mapping[str, Any] | None = None
    ) -> Stop:
        """Like `acquire`, with a `fetch` that is awaited."""
        from askless.live.acquiring import acquire_async

        return await acquire_async(self._model, fetch, answers)

    def adjust(
        self,
        *,
        max_cost: float | None = None,
        mean_cost: float | None = None,
        cost_weight: float | None = None,
        costs: Any = None,
        given: Iterable[str] | None = None,
        calibrate: Any = None,
    ) -> Self:
        """Return a copy with other spending, prices or given columns. Nothing is retrained.

        A cap stays until another replaces it; the cost weight gives way to any spending option.
        Under other prices, given columns or cap, `mean_cost` needs rows to `calibrate` on.
        """
        spending, model = Spending(max_cost, mean_cost, cost_weight), self._model
        prices, known = as_prices(costs, model.schema.inputs), None if given is None else as_names(given)
        rows = None if calibrate is None else self._rows(calibrate)
        other = copy.copy(self)
        with parallel.using(self.n_jobs):
            other._fitted = model.adjusted(spending, prices, known, rows)
        changes = {"max_cost": max_cost, "costs": costs, "given": known}
        other.set_params(**{name: value for name, value in changes.items() if value is not None})
        if spending:
            other.set_params(mean_cost=mean_cost, cost_weight=cost_weight)
        return other

    def save(self, path: PathLike) -> None:
        """Write the model to a file that `askless.load` and the command can read."""
        save_model(self._model, path)
