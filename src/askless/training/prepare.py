"""The first stage of a fit: read the user's table into a problem, and check all that can be checked."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from askless.core.arrays import Floats
from askless.core.errors import AsklessError, listing, warn, worded
from askless.core.market import at_most
from askless.core.sample import Sample
from askless.core.sampling import effective_size
from askless.core.schema import Schema
from askless.evaluation.cases import read_sampling, with_log_weights
from askless.models.trees.forest import Forest
from askless.models.trees.importing import ImportedEnsemble, read_ensemble
from askless.models.trees.provenance import refuse_sparse_training, refuse_training_rows
from askless.tables.categories import guess_task
from askless.tables.copied_rows import LEAST_SHARE, find_copies
from askless.tables.logs import LOGGED, own_columns
from askless.tables.long import LongLayout, refuse_long
from askless.tables.missing_codes import find_codes
from askless.tables.table import Table
from askless.tables.times import dates_if_any, read_times
from askless.tables.volunteered import read_volunteered
from askless.tasks.base import Columns, Task
from askless.tasks.classify import Classify, rule_of
from askless.tasks.regress import Regress
from askless.tasks.several import Several
from askless.tasks.treat import Treat
from askless.training.candidates import check_suitable, warn_of_idle_options
from askless.training.features import read_features
from askless.training.folds import FOLDS, check_enough
from askless.training.live_use import with_gaps_read
from askless.training.problem import Problem
from askless.training.settings import Settings

FEWEST_ROWS = 40
"""With fewer rows, no column is suspected of giving the target away."""
MOST_ROWS = 4000
"""The rows on which leaks and a tree model are looked at."""
UNEXPLAINED = 0.02
"""A column is suspected of a leak if it leaves less than this share of the target's variance."""
FEW_GROUPS = 10
"""Fewer groups than this are too few to split by unasked, or to trust a held-out score."""


def prepare(
    features: Table,
    columns: Columns,
    kind: type[Task] | None,
    settings: Settings,
    dropped: dict[str, str] | None = None,
    original_labels: Any = None,
    long: LongLayout | None = None,
) -> Problem:
    """Read and check the features and targets, and return the problem that a fit works on.

    `columns` holds the target and any other columns with a role, such as "group" or "time". Without a `kind`,
    the task is that of the tree model, or is inferred from the target. `dropped` names the other columns of
    the user's table, with the reason why each is no feature. `original_labels` holds the classes or
    treatments as Python gave them, in which the model is to answer. `long` is the layout of the user's table,
    if that had a row per result and has been widened.
    """
    if long is None:
        others = [columns[role] for role in ("target", "group") if role in columns]
        refuse_long(features, others, features.own_names((*settings.keep, *settings.categorical)))
    read_trees = cache(lambda: None if settings.trees is None else read_ensemble(settings.trees, features))
    if (
        len(columns["target"].names) != 1
        or settings.scales is not None
        or (settings.stops_by_precision and kind is not Treat)
    ):
        if kind is Treat:
            raise AsklessError("A treatment is chosen for one outcome. Give one target, and no scales.")
        settings.for_task["task"] = kind and kind.name
        kind = Several
    columns = {**columns, "target": _without_codes(columns["target"], kind, settings)}
    kind = kind or _likeliest_task(columns["target"], read_trees())
    check_suitable(settings, kind)
    ensemble = read_trees()
    logged = own_columns(features)
    dropped = dict.fromkeys(logged, LOGGED) | (dropped or {})
    columns = with_log_weights(columns, features, settings.as_live)
    sampling = read_sampling(columns)
    if "time" in columns:
        sampling = replace(sampling, times=read_times(columns["time"], columns["time"].names[0]).values)
    counted = np.flatnonzero(sampling.row_weights(len(features)))
    columns = {role: column.take(counted) for role, column in columns.items()}
    labels = None if original_labels is None else np.asarray(original_labels)[counted]
    task, records = kind.create(columns, settings.for_task, labels)
    has_record = ~np.isnan(records[:, 0])
    usable = counted[has_record]
    check_enough(len(usable), "rows", FOLDS)
    whole = features
    features = features.take(usable)
    targets = columns["target"].take(has_record)
    schema, terms, values = read_features(features, whole, targets, settings, dropped, ensemble)
    recorded = Sample(values, records[has_record], schema.n_codes, task.has_classes, sampling[usable])
    task = task.with_features(schema, recorded, settings.for_task)
    task = task.with_scoring(settings.scoring, recorded)
    if isinstance(task, Classify):
        terms = replace(terms, stake=task.stake)
    if sampling.groups is None:
        recorded = _with_groups_found(recorded, features, schema)
    if terms.volunteered is not None:
        brought = read_volunteered(features, terms.volunteered, schema, terms.market(schema))
        recorded = replace(recorded, volunteered=brought)
    _warn_of_leaks(replace(recorded, targets=task.outcomes(recorded.targets)), schema, task.target)
    _warn_of_uneven_rows(recorded)
    imported = None
    if ensemble:
        imported = ensemble.bind(schema, values, task.labels or None, schema.inputs, usable)
        if ensemble.skips_sparse_zeros:
            refuse_sparse_training(imported, recorded)
        if settings.coverage:
            refuse_training_rows(imported, recorded)
        _warn_of_mismatch(imported, recorded, by_position=ensemble.feature_names is None and features.named)
    parts = {"group": sampling.groups, "weight": sampling.weights, "time": sampling.times}
    sampled_by = {role: columns[role].names[0] for role, part in parts.items() if part is not None}
    sampled_by = {role: name for role, name in sampled_by.items() if name not in logged}
    problem = Problem(settings, schema, task, terms, recorded, usable, imported, sampled_by, long=long)
    problem = problem if problem.is_timed else _with_dates_found(problem, features)
    problem = with_gaps_read(problem, features)
    _warn_of_terms(problem)
    problem.market.warn_of_uneven_fees()
    warn_of_idle_options(problem)
    return problem


def _with_groups_found(recorded: Sample, features: Table, schema: Schema) -> Sample:
    """Keep together the rows of an identifier that repeats, or else copied rows."""
    for name in (name for name, reason in schema.set_aside.items() if reason == "identifier"):
        groups = read_sampling({"group": features.only([name])}).groups
        if groups is not None and FEW_GROUPS <= len(np.unique(groups)) <= (1 - LEAST_SHARE) * len(groups):
            reason = f"The identifier {name!r} repeats, so it is no feature, and its rows"
            break
    else:
        if (groups := find_copies(recorded.values, recorded.targets)) is None:
            return recorded
        reason = f"{len(groups) - len(np.unique(groups)):,} rows are copies of others. Copies"
    warn(f"{reason} stay together in every split. For other groups, use {worded('--group', 'groups=')}.")
    return replace(recorded, sampling=replace(recorded.sampling, groups=groups))


def _with_dates_found(problem: Problem, features: Table) -> Problem:
    """If a promise is asked for, take times from a date column, so that a trend can be tested for."""
    if not (problem.settings.coverage or rule_of(problem.task).requirement):
        return problem
    names = [
        name for name, reason in problem.schema.set_aside.items() if reason == "date" and features.has(name)
    ]
    if (found := dates_if_any(features, names)) is None:
        return problem
    recorded = replace(problem.recorded, sampling=replace(problem.recorded.sampling, times=found[1]))
    return replace(problem, recorded=recorded, date_column=found[0])


def _warn_of_terms(problem: Problem) -> None:
    market = problem.market
    cap = problem.terms.max_cost
    prices = market.prices_alone[market.for_sale]
    if prices.any() and not at_most(cheapest := prices[prices > 0].min(), cap):
        warn(f"The cap of {cap:g} is below the cheapest price, {cheapest:g}, so nothing is bought. Raise it.")


def _likeliest_task(target: Table, ensemble: ImportedEnsemble | None) -> type[Task]:
    has_classes = ensemble.classify if ensemble else guess_task(target, target.names[0]) == "classify"
    return Classify if has_classes else Regress


def _without_codes(targets: Table, kind: type[Task] | None, settings: Settings) -> Table:
    """Mark the targets' codes for "missing" as empty, except in columns that the user keeps as they are."""
    kept = targets.own_names((*settings.keep, *settings.categorical))
    return targets.with_markers(find_codes(targets.drop(kept), are_classes=kind is Classify))


def _warn_of_uneven_rows(sample: Sample) -> None:
    """Warn if groups or weights leave few independent draws."""
    sampling = sample.sampling
    rows = len(sample)
    sizes = np.bincount(sampling.units(rows), sampling.row_weights(rows)).astype(float)
    if (sampling.groups is not None or sampling.weights is not None) and effective_size(sizes) < FEW_GROUPS:
        units = "rows" if sampling.groups is None else "groups"
        whole = "rows" if sampling.weights is None else "weight"
        warn(
            f"Of the {len(sizes):,} {units}, the largest holds {sizes.max() / sizes.sum():.0%} of the "
            f"{whole}, and together they count as about {effective_size(sizes):.0f}. So scores and spending "
            f"on new {units} may differ much from the held-out ones. Add {units}, or thin out any that "
            "dominates."
        )


def _warn_of_leaks(sample: Sample, schema: Schema, target: str) -> None:
    """Warn of columns that alone, or by being empty, explain nearly all of the target's variance."""
    if len(sample) < FEWEST_ROWS or not sample.targets.any():
        return
    rows = sample[np.random.default_rng(0).permutation(len(sample))[:MOST_ROWS]]
    spread = float(rows.targets.var(axis=0).sum())
    pairs = zip(schema.names, rows.values.T, strict=True)
    if leaks := [name for name, cells in pairs if _roughness(cells, rows.targets) < UNEXPLAINED * spread]:
        warn(
            f"{listing(leaks)} alone all but gives {target!r} away. "
            f"If it is only known after the fact, leave it out{worded(' with --drop', '')}."
        )


def _roughness(cells: Floats, targets: Floats) -> float:
    """The variance of the target given a column, from the differences between neighbours in its order."""
    steps = np.diff(targets[np.argsort(cells, kind="stable")], axis=0)
    jumps = np.sort((steps**2).sum(axis=1))
    # Even a perfect predictor must step once from each class to the next.
    return float(jumps[: len(jumps) - targets.shape[1] + 1].sum() / (2 * len(jumps)))


def _warn_of_mismatch(forest: Forest, sample: Sample, by_position: bool) -> None:
    """Warn if the user's tree model seems to be matched with the wrong columns or classes."""
    if by_position:
        warn("The tree model has no feature names, so it takes the columns in the table's order. Check that.")
    rows = sample[:: 1 + len(sample) // MOST_ROWS]
    if ((forest.predict(rows.values) - rows.targets) ** 2).mean() > rows.targets.var(axis=0).mean():
        warn(
            "With all features, the tree model does worse on these rows than a constant answer. "
            "Check the target, the order of its classes, and the order and units of the columns."
        )
