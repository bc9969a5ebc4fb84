"""askless monitor: check a log of live cases for drift."""

import json
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from askless.cli import console, options
from askless.core.errors import AsklessError, listing, warn

if TYPE_CHECKING:
    from askless.fitted.expectation import Expectation
    from askless.fitted.model import Model
    from askless.tables.table import Table

MOST_SHOWN = 3


@options.with_groups
def monitor(
    model: options.ModelFile,
    log: Annotated[Path, Argument(metavar="LOG", help="An interview log, or a worklist of finished cases.")],
    *,
    as_json: options.AsJson = False,
    report: Annotated[
        Path | None, Option(metavar="OUT.html", help="Write a page with a plot of each alarm.")
    ] = None,
    target: Annotated[
        str | None, Option(metavar="COL", help="Outcomes, if not named as in training.")
    ] = None,
    time: Annotated[
        str | None, Option(metavar="COL", help="When each row happened, if not named as in training.")
    ] = None,
    baseline: Annotated[
        Path | None, Option(metavar="FILE", help="Complete rows to expect from, instead of the fit's.")
    ] = None,
    overrides: options.Overrides,
    reading: options.Reading,
    jobs: options.Jobs = None,
) -> None:
    """Compare live use with what the model expected.

    The result names what has moved, and since when.
    """
    import numpy as np

    from askless.cli import results
    from askless.core.files import check_writable
    from askless.evaluation.assessment import Assessment
    from askless.evaluation.cases import read_cases, read_records
    from askless.evaluation.monitoring import Watch
    from askless.report import drift_report
    from askless.tables.encoding import encode
    from askless.tables.reading import read_table

    if report:
        check_writable(report, sparing=[model, log, baseline, overrides.costs, overrides.calibrate])
    fitted = overrides.open(model, reading, jobs)
    logged = fitted.by_case(read_table(log, reading.options(), fitted.table_headings))
    logged, time_column = _in_time_order(fitted, logged, time)
    table, open_rows = _finished(logged)
    if unreadable := (encoded := encode(table, fitted.schema, is_open=True)).unreadable:
        rows = sorted({row for row, _ in unreadable})
        if len(rows) > len(table) / 10:
            raise AsklessError(unreadable[min(unreadable)])
        warn(f"{unreadable[min(unreadable)]} Rows with such a cell are left out: {len(rows):,}.")
        table = table.take(np.setdiff1d(np.arange(len(table)), rows))
        encoded = encode(table, fitted.schema, is_open=True)
    columns = _outcomes(fitted, table, target)
    with console.working(jobs):
        cases = read_cases(fitted, read_records(fitted, table, encoded.values), columns)
        finished_so_far = np.isin(logged.row_numbers, table.row_numbers).cumsum()
        places = tuple(finished_so_far[np.isin(logged.row_numbers, open_rows)].tolist())
        watch = Watch(Assessment.of(fitted, cases), _expectation(fitted, baseline, reading), places)
        whens = _whens(table, time_column)
        dropped = _drop_outs(log, logged)
        if caveat := _other_bill(table, float(watch.tested.trace.cost.mean())):
            warn(caveat)
        if report:
            drift_report.write_page(watch, report, log.name, whens, dropped, caveat)
    if as_json:
        print(json.dumps(drift_report.record(watch, whens, dropped), allow_nan=False))
    else:
        console.say(drift_report.headline(watch), "bold")
        for alarm in watch.causes:
            console.say(f"Since {whens[alarm.since]}: {alarm.text}")
        if watch.consequences:
            console.say(f"{drift_report.consequences_heading(watch)}:", "dim")
        for alarm in watch.consequences[:MOST_SHOWN]:
            console.say(f"  Since {whens[alarm.since]}: {alarm.text}", "dim")
        if len(watch.consequences) > MOST_SHOWN:
            console.say(
                f"  The other {len(watch.consequences) - MOST_SHOWN} are in --json and --report.", "dim"
            )
        if not watch.alarms:
            console.say(drift_report.checked(watch))
        for grid in drift_report.tables(watch, dropped):
            results.show_grid(grid)
    if report:
        console.note(f"Wrote {report}.")


def _in_time_order(model: "Model", table: "Table", named: str | None) -> tuple["Table", str | None]:
    """The table sorted by time, and the name of its time column; unsorted and None if there is none.

    The column is that of --time, or else that of training or of a log, or else the table's one column of
    dates.
    """
    import numpy as np

    from askless.tables.columns import holds_dates
    from askless.tables.logs import LOG
    from askless.tables.times import dates_if_any, read_times

    usual = (
        name for name in (model.history.sampled_by.get("time"), LOG + "time") if name and table.has(name)
    )
    if name := table.find(named, "--time") if named else next(usual, None):
        times = read_times(table, name).values
    elif found := dates_if_any(
        table, [own for own in table.names if own not in model.schema.sources and holds_dates(table, own)]
    ):
        name, times = found
    else:
        return table, None
    return table.take(np.argsort(times, kind="stable")), name


def _whens(table: "Table", time_column: str | None) -> list[str]:
    """For each case, the words with which an alarm names it, such as "2024-03-01 (row 17)"."""
    rows = [f"row {number}" for number in table.row_numbers]
    if time_column is None:
        return rows
    return [f"{time.strip()} ({row})" for time, row in zip(table.text(time_column), rows, strict=True)]


def _finished(table: "Table") -> tuple["Table", list[int]]:
    """The cases that count, and the row numbers of those that are still open."""
    import numpy as np

    from askless.live.interviews import NO_ANSWERS
    from askless.live.steps import FINISHED_EARLY
    from askless.tables.logs import LOG, RESULT, is_log

    if is_log(table) and table.has(LOG + "reason"):
        is_early = np.isin(table.text(LOG + "reason"), (FINISHED_EARLY, NO_ANSWERS))
        if is_early.any():
            console.note(f"Left out {is_early.sum():,} rows that were finished early, or have no answer.")
        table = table.take(~is_early)
    if table.has(LOG + "model") and len(models := set(table.text(LOG + "model"))) > 1:
        warn(
            f"{table.source} has rows of the models {listing(sorted(models))}. All are held against this one."
        )
    open_rows: list[int] = []
    if action := next((name for name in (RESULT + "action", "action") if table.has(name)), None):
        actions = np.array(table.text(action))
        open_rows = np.array(table.row_numbers)[np.isin(actions, ("ask", "wait", "check"))].tolist()
        if len(stopped := np.flatnonzero(actions == "stop")) < len(table):
            console.note(f"Left out {len(table) - len(stopped):,} rows that have not stopped.")
        table = table.take(stopped)
    if not len(table):
        raise AsklessError(
            f"{table.source} has no finished case. Run `askless next` until some have stopped."
        )
    return table, open_rows


def _outcomes(model: "Model", table: "Table", target: str | None) -> dict[str, "Table"]:
    """The log's column or columns of true targets under the role "target", if it has any."""
    task = model.task
    name = target or model.task.target
    if dict(task.columns) == {"target": task.target}:
        is_there = target or (table.has(name) and name not in model.schema.names)
        return {"target": options.column_of(table, name, "target")} if is_there else {}
    if target:
        raise AsklessError(
            "--target is for a model that predicts one target. Name the columns as in training."
        )
    own = task.target_columns(table)
    return {"target": own} if own is not None and own.names else {}


def _other_bill(table: "Table", replayed: float) -> str:
    """A caveat, if the log's cases paid for more or less than the policy asks."""
    import numpy as np

    from askless.tables.logs import LOG, RESULT

    for name in filter(table.has, (LOG + "cost", RESULT + "cost")):
        if abs((billed := float(np.nanmean(table.numbers(name)))) - replayed) > 0.01 * replayed:
            return (
                f"The log's own mean bill is {billed:.4g}, but what the policy asks of these cases costs "
                f"{replayed:.4g}. The figures leave out whatever was explored or ordered besides."
            )
    return ""


def _expectation(model: "Model", baseline: Path | None, reading: options.Reading) -> "Expectation":
    """What to compare the log with: a run on the rows of --baseline, or else the figures of the fit."""
    import numpy as np

    from askless.evaluation.cases import read_records
    from askless.tables.reading import read_table

    if baseline:
        table = read_table(baseline, reading.options(), model.table_headings)
        return model.expected_of(read_records(model, table), np.ones(len(table)))
    if model.expectation is None:
        raise AsklessError(
            "The model does not record what to expect at this spending and these prices. Give past "
            "cases, such as the test file, with --baseline FILE."
        )
    return model.expectation


def _drop_outs(log: Path, finished: "Table") -> Counter[tuple[int, str]]:
    """How many interviews were left at each question, with the number of answers before it."""
    from askless.tables.cells import tidy
    from askless.tables.formats import cells_of_line
    from askless.tables.logs import STEPS, steps_path

    if not finished.has(STEPS[0]) or not steps_path(log).is_file():
        return Counter()
    last = {}
    with steps_path(log).open(encoding="utf-8-sig", errors="replace") as lines:
        # Steps are not synced to the disk, so any line may have been cut short.
        for cells in (cells_of_line(line) for line in lines if line.endswith("\n")):
            if len(cells) == len(STEPS) and cells[2].isdecimal() and cells[3]:
                last[tidy(cells[0])] = int(cells[2]), tidy(cells[3])
    done = set(map(tidy, finished.text(STEPS[0])))
    return Counter(place for identifier, place in last.items() if identifier not in done)
