"""Read and check a table of logged treatments and their outcomes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from askless.core.arrays import Floats, Ints
from askless.core.errors import AsklessError, listing, suggest, warn
from askless.core.objectives import Regret
from askless.core.sample import Sample
from askless.fitted.task import Task, Treatments
from askless.tables.encoding import encode
from askless.tables.table import Table, as_table
from askless.tables.targets import match_labels, read_labels
from askless.training.causal import Log
from askless.training.fit import Problem, group_codes, read_features
from askless.training.screening import warn_of_leaks
from askless.training.settings import Settings
from askless.training.targets import read_classes, rows_with, typed

FEWEST_PER_TREATMENT = 5
"""Of the typical treatment. With fewer, the column is more likely a dose or an id."""


@dataclass(frozen=True, eq=False)
class Records:
    """What was done for each row and what came of it, as tables of one column."""

    outcome: Table
    treatment: Table
    propensity: Table | None = None

    def log(self, given: Ints, usable: Ints, labels: tuple[str, ...]) -> Log:
        """The log of the `usable` rows, with its propensities checked."""
        if self.propensity is None:
            return Log(given[usable])
        table = self.propensity.take(usable)
        chances = table.numbers(name := table.names[0])
        if (wrong := ~((chances >= 1e-12) & (chances <= 1))).any():
            raise AsklessError(
                f"{table.cite(name, int(wrong.argmax()))}. A propensity is the chance of the treatment "
                "that was given: above 0, and at most 1."
            )
        _warn_if_unbalanced(np.eye(len(labels))[given[usable]] / chances[:, None], name, labels)
        return Log(given[usable], chances)


def _warn_if_unbalanced(weights: Floats, name: str, labels: tuple[str, ...]) -> None:
    """Each treatment's inverse propensities should average 1 over all rows."""
    means, errors = weights.mean(axis=0), weights.std(axis=0) / np.sqrt(len(weights))
    off = (np.abs(means - 1) > np.maximum(4 * errors, 0.1)) & (np.count_nonzero(weights, axis=0) >= 30)
    if off.any():
        warn(
            f"{name!r} does not fit how often {listing(np.array(labels)[off])} was given, so it is rescaled. "
            "It must hold the chance of the treatment that each row got, among the treatments in these rows."
        )


def pose_decision(
    features: Table,
    records: Records,
    settings: Settings,
    lower_is_better: bool = False,
    treatment_costs: Any = None,
    groups: Table | None = None,
    dropped: dict[str, str] | None = None,
) -> Problem:
    """Like `pose`, for the choice of a treatment. The sample's target is the logged outcome."""
    _refuse_unfit(settings)
    name, column = records.outcome.names[0], records.treatment.names[0]
    outcome = records.outcome.numbers(name)
    usable = rows_with(~np.isnan(outcome), name)
    labels, index = read_classes(records.treatment.take(usable))
    given = np.full(len(outcome), -1)
    given[usable] = index
    usable = usable[rows_with(index >= 0, column)]
    _check_treatments(column, labels, given[usable])
    if not np.ptp(outcome[usable]):
        raise AsklessError(f"{name!r} is the same in every row, so no treatment is better. Check the column.")

    propensity = None if records.propensity is None else records.propensity.names[0]
    treatments = Treatments(column, propensity, lower_is_better, _read_costs(treatment_costs, labels))
    task = Task("decide", name, Regret(), labels, typed(labels), treatments)
    log, features = records.log(given, usable, labels), features.take(usable)
    schema, terms = read_features(features, settings, dropped or {})
    sample = Sample(encode(features, schema).values, outcome[usable, None], schema.n_codes, False)
    warn_of_leaks(sample, schema, name)
    return Problem(settings, schema, task, terms, sample, group_codes(groups, usable), log=log)


def _refuse_unfit(settings: Settings) -> None:
    instead = "Use auto, aaco, learned, static or random."
    if settings.policy in ("information", "measures"):
        raise AsklessError(
            f"The policy {settings.policy!r} buys what sharpens a prediction, whether or not the best "
            f"treatment changes, so it cannot choose treatments. {instead}"
        )
    if settings.options.teacher == "information":
        raise AsklessError(
            "The policy 'information' cannot teach the choice of treatments. Use teacher=aaco."
        )
    unfit = {
        "An existing tree model predicts, and cannot choose treatments; leave it out.": settings.trees,
        "Error costs are for classes. To price the treatments, use treatment costs.": settings.error_costs,
        "Conformal coverage needs each row's best treatment, which is never seen; leave it out.": (
            settings.coverage
        ),
    }
    for message, setting in unfit.items():
        if setting is not None:
            raise AsklessError(message)


def _check_treatments(column: str, labels: tuple[str, ...], given: Ints) -> None:
    if len(labels) < 2:
        raise AsklessError(
            f"{column!r} has only one treatment, {listing(labels)}; there is nothing to choose."
        )
    if np.median(np.bincount(given)) < FEWEST_PER_TREATMENT:
        raise AsklessError(
            f"{column!r} has {len(labels):,} treatments in {len(given):,} rows, too few rows of each to "
            "learn from. Group the treatments, or add rows."
        )


def _read_costs(costs: Any, labels: tuple[str, ...]) -> Floats:
    """From a mapping of treatments to costs; one that is not named costs nothing."""
    amounts = np.zeros(len(labels))
    if costs is None:
        return amounts
    if not hasattr(costs, "items"):
        raise AsklessError(
            f"The treatment costs are a {type(costs).__name__}; map each treatment to its cost."
        )
    pairs: Mapping[Any, Any] = dict(costs.items())
    if not pairs:
        return amounts
    names = read_labels(as_table(np.array([[name] for name in pairs], dtype=object)), "x0")
    places = match_labels(names, labels).index.tolist()
    for (name, cost), place in zip(pairs.items(), places, strict=True):
        if place < 0:
            hint = suggest(str(name), labels) or f" The treatments are {listing(labels)}."
            raise AsklessError(f"The treatment costs name {name!r}, which is not a treatment.{hint}")
        if places.count(place) > 1:
            raise AsklessError(f"The treatment costs name {labels[place]!r} twice; keep one.")
        try:
            amounts[place] = float(cost)
        except (TypeError, ValueError):
            amounts[place] = math.nan
        if not 0 <= amounts[place] < math.inf:
            raise AsklessError(f"The cost of treatment {name!r} is {cost!r}; use a number, zero or more.")
    return amounts
