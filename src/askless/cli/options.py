"""Options that several commands share."""

import csv
import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from askless.cli import console
from askless.core.errors import AsklessError

if TYPE_CHECKING:
    from askless.fitted.model import Model
    from askless.fitted.spending import Spending
    from askless.tables.options import ReadOptions
    from askless.tables.table import Table

Names = list[str] | None
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model file.")]
Jobs = Annotated[int | None, Option(metavar="N", help="Threads to use; every core by default.")]
Cluster = Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler to share the cases.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object instead of tables.")]
By = Annotated[Names, Option(metavar="COLS", help="Break the result down by each of these.")]
Group = Annotated[str | None, Option(metavar="COL", help="Rows alike in this column belong together.")]
Explore = Annotated[float, Option(metavar="P", help="Complete the record of this share of the cases.")]
AsLive = Annotated[bool, Option("--as-live", help="As if every request were answered and billed.")]
AsRecorded = Annotated[bool, Option("--as-recorded", help="Empty cells cannot be had live either.")]
Positive = Annotated[Names, Option(metavar="CLASS", help="A class that counts as a finding; repeatable.")]
Required = Annotated[bool, Option("--required", help="No question can be skipped.")]
Weight = Annotated[str | None, Option(metavar="COL", help="How much each row counts, as in a survey.")]


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Let a command take dataclasses of options: each field of one appears as an option of its own."""
    parameters = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: p.annotation for name, p in parameters.items() if is_dataclass(p.annotation)
    }

    @wraps(command)
    def gathered(**options: Any) -> None:
        for name, group in groups.items():
            options[name] = group(**{field.name: options.pop(field.name) for field in fields(group)})
        command(**options)

    flat = [
        member.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name, own in parameters.items()
        for member in (inspect.signature(groups[name]).parameters.values() if name in groups else [own])
    ]
    gathered.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    gathered.__annotations__ = {member.name: member.annotation for member in flat}
    return gathered


def names(lists: list[str] | None) -> tuple[str, ...]:
    """Split comma-separated column names. A name that holds a comma goes in double quotes."""
    lines = (text.replace("\n", " ").replace("\r", " ") for text in lists or [])
    rows = csv.reader(lines, skipinitialspace=True)
    return tuple(name.strip() for row in rows for name in row if name.strip())


@dataclass(frozen=True)
class Reading:
    """How to read the files, where detection is not enough."""

    separator: Annotated[str | None, Option(metavar="CHAR", help="The files' separator, or 'tab'.")] = None
    decimal: Annotated[str | None, Option(metavar="CHAR", help="Their decimal mark: . or ,")] = None
    encoding: Annotated[str | None, Option(metavar="NAME", help="Their encoding, such as cp1252.")] = None
    header_row: Annotated[int | None, Option(metavar="N", help="The row of column names, from 1.")] = None
    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")] = None
    missing: Annotated[
        Names, Option(metavar="TEXTS", help="More spellings of missing: -999, or glucose=0.")
    ] = None

    def options(self) -> "ReadOptions":
        from askless.tables.options import ReadOptions

        parts: dict[str, Any] = vars(self) | {"missing": names(self.missing)}
        return ReadOptions(**parts)


@dataclass(frozen=True)
class Buying:
    """The spending controls, the prices and the given columns."""

    max_cost: Annotated[float | None, Option(metavar="B", help="A hard cap per case.")] = None
    mean_cost: Annotated[float | None, Option(metavar="B", help="Spend about B per case on average.")] = None
    cost_weight: Annotated[
        float | None, Option(metavar="A", help="The loss that a unit of cost is worth.")
    ] = None
    costs: Annotated[Path | None, Option(metavar="FILE", help="A price list: feature,cost.")] = None
    given: Annotated[Names, Option(metavar="COLS", help="Columns known for free at the start.")] = None
    max_error: Annotated[
        float | None, Option(metavar="E", help="Stop once each score's error is at most E of its SDs.")
    ] = None
    min_items: Annotated[int | None, Option(metavar="N", help="Ask at least N items of each scale.")] = None

    def spending(self) -> "Spending":
        from askless.fitted.spending import Spending

        return Spending(self.max_cost, self.mean_cost, self.cost_weight)


@dataclass(frozen=True)
class Overrides(Buying):
    """Changes to a fitted model, for one run."""

    calibrate: Annotated[
        Path | None, Option(metavar="FILE", help="Rows on which to meet the mean cost under new conditions.")
    ] = None

    def open(
        self, path: Path, reading: Reading, jobs: int | None = None, **sampled_by: str | None
    ) -> "Model":
        """Load a model and apply the changes. The rows to calibrate on may have a `group` and a `weight`."""
        from askless.evaluation.as_live import for_calibration
        from askless.evaluation.cases import read_cases, read_records
        from askless.fitted.storage import load_model
        from askless.tables.price_lists import as_prices
        from askless.tables.reading import read_table

        spending = self.spending()
        model = load_model(path)
        prices = as_prices(self.costs, model.schema.inputs, reading.options().for_prices())
        given = None if self.given is None else names(self.given)
        if self.calibrate is None:
            return model.adjusted(spending, prices, given, None, self.max_error, self.min_items)
        if spending.cost_weight is not None or (spending.mean_cost is None and model.mean_cost is None):
            raise AsklessError("--calibrate finds the cost weight for a mean cost; add --mean-cost B.")
        table = model.by_case(read_table(self.calibrate, reading.options(), model.table_headings))
        named = model.history.sampled_by | {role: name for role, name in sampled_by.items() if name}
        columns = {role: column_of(table, name, role) for role, name in named.items() if table.has(name)}
        cases = read_cases(model, read_records(model, table), columns)
        with console.working(jobs):
            cases = for_calibration(model, cases, table, prices, given)
            return model.adjusted(spending, prices, given, cases, self.max_error, self.min_items)


def column_of(table: "Table", name: str, role: str) -> "Table":
    """The table of the one column that a role's option names."""
    return table.drop(set(table.names) - {table.find(name, f"--{role}")})
