"""askless demo"""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from askless.cli import console
from askless.cli.fit import Training
from askless.cli.options import Buying, Jobs, Reading, column_of
from askless.core.errors import AsklessError

if TYPE_CHECKING:
    from askless.evaluation.assessment import Assessment

MEAN_COST = 6
TRAINING = Training(target="digit", policy="information", predictor="circuit", effort=0.03)
"""One policy and little effort, so that the demo is quick even while its kernels are being compiled."""
FILES = ("train.csv", "test.csv", "digits.askless", "report.html", "worklist.csv")
MARK = ".askless-demo"
SIDE = 8


def demo(
    out: Annotated[Path, Option(metavar="FOLDER", help="Where to write the model and the report.")] = Path(
        "askless-demo"
    ),
    jobs: Jobs = None,
) -> None:
    """Learn to read handwritten digits from a few pixels, and show the result."""
    from askless.cli import results
    from askless.evaluation.assessment import Assessment
    from askless.evaluation.cases import read_cases
    from askless.fitted.storage import save_model
    from askless.report.page import write_page
    from askless.tables.encoding import read_rows
    from askless.tables.reading import read_table
    from askless.training.fit import fit_model

    train, test, model_file, report, worklist = _claim(out)
    console.say("Which digit is it? Each pixel costs 1 to look at.", "bold")
    console.say(
        "The data are 1,797 real handwritten digits of 8 by 8 pixels, from scikit-learn. The policy learns "
        f"from half of them to look at about {MEAN_COST} pixels, and is tested on the other half."
    )
    with console.working(jobs):
        _write_digits(train, test)
        model = fit_model(TRAINING.problem(train, Buying(mean_cost=MEAN_COST), Reading())[0])
        save_model(model, model_file)
        table = read_table(test)
        digits = {"target": column_of(table, TRAINING.target, "target")}
        cases = read_cases(model, read_rows(table, model.schema), digits)
        assessment = Assessment.of(model, cases)
        write_page(assessment, report, test.name, examples=True, breakdowns={})
        _write_worklist(assessment, worklist)
    results.show_comparison(assessment)
    _walk_through(assessment)
    console.say()
    console.say(f"The data, the model and the report are in {out}. Try these next:", "bold")
    for purpose, command in {
        "Say what to get next for some open cases": f"askless next {_quoted(model_file)} {_quoted(worklist)}",
        "Open the report in a browser": f"python3 -m webbrowser {report.resolve().as_uri()}",
        "Start the interview page, then open the address it prints": f"askless serve {_quoted(model_file)}",
    }.items():
        console.say(f"{purpose}:")
        print(console.plain(f"    {command}"))  # never wrapped, so that it can be copied


def _quoted(path: Path) -> str:
    return shlex.quote(str(path))


def _claim(folder: Path) -> list[Path]:
    """Make the folder. Files of the same names are replaced only if an earlier demo wrote them."""
    paths = [folder / name for name in FILES]
    if not (folder / MARK).exists() and (taken := [path for path in paths if path.exists()]):
        raise AsklessError(f"The demo would overwrite {taken[0]}. Choose another folder with --out.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / MARK).touch()
    except OSError as error:
        raise AsklessError(
            f"Cannot write into {folder}: {error.strerror}. Choose another with --out."
        ) from error
    return paths


def _write_digits(train: Path, test: Path) -> None:
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split

    from askless.tables.writing import csv_file

    pixels, digits = load_digits(return_X_y=True)
    names = [f"row{row + 1}_col{column + 1}" for row in range(SIDE) for column in range(SIDE)]
    rows = [[*values, digit] for values, digit in zip(pixels.tolist(), digits.tolist(), strict=True)]
    halves = train_test_split(rows, test_size=0.5, stratify=digits, random_state=0)
    for path, half in zip((train, test), halves, strict=True):
        with csv_file(path) as write:
            write([[*names, TRAINING.target], *half])


def _write_worklist(assessment: "Assessment", path: Path) -> None:
    """The first test cases, each two purchases further along than the one before."""
    from askless.tables.writing import csv_file

    names = assessment.model.schema.names
    with csv_file(path) as write:
        write([["case", *names]])
        for case in range(6):
            known = assessment.acquired[case][: 2 * case]
            cells = zip(names, assessment.cases.rows[case], strict=True)
            write([[f"case-{case + 1}", *(value if name in known else None for name, value in cells)]])


def _walk_through(assessment: "Assessment") -> None:
    import numpy as np

    from askless.report.stories import tell

    case = int(np.argmin(np.abs(assessment.trace.cost - MEAN_COST)))
    story = tell(assessment, case, "One case, purchase by purchase (0 is paper and 16 is ink)")
    console.say()
    console.say(story.title, "bold")
    console.table(story.steps.headings, story.steps.rows)
    console.say(story.ending)
    console.say()
    values = dict(zip(assessment.model.schema.names, assessment.cases.rows[case], strict=True))
    console.say(f"  {'What it saw':<{3 * SIDE}}     The whole image")
    for row in range(1, SIDE + 1):
        names = [f"row{row}_col{column}" for column in range(1, SIDE + 1)]
        seen = "".join(f"{values[n]:3.0f}" if n in assessment.acquired[case] else "  ." for n in names)
        whole = "".join(2 * " .+#"[int(values.get(name, 0) / 4.25)] for name in names)
        console.say(f"{seen}       {whole}".rstrip())
