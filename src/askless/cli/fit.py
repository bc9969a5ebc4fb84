"""askless fit, estimate and info: making a model, and saying what it is."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from askless.cli import console, options
from askless.cli.evaluate import Testing
from askless.cli.options import Names, column_of, names, with_groups
from askless.core.errors import AsklessError, listing

if TYPE_CHECKING:
    from askless.tables.table import Table
    from askless.tasks.base import Task
    from askless.training.problem import Problem
    from askless.training.settings import Settings

ROLES = ("treatment", "propensity", "group", "weight", "time")
"""The options that each name a column with a special role, which is then no feature."""


@dataclass(frozen=True)
class Training:
    """What to learn, and how."""

    target: Annotated[
        Names, Option(metavar="COL", help="The column to predict, or a treatment's outcome; repeatable.")
    ] = None
    scales: Annotated[
        Path | None, Option(metavar="KEYS.csv", help="Scores to build from items: scale,item,sign.")
    ] = None
    target_weights: Annotated[Names, Option(metavar="NAME=W,...", help="How much each target counts.")] = None
    policy: Annotated[
        str,
        Option(
            metavar="NAME",
            help="auto, protocol (a rule to read), staged, static, information, precision, measures, "
            "aaco, learned or random.",
        ),
    ] = "auto"
    scoring: Annotated[
        str | None,
        Option(metavar="NAME", help="What to fit for: accuracy, balanced_accuracy, log_loss, auroc or rmse."),
    ] = None
    task: Annotated[
        str | None,
        Option(metavar="classify|regress", help="By default, told from the target."),
    ] = None
    drop: Annotated[Names, Option(metavar="COLS", help="Columns to leave out.")] = None
    group: options.Group = None
    weight: options.Weight = None
    time: Annotated[str | None, Option(metavar="COL", help="When each row happened: a date or a number.")] = (
        None
    )
    long: Annotated[
        Names, Option(metavar="TEST,VALUE", help="The table has a row per result, in these two columns.")
    ] = None
    ranges: Annotated[
        Path | None,
        Option(metavar="FILE", help="Reference ranges (feature,low,high): learn to skip repeats."),
    ] = None
    skip_accuracy: Annotated[
        float | None, Option(metavar="P", help="Tell at least this share of the skipped results right; 0.98.")
    ] = None
    treatment: Annotated[
        str | None, Option(metavar="COL", help="The treatment that each row got: learn to choose one.")
    ] = None
    propensity: Annotated[
        str | None, Option(metavar="COL", help="The logged chance of that treatment; else it is estimated.")
    ] = None
    lower_is_better: Annotated[bool, Option("--lower-is-better", help="The outcome is a harm.")] = False
    treatment_costs: Annotated[
        Names, Option(metavar="NAME=COST,...", help="In the units of the outcome.")
    ] = None
    error_costs: Annotated[Path | None, Option(metavar="FILE", help="What each mistake costs.")] = None
    stake: Annotated[
        str | None,
        Option(metavar="COL", help="The error costs are per unit of this column, such as an amount."),
    ] = None
    trees: Annotated[Path | None, Option(metavar="FILE", help="Your XGBoost or LightGBM model.")] = None
    predictor: Annotated[str, Option(metavar="NAME", help="Such as network, trees or circuit.")] = "auto"
    option: Annotated[Names, Option(metavar="NAME=VALUE", help="A finer setting of the policy.")] = None
    max_leaves: Annotated[int | None, Option(metavar="N", help="The most leaves of a protocol.")] = None
    max_rounds: Annotated[
        int | None, Option(metavar="R", help="At most this many orders a case, each a set.")
    ] = None
    volunteered: Annotated[
        str | None, Option(metavar="COL", help="Lists what each case brings along, joined by ';'.")
    ] = None
    positive: options.Positive = None
    sensitivity: Annotated[
        float | None, Option(metavar="P", help="Find at least this share of the positive cases.")
    ] = None
    specificity: Annotated[
        float | None, Option(metavar="P", help="Clear at least this share of the other cases.")
    ] = None
    refer_cost: Annotated[
        float | None, Option(metavar="C", help="Allow the answer 'refer', at this price.")
    ] = None
    coverage: Annotated[float | None, Option(metavar="P", help="Add conformal sets or intervals.")] = None
    effort: Annotated[float, Option(metavar="X", help="Scales the work of fitting.")] = 1.0
    categorical: Annotated[Names, Option(metavar="COLS", help="Read these as categories.")] = None
    numeric: Annotated[Names, Option(metavar="COLS", help="Read these as numbers.")] = None
    keep: Annotated[Names, Option(metavar="COLS", help="Never set these aside.")] = None
    tick_all: Annotated[Names, Option(metavar="COLS", help="Read these as lists of ticked boxes.")] = None
    as_live: options.AsLive = False
    as_recorded: options.AsRecorded = False
    charge_unavailable: Annotated[
        bool, Option("--charge-unavailable", help="Pay for requests that come back empty.")
    ] = False
    seed: Annotated[int, Option(metavar="N", help="The same seed gives the same model.")] = 0

    @property
    def is_over_time(self) -> bool:
        """Whether the cases are visits, each of which knows the results of those before."""
        return bool(self.ranges or self.skip_accuracy is not None or (self.long and self.time))

    def problem(
        self,
        path: Path,
        buying: options.Buying,
        reading: options.Reading,
        identifier: str | None = None,
        others: Iterable[tuple[str, str]] = (),
    ) -> tuple["Problem", "Table"]:
        """Read the training file, and check everything that can be checked before training.

        `identifier` names the cases of a long table. `others` are further columns that are no features,
        each with the option that names it.
        """
        from askless.tables.logs import is_log
        from askless.tables.long import LongLayout, widened
        from askless.tables.reading import read_table
        from askless.training.prepare import prepare

        kind = self._task()
        settings = self._settings(buying, reading)
        if not self.target and not self.scales:
            raise AsklessError("Name what to predict: --target COL, --scales KEYS.csv or --ranges FILE.")
        table = read_table(
            path,
            reading.options(),
            [*(self.target or ()), *names(self.drop), *names(self.long), *settings.given],
        )
        long = LongLayout.of(table, names(self.long), identifier, None) if self.long else None
        table = widened(table, long) if long else table
        others = [*others, (identifier, "id")] if identifier else others
        remarks = {table.find(name, "--target"): "the target" for name in self.target or ()}
        columns = {"target": table.only(remarks)}
        for role in ROLES:
            if (name := getattr(self, role)) is not None:
                columns[role] = column_of(table, name, role)
                if remarks.setdefault(columns[role].names[0], f"the {role}") != f"the {role}":
                    raise AsklessError(
                        f"--{role} names {name!r}, which another option names too. Use two columns."
                    )
        # A log lacks what the first fit dropped, and the same command must work on it.
        unwanted = [name for name in names(self.drop) if table.has(name) or not is_log(table)]
        remarks = {table.find(name, "--drop"): "dropped" for name in unwanted} | remarks
        remarks = {table.find(name, f"--{role}"): f"the {role}" for name, role in others} | remarks
        return prepare(table.drop(remarks), columns, kind, settings, remarks, long=long), table

    def _task(self) -> "type[Task] | None":
        from askless.tasks.registry import TASKS
        from askless.tasks.treat import Treat

        if self.treatment is not None and self.task is not None:
            raise AsklessError("With --treatment the task is to choose one; leave out --task.")
        if self.treatment is not None:
            return Treat
        if self.propensity or self.lower_is_better or self.treatment_costs:
            raise AsklessError("--propensity, --lower-is-better and --treatment-costs need --treatment COL.")
        others = {name: kind for name, kind in TASKS.items() if kind is not Treat}
        if self.task is not None and self.task not in others:
            raise AsklessError(f"--task is {self.task!r}; use one of {listing(others)}.")
        return others.get(self.task or "")

    def _settings(self, buying: options.Buying, reading: options.Reading) -> "Settings":
        """Each option under its name in Python."""
        from askless.training.settings import Settings

        parameters: dict[str, Any] = vars(self) | vars(buying) | {"random_state": self.seed}
        parameters |= {
            name: names(parameters[name]) for name in ("given", "categorical", "numeric", "keep", "tick_all")
        }
        parameters["options"] = dict(_pairs(self.option, "--option", "search=sampled"))
        parameters["target_weights"] = dict(_pairs(self.target_weights, "--target-weights", "anxiety=2"))
        costs = _pairs(self.treatment_costs, "--treatment-costs", "surgery=2.5")
        if len(dict(costs)) < len(costs):
            raise AsklessError("--treatment-costs names a treatment twice; keep one.")
        return Settings(reading.options().for_prices(), **parameters | {"treatment_costs": dict(costs)})


def _pairs(texts: list[str] | None, option: str, example: str) -> list[tuple[str, str]]:
    """Split the NAME=VALUE texts of an option into pairs."""
    parts = [text.rpartition("=") for text in names(texts)]
    if loose := [text for _, sign, text in parts if not sign]:
        raise AsklessError(f"{option} is {loose[0]!r}; write it as NAME=VALUE, such as {example}.")
    return [(name.strip(), value.strip()) for name, _, value in parts]


@with_groups
def fit(
    train: Annotated[Path, Argument(metavar="TRAIN", help="Past cases: CSV, TSV, Excel or Parquet.")],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    training: Training,
    buying: options.Buying,
    reading: options.Reading,
    identifier: Annotated[
        str | None, Option("--id", metavar="COL", help="The column that says which case a row is about.")
    ] = None,
    jobs: options.Jobs = None,
    cluster: options.Cluster = None,
) -> None:
    """Learn from past cases what to buy and when to stop."""
    from askless.cli import summary
    from askless.core.files import check_writable
    from askless.fitted.held_rows import warn_if_rows_are_held
    from askless.fitted.storage import save_model
    from askless.training.fit import fit_model

    inputs = [train, buying.costs, training.error_costs, training.trees, training.scales, training.ranges]
    check_writable(output, sparing=inputs)
    if training.is_over_time:
        from askless.cli import visits

        with console.working(jobs):
            over_time = visits.fit(train, training, identifier, buying, reading)
        save_model(over_time, output)
        visits.show_model(over_time)
        console.say(f"Saved to {output}.")
        return
    problem = training.problem(train, buying, reading, identifier)[0]
    summary.show_columns(problem.task, problem.schema, problem.market, len(problem.rows))
    with console.working(jobs, cluster):
        model = warn_if_rows_are_held(fit_model(problem))
    save_model(model, output)
    summary.show_choice(model, chosen_for_user=not problem.settings.spending)
    console.say()
    console.say(f"Saved to {output}.")


@with_groups
def estimate(
    data: Annotated[Path, Argument(metavar="DATA", help="Past cases: CSV, TSV, Excel or Parquet.")],
    *,
    training: Training,
    buying: options.Buying,
    folds: Annotated[int, Option(metavar="N", help="Fit this often, each time without one part.")] = 5,
    by: options.By = None,
    testing: Testing,
    as_json: options.AsJson = False,
    reading: options.Reading,
    jobs: options.Jobs = None,
) -> None:
    """Cross-validate `fit` on one file.

    Use this when there are too few rows to keep a test set.
    """
    from askless.cli import results, summary
    from askless.tables.categories import segments
    from askless.training.cross_validation import cross_validate

    testing.check([data, buying.costs, training.error_costs, training.trees])
    if training.is_over_time:
        raise AsklessError(
            "For visits, `fit` holds out patients itself. Use it, and `evaluate` on other patients."
        )
    identifier = next(iter(names(testing.id)), None)
    problem, table = training.problem(data, buying, reading, identifier, testing.columns().items())
    table = table.take(problem.rows)
    by_columns = [table.find(name, "--by") for name in names(by)]
    today = testing.today(table, problem.task, problem.schema, problem.market, problem.imported is not None)
    if not as_json:
        summary.show_columns(problem.task, problem.schema, problem.market, len(problem.rows))
    with console.working(jobs):
        crossed, tested, policies = cross_validate(problem, folds, today)
        baselines = crossed.compare()
    table = table.take(tested)
    parts = {name: segments(table, name) for name in by_columns}
    crossed.warn_of_caveats()
    roles = {role: column_of(table, name, role) for role, name in problem.task.columns.items() if name}
    testing.write_cases(crossed, table, roles)
    if as_json:
        results.print_json(crossed, parts, {"folds": folds, "policies": policies, "baselines": baselines})
        return
    together = f" that keep each {training.group} together" * (training.group is not None)
    winners = ", ".join(f"{name} in {count}" for name, count in Counter(policies).most_common())
    console.say()
    how = f"Every row was tested once, in {folds} folds{together}."
    if problem.is_timed:
        how = (
            f"The latest {len(tested):,} rows were tested in {folds} periods, each by a fit on all before it."
        )
    console.say(f"{how} Policy: {winners}.", "bold")
    results.show_result(crossed, parts)


def info(model: options.ModelFile) -> None:
    """Describe a model file."""
    from askless.cli import summary
    from askless.fitted.held_rows import ADVICE, holds_rows
    from askless.fitted.storage import load_any
    from askless.fitted.visit_model import VisitModel

    if isinstance(fitted := load_any(model), VisitModel):
        from askless.cli import visits

        visits.show_model(fitted)
        return
    summary.show_columns(fitted.task, fitted.schema, fitted.market, fitted.history.rows, most=None)
    summary.show_choice(fitted)
    summary.show_levels(fitted)
    console.say()
    if holds_rows(fitted):
        console.say(f"This file holds training rows. {ADVICE}")
    else:
        console.say("This file holds no training rows.")
