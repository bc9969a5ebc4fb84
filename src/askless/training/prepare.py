"""The first stage of a fit: read the user's table into a problem, and check all that can be checked."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from askless.core.arrays import Floats
from askless.core.errors import AsklessError, listing, option, warn, worded
from askless.core.market import at_most
from askless.core.sample import Sample
from askless.core.sampling import effective_size
from askless.core.schema import Column, Schema, fold_name
from askless.evaluation.cases import read_sampling, with_log_weights
from askless.fitted.model import Terms
from askless.models.trees.forest import Forest
from askless.models.trees.importing import ImportedEnsemble, read_ensemble
from askless.models.trees.matching import match_columns
from askless.models.trees.provenance import refuse_sparse_training, refuse_training_rows
from askless.tables.categories import guess_task
from askless.tables.columns import infer_schema, with_missing
from askless.tables.copies import LEAST_SHARE, find_copies
from askless.tables.encoding import encode
from askless.tables.leaks import find_leaks
from askless.tables.logs import own_columns
from askless.tables.lone_values import without_lone_values
from askless.tables.missing_codes import find_codes
from askless.tables.price_lists import as_prices, priced_names, required_values
from askless.tables.table import Table
from askless.tables.volunteered import read_volunteered
from askless.tasks.base import Columns, Task
from askless.tasks.classify import Classify
from askless.tasks.regress import Regress
from askless.tasks.scales import Key, read_key, stray_answers
from askless.tasks.several import Several
from askless.tasks.treat import Treat
from askless.training.candidates import check_suitable, warn_of_idle_options
from askless.training.folds import FOLDS, check_enough
from askless.training.live_use import with_gaps_read
from askless.training.problem import Problem
from askless.training.settings import Settings, as_names

FEWEST_ROWS = 40
MOST_ROWS = 4000
"""The rows on which leaks and a tree model are looked at."""
UNEXPLAINED = 0.02
FEW_GROUPS = 10
VOLUNTEERED = "lists what is volunteered"


def prepare(
    features: Table,
    columns: Columns,
    kind: type[Task] | None,
    settings: Settings,
    dropped: dict[str, str] | None = None,
    original_labels: Any = None,
) -> Problem:
    """Without a `kind`, the task is that of the tree model, or is told from the target.

    `dropped` names the other columns of the user's table, with the reason why each is no feature.
    `original_labels` holds the classes or treatments as Python gave them, in which the model is to answer.
    """
    read_trees = cache(lambda: None if settings.trees is None else read_ensemble(settings.trees, features))
    if (
        len(columns["target"].names) != 1
        or settings.scales is not None
        or (settings.stops_by_precision and kind is not Treat)
    ):
        if kind is Treat:
            raise AsklessError("A treatment is chosen for one outcome. Give one target, and no scales.")
        settings.for_task["task"], kind = kind and kind.name, Several
    columns = {**columns, "target": _without_codes(columns["target"], kind, settings)}
    kind = kind or _likeliest_task(columns["target"], read_trees())
    check_suitable(settings, kind)
    ensemble, logged = read_trees(), own_columns(features)
    dropped = dict.fromkeys(logged, "written by askless") | (dropped or {})
    columns = with_log_weights(columns, features, settings.as_live)
    features, sampling = features.drop(logged), read_sampling(columns)
    counted = np.flatnonzero(sampling.row_weights(len(features)))
    columns = {role: column.take(counted) for role, column in columns.items()}
    labels = None if original_labels is None else np.asarray(original_labels)[counted]
    task, records = kind.create(columns, settings.for_task, labels)
    has_record = ~np.isnan(records[:, 0])
    usable = counted[has_record]
    check_enough(len(usable), "rows", FOLDS)
    features = features.take(usable)
    targets = columns["target"].take(has_record)
    schema, terms, values = _read_features(features, targets, settings, dropped, ensemble)
    recorded = Sample(values, records[has_record], schema.n_codes, task.has_classes, sampling[usable])
    task = task.with_features(schema, recorded, settings.for_task)
    task = task.with_scoring(settings.scoring, recorded)
    if sampling.groups is None:
        recorded = _with_groups_found(recorded, features, schema)
    if terms.volunteered is not None:
        brought = read_volunteered(features, terms.volunteered, schema, terms.market(schema))
        recorded = replace(recorded, volunteered=brought)
    _warn_of_leaks(replace(recorded, targets=task.outcomes(recorded.targets)), schema, task.target)
    _warn_of_uneven_rows(recorded)
    imported = None
    if ensemble:
        imported = ensemble.bind(schema, values, task.labels or None, features.names, usable)
        if ensemble.skips_sparse_zeros:
            refuse_sparse_training(imported, recorded)
        if settings.coverage:
            refuse_training_rows(imported, recorded)
        _warn_of_mismatch(imported, recorded, by_position=ensemble.feature_names is None and features.named)
    parts = {"group": sampling.groups, "weight": sampling.weights}
    sampled_by = {role: columns[role].names[0] for role, part in parts.items() if part is not None}
    sampled_by = {role: name for role, name in sampled_by.items() if name not in logged}
    problem = Problem(settings, schema, task, terms, recorded, usable, imported, sampled_by)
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


def _warn_of_terms(problem: Problem) -> None:
    market, cap = problem.market, problem.terms.max_cost
    prices = market.prices_alone[market.for_sale]
    if prices.any() and not at_most(cheapest := prices[prices > 0].min(), cap):
        warn(f"The cap of {cap:g} is below the cheapest price, {cheapest:g}, so nothing is bought. Raise it.")


def _likeliest_task(target: Table, ensemble: ImportedEnsemble | None) -> type[Task]:
    has_classes = ensemble.classify if ensemble else guess_task(target, target.names[0]) == "classify"
    return Classify if has_classes else Regress


def _named(table: Table, names: Iterable[str]) -> set[str]:
    """Those of the names that are columns of a table, as it spells them."""
    return {table.find(name, "An option") for name in names if table.has(name)}


def _without_codes(targets: Table, kind: type[Task] | None, settings: Settings) -> Table:
    kept = _named(targets, (*settings.keep, *settings.categorical))
    return targets.with_markers(find_codes(targets.drop(kept), are_classes=kind is Classify))


def _read_features(
    features: Table,
    targets: Table,
    settings: Settings,
    dropped: dict[str, str],
    ensemble: ImportedEnsemble | None,
) -> tuple[Schema, Terms, Floats]:
    """Decide what the features are and what their cells mean, and encode them."""
    keep = tuple(name for name in settings.keep if features.has(name) or not targets.has(name))
    schema, terms = _type_columns(features, keep, settings, dropped, ensemble)
    values, kept = encode(features, schema).values, _named(features, keep)
    by_position = ensemble is not None and ensemble.feature_names is None
    used = set(schema.names if by_position else _used_by(ensemble, features))
    key = Key()
    if settings.scales is not None:
        key = settings.for_task["scales"] = read_key(settings.scales, settings.read_options)
    # The user's own trees have learned from the cells as they are.
    as_they_are = kept | used | _named(features, key.items_with_ends())
    measures = [c.name for c in schema.columns if c.levels is None and not c.question]
    codes = find_codes(features.only(name for name in measures if name not in as_they_are))
    schema, values = with_missing(schema, values, codes)
    schema, values = with_missing(schema, values, stray_answers(key, schema, values))
    wanted = kept | used | _named(features, (*terms.given, *priced_names(terms.prices)))
    leaks = find_leaks(values, schema, targets)
    public = without_lone_values(schema, values, used, required_values(terms.prices))
    public = _without_leaks(public, {name: reason for name, reason in leaks.items() if name not in wanted})
    _check_for_features(features, public)
    if public.names != schema.names or not np.array_equal(public.n_codes, schema.n_codes):
        values = encode(features, public).values
    markers = {name: tuple(sorted(targets.markers(name))) for name in targets.names}
    return replace(public, target_missing=markers), terms, values


def _without_leaks(schema: Schema, leaks: dict[str, str]) -> Schema:
    for name, reason in leaks.items():
        warn(
            f"{name!r} is {reason}, so it is set aside. If it is known in time, name it in the price list or "
            f"in {option('keep')}."
        )
    columns = tuple(column for column in schema.columns if column.name not in leaks)
    return replace(schema, columns=columns, set_aside=schema.set_aside | leaks)


def _check_for_features(features: Table, schema: Schema) -> None:
    if not schema.columns:
        raise AsklessError(
            f"{features.source} has no usable feature ({set_aside_text(schema)}). Add one, or use "
            f"{option('keep')}."
        )


def _type_columns(
    features: Table,
    keep: tuple[str, ...],
    settings: Settings,
    dropped: dict[str, str],
    ensemble: ImportedEnsemble | None,
) -> tuple[Schema, Terms]:
    """A column that would be set aside, but that the user's own model uses, is given instead."""
    lists = [features.find(name, option("volunteered")) for name in as_names(settings.volunteered)]
    dropped = dropped | dict.fromkeys(lists, VOLUNTEERED)
    categorical = [name for name in settings.categorical if name not in dropped]
    infer = partial(
        infer_schema, features.drop(lists), categorical, settings.numeric, tick_all=settings.tick_all
    )
    schema = infer(keep)
    rescued = tuple(name for name in _used_by(ensemble, features) if name in schema.set_aside)
    if rescued:
        warn(f"The tree model uses {listing(rescued)}, which would be set aside. It is given instead.")
        schema = infer(keep + rescued)
    _check_for_features(features, schema)
    columns = tuple(replace(c, missing=tuple(sorted(features.markers(c.source)))) for c in schema.columns)
    schema = Schema(columns, schema.set_aside | dropped, features.names, features.named)
    if idle := [name for name in settings.given if fold_name(name) in map(fold_name, dropped)]:
        warn(f"{listing(idle)} is no feature here, so giving it has no effect.")
    prices = as_prices(settings.costs, features.names, settings.read_options)
    cap = np.inf if settings.spending.max_cost is None else settings.spending.max_cost
    terms = Terms(prices, settings.given + rescued, cap, bool(settings.charge_unavailable))
    terms = replace(terms, max_rounds=settings.max_rounds, volunteered=lists[0] if lists else None)
    terms = replace(terms, max_error=settings.max_error, min_items=settings.min_items)
    return ensemble.widen(schema, features.names) if ensemble else schema, terms


def _used_by(ensemble: ImportedEnsemble | None, features: Table) -> tuple[str, ...]:
    if ensemble is None or (ensemble.feature_names is None and ensemble.n_features != len(features.names)):
        return ()  # by position, it can only match the columns that are not set aside
    every = Schema(tuple(map(Column, features.names)))
    columns = match_columns(ensemble.feature_names, ensemble.n_features, ensemble.used, every, None)
    return tuple(features.names[column] for column in columns.values())


def set_aside_text(schema: Schema, most: int = 6) -> str:
    """The first few columns that were set aside unasked, each with the reason."""
    reasons = [f"{name!r}: {reason}" for name, reason in schema.set_aside.items() if reason != VOLUNTEERED]
    rest = [f"and {len(reasons) - most} more"] if len(reasons) > most else []
    return "; ".join(reasons[:most] + rest)


def _warn_of_uneven_rows(sample: Sample) -> None:
    """Warn if groups or weights leave few independent draws."""
    sampling, rows = sample.sampling, len(sample)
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
    """Agreeing with its own library does not show that a model lies over the right columns and classes."""
    if by_position:
        warn("The tree model has no feature names, so it takes the columns in the table's order. Check that.")
    rows = sample[:: 1 + len(sample) // MOST_ROWS]
    if ((forest.predict(rows.values) - rows.targets) ** 2).mean() > rows.targets.var(axis=0).mean():
        warn(
            "With all features, the tree model does worse on these rows than a constant answer. "
            "Check the target, the order of its classes, and the order and units of the columns."
        )
