"""The estimator for each task, and `load`, which turns a model file into one of them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self, TypeAlias, get_args

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from askless.core.arrays import Floats
from askless.core.errors import AsklessError
from askless.core.files import PathLike
from askless.estimators.base import SHARED_PARAMETERS, Acquirer, as_columns, as_targets, flat, require_target
from askless.estimators.visit_planner import VisitPlanner, planner_for
from askless.fitted.storage import load_any
from askless.fitted.visit_model import VisitModel
from askless.models.trees.frozen_model import FrozenModel
from askless.models.trees.importing import StoredTrees
from askless.report.simulation import Simulation
from askless.tables.table import as_table
from askless.tasks.classify import Classify
from askless.tasks.regress import Regress
from askless.tasks.several import Several
from askless.tasks.treat import Treat
from askless.training.settings import PredictionParameters

_PREDICTION_PARAMETERS = """\
    scoring : {"accuracy", "balanced_accuracy", "log_loss", "auroc", "rmse"}, optional
        What the fit buys and stops for, and what `simulate` judges by. The default is "rmse" for a number,
        "auroc" for two classes of which one has under 20% of the rows, and otherwise "accuracy".
    trees : fitted XGBoost, LightGBM or scikit-learn ensemble, or path, optional
        An existing model to buy features for. It is kept unchanged.
    coverage : float, optional
        Keep rows back to calibrate conformal sets or intervals that hold the truth this often.
        With `groups`, that is for new groups.
    scales : mapping, data frame or path, optional
        Scores to build from the columns of X, as ``{scale: {item: sign}}`` or a table of those three.
    target_weights : mapping, optional
        With several targets, how much each counts.
    max_error : float, optional
        Stop once every score's standard error is at most this many of its standard deviations.
    min_items : int, optional
        Ask at least this many items of each scale."""


class _Predicting(PredictionParameters, Acquirer):
    def fit(self, X: Any, y: Any = None, groups: Any = None, sample_weight: Any = None) -> Self:
        """Learn from past rows.

        Parameters
        ----------
        X : array-like or data frame of shape (rows, columns)
        y : array-like of shape (rows,) or (rows, targets)
            Rows without any target are left out. With `scales` it is not needed.
        groups : array-like of shape (rows,), optional
            Rows of one group stay together in every internal split, and count as one draw.
        sample_weight : array-like of shape (rows,), optional
            How much of the population each row stands for, such as a survey weight. Only ratios matter.

        Returns
        -------
        self
        """
        features = as_table(X)
        if self.scales is not None or (len(shape := np.asarray(y).shape) == 2 and shape[1] > 1):
            columns = as_columns(len(features), group=groups, weight=sample_weight)
            return self._fit(features, {"target": as_targets(y, features), **columns})
        require_target(y)
        columns = as_columns(len(features), target=y, group=groups, weight=sample_weight)
        self._check_target(np.asarray(y))
        return self._fit(features, columns, original_labels=y)

    @property
    def scoring_(self) -> str | None:
        """The scoring in force, or None where error costs, an operating point or several targets decide."""
        return self._model.task.scoring

    def _check_target(self, y: np.ndarray) -> None:
        """Refuse a target that scikit-learn expects this kind of estimator to refuse."""

    def simulate(
        self,
        X: Any,
        y: Any = None,
        groups: Any = None,
        sample_weight: Any = None,
        *,
        positive: Any = None,
        practice: Any = None,
        reference: Any = None,
        threshold: float | None = None,
        as_live: bool = False,
        as_recorded: bool = False,
    ) -> Simulation:
        """Buy from each row as from a live case. For other spending or prices, `adjust` the model first.

        Parameters
        ----------
        X, y, groups, sample_weight
            As in `fit`. Without `y` the answers are not scored.
        positive : class or list of classes, optional
            The classes that count as a finding, if the fit named none.
        practice : list of str, optional
            The features that are ordered today. By default, those that each row has on record.
        reference : array-like of shape (cases,), optional
            The predictions of the model in use today: classes, numbers, or scores for a finding.
        threshold : float, optional
            The score from which that model, or an imported one, reports a finding.
        as_live : bool
            Estimate as if every request were answered and billed. That is the default if empty cells
            change the bill.
        as_recorded : bool
            The empty cells cannot be had live either. That is the default for a model that was fitted so.

        Returns
        -------
        Simulation
            What was bought, answered and spent.
        """
        return self._simulate(
            X,
            practice,
            reference,
            positive,
            threshold,
            as_live,
            as_recorded,
            target=y,
            group=groups,
            weight=sample_weight,
        )


@dataclass(eq=False, repr=False, kw_only=True)
class AcquisitionClassifier(ClassifierMixin, _Predicting):  # type: ignore[misc]
    __doc__ = f"""Learn which features to buy for each case, and then predict its class.

    Parameters
    ----------
{SHARED_PARAMETERS}
{_PREDICTION_PARAMETERS}
    error_costs : mapping, square array, data frame or path, optional
        What each mistake costs, by true class and answer, in the currency of the prices.
    stake : str, optional
        A column of X that is known at the start, such as the amount of a loan. The error costs are then per
        unit of it, so a case with more at stake gets more purchases.
    positive : class or list of classes, optional
        The classes that count as a finding.
    sensitivity, specificity : float, optional
        One of them: find at least this share of the positive cases, or clear this share of the others.
        It also governs the cases for which a feature is unavailable.
    refer_cost : float, optional
        Allow the answer "refer", which hands a case to a person or a reference test at this price.
    """

    error_costs: Any = None
    stake: str | None = None
    positive: Any = None
    sensitivity: float | None = None
    specificity: float | None = None
    refer_cost: float | None = None

    _task = Classify

    def _check_target(self, y: np.ndarray) -> None:
        if y.dtype.kind == "f" and np.any(np.nan_to_num(y) % 1):
            raise AsklessError(
                "Unknown label type: y is continuous. Use AcquisitionRegressor, or make classes."
            )

    @property
    def classes_(self) -> np.ndarray:
        """The classes, in the order of `predict_proba`."""
        return np.array(self._model.task.originals)

    def predict_proba(self, X: Any) -> Floats:
        """Each class's probability, after buying from each row as from a live case.

        Parameters
        ----------
        X : array-like or data frame of shape (cases, columns)

        Returns
        -------
        ndarray of shape (cases, classes)
        """
        return self._beliefs(X)


class AcquisitionRegressor(RegressorMixin, _Predicting):  # type: ignore[misc]
    __doc__ = f"""Learn which features to buy for each case, and then predict a number.

    Parameters
    ----------
{SHARED_PARAMETERS}
{_PREDICTION_PARAMETERS}
    """

    _task = Regress


@dataclass(eq=False, repr=False, kw_only=True)
class AcquisitionDecider(Acquirer):
    __doc__ = f"""Learn which features to buy for each case, and then choose its treatment.

    The features must hold everything that swayed both the logged treatment and the outcome, and nothing
    that was measured after the treatment. "information" and "measures" cannot choose treatments.

    Parameters
    ----------
{SHARED_PARAMETERS}
    treatment_costs : mapping, optional
        What each treatment costs, in the units of the outcome. One that is not named costs nothing.
    lower_is_better : bool
        Whether the outcome is a harm, such as days in hospital.
    """

    treatment_costs: Mapping[Any, float] | None = None
    lower_is_better: bool = False

    _task = Treat

    def fit(
        self,
        X: Any,
        y: Any,
        treatment: Any = None,
        propensity: Any = None,
        groups: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Learn from past rows.

        Parameters
        ----------
        X : array-like or data frame of shape (rows, columns)
        y, treatment : array-like of shape (rows,)
            Each row's outcome, and the treatment that it got.
        propensity : array-like of shape (rows,), optional
            The chance with which each row got its treatment. It is estimated if left out.
        groups, sample_weight : array-like of shape (rows,), optional
            As in `AcquisitionRegressor.fit`.

        Returns
        -------
        self
        """
        features = as_table(X)
        logged = _logged(y, treatment, propensity)
        columns = as_columns(len(features), **logged, group=groups, weight=sample_weight)
        if (name := columns["treatment"].names[0]) in features.names:
            raise AsklessError(f"X holds the treatment {name!r}, which is no feature. Drop it from X.")
        return self._fit(features, columns, original_labels=flat(treatment, "treatment"))

    @property
    def treatments_(self) -> np.ndarray:
        """The treatments, in the order of `predict_benefits`."""
        return np.array(self._model.task.originals)

    def predict_benefits(self, X: Any) -> Floats:
        """Each treatment's net benefit relative to the others, after buying as from live cases.

        Parameters
        ----------
        X : array-like or data frame of shape (cases, columns)

        Returns
        -------
        ndarray of shape (cases, treatments)
        """
        return self._beliefs(X)

    def simulate(
        self,
        X: Any,
        y: Any = None,
        treatment: Any = None,
        propensity: Any = None,
        groups: Any = None,
        sample_weight: Any = None,
        *,
        practice: Any = None,
        reference: Any = None,
        as_live: bool = False,
        as_recorded: bool = False,
    ) -> Simulation:
        """Buy from each row as from a live case.

        Parameters
        ----------
        X, y, treatment, propensity, groups, sample_weight
            As in `fit`. With the logged outcomes and treatments, the value of the choices is estimated too.
        practice, reference : optional
            The features that are ordered today, and the treatment that today's rule picks for each row.
        as_live, as_recorded : bool
            Whether every request is answered live, or the empty cells cannot be had live either.

        Returns
        -------
        Simulation
            What was bought, chosen and spent.
        """
        logged = {} if y is None and treatment is None else _logged(y, treatment, propensity)
        return self._simulate(
            X,
            practice,
            reference,
            as_live=as_live,
            as_recorded=as_recorded,
            **logged,
            group=groups,
            weight=sample_weight,
        )

    def score(
        self, X: Any, y: Any, treatment: Any = None, propensity: Any = None, sample_weight: Any = None
    ) -> float:
        """The doubly robust value of the choices.

        Parameters
        ----------
        X, y, treatment, propensity, sample_weight
            As in `fit`.

        Returns
        -------
        float
            Negated if lower is better, so that a higher score is always better.
        """
        run = self.simulate(X, y, treatment, propensity, None, sample_weight, as_recorded=True)
        value = run.metrics.get("value", np.nan)
        return float(-value if self._model.task.parameters()["lower_is_better"] else value)


def _logged(outcome: Any, treatment: Any, propensity: Any) -> dict[str, Any]:
    if treatment is None:
        raise AsklessError("The treatment that each row got is needed beside its outcome; pass treatment=.")
    require_target(outcome)
    return {"target": outcome, "treatment": treatment, "propensity": propensity}


Estimator: TypeAlias = AcquisitionClassifier | AcquisitionRegressor | AcquisitionDecider


def load(path: PathLike) -> Estimator | VisitPlanner:
    """Read a model that `save` or `askless fit` wrote. No code in the file is ever run.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    AcquisitionClassifier, AcquisitionRegressor, AcquisitionDecider or VisitPlanner
        Fitted. Its parameters are such that a clone fits alike, at the same cost weight.
    """
    if isinstance(model := load_any(path), VisitModel):
        return planner_for(model)
    task = model.task
    terms = model.terms
    history = model.history
    parameters = history.parameters | task.parameters()
    parameters.update(costs=terms.prices, given=terms.given, charge_unavailable=terms.charge_unavailable)
    parameters.update(cost_weight=model.cost_weight, random_state=history.seed)
    parameters.update(max_rounds=terms.max_rounds, volunteered=terms.volunteered)
    parameters["time"] = history.sampled_by.get("time")
    if history.long:
        parameters.update(long=(history.long.test, history.long.value), id=history.long.id)
    if isinstance(task, Several):
        parameters.update(scales=task.key(model.schema), max_error=terms.max_error, min_items=terms.min_items)
    if math.isfinite(model.cap):
        parameters["max_cost"] = model.cap
    if model.conformal:
        parameters["coverage"] = model.conformal.coverage
    if history.imported_trees:
        forest = next(model.parts(FrozenModel)).forest
        parameters["trees"] = StoredTrees(forest, model.schema, task.labels or None)
    kinds = {kind._task: kind for kind in get_args(Estimator)}
    kind = kinds.get(type(task), AcquisitionRegressor)  # it can use, if not refit, a model of any task
    estimator: Estimator = kind(history.policy, **parameters)
    return estimator._adopt(model)
