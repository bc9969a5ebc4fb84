"""What the estimators share: their parameters, and every use of a fitted model."""

import copy
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, column_or_1d

from askless.core import parallel
from askless.core.arrays import Floats
from askless.core.errors import AsklessError, warn
from askless.core.evidence import Evidence
from askless.core.files import PathLike
from askless.evaluation.as_live import AsLive, for_calibration
from askless.evaluation.cases import read_cases, read_records
from askless.evaluation.current_practice import Today, read_panel, read_reference
from askless.evaluation.unasked import with_unavailable
from askless.fitted.held_rows import warn_if_rows_are_held
from askless.fitted.model import Model
from askless.fitted.spending import Spending
from askless.fitted.storage import save_model
from askless.live.case import acquire, acquire_async, evidence_from
from askless.live.steps import Ask, Stop, take_steps
from askless.report.simulation import Simulation
from askless.tables.encoding import read_rows
from askless.tables.long import LongLayout, numbered, one_row_each, rows_that_speak_for, widened
from askless.tables.price_lists import as_prices
from askless.tables.table import Table, as_table
from askless.tasks.base import Columns, Task
from askless.tasks.metrics import Cases
from askless.tasks.several import Several
from askless.training.features import set_aside_text
from askless.training.fit import fit_model
from askless.training.prepare import prepare
from askless.training.settings import Parameters, Settings, as_names

SHARED_PARAMETERS = """\
    policy : {"auto", "protocol", "aaco", "measures", "information", "learned", "staged", "static", "random"}
        How to choose purchases, or a `Policy` of your own. "auto" tries several and keeps the best for
        each spending level. "protocol" is a tree that people can read and `export` can write.
        "staged" keeps to one order and stops each case on its own, and "static" buys the same for all.
        If your own policy has a method ``fitted_to(evidence, targets)`` that returns a trained policy,
        that is called with the training rows of each fold, and again for the final model.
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
    max_leaves : int, optional
        The most leaves of a protocol. By default, the fewest that do about as well, up to 32.
    max_rounds : int, optional
        At most this many orders a case. Each is a set, whose results come back together.
    volunteered : str, optional
        A column of X that names, joined by ";", the features that each case brings along for free.
    time : str, optional
        A column of X that says when each row happened. Promises and spending then rest on the latest rows.
    long : (str, str), optional
        X has a row per result, with the test and its value in these two columns. Whatever has an entry for
        each row of X, as y does, must then agree within a case. Results have an entry for each case.
    id : str, optional
        With `long`, the column of X that names the case.
    predictor : {"auto", "network", "trees", "per-subset", "circuit"} or Predictor
        What predicts from partial evidence. "auto" blends a network, boosted trees and a circuit.
    options : dict, optional
        Finer settings of the policy, such as ``{"search": "sampled"}``.
    effort : float
        Scales the work of fitting.
    categorical, numeric, keep : list of str
        Columns to read as categories, to read as numbers, and never to set aside.
    tick_all : list of str
        Columns to read as lists of ticked boxes, if they are not recognised as such.
    as_live : bool
        Fit as if every request were answered and billed, even where the gaps do not change the bill.
    as_recorded : bool
        The empty cells cannot be had live either. By default they were merely not asked, and if they
        change the bill, the fit allows for buying them.
    charge_unavailable : bool
        Whether a request that comes back empty is paid for.
    random_state : int, RandomState or None
    n_jobs : int, optional
        Threads, as in scikit-learn: one by default, and -1 for every core. Results do not depend on it."""
_ARGUMENTS = {"target": "y", "group": "groups", "weight": "sample_weight"}
"""The argument that brings each role's column, where the two names differ."""


class Acquirer(Parameters, BaseEstimator):  # type: ignore[misc]
    _task: ClassVar[type[Task]]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def __sklearn_clone__(self) -> Self:
        # scikit-learn's clone would reset the user's fitted `trees`, so the parameters are set afterwards.
        parameters = self.get_params(deep=False)
        bare = copy.copy(self).set_params(**dict.fromkeys(parameters))
        twin: Self = BaseEstimator.__sklearn_clone__(bare).set_params(**parameters)
        return twin

    def _repr_html_inner(self) -> str:
        """What scikit-learn's `_repr_html_` and `_repr_mimebundle_` show in a notebook."""
        from askless.report.notebook import show_model

        return show_model(self._fitted) if hasattr(self, "_fitted") else str(super()._repr_html_inner())

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        shown: dict[str, str] = super()._repr_mimebundle_(**options)
        return shown | ({"text/html": self._repr_html_inner()} if "text/html" in shown else {})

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

    @property
    def set_aside_(self) -> dict[str, str]:
        """Why each column of the training table that is no feature was set aside."""
        return dict(self._model.schema.set_aside)

    def _fit(self, features: Table, columns: Columns, original_labels: Any = None) -> Self:
        settings = Settings(**self.get_params(deep=False))
        roles = {name: f"the {role}" for role, name in (("time", self.time), ("id", self.id)) if name}
        roles = {features.find(name, "A parameter"): role for name, role in roles.items()}
        long = LongLayout.of(features, as_names(self.long), self.id, self.time) if self.long else None
        if long and long.time:
            raise AsklessError(
                "With long= and time= the cases are visits. Use askless.VisitPlanner for those."
            )
        if long:
            if original_labels is not None:
                labelled = columns.get("treatment", columns["target"])
                rows = rows_that_speak_for(numbered(features, long.id)[1], labelled, labelled.names[0])[0]
                original_labels = np.asarray(original_labels)[rows]
            columns = _by_case(features, long, columns)
            features = widened(features, long)
        if self.time:
            columns = {**columns, "time": features.only([self.time])}
        problem = prepare(features.drop(roles), columns, self._task, settings, roles, original_labels, long)
        if set_aside_text(problem.schema):
            warn(
                f"Some columns are no features ({set_aside_text(problem.schema)}). To use one, name it in "
                "keep=."
            )
        with parallel.using(self.n_jobs):
            return self._adopt(warn_if_rows_are_held(fit_model(problem)))

    def _adopt(self, model: Model) -> Self:
        """Take a fitted model, and set the attributes that scikit-learn expects after a fit."""
        self._fitted = model
        self.n_features_in_ = len(model.schema.inputs)
        if model.schema.named:
            self.feature_names_in_ = np.array(model.schema.inputs, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return self

    def _table(self, X: Any) -> Table:
        schema = self._model.schema
        table = as_table(X)
        if not table.named and len(table.names) != len(schema.inputs):
            raise AsklessError(
                f"X has {len(table.names)} features, but {type(self).__name__} is expecting "
                f"{len(schema.inputs)} features as input. Pass the training columns, or a data frame."
            )
        return table if table.named else replace(table, names=schema.inputs, named=True)

    def _rows(self, X: Any) -> Floats:
        return read_rows(self._table(X), self._model.schema)

    def _cases(self, X: Any, **vectors: Any) -> Cases:
        model = self._model
        table = self._table(X)
        columns = self._columns(table, **vectors)
        if (wide := model.by_case(table)) is not table and model.history.long:
            columns = _by_case(table, model.history.long, columns)
        return read_cases(model, read_records(model, wide), columns)

    def _columns(self, table: Table, target: Any = None, **vectors: Any) -> Columns:
        columns = as_columns(len(table), **vectors)
        task = self._model.task
        if not isinstance(task, Several):
            return {**as_columns(len(table), target=target), **columns}
        names = [own.name for own in task.targets if not own.scale]
        return {"target": as_targets(target, table, names), **columns}

    def _simulate(
        self,
        X: Any,
        practice: Any,
        reference: Any,
        positive: Any = None,
        threshold: Any = None,
        as_live: bool = False,
        as_recorded: bool = False,
        **vectors: Any,
    ) -> Simulation:
        model = replace(self._model, task=self._model.task.with_rule(positive))
        panel = read_panel(as_names(practice), model.schema, model.market)
        with parallel.using(self.n_jobs):
            table = self._table(X)
            cases = self._cases(table, **vectors)
            cases = with_unavailable(cases, model.by_case(table), model, as_live, as_recorded)
            column = as_columns(len(cases), reference=reference).get("reference")
            answers = read_reference(model.task, column, threshold, model.history.imported_trees)
            today = Today(panel, answers, threshold)
            return Simulation(AsLive.or_as_recorded(model, cases, today, as_live).warn_of_caveats())

    def _replay(self, X: Any) -> tuple[Evidence, Floats]:
        """Each row's evidence and belief where it stops."""
        cases = self._cases(X)
        with parallel.using(self.n_jobs):
            trace, beliefs = self._model.replay(cases.records)
        return cases.reveal(trace.asked), beliefs

    def _beliefs(self, X: Any) -> Floats:
        return self._replay(X)[1]

    def predict(self, X: Any) -> np.ndarray:
        """Answer each row after buying from it as from a live case, so that any score is honest.

        An empty cell cannot be bought here, so it counts as unavailable.

        Parameters
        ----------
        X : array-like or data frame of shape (cases, columns)

        Returns
        -------
        ndarray of shape (cases,), or with several targets (cases, targets)
        """
        return self._model.task.named(self._model.choices(*self._replay(X)))

    def next(self, answers: Mapping[str, Any] | None = None) -> Ask | Stop:
        """Take one step for a live case.

        Parameters
        ----------
        answers : mapping, optional
            The columns asked so far, and their values. None means "asked, but unavailable".

        Returns
        -------
        Ask or Stop
        """
        return take_steps(self._model, evidence_from(self._model, {} if answers is None else answers))[0]

    def acquire(self, fetch: Callable[[str], Any], answers: Mapping[str, Any] | None = None) -> Stop:
        """Finish a live case.

        Parameters
        ----------
        fetch : callable
            Called with each purchase's name. It returns the value, None if that is unavailable, or for a
            panel a mapping of its columns to values.
        answers : mapping, optional
            What is known already.

        Returns
        -------
        Stop

        Raises
        ------
        AcquisitionInterrupted
            If `fetch` fails. It holds what was paid for.
        """
        return acquire(self._model, fetch, answers)

    async def acquire_async(
        self, fetch: Callable[[str], Awaitable[Any]], answers: Mapping[str, Any] | None = None
    ) -> Stop:
        """Like `acquire`, with a `fetch` that is awaited."""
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
        groups: Any = None,
        sample_weight: Any = None,
        max_error: float | None = None,
        min_items: int | None = None,
    ) -> Self:
        """Set other spending, prices or given columns. Nothing is retrained.

        Parameters
        ----------
        max_cost, mean_cost, cost_weight, costs, given, max_error, min_items : optional
            As for the estimator. A cap stays until another replaces it; the cost weight gives way to any
            spending option.
        calibrate : array-like or data frame, optional
            Rows on which to meet `mean_cost`, or else the model's own mean cost. They are needed under other
            prices, given columns or cap.
        groups, sample_weight : array-like, optional
            Those of the rows of `calibrate`, as in `fit`.

        Returns
        -------
        estimator
            A copy.
        """
        if calibrate is None and (groups is not None or sample_weight is not None):
            raise AsklessError("groups= and sample_weight= describe the rows of calibrate=. Pass those too.")
        spending = Spending(max_cost, mean_cost, cost_weight)
        model = self._model
        prices = as_prices(costs, model.schema.inputs)
        known = None if given is None else as_names(given)
        other = copy.copy(self)
        cases = None
        with parallel.using(self.n_jobs):
            if calibrate is not None:
                table = self._table(calibrate)
                cases = self._cases(table, group=groups, weight=sample_weight)
                cases = for_calibration(model, cases, model.by_case(table), prices, known)
            other._fitted = model.adjusted(spending, prices, known, cases, max_error, min_items)
        changes = {
            "max_cost": max_cost,
            "costs": costs,
            "given": known,
            "max_error": max_error,
            "min_items": min_items,
        }
        other.set_params(**{name: value for name, value in changes.items() if value is not None})
        if spending or (cases is not None and model.mean_cost is not None):
            other.set_params(mean_cost=other._fitted.mean_cost, cost_weight=cost_weight)
        return other

    def save(self, path: PathLike) -> None:
        """Write the model to a file that `askless.load` and the command can read.

        Parameters
        ----------
        path : str or path-like
        """
        save_model(self._model, path)

    def export(
        self,
        path: PathLike | None = None,
        format: str | None = None,
        features: PathLike | None = None,
        *,
        title: str = "",
        closing: str = "",
        hide_belief: bool = False,
        required: bool = False,
    ) -> str | None:
        """Write a protocol in a form that runs without Python, or a fixed order as a list in text.

        Parameters
        ----------
        path : str or path-like, optional
        format : {"text", "html", "sql", "xlsform", "surveyjs"}, optional
            By default, as the suffix of `path` says, or else text.
        features : str or path-like, optional
            A table of wording, units and answer labels.
        title, closing : str, optional
            The title of a protocol, and the text on the last page of a form.
        hide_belief : bool
            Whether a form keeps its result from the respondent.
        required : bool
            Whether every question of a form needs an answer.

        Returns
        -------
        str or None
            The content, if there is no `path`.
        """
        from askless.export.chart import Presentation
        from askless.export.formats import export

        presentation = Presentation(title, closing, hide_belief)
        return export(self._model, path, format, features, presentation=presentation, required=required)


def _by_case(long_table: Table, layout: LongLayout, columns: Columns) -> Columns:
    """Reduce columns with an entry per row of a long table to one entry per case."""
    case_of = numbered(long_table, layout.id)[1]
    return {role: one_row_each(case_of, column, column.names, "case") for role, column in columns.items()}


def as_columns(rows: int, **vectors: Any) -> Columns:
    """Vectors by role, each with one entry per row of X, as tables of one column. None is left out."""
    columns = {}
    for role, values in vectors.items():
        if values is None:
            continue
        name = _ARGUMENTS.get(role, role)
        own_name = getattr(values, "name", None)
        cells = flat(values, name)
        if len(cells) != rows:
            raise AsklessError(
                f"X has {rows} rows but {name} has {len(cells)}: inconsistent numbers of samples."
            )
        shown = own_name if isinstance(own_name, str) and own_name else name
        columns[role] = replace(as_table(cells[:, None], name), names=(shown,))
    return columns


def as_targets(y: Any, features: Table, names: list[str] | None = None) -> Table:
    """Several targets as a table. Columns without names of their own are `names`, or y0, y1, ..."""
    if y is None:
        return features.only([])
    table = as_columns(len(features), target=y)["target"] if np.ndim(y) == 1 else as_table(y, "y")
    if len(table) != len(features):
        raise AsklessError(
            f"X has {len(features)} rows but y has {len(table)}: inconsistent numbers of samples."
        )
    if np.ndim(y) > 1 and table.named:
        return table
    if names is not None and len(names) != len(table.names):
        raise AsklessError(f"y has {len(table.names)} columns, but the model has {len(names)} such targets.")
    own = table.names if np.ndim(y) == 1 else [f"y{place}" for place in range(len(table.names))]
    return replace(table, names=tuple(own if names is None else names), named=True)


def require_target(y: Any) -> None:
    if y is None:
        raise AsklessError("This estimator requires y to be passed, but the target y is None.")


def flat(values: Any, name: str) -> np.ndarray:
    """A vector from a list, series, or single column."""
    cells = np.asarray(values)
    if cells.dtype.kind == "U" and isinstance(values, list | tuple):  # or NaN among texts would become "nan"
        cells = np.asarray(values, dtype=object)
    try:
        return cells if cells.ndim == 1 else np.asarray(column_or_1d(cells, warn=True))
    except ValueError as error:
        raise AsklessError(name + str(error).removeprefix("y")) from None
