"""askless demo: fit and test a model on scikit-learn's breast cancer data, and suggest what to try next."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from askless.cli import console
from askless.cli.fit import Training
from askless.cli.options import Buying, Jobs, Reading, column_of
from askless.core.errors import AsklessError

if TYPE_CHECKING:
    from askless.evaluation.assessment import Assessment

TARGET = "diagnosis"
PRICES = {"radius": 4, "perimeter": 6, "area": 6, "texture": 10, "smoothness": 12, "symmetry": 12}
"""The prices are made up, as the data come without any."""
PRICES |= {"compactness": 15, "concavity": 20, "concave points": 20, "fractal dimension": 25}
"""Made up, as the data come without any."""
MEAN_COST = 12
TRAINING = Training(target=[TARGET], positive=["malignant"])
FILES = ("train.csv", "test.csv", "prices.csv", "model.askless", "report.html", "worklist.csv")
MARK = ".askless-demo"
"""An empty file that marks a folder as written by the demo, which may then overwrite its files."""


def demo(
    out: Annotated[Path, Option(metavar="FOLDER", help="Where to write the model and the report.")] = Path(
        "askless-demo"
    ),
    jobs: Jobs = None,
) -> None:
    """Learn which measurements a biopsy needs, and show the result."""
    from askless.cli import results
    from askless.evaluation.assessment import Assessment
    from askless.evaluation.cases import read_cases, read_records
    from askless.fitted.storage import save_model
    from askless.report import example_cases
    from askless.report.page import write_page
    from askless.tables.reading import read_table
    from askless.training.fit import fit_model

    train, test, prices, model_file, report, worklist = _claim(out)
    console.say(f"Is it malignant? All ten measurements cost {sum(PRICES.values())} a case.", "bold")
    console.say(
        "The data are 569 real breast biopsies from Wisconsin, and the prices are made up. askless learns "
        f"from two thirds of them to spend {MEAN_COST} a case on average, and is tested on the rest."
    )
    with console.working(jobs):
        _write_data(train, test, prices)
        model = fit_model(TRAINING.problem(train, Buying(mean_cost=MEAN_COST, costs=prices), Reading())[0])
        save_model(model, model_file)
        table = read_table(test)
        truth = {"target": column_of(table, TARGET, "target")}
        assessment = Assessment.of(model, read_cases(model, read_records(model, table), truth))
        write_page(assessment, report, test.name, examples=True, breakdowns={})
        _write_worklist(assessment, worklist)
    by_bill = assessment.trace.cost.argsort(kind="stable")
    # The very dearest case buys almost everything, which says little about the policy.
    hard = by_bill[len(by_bill) * 9 // 10]
    for title, case in (("A clear case", by_bill[0]), ("A hard case", hard)):
        story = example_cases.tell(assessment, int(case), title)
        results.show_grid(replace(story.steps, caption=title))
        console.say(story.ending)
    results.show_comparison(assessment)
    console.say()
    console.say(f"The data, the model and the report are in {out}. Try these next:", "bold")
    for purpose, command in {
        "Say what to get next for some open cases": f"askless next {_quoted(model_file)} {_quoted(worklist)}",
        "Open the report in a browser": f"python3 -m webbrowser {report.resolve().as_uri()}",
        "Learn a rule that people can read": f"askless fit {_quoted(train)} --target {TARGET} --costs "
        f"{_quoted(prices)} --policy protocol -o {_quoted(out / 'rule.askless')}",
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


def _write_data(train: Path, test: Path, prices: Path) -> None:
    """Write the training rows, the test rows and the price list.

    Each measurement is the mean of its three largest values among the cell nuclei of an image.
    """
    from sklearn.datasets import load_breast_cancer
    from sklearn.model_selection import train_test_split

    from askless.tables.writing import csv_file

    data = load_breast_cancer()
    values = data.data[:, [list(data.feature_names).index(f"worst {name}") for name in PRICES]]
    rows = [
        [*own, str(data.target_names[kind])] for own, kind in zip(values.tolist(), data.target, strict=True)
    ]
    parts = train_test_split(rows, test_size=1 / 3, stratify=data.target, random_state=0)
    for path, part in zip((train, test), parts, strict=True):
        with csv_file(path) as write:
            write([[*PRICES, TARGET], *part])
    with csv_file(prices) as write:
        write([("feature", "cost"), *PRICES.items()])


def _write_worklist(assessment: "Assessment", path: Path) -> None:
    """Write the first six test cases as open cases, each with up to two of its purchases filled in."""
    from askless.tables.writing import csv_file

    names = assessment.model.schema.names
    with csv_file(path) as write:
        write([["case", *names]])
        for case in range(6):
            known = assessment.acquired[case][: case // 2]
            cells = zip(names, assessment.cases.rows[case], strict=True)
            write([[f"case-{case + 1}", *(value if name in known else None for name, value in cells)]])
