"""The estimator for results over time."""

from dataclasses import dataclass
from typing import Any, Self

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from askless.core import parallel
from askless.core.files import PathLike
from askless.estimators.base import as_columns
from askless.fitted.storage import save_model
from askless.fitted.visit_model import Repeats, VisitModel
from askless.tables.table import as_table
from askless.visits.assessment import assess
from askless.visits.decisions import Decision, as_decisions
from askless.visits.fitting import VisitParameters, fit_visits
from askless.visits.reading import read_for


@dataclass(eq=False, repr=False, kw_only=True)
class VisitPlanner(VisitParameters, BaseEstimator):  # type: ignore[misc]
    """Learn which of the tests that are ordered at a visit to run, from a table with a row per result.

    With `ranges` it skips the repeats whose level can be told. With a target it measures for that outcome.

    Parameters
    ----------
    long : (str, str)
        The columns that hold the test and its value.
    id, time : str
        The columns that hold the patient and the time. The rows that share both are a visit.
    ranges : mapping, data frame or path, optional
        ``{test: (low, high)}``, or a table of feature, low and high, and optionally change and max_age.
    skip_accuracy : float, optional
        With `ranges`: at least this share of the skipped results is told right. The default is 0.98.
    costs : mapping, sequence of Price, data frame or path, optional
        The price list. Without it every test costs 1.
    given : list of str
        Other columns that are known at each visit before its results are.
    max_cost, mean_cost, cost_weight : float, optional
        With a target: the spending for each visit, as for the other estimators.
    task : {"classify", "regress"}, optional
        By default, told from the target.
    effort, random_state, n_jobs
        As for the other estimators.
    """

    n_jobs: int | None = None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from past results.

        Parameters
        ----------
        X : data frame with a row per result
        y : array-like, optional
            The outcome, for each row of X.

        Returns
        -------
        self
        """
        table = as_table(X)
        with parallel.using(self.n_jobs):
            self.model_ = fit_visits(table, as_columns(len(table), target=y).get("target"), self)
        return self

    def evaluate(self, X: Any, y: Any = None) -> dict[str, Any]:
        """Replay past results in a closed loop, in which a skipped result is never seen.

        Parameters
        ----------
        X, y
            As in `fit`.

        Returns
        -------
        dict
            What `askless evaluate --json` prints.
        """
        check_is_fitted(self)
        table = as_table(X)
        with parallel.using(self.n_jobs):
            target = as_columns(len(table), target=y).get("target")
            return assess(self.model_, read_for(self.model_, table), target).metrics

    def next(self, X: Any) -> list[Decision]:
        """Decide on each order.

        Parameters
        ----------
        X : data frame
            The results so far, and a row with an empty value for each order.

        Returns
        -------
        list of Decision
        """
        check_is_fitted(self)
        with parallel.using(self.n_jobs):
            return as_decisions(self.model_, read_for(self.model_, as_table(X), is_live=True))

    def save(self, path: PathLike) -> None:
        """Write the model to a file that `askless.load` and the command can read.

        Parameters
        ----------
        path : str or path-like
        """
        check_is_fitted(self)
        save_model(self.model_, path)


def planner_for(model: VisitModel) -> VisitPlanner:
    """Wrap a loaded model in a fitted `VisitPlanner`, with the parameters that the model records."""
    layout = model.layout
    planner = VisitPlanner(
        long=(layout.test, layout.value), id=layout.id, time=layout.time, costs=model.prices
    )
    planner.set_params(given=model.given.sources)
    if isinstance(model.aim, Repeats):
        ranges = {name: own for name, own in zip(model.tests.names, model.aim.ranges, strict=True) if own}
        planner.set_params(ranges=ranges, skip_accuracy=model.aim.accuracy)
    else:
        planner.set_params(cost_weight=model.cost_weight, max_cost=model.max_cost, task=model.aim.task.name)
    planner.model_ = model
    return planner
