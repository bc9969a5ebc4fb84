"""askless fit"""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from askless.cli import console
from askless.cli.options import Buying, Jobs, Reading, names, with_groups
from askless.core.errors import AsklessError

if TYPE_CHECKING:
    from askless.fitting.fit import Problem
    from askless.fitting.settings import Settings

Columns = list[str] | None


@dataclass(frozen=True)
class Training:
    """What to learn, and how."""

    target: Annotated[str, Option(metavar="COL", help="The column to predict.")]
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
        from askless.fitting.settings import Options, Settings

        pairs = [text.partition("=") for text in names(self.option)]
        if loose := [name for name, sign, _ in pairs if not sign]:
            raise AsklessError(f"--option is {loose[0]!r}; write it as NAME=VALUE, such as search=sampled.")
        return Settings(
            policy=self.policy,
            predictor=self.predictor,
            options=Options.parse({name.strip(): value.strip() for name, _, value in pairs}),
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
        from askless.fitting.fit import pose
        from askless.tables.reading import read_table
        from askless.tables.table import Table

        settings = self.settings(buying, reading)
        table = read_table(path, reading.options(), [self.target, *names(self.drop), *settings.given])
        roles = {table.find(name, "--drop"): "dropped" for name in names(self.drop)}

        def column(name: str, option: str, role: str) -> Table:
            roles[own := table.find(name, option)] = role
            return table.drop(set(table.names) - {own})

        groups = None if self.group is None else column(self.group, "--group", "groups the rows")
        target = column(self.target, "--target", "the target")
        return pose(table.drop(roles), target, self.task, settings, groups, roles)


@with_groups
def fit(
    train: Annotated[Path, Argument(metavar="TRAIN", help="Past cases: CSV, TSV, Excel or Parquet.")],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    training: Training,
    buying: Buying,
    reading: Reading,
    jobs: Jobs = None,
) -> None:
    """Learn from past cases what to buy and when to stop."""
    from askless.cli import summary
    from askless.core.files import check_writable
    from askless.fitting.fit import fit_model
    from askless.model.storage import save_model

    check_writable(output, sparing=[train, buying.costs, training.error_costs, training.trees])
    problem = training.problem(train, buying, reading)
    summary.show_columns(
        problem.task, problem.schema, problem.terms.market(problem.schema), len(problem.sample)
    )
    with console.working(jobs):
        model = fit_model(problem)
    save_model(model, output)
    summary.show_race(model, chosen_for_user=not buying.spending())
    console.say()
    console.say(f"Saved to {output}.")
