"""What `fit`, `evaluate`, `next` and `info` do with a model for visits over time."""

import json
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from askless.cli import console, results
from askless.cli.options import Buying, Overrides, Reading, column_of, names
from askless.core.errors import AsklessError, option, warn
from askless.evaluation.cases import write_columns
from askless.fitted.storage import load_any
from askless.fitted.visit_model import Outcome, Repeats, VisitModel
from askless.live.worklists import Answered, Layout, Requests, Totals
from askless.report import visits as words
from askless.tables.logs import RESULT
from askless.tables.reading import read_table
from askless.tables.table import Table
from askless.tasks.metrics import counted
from askless.visits.assessment import assess
from askless.visits.decisions import SKIP, decide, decide_orders
from askless.visits.fitting import VisitParameters, fit_visits
from askless.visits.reading import Results, read_for

if TYPE_CHECKING:
    from askless.cli.fit import Training

SPENDING = ("max_cost", "mean_cost", "cost_weight")
_OF_THE_FIT = ("target", "drop", "seed", *(field.name for field in fields(VisitParameters)))


def refuse_others(given: Mapping[str, Any]) -> None:
    """Raise an error if any of these options is set, as a model for visits has no use for them."""
    if idle := [option(name) for name, value in given.items() if value]:
        raise AsklessError(f"A model for visits over time cannot take {' or '.join(idle)}. Leave that out.")


def _changed(group: Any, but: tuple[str, ...]) -> dict[str, bool]:
    """For each option of a dataclass, except those in `but`, whether it differs from its default."""
    return {own.name: getattr(group, own.name) != own.default for own in fields(group) if own.name not in but}


def fit(
    path: Path, training: "Training", identifier: str | None, buying: Buying, reading: Reading
) -> VisitModel:
    refuse_others(_changed(training, _OF_THE_FIT) | _changed(buying, _OF_THE_FIT))
    if len(targets := training.target or []) > 1:
        raise AsklessError("Visits are measured for one outcome. Give one --target.")
    table = read_table(path, reading.options(), [*names(training.long), *targets]).drop(names(training.drop))
    target = column_of(table, targets[0], "target") if targets else None
    asked: dict[str, Any] = vars(training) | vars(buying) | {"random_state": training.seed, "id": identifier}
    asked |= {"long": names(training.long), "given": names(buying.given)}
    parameters = VisitParameters(**{own.name: asked[own.name] for own in fields(VisitParameters)})
    return fit_visits(table.drop(targets), target, parameters, reading.options())


def open_model(path: Path, overrides: Overrides) -> VisitModel:
    refuse_others(_changed(overrides, SPENDING))
    model = load_any(path)
    assert isinstance(model, VisitModel)
    return model.adjusted(overrides.spending())


def show_model(model: VisitModel) -> None:
    layout = model.layout
    console.say(f"Task: {model.goal()}.", "bold")
    console.say(f"A visit is the rows with one {layout.id!r} and one {layout.time!r}.")
    console.say()
    prices = model.market.prices_alone[model.market.item_of]
    rows = [
        [name, _terms_of(model, test), f"{prices[test]:.10g}"] for test, name in enumerate(model.tests.names)
    ]
    rows += [[name, "known at the start", "given"] for name in model.given.names]
    unused = model.tests.set_aside | model.given.set_aside
    rows += [[name, f"not used: {reason}", ""] for name, reason in unused.items()]
    console.table(["Test or column", "Read as", "Price"], rows, texts=2)
    console.say()
    for note in model.notes:
        console.say(note, "bold")


def _terms_of(model: VisitModel, test: int) -> str:
    """The text of a test in the column "Read as", such as its reference range."""
    if not isinstance(model.aim, Repeats):
        return "a test"
    own = model.aim.ranges[test]
    if own is None or model.aim.forecasts[test] is None:
        return f"never skipped: {'too few repeats' if own else 'no range'}"
    limits = {"low under": own.low, "high over": own.high, "change": own.change, "max age": own.max_age}
    return ", ".join(f"{title} {limit:g}" for title, limit in limits.items() if abs(limit) < float("inf"))


def evaluate(
    model: VisitModel,
    model_file: Path,
    path: Path,
    reading: Reading,
    target: str | None,
    as_json: bool,
    report: Path | None,
    examples: bool,
    cases: Path | None,
) -> None:
    table = read_table(path, reading.options(), model.layout.names)
    test = assess(model, read_for(model, table), _outcomes(model, table, target))
    if cases:
        _write_cases(model, test.results, cases)
    if report:
        words.write_page(test, report, {"Test data": path, "Model": model_file}, examples)
    if as_json:
        print(json.dumps(test.metrics, allow_nan=False))
    else:
        for verb, finding in (("Saved", words.saved(test)), ("Lost", words.lost(test))):
            console.say(f"{verb}: {finding.headline}.", "bold")
            console.say(finding.text)
        for grid in words.tables(test):
            results.show_grid(grid)
        console.say()
        console.say(words.method(test))
    for written in filter(None, (cases, report)):
        console.note(f"Wrote {written}.")


def _outcomes(model: VisitModel, table: Table, target: str | None) -> Table | None:
    if not isinstance(model.aim, Outcome):
        refuse_others({"target": target})
        return None
    if target or table.has(model.aim.task.target):
        return column_of(table, target or model.aim.task.target, "target")
    warn(f"{table.source} has no column {model.aim.task.target!r}, so there are only costs and predictions.")
    return None


def _write_cases(model: VisitModel, recorded: Results, path: Path) -> None:
    table = recorded.source.table
    layout = recorded.source.layout
    columns: dict[str, Any] = {
        name: table.text(name) for name in (layout.id, str(layout.time), layout.test, layout.value)
    }
    for heading, cells in decide(model, recorded).items():
        columns[RESULT + heading if heading in columns else heading] = cells.tolist()
    write_columns(path, columns)


def answer_orders(model: VisitModel, table: Table) -> tuple[Layout, Answered, str]:
    """The table with a decision for each order, as `next` writes it, and a line that sums those up."""
    is_ours = RESULT + "reason" in table.names
    earlier = [name for name in table.names if name.startswith(RESULT)]
    earlier += [name for name in ("action", "prediction") if is_ours and RESULT + name not in table.names]
    theirs = table.drop(name for name in earlier if name in table.names)
    live = read_for(model, theirs, is_live=True)
    columns = decide_orders(model, live)
    plain = {name for name in ("action", "prediction") if not theirs.has(name)}
    headings = {name: name if name in plain else RESULT + name for name in columns}
    layout = Layout((), theirs.names, (), headings, Requests(), None, identified=False)
    orders = int(live.is_order.sum())
    skipped = int((columns["action"] == SKIP).sum())
    summary = f"Of {counted(orders, 'order')}, run {orders - skipped:,} and skip {skipped:,}."
    if not orders:
        warn(f"{table.source} has no order. Add a row with an empty {model.layout.value!r} for each.")
    return layout, Answered(theirs, columns, Totals()), summary
