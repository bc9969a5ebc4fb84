"""A small made-up clinic with a panel, a shared fee and a prerequisite, for the tests of live use."""

import csv
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from askless import AcquisitionClassifier, AcquisitionDecider, AcquisitionRegressor, Price
from askless.cli.main import run
from askless.fitted.storage import save_model

MARKUP = "<img src=x onerror=alert(1)>site"
PRICES = (
    Price("age", 0),
    Price(MARKUP, 0.5),
    Price("marker", 2, group="blood", cost_in_group=1),
    Price("salts", 2.5, columns=("sodium", "potassium"), group="blood", cost_in_group=1.5),
    Price("scan", 1, requires=("age>=40",)),
    Price("pain", 0.5),
)
CAP = 5.0
_FOLDER = tempfile.TemporaryDirectory()


def patients(count, seed=0):
    """Columns by name, with None where a value cannot be had, and each patient's risk."""
    rng = np.random.default_rng(seed)
    marker, sodium, potassium, scan = rng.normal(size=(4, count)).round(2)
    site, pain = rng.choice(["back", "head", "=leg"], count), rng.integers(1, 6, count)
    risk = marker + 0.7 * (sodium + potassium) + scan + (site == "back") + 0.5 * (pain - 3)
    columns = {"age": rng.integers(20, 90, count), MARKUP: site, "marker": marker, "sodium": sodium}
    columns |= {"potassium": potassium, "scan": scan, "pain": pain}
    return {
        name: [None if rng.random() < 0.08 else value for value in values.tolist()]
        for name, values in columns.items()
    }, risk


def cases(count):
    columns = patients(count, seed=1)[0]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def fitted(policy="information", task="classify", coverage=None):
    return _fitted(policy, task, coverage)


@cache
def _fitted(policy, task, coverage):
    columns, risk = patients(300)
    if task == "decide":
        care = np.array(["drug", "rest"])[np.arange(300) % 2]
        terms = {"costs": PRICES, "given": ["age"], "max_cost": CAP, "cost_weight": 0.01, "as_recorded": True}
        decider = AcquisitionDecider(
            "aaco", **terms, predictor="circuit", effort=0.05, options={"neighbours": 8}
        )
        return decider.fit(columns, risk * (care == "drug"), care)._model
    frozen = policy == "measures"  # its race is slow with a panel, so the prices come after the fit
    kind = AcquisitionClassifier if task == "classify" else AcquisitionRegressor
    estimator = kind(
        policy,
        costs=None if frozen else PRICES,
        given=["age"],
        max_cost=CAP,
        cost_weight=0.01,
        predictor={"random": "network", "measures": "auto"}.get(policy, "circuit"),
        options={"neighbours": 8} if policy == "aaco" else None,
        coverage=coverage,
        as_recorded=True,
        effort=0.05,
        n_jobs=1,
    )
    estimator.fit(columns, np.where(risk > 0.3, "ill", "well") if task == "classify" else risk)
    return (estimator.adjust(costs=PRICES) if frozen else estimator)._model


@cache
def saved(*arguments, **options):
    path = Path(tempfile.mkdtemp(dir=_FOLDER.name)) / "model.askless"
    save_model(fitted(*arguments, **options), path)
    return path


def command(*arguments):
    """Run askless in this process, and return its exit status."""
    try:
        run([str(argument) for argument in arguments])
    except SystemExit as end:
        return end.code


def read_csv(path, **dialect):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file, **dialect))


def write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path
