"""askless evaluate"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from askless.cli import console
from askless.cli.options import Cluster, Jobs, ModelFile, Overrides, Reading, names, with_groups
from askless.core.errors import AsklessError, suggest, warn

if TYPE_CHECKING:
    from askless.evaluation.cases import Cases
    from askless.fitted.model import Model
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
    treatment: Annotated[
        str | None, Option(metavar="COL", help="The logged treatment, if not named as in training.")
    ] = None,
    propensity: Annotated[
        str | None, Option(metavar="COL", help="The logged chance of that treatment.")
    ] = None,
    group: Annotated[
        str | None, Option(metavar="COL", help="Rows alike in this column count as one in intervals.")
    ] = None,
    overrides: Overrides,
    reading: Reading,
    jobs: Jobs = None,
    cluster: Cluster = None,
) -> None:
    """Replay recorded cases, and compare the policy with simpler ways to buy."""
    from askless.cli import results
    from askless.core.files import check_writable
    from askless.evaluation.assessment import Assessment
    from askless.evaluation.export import check_name, write_cases
    from askless.evaluation.segments import segments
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

    with console.working(jobs, cluster):
        recorded = _read_cases(table, fitted, target, group, treatment, propensity)
        assessment = Assessment.of(fitted, recorded).warn_if_doubtful()
        wanted = compare or (not as_json and recorded.truth is not None)
        more = {"baselines": assessment.compare()} if wanted else {}
        if cases:
            write_cases(assessment, cases)
        if report:
            from askless.report.page import write_page

            write_page(assessment, report, test.name, examples, parts)
    if as_json:
        results.print_json(assessment, parts, more)
    else:
        console.say(f"Policy: {fitted.plan.name}, on {counted(len(table), 'case')} of {test.name}.", "bold")
        results.show_result(assessment, parts)
    for path in filter(None, (cases, report)):
        console.note(f"Wrote {path}.")


def _read_cases(
    table: "Table",
    model: "Model",
    target: str | None,
    group: str | None,
    treatment: str | None,
    propensity: str | None,
) -> "Cases":
    import numpy as np

    from askless.evaluation.cases import Cases, with_targets
    from askless.evaluation.value import with_records
    from askless.tables.encoding import read_rows
    from askless.training.fit import group_codes
    from askless.training.treatments import Records

    def column(name: str) -> "Table":
        return table.drop(set(table.names) - {name})

    task, unscored = model.task, "there are only costs and predictions"
    name = _find(table, model, "target", target, task.target, unscored)
    if task.kind == "decide":
        treatment = _find(table, model, "treatment", treatment, task.treatments.column, unscored)
        usual = task.treatments.propensity if name and treatment else None
        propensity = _find(table, model, "propensity", propensity, usual, "propensities are estimated")
    elif treatment or propensity:
        raise AsklessError(
            "This model predicts, and chooses no treatment. Leave out --treatment and --propensity."
        )
    features = table.drop({own for own in (name, treatment, propensity) if own} - set(model.schema.names))
    cases = Cases(read_rows(features, model.schema))
    if group is not None:
        cases = replace(
            cases, groups=group_codes(column(table.find(group, "--group")), np.arange(len(table)))
        )
    if name and treatment:
        return with_records(
            cases, Records(column(name), column(treatment), column(propensity) if propensity else None), model
        )
    return with_targets(cases, table, name, task) if name and task.kind != "decide" else cases


def _find(
    table: "Table", model: "Model", role: str, asked: str | None, usual: str | None, so: str
) -> str | None:
    """The column of a role: the one that its option names, or else the one of training."""
    if asked is not None:
        return table.find(asked, f"--{role}")
    if usual is None:
        return None
    # A model fitted in Python calls an unnamed target "y", which may also be the name of a feature.
    others = table.drop(set(table.names) & set(model.schema.inputs))
    if others.has(usual):
        return others.find(usual, "The model")
    warn(
        f"{table.source} has no {role} column {usual!r}, so {so}.{suggest(usual, others.names)} "
        f"If it has another name, pass --{role} COL."
    )
    return None
