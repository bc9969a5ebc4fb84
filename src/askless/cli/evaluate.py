"""askless evaluate"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from askless.cli import console
from askless.cli.options import Jobs, ModelFile, Overrides, Reading, names, with_groups
from askless.core.errors import suggest, warn

if TYPE_CHECKING:
    from askless.evaluation.cases import Cases
    from askless.model.model import Model
    from askless.tables.table import Table

AsJson = Annotated[bool, Option("--json", help="Print one JSON object instead of tables.")]
By = Annotated[list[str] | None, Option(metavar="COLS", help="Break the result down by each of these.")]


@with_groups
def evaluate(
    model: ModelFile,
    test: Annotated[Path, Argument(metavar="TEST", help="Recorded cases that the model has not seen.")],
    *,
    as_json: AsJson = False,
    compare: Annotated[bool, Option("--compare", help="Add the baselines to --json.")] = False,
    cases: Annotated[Path | None, Option(metavar="OUT.csv", help="Write a row per case.")] = None,
    report: Annotated[Path | None, Option(metavar="OUT.html", help="Write a page for an approver.")] = None,
    examples: Annotated[bool, Option(help="Whether the page shows the values of a few cases.")] = True,
    by: By = None,
    target: Annotated[
        str | None, Option(metavar="COL", help="The target, if not named as in training.")
    ] = None,
    group: Annotated[
        str | None, Option(metavar="COL", help="Rows alike in this column count as one in intervals.")
    ] = None,
    overrides: Overrides,
    reading: Reading,
    jobs: Jobs = None,
) -> None:
    """Replay recorded cases, and compare the policy with simpler ways to buy."""
    from askless.cli import results
    from askless.core.files import check_writable
    from askless.evaluation.export import check_name, write_cases
    from askless.evaluation.segments import segments
    from askless.evaluation.simulation import Simulation
    from askless.report.figures import counted
    from askless.tables.reading import read_table

    inputs = [model, test, overrides.costs, overrides.calibrate]
    if cases:
        check_name(cases)
        check_writable(cases, sparing=inputs)
    if report:
        check_writable(report, sparing=[*inputs, cases])
    fitted = overrides.open(model, reading, jobs)
    table = read_table(test, reading.options(), [*fitted.schema.names, target or fitted.task.target])
    parts = {own: segments(table, own) for own in (table.find(name, "--by") for name in names(by))}
    recorded = _read_cases(table, fitted, target, group)

    with console.working(jobs):
        simulation = Simulation.of(fitted, recorded).warn_if_doubtful()
        wanted = compare or (not as_json and recorded.truth is not None)
        more = {"baselines": simulation.compare()} if wanted else {}
        if cases:
            write_cases(simulation, cases)
        if report:
            from askless.report.page import write_report

            write_report(simulation, report, source=test.name, examples=examples, breakdowns=parts)
    if as_json:
        results.print_json(simulation, parts, more)
    else:
        console.say(f"Policy: {fitted.plan.name}, on {counted(len(table), 'case')} of {test.name}.", "bold")
        results.show_result(simulation, parts)
    for path in filter(None, (cases, report)):
        console.note(f"Wrote {path}.")


def _read_cases(table: "Table", model: "Model", target: str | None, group: str | None) -> "Cases":
    import numpy as np

    from askless.evaluation.cases import Cases, with_targets
    from askless.fitting.fit import group_codes
    from askless.model.rows import read_rows

    name = _find_target(table, model, target)
    features = table if name is None or name in model.schema.names else table.drop([name])
    cases = Cases(read_rows(features, model.schema))
    if group is not None:
        column = table.drop(set(table.names) - {table.find(group, "--group")})
        cases = replace(cases, groups=group_codes(column, np.arange(len(table))))
    if name is not None:
        return with_targets(cases, table, name, model.task)
    hint = suggest(model.task.target, set(table.names) - set(model.schema.inputs))
    warn(
        f"{table.source} has no target column {model.task.target!r}, so there are only costs and predictions."
        f"{hint} If it has another name, pass --target COL."
    )
    return cases


def _find_target(table: "Table", model: "Model", target: str | None) -> str | None:
    if target is not None:
        return table.find(target, "--target")
    # A model fitted in Python calls an unnamed target "y", which may also be the name of a feature.
    others = table.drop(set(table.names) & set(model.schema.inputs))
    return others.find(model.task.target, "The model") if others.has(model.task.target) else None
