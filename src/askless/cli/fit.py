"""askless fit"""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from askless.cli import console
from askless.cli.options import Buying, Cluster, Jobs, Reading, names, with_groups
from askless.core.errors import AsklessError

if TYPE_CHECKING:
    from askless.training.fit import Problem
    from askless.training.settings import Settings

Columns = list[str] | None


@dataclass(frozen=True)
class Training:
    """What to learn, and how."""

    target: Annotated[
        str, Option(metavar="COL", help="The column to predict, or the outcome of a treatment.")
    ]
    policy: Annotated[
        str, Option(metavar="NAME", help="auto, aaco, measures, information, learned, static or random.")
    ] = "auto"
    task: Annotated[
        Literal["classify", "regress"] | None,
        Option(help="By default, text or up to 20 whole numbers are classes."),
    ] = None
    drop: Annotated[Columns, Option(metavar="COLS", help="Columns to leave out.")] = None
    group: Annotated[
        str | None, Option(metavar="COL", help="Rows alike in this column are never split up.")
    ] = None
    treatment: Annotated[
        str | None, Option(metavar="COL", help="The treatment that each row got: learn to choose one.")
    ] = None
    propensity: Annotated[
        str | None, Option(metavar="COL", help="The logged chance of that treatment; else it is estimated.")
    ] = None
    lower_is_better: Annotated[bool, Option("--lower-is-better", help="The outcome is a harm.")] = False
    treatment_costs: Annotated[
        list[str] | None, Option(metavar="NAME=COST,...", help="In the units of the outcome.")
    ] = None
    error_costs: Annotated[Path | None, Option(metavar="FILE", help="What each mistake costs.")] = None
    trees: Annotated[Path | None, Option(metavar="FILE", help="Your XGBoost or LightGBM model, to keep.")] = (
        None
    )
    predictor: Annotated[str, Option(metavar="NAME", help="auto, network, trees, per-subset or circuit.")] = (
        "auto"
    )
    option: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="A finer setting of the policy.")
    ] = None
    coverage: Annotated[float | None, Option(metavar="P", help="Add conformal sets or intervals.")] = None
    effort: Annotated[float, Option(metavar="X", help="Scales the work of fitting.")] = 1.0
    categorical: Annotated[Columns, Option(metavar="COLS", help="Read these as categories.")] = None
    numeric: Annotated[Columns, Option(metavar="COLS", help="Read these as numbers.")] = None
    keep: Annotated[Columns, Option(metavar="COLS", help="Never set these aside.")] = None
    charge_unavailable: Annotated[
        bool, Option("--charge-unavailable", help="Pay for requests that come back empty.")
    ] = False
    seed: Annotated[int, Option(metavar="N", help="The same seed gives the same model.")] = 0

    def settings(self, buying: Buying, reading: Reading) -> "Settings":
        from askless.training.settings import Options, Settings

        return Settings(
            policy=self.policy,
            predictor=self.predictor,
            options=Options.parse(dict(_pairs(self.option, "--option", "search=sampled"))),
            spending=buying.spending(),
            costs=buying.costs,
            error_costs=self.error_costs,
            trees=self.trees,
            given=names(buying.given),
            categorical=names(self.categorical),
            numeric=names(self.numeric),
            keep=names(self.keep),
            charge_unavailable=self.charge_unavailable,
            coverage=self.coverage,
            effort=self.effort,
            seed=self.seed,
            read_options=reading.for_side_files(),
        )

    def problem(self, path: Path, buying: Buying, reading: Reading) -> "Problem":
        """Read the training file, and check everything that can be checked before training."""
        from askless.tables.reading import read_table
        from askless.tables.table import Table
        from askless.training.fit import pose
        from askless.training.treatments import Records, pose_decision

        self._check_task()
        settings = self.settings(buying, reading)
        table = read_table(path, reading.options(), [self.target, *names(self.drop), *settings.given])
        roles = {table.find(name, "--drop"): "dropped" for name in names(self.drop)}

        def column(name: str, option: str, role: str) -> Table:
            if roles.get(own := table.find(name, option), "dropped") != "dropped":
                raise AsklessError(
                    f"{option} names {own!r}, which another option names too. Use two columns."
                )
            roles[own] = role
            return table.drop(set(table.names) - {own})

        groups = None if self.group is None else column(self.group, "--group", "groups the rows")
        target = column(self.target, "--target", "the target")
        if self.treatment is None:
            return pose(table.drop(roles), target, self.task, settings, groups, roles)
        records = Records(
            target,
            column(self.treatment, "--treatment", "the treatment"),
            None if self.propensity is None else column(self.propensity, "--propensity", "the propensity"),
        )
        costs = _pairs(self.treatment_costs, "--treatment-costs", "surgery=2.5")
        if len(dict(costs)) < len(costs):
            raise AsklessError("--treatment-costs names a treatment twice; keep one.")
        features = table.drop(roles)
        return pose_decision(features, records, settings, self.lower_is_better, dict(costs), groups, roles)

    def _check_task(self) -> None:
        if self.treatment is not None and self.task is not None:
            raise AsklessError("With --treatment the task is to choose one; leave out --task.")
        if self.treatment is None and (self.propensity or self.lower_is_better or self.treatment_costs):
            raise AsklessError("--propensity, --lower-is-better and --treatment-costs need --treatment COL.")


def _pairs(texts: list[str] | None, option: str, example: str) -> list[tuple[str, str]]:
    parts = [text.rpartition("=") for text in names(texts)]
    if loose := [text for _, sign, text in parts if not sign]:
        raise AsklessError(f"{option} is {loose[0]!r}; write it as NAME=VALUE, such as {example}.")
    return [(name.strip(), value.strip()) for name, _, value in parts]


@with_groups
def fit(
    train: Annotated[Path, Argument(metavar="TRAIN", help="Past cases: CSV, TSV, Excel or Parquet.")],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    training: Training,
    buying: Buying,
    reading: Reading,
    jobs: Jobs = None,
    cluster: Cluster = None,
) -> None:
    """Learn from past cases what to buy and when to stop."""
    from askless.cli import summary
    from askless.core.files import check_writable
    from askless.fitted.storage import save_model
    from askless.training.fit import fit_model

    check_writable(output, sparing=[train, buying.costs, training.error_costs, training.trees])
    problem = training.problem(train, buying, reading)
    summary.show_columns(
        problem.task, problem.schema, problem.terms.market(problem.schema), len(problem.sample)
    )
    with console.working(jobs, cluster):
        model = fit_model(problem)
    save_model(model, output)
    summary.show_race(model, chosen_for_user=not buying.spending())
    console.say()
    console.say(f"Saved to {output}.")
