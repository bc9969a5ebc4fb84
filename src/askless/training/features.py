"""Decide what the features of a training table are and what their cells mean, and encode them."""

from dataclasses import replace
from functools import partial

import numpy as np

from askless.core.arrays import Floats
from askless.core.errors import AsklessError, listing, option, warn
from askless.core.schema import Column, Price, Schema, fold_name
from askless.fitted.model import Terms
from askless.models.trees.importing import ImportedEnsemble
from askless.models.trees.matching import match_columns
from askless.tables.columns import infer_schema, with_missing, with_ratings
from askless.tables.encoding import encode
from askless.tables.leaks import find_leaks
from askless.tables.logs import LOGGED
from askless.tables.lone_values import without_lone_values
from askless.tables.missing_codes import codes_among
from askless.tables.price_lists import as_prices, priced_names, required_values
from askless.tables.set_aside import refuse_broken_columns, refuse_losses
from askless.tables.stakes import check_stakes
from askless.tables.table import Table
from askless.tasks.scales import Key, read_key, stray_answers
from askless.training.settings import Settings, as_names

VOLUNTEERED = "lists what is volunteered"
_ASKED_FOR = (VOLUNTEERED, "the time", "the id")
"""The reasons for setting a column aside that the user gave, and so need not be told."""


def read_features(
    features: Table,
    whole: Table,
    targets: Table,
    settings: Settings,
    dropped: dict[str, str],
    ensemble: ImportedEnsemble | None,
) -> tuple[Schema, Terms, Floats]:
    """Return the schema, the prices and rules, and the encoded values (rows, columns) of a table.

    `features` and `targets` are the rows of `whole` that have a target. Codes for "missing" become empty
    cells, and columns that leak the target are set aside. `settings` is updated in place with the scales and
    the stake.
    """
    key = Key()
    if settings.scales is not None:
        key = settings.for_task["scales"] = read_key(settings.scales, settings.read_options)
    keep = tuple(name for name in settings.keep if features.has(name) or not targets.has(name))
    for name in as_names(settings.for_task.get("stake")):
        stake = settings.for_task["stake"] = _find_stake(features, name, dropped)
        settings.given = tuple(dict.fromkeys((*settings.given, stake)))
        settings.numeric = (*settings.numeric, stake)
        keep = (*keep, stake)
    kept = features.own_names(keep)
    refuse_broken_columns(features, {*kept, *dropped})
    schema, terms = _type_columns(features, keep, key, settings, dropped, ensemble)
    refuse_losses(schema, features, whole, targets, _paid_for(features, terms.prices))
    _check_for_features(features, schema)
    values = encode(features, schema).values
    if stake_name := settings.for_task.get("stake"):
        check_stakes(features, stake_name, values[:, schema.names.index(stake_name)])

    by_position = ensemble is not None and ensemble.feature_names is None
    used = set(schema.sources if by_position else _used_by(ensemble, features).values())
    # The user's own trees have learned from the cells as they are.
    left_unchanged = kept | used | features.own_names(key.items_with_ends())
    codes = {
        column.name: codes_among(cells, features, column.source)
        for column, cells in zip(schema.columns, values.T, strict=True)
        if column.levels is None and not column.question and column.reading != "band"
        if column.source not in left_unchanged
    }
    schema, values = with_missing(schema, values, {name: own for name, own in codes.items() if own})
    schema, values = with_missing(schema, values, stray_answers(key, schema, values))

    wanted = kept | used | features.own_names((*terms.given, *priced_names(terms.prices)))
    leaks = find_leaks(values, schema, targets)
    public = without_lone_values(schema, values, used, required_values(terms.prices))
    public = _without_leaks(public, {name: reason for name, reason in leaks.items() if name not in wanted})
    _check_for_features(features, public)
    if public.names != schema.names or not np.array_equal(public.n_codes, schema.n_codes):
        values = encode(features, public).values
    markers = {name: tuple(sorted(targets.markers(name))) for name in targets.names}
    return replace(public, target_missing=markers), terms, values


def _find_stake(features: Table, name: str, dropped: dict[str, str]) -> str:
    if name in dropped:
        raise AsklessError(
            f"The stake {name!r} is {dropped[name]}, but it must be a feature that is known at the start. "
            f"Keep it among the features, or name another column with {option('stake')}."
        )
    return features.find(name, option("stake"))


def _type_columns(
    features: Table,
    keep: tuple[str, ...],
    key: Key,
    settings: Settings,
    dropped: dict[str, str],
    ensemble: ImportedEnsemble | None,
) -> tuple[Schema, Terms]:
    """Infer each column's type, set aside the unusable columns, and read the prices and rules."""
    lists = [features.find(name, option("volunteered")) for name in as_names(settings.volunteered)]
    dropped = dropped | dict.fromkeys(lists, VOLUNTEERED)
    inputs = tuple(name for name in features.names if dropped.get(name) != LOGGED)
    prices = as_prices(settings.costs, inputs, settings.read_options)
    used = _used_by(ensemble, features.only(inputs))
    categorical = [name for name in settings.categorical if name not in dropped]
    categorical += [
        name for place, name in used.items() if ensemble and _has_text_categories(ensemble, place)
    ]
    infer = partial(
        infer_schema, features, categorical, settings.numeric, tick_all=settings.tick_all, dropped=dropped
    )
    schema = infer(keep)

    # A column that the user has named is not lost merely because these rows do not vary in it.
    items = features.own_names(item for items in key.values() for item in items)
    constant = {name for name, reason in schema.set_aside.items() if reason == "constant"}
    has_gaps = {name for name in constant if len(features.words(name)[0]) > 1}
    needed = (items & schema.set_aside.keys()) | (_paid_for(features, prices) & (constant - has_gaps))
    if settings.as_recorded or lists:
        needed |= has_gaps  # that a case has such a value at all is then news
    rescued = tuple(name for name in used.values() if name in schema.set_aside)
    if rescued:
        warn(f"The tree model uses {listing(rescued)}, which would be set aside. It is given instead.")
    if rescued or needed:
        schema = infer((*keep, *rescued, *needed))
    columns = tuple(replace(c, missing=tuple(sorted(features.markers(c.source)))) for c in schema.columns)
    schema = Schema(columns, schema.set_aside | dropped, inputs, features.named)
    for scale in key.values():
        schema = with_ratings(
            schema, scale, next((item.ends[0] for item in scale.values() if item.ends), None)
        )

    if idle := [name for name in settings.given if fold_name(name) in map(fold_name, dropped)]:
        warn(f"{listing(idle)} is no feature here, so giving it has no effect.")
    cap = np.inf if settings.spending.max_cost is None else settings.spending.max_cost
    terms = Terms(prices, settings.given + rescued, cap, bool(settings.charge_unavailable))
    terms = replace(terms, max_rounds=settings.max_rounds, volunteered=lists[0] if lists else None)
    terms = replace(terms, max_error=settings.max_error, min_items=settings.min_items)
    return ensemble.widen(schema, inputs) if ensemble and schema.columns else schema, terms


def _paid_for(features: Table, prices: tuple[Price, ...] | None) -> set[str]:
    """The names of the columns that have a price above zero and are not forbidden."""
    return features.own_names(priced_names(own for own in prices or () if own.cost and not own.forbidden))


def _used_by(ensemble: ImportedEnsemble | None, features: Table) -> dict[int, str]:
    """The column for each feature that the user's own trees read."""
    if ensemble is None or (ensemble.feature_names is None and ensemble.n_features != len(features.names)):
        return {}  # by position, it can only match the columns that are not set aside
    every = Schema(tuple(map(Column, features.names)))
    columns = match_columns(ensemble.feature_names, ensemble.n_features, ensemble.used, every, None)
    return {feature: features.names[column] for feature, column in columns.items()}


def _has_text_categories(ensemble: ImportedEnsemble, feature: int) -> bool:
    """To such a model, "2 years" is a category, though askless would read a number in it."""
    names = ensemble.categories.get(feature) or ()
    return any(isinstance(name, str) for name in names)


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


def set_aside_text(schema: Schema, most: int = 6) -> str:
    """The first few columns that were set aside unasked, each with the reason."""
    reasons = [f"{name!r}: {reason}" for name, reason in schema.set_aside.items() if reason not in _ASKED_FOR]
    rest = [f"and {len(reasons) - most} more"] if len(reasons) > most else []
    return "; ".join(reasons[:most] + rest)
