"""From a long table and the user's settings to a model for visits."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from askless.core.errors import AsklessError, listing, option, suggest, warn, worded
from askless.core.schema import Schema, fold_name
from askless.fitted.spending import Spending
from askless.fitted.visit_model import Repeats, VisitModel
from askless.tables.categories import guess_task
from askless.tables.columns import infer_schema
from askless.tables.encoding import encode
from askless.tables.leaks import find_leaks
from askless.tables.lone_values import without_lone_values
from askless.tables.long import LongLayout, rows_that_speak_for
from askless.tables.options import DETECT, ReadOptions
from askless.tables.price_lists import as_prices
from askless.tables.ranges import Range, read_ranges
from askless.tables.table import Table
from askless.tasks.registry import TASKS
from askless.training.folds import check_enough
from askless.training.settings import as_names
from askless.visits.outcomes import fit_outcome
from askless.visits.reading import LongTable
from askless.visits.repeats import fit_repeats

SKIP_ACCURACY = 0.98
FEWEST_PATIENTS = 20


@dataclass(eq=False, repr=False, kw_only=True)
class VisitParameters:
    """The settings of a fit for visits. The docstring of `VisitPlanner` describes each."""

    long: Iterable[str] = ()
    id: str | None = None
    time: str | None = None
    ranges: Any = None
    skip_accuracy: float | None = None
    costs: Any = None
    given: Iterable[str] = ()
    max_cost: float | None = None
    mean_cost: float | None = None
    cost_weight: float | None = None
    task: str | None = None
    effort: float = 1.0
    random_state: int = 0


def fit_visits(
    table: Table, target: Table | None, asked: VisitParameters, options: ReadOptions = DETECT
) -> VisitModel:
    """Fit a model that predicts `target`, which has a row per result, or without one skips repeats."""
    spending = Spending(asked.max_cost, asked.mean_cost, asked.cost_weight)
    _check(asked, spending, has_target=target is not None)
    source = LongTable(table, LongLayout.of(table, as_names(asked.long), asked.id, asked.time))
    check_enough(source.patient_of.max(initial=-1) + 1, "patients", FEWEST_PATIENTS)
    tests = source.find_tests()
    targets = None if target is None else source.per_visit(target)
    given = _given_columns(source, as_names(asked.given), targets)
    visits = source.read(tests, given).visits
    prices = as_prices(asked.costs, (*tests.names, *tests.set_aside), options.for_prices())
    placeholder_aim = Repeats((), (), 1.0, 0.0)
    model = VisitModel(
        source.layout, source.times.is_dated, tests, given, prices, placeholder_aim, cost_weight=0.0
    )
    model.market.warn_of_uneven_fees()
    if targets is None:
        ranges = _ranges_by_test(read_ranges(asked.ranges, model.is_dated, options), tests)
        accuracy = SKIP_ACCURACY if asked.skip_accuracy is None else float(asked.skip_accuracy)
        return fit_repeats(model, visits, ranges, accuracy, asked.effort, asked.random_state)
    kind = TASKS[asked.task or guess_task(targets, targets.names[0])]
    task, truth = kind.create({"target": targets}, {}, None)
    return fit_outcome(model, visits, task, truth, spending, asked.effort, asked.random_state)


def _check(asked: VisitParameters, spending: Spending, has_target: bool) -> None:
    if asked.time is None:
        example = worded(
            "--long test,value --id patient --time drawn",
            "long=('test', 'value'), id='patient', time='drawn'",
        )
        raise AsklessError(
            f"Results over time need the columns of the test, its value, the patient and the time: {example}."
        )
    if has_target == (asked.ranges is not None):
        raise AsklessError(f"Give either {option('ranges')} to skip repeats, or a target to measure for.")
    if has_target and asked.skip_accuracy is not None:
        raise AsklessError(
            f"{option('skip_accuracy')} is for {option('ranges')}. With a target, set a budget."
        )
    if spending and not has_target:
        raise AsklessError(
            f"With {option('ranges')}, {option('skip_accuracy')} sets how much is skipped. "
            "Leave out the budget."
        )
    accuracy = asked.skip_accuracy
    if accuracy is not None and not (isinstance(accuracy, Real) and 0.5 <= accuracy < 1):
        raise AsklessError(
            f"The skip accuracy is {accuracy!r}; use a share from 0.5 to under 1, such as 0.98."
        )
    if asked.task not in (None, "classify", "regress"):
        raise AsklessError(f"The task is {asked.task!r}; use 'classify' or 'regress'.")
    if not isinstance(asked.effort, Real) or not 0.01 <= asked.effort <= 100:
        raise AsklessError(f"The effort is {asked.effort!r}; use a number from 0.01 to 100.")


def _given_columns(source: LongTable, named: tuple[str, ...], targets: Table | None) -> Schema:
    """The columns that are known for free at each visit.

    They are those that the user names and, for an outcome, those that never change within a patient. Any
    other column may be about the result itself, as a flag is, or be known only afterwards.
    """
    others = source.table.drop(source.layout.names)
    names = [others.find(name, option("given")) for name in named]
    unused = [name for name in others.names if name not in names]
    steady = [name for name in unused if not rows_that_speak_for(source.patient_of, others, name)[1].any()]
    table = source.per_visit(others.only([*names, *(steady if targets else ())]))
    schema = infer_schema(table, keep=names)
    if schema.columns:
        first_visits = np.unique(source.patient_of[source.first_rows], return_index=True)[1]
        values = encode(table, schema).values[first_visits]
        leaks = find_leaks(values, schema, targets.take(first_visits)) if targets else {}
        leaks = {name: reason for name, reason in leaks.items() if name not in names}
        schema = without_lone_values(schema, values, set(), {})
        kept = tuple(column for column in schema.columns if column.name not in leaks)
        schema = Schema(kept, schema.set_aside | leaks)
    idle = {name: f"not named in {option('given')}" for name in unused if name not in table.names}
    return replace(schema, set_aside=schema.set_aside | idle)


def _ranges_by_test(ranges: dict[str, Range], tests: Schema) -> tuple[Range | None, ...]:
    by_name = {fold_name(name): own for name, own in ranges.items()}
    known = {fold_name(name) for name in (*tests.names, *tests.set_aside)}
    strangers = [name for name in ranges if fold_name(name) not in known]
    if len(strangers) == len(ranges):
        raise AsklessError(f"The ranges name none of the tests, which are {listing(tests.names)}.")
    if strangers:
        warn(f"The ranges name {listing(strangers)}, which is no test.{suggest(strangers[0], tests.names)}")
    if lacking := [name for name in tests.names if fold_name(name) not in by_name]:
        warn(f"{listing(lacking)} has no range, so it is never skipped.")
    return tuple(by_name.get(fold_name(name)) for name in tests.names)
