"""From a table and its target to a fitted model."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from askless.core.arrays import Ints
from askless.core.errors import AsklessError, listing, warn
from askless.core.objectives import ErrorCosts
from askless.core.sample import Sample
from askless.core.schema import Column, Schema, fold_name
from askless.fitted.conformal import Conformal
from askless.fitted.model import History, Model, Terms
from askless.fitted.task import Task
from askless.models.trees.forest import Forest
from askless.models.trees.importing import ImportedEnsemble, read_ensemble
from askless.models.trees.matching import match_columns
from askless.tables.encoding import encode
from askless.tables.inference import infer_schema
from askless.tables.price_lists import as_prices
from askless.tables.table import Table
from askless.training import judging
from askless.training.benefits import Logged
from askless.training.causal import Log
from askless.training.race import Outcome, race
from askless.training.recipes import BASELINE, warn_of_idle_options
from askless.training.screening import warn_of_leaks, warn_of_mismatch
from askless.training.settings import Settings
from askless.training.splits import FOLDS, check_enough, deal, warn_of_few_groups
from askless.training.targets import read_targets
from askless.training.workshop import Brief


@dataclass(frozen=True, eq=False)
class Problem:
    """Training rows, read and checked, before any training."""

    settings: Settings
    schema: Schema
    task: Task
    terms: Terms
    sample: Sample
    groups: Ints | None = None
    imported: Forest | None = None
    log: Log | None = None
    """The treatments that were given, if one is to be chosen. The sample's target is then their outcome."""

    def on_rows(self, rows: Ints) -> "Problem":
        groups, log = (None if part is None else part[rows] for part in (self.groups, self.log))
        return replace(self, sample=self.sample[rows], groups=groups, log=log)  # type: ignore[arg-type]


def pose(
    features: Table,
    target: Table,
    kind: Literal["classify", "regress"] | None,
    settings: Settings,
    groups: Table | None = None,
    dropped: dict[str, str] | None = None,
    spelled: object = None,
) -> Problem:
    """Read and check a prediction problem. `target` and `groups` have one column each.

    `dropped` names the other columns of the user's table, with the reason why each is no feature.
    `spelled` is the target as Python gave it, whose labels the model is to answer in.
    """
    ensemble = None
    if settings.trees is not None:
        ensemble = read_ensemble(settings.trees)
        kind = kind or ("classify" if ensemble.task == "classify" else "regress")
    task, targets, usable = read_targets(target, kind, settings, spelled)
    features = features.take(usable)
    needed = _used_by(ensemble, features) if ensemble else ()
    schema, terms = read_features(features, settings, dropped or {}, needed)
    schema = ensemble.widen(schema, features.names) if ensemble else schema
    sample = Sample(encode(features, schema).values, targets, schema.n_codes, task.kind == "classify")
    warn_of_leaks(sample, schema, task.target)
    imported = ensemble.bind(schema, sample.values, task.labels or None, features.names) if ensemble else None
    if ensemble and imported:
        warn_of_mismatch(imported, sample, by_position=ensemble.feature_names is None and features.named)
    return Problem(settings, schema, task, terms, sample, group_codes(groups, usable), imported)


def _used_by(ensemble: ImportedEnsemble, features: Table) -> tuple[str, ...]:
    if ensemble.feature_names is None and ensemble.n_features != len(features.names):
        return ()  # by position, it can only match the columns that are not set aside
    every = Schema(tuple(map(Column, features.names)))
    columns = match_columns(ensemble.feature_names, ensemble.n_features, ensemble.used, every, None)
    return tuple(features.names[column] for column in columns.values())


def read_features(
    features: Table, settings: Settings, dropped: dict[str, str], needed: tuple[str, ...] = ()
) -> tuple[Schema, Terms]:
    """Type the columns, and check the prices and given columns against them.

    `needed` are the columns that the user's own model uses. One that would be set aside is given instead.
    """
    check_enough(len(features), "rows", FOLDS)
    schema = infer_schema(features, settings.categorical, settings.numeric, settings.keep)
    if rescued := tuple(name for name in needed if name in schema.set_aside):
        warn(f"The tree model uses {listing(rescued)}, which would be set aside. It is given instead.")
        schema = infer_schema(features, settings.categorical, settings.numeric, settings.keep + rescued)
    if not schema.columns:
        reasons = "; ".join(f"{name!r}: {reason}" for name, reason in list(schema.set_aside.items())[:5])
        raise AsklessError(f"{features.source} has no usable feature ({reasons}). Add one, or use --keep.")
    columns = tuple(replace(c, missing=tuple(sorted(features.markers(c.name)))) for c in schema.columns)
    schema = Schema(columns, schema.set_aside | dropped, features.names, features.named)
    if idle := [name for name in settings.given if fold_name(name) in map(fold_name, dropped)]:
        warn(f"{listing(idle)} is no feature here, so giving it has no effect.")
    prices = as_prices(settings.costs, features.names, settings.read_options)
    cap = settings.spending.max_cost
    terms = Terms(
        prices, settings.given + rescued, np.inf if cap is None else cap, settings.charge_unavailable
    )
    terms.market(schema)
    return schema, terms


def group_codes(groups: Table | None, usable: Ints) -> Ints | None:
    """Number the groups of the usable rows. A row without a group is a group of its own."""
    if groups is None:
        return None
    names = np.array([name.strip() for name in groups.text(groups.names[0])])[usable]
    return np.where(names == "", -1 - np.arange(len(names)), np.unique(names, return_inverse=True)[1])


def fit_model(problem: Problem) -> Model:
    """Train, race and calibrate."""
    coverage, sample = problem.settings.coverage, problem.sample
    if coverage is None:
        return _fit_plans(problem)
    # The guarantee needs rows drawn at random, not by class.
    hand = deal(
        replace(sample, classify=False),
        problem.groups,
        max(5, len(sample) // 2000),
        problem.settings.seed + 2,
    )
    model, kept_back = _fit_plans(problem.on_rows(np.flatnonzero(hand))), sample[hand == 0]
    beliefs = model.replay(kept_back.values, "Calibrating the coverage")[1]
    return replace(model, conformal=Conformal.fit(beliefs, kept_back.targets, sample.classify, coverage))


def _fit_plans(problem: Problem) -> Model:
    settings, terms = problem.settings, problem.terms
    brief = Brief(
        settings, terms.market(problem.schema), problem.task.objective, terms.max_cost, problem.imported
    )
    warn_of_idle_options(brief)
    task, sample, divide = problem.task, problem.sample, None
    if problem.log is not None:
        logged = Logged(task, sample, problem.log, problem.groups, settings.seed)
        (task, sample), divide = logged.learn(), logged.divide
    outcome = race(brief, sample, problem.groups, divide)
    if problem.groups is not None:
        warn_of_few_groups(problem.groups)
    results = [result for result in outcome.results if result.name in outcome.winners]
    names = [result.name for result in results]
    chosen, cost = judging.cheapest_within_noise(results)
    curve = outcome.plans[names[chosen]].curve
    # With nothing to learn, any gain was luck.
    weight = curve.weight_near(cost) if np.ptp(sample.targets, axis=0).any() else curve.weights[0]
    rows = (len(problem.sample), outcome.held_out_rows, outcome.folds)
    model = Model(
        problem.schema,
        task,
        plans=tuple(outcome.plans[name] for name in names),
        levels=outcome.levels,
        winners=np.array([names.index(name) for name in outcome.winners]),
        baseline=outcome.plans[BASELINE],
        complete=outcome.complete,
        curve_terms=terms,
        terms=terms,
        chosen=chosen,
        cost_weight=float(weight),
        history=History(settings.policy_name, *rows, settings.seed, (), outcome.dropped, settings.plain()),
    )
    if isinstance(task.objective, ErrorCosts):
        model = model.at_least_total_cost()
    return _with_standings(model.adjusted(settings.spending), outcome, settings.spending.mean_cost)


def _with_standings(model: Model, outcome: Outcome, mean_cost: float | None) -> Model:
    results = list({result.name: result for result in (*outcome.results, outcome.baseline)}.values())
    winner = next(result for result in results if result.name == model.plan.name)
    curve = model.plan.curve
    if mean_cost is None:
        mean_cost = curve.at_weight(model.cost_weight, curve.costs + curve.cost_errors)
    level = outcome.levels[-1] if model.cost_weight == 0 and model.cap == model.terms.max_cost else mean_cost
    return replace(model, history=replace(model.history, standings=judging.standings(results, winner, level)))
