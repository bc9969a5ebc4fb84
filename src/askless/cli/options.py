"""Options that several commands share."""

import csv
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from askless.core.errors import AsklessError

if TYPE_CHECKING:
    from askless.fitted.model import Model
    from askless.fitted.spending import Spending
    from askless.tables.options import ReadOptions

ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model file.")]
Jobs = Annotated[int | None, Option(metavar="N", help="Threads to use; every core by default.")]
Cluster = Annotated[
    str | None, Option(metavar="ADDRESS", help="A Dask scheduler whose workers share the cases.")
]


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Let a command take dataclasses of options: each field of one appears as an option of its own."""
    parameters = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: p.annotation for name, p in parameters.items() if is_dataclass(p.annotation)
    }

    @functools.wraps(command)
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
    rows = csv.reader(
        (text.replace("\n", " ").replace("\r", " ") for text in lists or []), skipinitialspace=True
    )
    return tuple(name.strip() for row in rows for name in row if name.strip())


@dataclass(frozen=True)
class Reading:
    """How to read the files, where detection is not enough."""

    separator: Annotated[str | None, Option(metavar="CHAR", help="The files' separator, or 'tab'.")] = None
    decimal: Annotated[str | None, Option(metavar="CHAR", help="Their decimal mark: . or ,")] = None
    encoding: Annotated[str | None, Option(metavar="NAME", help="Their text encoding, such as cp1252.")] = (
        None
    )
    header_row: Annotated[int | None, Option(metavar="N", help="The row with the column names, from 1.")] = (
        None
    )
    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")] = None
    missing: Annotated[
        list[str] | None, Option(metavar="TEXTS", help="More spellings of missing: -999, or glucose=0.")
    ] = None

    def options(self) -> "ReadOptions":
        from askless.tables.options import ReadOptions

        return ReadOptions(
            self.separator, self.decimal, self.encoding, self.header_row, self.sheet, names(self.missing)
        )

    def for_side_files(self) -> "ReadOptions":
        """A price list shares the data's way with numbers and letters, but not its layout."""
        from askless.tables.options import ReadOptions

        return ReadOptions(decimal=self.decimal, encoding=self.encoding)


@dataclass(frozen=True)
class Buying:
    """The spending controls, the prices and the given columns."""

    max_cost: Annotated[float | None, Option(metavar="B", help="A hard cap per case.")] = None
    mean_cost: Annotated[float | None, Option(metavar="B", help="Spend about B per case on average.")] = None
    cost_weight: Annotated[
        float | None, Option(metavar="A", help="The loss that a unit of cost is worth.")
    ] = None
    costs: Annotated[
        Path | None, Option(metavar="FILE", help="A price list with columns feature and cost.")
    ] = None
    given: Annotated[
        list[str] | None, Option(metavar="COLS", help="Columns known for free at the start.")
    ] = None

    def spending(self) -> "Spending":
        from askless.fitted.spending import Spending

        return Spending(self.max_cost, self.mean_cost, self.cost_weight)


@dataclass(frozen=True)
class Overrides(Buying):
    """Changes to a fitted model, for one run."""

    calibrate: Annotated[
        Path | None,
        Option(metavar="FILE", help="Rows on which to calibrate --mean-cost under new conditions."),
    ] = None

    def open(self, path: Path, reading: Reading | None = None, jobs: int | None = None) -> "Model":
        """Load a model and apply the changes."""
        from askless.cli import console
        from askless.fitted.storage import load_model
        from askless.tables.encoding import read_rows
        from askless.tables.price_lists import as_prices
        from askless.tables.reading import read_table

        spending, reading, model = self.spending(), reading or Reading(), load_model(path)
        prices = as_prices(self.costs, model.schema.inputs, reading.for_side_files())
        given = None if self.given is None else names(self.given)
        if self.calibrate is None:
            return model.adjusted(spending, prices, given)
        if spending.mean_cost is None:
            raise AsklessError("--calibrate finds the cost weight for a mean cost; add --mean-cost B.")
        rows = read_rows(read_table(self.calibrate, reading.options(), model.schema.names), model.schema)
        with console.working(jobs):
            return model.adjusted(spending, prices, given, rows)
