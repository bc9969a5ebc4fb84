"""askless estimate"""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from askless.cli import console
from askless.cli.evaluate import AsJson, By
from askless.cli.fit import Training
from askless.cli.options import Buying, Jobs, Reading, names, with_groups

if TYPE_CHECKING:
    from askless.cli.results import Breakdowns
    from askless.training.fit import Problem


@with_groups
def estimate(
    data: Annotated[Path, Argument(metavar="DATA", help="Past cases: CSV, TSV, Excel or Parquet.")],
    *,
    training: Training,
    buying: Buying,
    folds: Annotated[int, Option(metavar="N", help="Fit this often, each time without one part.")] = 5,
    by: By = None,
    as_json: AsJson = False,
    reading: Reading,
    jobs: Jobs = None,
) -> None:
    """Cross-validate `fit` on one file, when there are too few rows to keep a test set."""
    from askless.cli import results, summary
    from askless.training.cross_validation import cross_validate

    problem = training.problem(data, buying, reading)
    parts = _segments(data, reading, problem, names(by)) if by else {}
    if not as_json:
        market = problem.terms.market(problem.schema)
        summary.show_columns(problem.task, problem.schema, market, len(problem.sample))
    with console.working(jobs):
        crossed = cross_validate(problem, folds)
    crossed.warn_if_doubtful()
    if as_json:
        more = {"folds": folds, "policies": crossed.winners, "baselines": crossed.compare()}
        results.print_json(crossed, parts, more)
        return
    together = f" that keep each {training.group} together" * (training.group is not None)
    winners = ", ".join(f"{name} in {count}" for name, count in Counter(crossed.winners).most_common())
    console.say()
    console.say(f"Every row was tested once, in {folds} folds{together}. Policy: {winners}.", "bold")
    results.show_result(crossed, parts)


def _segments(data: Path, reading: Reading, problem: "Problem", columns: tuple[str, ...]) -> "Breakdowns":
    """Segments of the rows that have a target, which are those of the problem."""
    import numpy as np

    from askless.evaluation.segments import segments
    from askless.tables.reading import read_table
    from askless.tables.targets import match_labels, read_labels

    task = problem.task
    table = read_table(data, reading.options(), [task.target, *problem.schema.inputs])
    if task.kind == "classify":
        table = table.take(match_labels(read_labels(table, task.target), task.labels).index >= 0)
    else:
        table = table.take(~np.isnan(table.numbers(task.target)))
    if task.kind == "decide":
        table = table.take(match_labels(read_labels(table, task.treatments.column), task.labels).index >= 0)
    return {own: segments(table, own) for own in (table.find(name, "--by") for name in columns)}
