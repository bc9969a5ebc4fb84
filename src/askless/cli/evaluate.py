"""askless evaluate"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from askless.cli import console, options
from askless.cli.options import column_of, names, with_groups
from askless.core.errors import AsklessError, suggest, warn

if TYPE_CHECKING:
    from askless.fitted.model import Model
    from askless.tables.table import Table
    from askless.tasks.metrics import Cases


@with_groups
def evaluate(
    model: options.ModelFile,
    test: Annotated[Path, Argument(metavar="TEST", help="Recorded cases that the model has not seen.")],
    *,
    as_json: options.AsJson = False,
    compare: Annotated[bool, Option("--compare", help="Add the baselines to --json.")] = False,
    cases: Annotated[Path | None, Option(metavar="OUT.csv", help="Write a row per case.")] = None,
    report: Annotated[Path | None, Option(metavar="OUT.html", help="Write a page for an approver.")] = None,
    examples: Annotated[bool, Option(help="Whether the page shows the values of a few cases.")] = True,
    by: options.By = None,
    target: Annotated[
        str | None, Option(metavar="COL", help="The target, if not named as in training.")
    ] = None,
    treatment: Annotated[
        str | None, Option(metavar="COL", help="The logged treatment, if not named as in training.")
    ] = None,
    propensity: Annotated[
        str | None, Option(metavar="COL", help="The logged chance of that treatment.")
    ] = None,
    group: options.Group = None,
    weight: options.Weight = None,
    overrides: options.Overrides,
    reading: options.Reading,
    jobs: options.Jobs = None,
    cluster: options.Cluster = None,
) -> None:
    """Replay recorded cases, and compare the policy with simpler ways to buy."""
    from askless.cli import results
    from askless.core.files import check_writable
    from askless.evaluation.assessment import Assessment
    from askless.evaluation.cases import check_name, write_cases
    from askless.tables.categories import segments
    from askless.tables.reading import read_table
    from askless.tasks.metrics import counted

    inputs = [model, test, overrides.costs, overrides.calibrate]
    if cases:
        check_name(cases)
        check_writable(cases, sparing=inputs)
    if report:
        check_writable(report, sparing=[*inputs, cases])
    roles = {"target": target, "treatment": treatment, "propensity": propensity}
    roles |= {"group": group, "weight": weight}
    fitted = overrides.open(model, reading, jobs, group=group, weight=weight)
    table = read_table(test, reading.options(), [*fitted.schema.names, target or fitted.task.target])
    parts = {own: segments(table, own) for own in (table.find(name, "--by") for name in names(by))}

    with console.working(jobs, cluster):
        recorded = _read_cases(table, fitted, roles)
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


def _read_cases(table: "Table", model: "Model", roles: dict[str, str | None]) -> "Cases":
    """Each role's column is the one that its option names, or else the one of training."""
    from askless.evaluation.cases import read_cases
    from askless.tables.columns import read_rows

    task = model.task
    columns = {role: column_of(table, name, role) for role, name in roles.items() if name is not None}
    if foreign := [f"--{role}" for role in columns if role not in (*task.columns, "group", "weight")]:
        raise AsklessError(
            f"This model predicts, and chooses no treatment. Leave out {' and '.join(foreign)}."
        )
    # A model fitted in Python calls an unnamed target "y", which may also be the name of a feature.
    others, can_score = table.drop(set(table.names) & set(model.schema.inputs)), True
    for role, usual in task.columns.items():
        if role in columns or usual is None or (role in task.optional_roles and not can_score):
            continue
        if others.has(usual):
            columns[role] = column_of(others, usual, role)
            continue
        can_score, so = False, task.optional_roles.get(role, "there are only costs and predictions")
        warn(
            f"{table.source} has no {role} column {usual!r}, so {so}.{suggest(usual, others.names)} "
            f"If it has another name, pass --{role} COL."
        )
    if "weight" not in columns and (usual := model.history.sampled_by.get("weight")):
        warn(f"The model was fitted with the weights {usual!r}, but these rows count alike without --weight.")
    used = {column.names[0] for column in columns.values()} - set(model.schema.names)
    return read_cases(model, read_rows(table.drop(used), model.schema), columns)
