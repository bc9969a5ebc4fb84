"""askless evaluate: test a model on recorded cases."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from askless.cli import console, options
from askless.cli.options import Names, column_of, names, with_groups
from askless.core.errors import AsklessError, suggest, warn

if TYPE_CHECKING:
    from askless.core.market import Market
    from askless.core.schema import Schema
    from askless.evaluation.assessment import Assessment
    from askless.evaluation.current_practice import Today
    from askless.fitted.model import Model
    from askless.tables.table import Table
    from askless.tasks.base import Columns, Task


@dataclass(frozen=True)
class Testing:
    """The options that `evaluate` and `estimate` share: what to compare with, and the file of cases."""

    practice: Annotated[Names, Option(metavar="COLS", help="The panel that is ordered today.")] = None
    reference: Annotated[
        str | None, Option(metavar="COL", help="The predictions or scores of the model in use today.")
    ] = None
    threshold: Annotated[
        float | None, Option(metavar="T", help="Where that model, or an imported one, reports a finding.")
    ] = None
    cases: Annotated[Path | None, Option(metavar="OUT.csv", help="Write a row per case.")] = None
    id: Annotated[Names, Option(metavar="COLS", help="Columns that open each row of --cases.")] = None

    def check(self, inputs: list[Path | None]) -> None:
        from askless.core.files import check_writable
        from askless.evaluation.cases import check_name

        if self.cases:
            check_name(self.cases)
            check_writable(self.cases, sparing=inputs)

    def columns(self) -> dict[str, str]:
        """The columns that these options name, each with its option."""
        return dict.fromkeys(names(self.id), "id") | ({self.reference: "reference"} if self.reference else {})

    def today(
        self, table: "Table", task: "Task", schema: "Schema", market: "Market", is_imported: bool
    ) -> "Today":
        from askless.evaluation.current_practice import Today, read_panel, read_reference

        column = column_of(table, self.reference, "reference") if self.reference else None
        answers = read_reference(task, column, self.threshold, is_imported)
        return Today(read_panel(names(self.practice), schema, market), answers, self.threshold)

    def write_cases(self, assessment: "Assessment", table: "Table", roles: "Columns") -> None:
        """Write the file of --cases, if one was asked for.

        Each row ends with its true values. Without --id, the identifier columns that the fit set aside
        follow.
        """
        from askless.evaluation.cases import write_cases

        if self.cases is None:
            return
        titles = (
            {"target": "outcome", "treatment": "treatment"} if "treatment" in roles else {"target": "truth"}
        )
        last = {title: roles[role] for role, title in titles.items() if role in roles}
        if (targets := assessment.model.task.target_columns(table)) is not None:
            last = {f"truth_{name}": targets.only([name]) for name in targets.names}
        for name, reason in () if self.id else assessment.model.schema.set_aside.items():
            if reason in ("identifier", "the id") and table.has(name):
                last.setdefault(name, column_of(table, name, "id"))
        first = {name: column_of(table, name, "id") for name in names(self.id)}
        write_cases(assessment.case_by_case, self.cases, first, last)
        console.note(f"Wrote {self.cases}.")


@with_groups
def evaluate(
    model: options.ModelFile,
    test: Annotated[Path, Argument(metavar="TEST", help="Recorded cases that the model has not seen.")],
    *,
    as_json: options.AsJson = False,
    compare: Annotated[bool, Option("--compare", help="Add the baselines to --json.")] = False,
    report: Annotated[Path | None, Option(metavar="OUT.html", help="Write a page for an approver.")] = None,
    examples: Annotated[bool, Option(help="Put a few single cases, with their values, on the page.")] = False,
    by: options.By = None,
    positive: options.Positive = None,
    testing: Testing,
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
    as_live: options.AsLive = False,
    as_recorded: options.AsRecorded = False,
    overrides: options.Overrides,
    reading: options.Reading,
    jobs: options.Jobs = None,
    cluster: options.Cluster = None,
) -> None:
    """Test a model on recorded cases.

    The cases are replayed, and the policy is compared with simpler ways to buy.
    """
    from askless.cli import results
    from askless.core.files import check_writable
    from askless.evaluation.as_live import AsLive
    from askless.evaluation.cases import read_cases, read_records, with_log_weights
    from askless.evaluation.unasked import with_unavailable
    from askless.fitted.storage import holds_visits
    from askless.tables.categories import segments
    from askless.tables.reading import read_table
    from askless.tasks.metrics import counted

    inputs = [model, test, overrides.costs, overrides.calibrate]
    testing.check(inputs)
    if report:
        check_writable(report, sparing=[*inputs, testing.cases])
    roles = {"treatment": treatment, "propensity": propensity, "group": group, "weight": weight}
    if holds_visits(model):
        from askless.cli import visits

        others = {"by": by, "positive": positive, "as_live": as_live, "as_recorded": as_recorded}
        visits.refuse_others(roles | others | vars(testing) | {"cases": None, "id": None})
        with console.working(jobs):
            over_time = visits.open_model(model, overrides)
            visits.evaluate(over_time, model, test, reading, target, as_json, report, examples, testing.cases)
        return
    roles["target"] = target
    fitted = overrides.open(model, reading, jobs, group=group, weight=weight)
    fitted = replace(fitted, task=fitted.task.with_rule(positive))
    table = read_table(test, reading.options(), [*fitted.table_headings, target or fitted.task.target])
    table = fitted.by_case(table)
    parts = {own: segments(table, own) for own in (table.find(name, "--by") for name in names(by))}
    named = {table.find(name, f"--{role}") for name, role in testing.columns().items()}
    today = testing.today(table, fitted.task, fitted.schema, fitted.market, fitted.history.imported_trees)
    columns = with_log_weights(_role_columns(table, fitted, roles), table, as_live)
    used = {*named, *(name for column in columns.values() for name in column.names)} - set(
        fitted.schema.names
    )

    with console.working(jobs, cluster):
        recorded = read_cases(fitted, read_records(fitted, table.drop(used)), columns)
        recorded = with_unavailable(recorded, table.drop(used), fitted, as_live, as_recorded)
        assessment = AsLive.or_as_recorded(fitted, recorded, today, as_live).warn_of_caveats()
        is_named = bool(testing.practice or testing.reference)
        wanted = compare or is_named or (not as_json and recorded.truth is not None)
        more = {"baselines": assessment.compare()} if wanted else {}
        testing.write_cases(assessment, table, columns)
        if report:
            from askless.report.page import write_page

            files = {"Test data": test, "Model": model}
            write_page(assessment, report, test.name, examples, parts, files)
    if as_json:
        results.print_json(assessment, parts, more)
    else:
        console.say(f"Policy: {fitted.plan.name}, on {counted(len(table), 'case')} of {test.name}.", "bold")
        results.show_result(assessment, parts)
    if report:
        console.note(f"Wrote {report}.")


def _role_columns(table: "Table", model: "Model", roles: dict[str, str | None]) -> "Columns":
    """Each role's column is the one that its option names, or else the one of training."""
    task = model.task
    columns = {role: column_of(table, name, role) for role, name in roles.items() if name is not None}
    if foreign := [f"--{role}" for role in columns if role not in (*task.columns, "group", "weight")]:
        raise AsklessError(
            f"This model predicts, and chooses no treatment. Leave out {' and '.join(foreign)}."
        )
    if (targets := task.target_columns(table)) is not None:
        if "target" in columns:
            raise AsklessError("This model has several targets. Name their columns as in training.")
        columns["target"] = targets
    # A model fitted in Python calls an unnamed target "y", which may also be the name of a feature.
    others = table.drop(set(table.names) & set(model.schema.inputs))
    can_score = True
    for role, training_name in task.columns.items():
        if role in columns or training_name is None or (role in task.optional_roles and not can_score):
            continue
        if others.has(training_name):
            columns[role] = column_of(others, training_name, role)
            continue
        can_score = False
        consequence = task.optional_roles.get(role, "there are only costs and predictions")
        warn(
            f"{table.source} has no {role} column {training_name!r}, so {consequence}."
            f"{suggest(training_name, others.names)} If it has another name, pass --{role} COL."
        )
    for role, training_name in model.history.sampled_by.items():
        if role not in (*columns, "time") and others.has(training_name):
            columns[role] = column_of(others, training_name, role)
        elif role not in columns and role == "weight":
            warn(
                f"{table.source} has no weight column {training_name!r}, so its rows count alike. "
                "If it has another name, pass --weight COL."
            )
    return columns
