"""The benchmark data sets, each split the same way for every policy and seed."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import askless

DATA = Path(os.environ.get("ASKLESS_DATA", Path(__file__).parents[2] / "shared" / "data"))
RESULTS = Path(__file__).parent / "results"


@dataclass(frozen=True)
class Dataset:
    x_train: pd.DataFrame
    y_train: np.ndarray
    x_test: pd.DataFrame
    y_test: np.ndarray
    costs: Path | None = None
    groups: np.ndarray | None = None
    test_groups: np.ndarray | None = None
    regression: bool = False
    as_recorded: bool = False
    """Whether its empty cells count as results that cannot be had."""

    def fit(self, **settings: object) -> askless.AcquisitionClassifier | askless.AcquisitionRegressor:
        """The default model of the training rows, on one thread."""
        kind = askless.AcquisitionRegressor if self.regression else askless.AcquisitionClassifier
        return kind(costs=self.costs, n_jobs=1, **{"as_recorded": self.as_recorded} | settings).fit(
            self.x_train, self.y_train, groups=self.groups
        )

    def beliefs_of(self, run: askless.Simulation) -> np.ndarray:
        return run.predictions[:, None] if self.regression else run.probabilities


def load(name: str, tuning: bool = False) -> Dataset:
    """Load a set. With `tuning`, rows that are not test rows stand in for them, so that none is looked at."""
    data = LOADERS[name]()
    if not tuning:
        return data
    if (valid := DATA / name / "valid.csv.gz").exists():
        return _from_tables(data.x_train.assign(label=data.y_train), pd.read_csv(valid), "label")
    if name in ("context", "triples", "parity"):
        return LOADERS[name](seed=1)
    table = data.x_train.assign(target=data.y_train)
    return _split(
        table,
        "target",
        data.groups,
        costs=data.costs,
        regression=data.regression,
        as_recorded=data.as_recorded,
    )


def _from_tables(train: pd.DataFrame, test: pd.DataFrame, target: str, **rest: object) -> Dataset:
    x_train = train.drop(columns=target)
    x_test = test.drop(columns=target)
    return Dataset(x_train, train[target].to_numpy(), x_test, test[target].to_numpy(), **rest)


def _split(table: pd.DataFrame, target: str, groups: np.ndarray | None = None, **rest: object) -> Dataset:
    units = np.arange(len(table)) if groups is None else groups
    shuffled = np.random.default_rng(0).permutation(np.unique(units))
    test = np.isin(units, shuffled[: round(len(shuffled) / 5)])
    if groups is not None:
        rest |= {"groups": groups[~test], "test_groups": groups[test]}
    return _from_tables(table[~test], table[test], target, **rest)


def _published(name: str, target: str) -> Dataset:
    return _from_tables(*(pd.read_csv(DATA / name / f"{part}.csv.gz") for part in ("train", "test")), target)


def _thyroid() -> Dataset:
    tables = (pd.read_csv(DATA / f"thyroid/{part}.csv").drop(columns="FTI") for part in ("train", "test"))
    return _from_tables(*tables, "class", costs=DATA / "thyroid/costs.csv")


def _big5() -> Dataset:
    items = pd.read_csv(DATA / "big5/items.csv").set_index("item")
    answers = pd.read_csv(DATA / "big5/data.csv.gz", sep="\t")[items.index]
    answers = answers[(answers > 0).all(axis=1)]
    keys = items.key[items.index.str.startswith("N")]
    score = sum(answers[item] if key == "+" else 6 - answers[item] for item, key in keys.items())
    return _split(answers.assign(quartile=pd.qcut(score, 4, labels=False)), "quartile")


def _mnist() -> Dataset:
    with np.load(DATA / "mnist/mnist.npz") as file:
        names = [f"p{pixel}" for pixel in range(784)]
        x_train, x_test = (
            pd.DataFrame(file[x].reshape(-1, 784), columns=names) for x in ("x_train", "x_test")
        )
        return Dataset(x_train, file["y_train"], x_test, file["y_test"])


def _context(seed: int = 0, rows: int = 10_000) -> Dataset:
    """After AFABench's CUBE-NM: column 0 says nothing about the label, but says where to look."""
    rng = np.random.default_rng(seed)
    context = rng.integers(5, size=2 * rows)
    label = rng.integers(8, size=2 * rows)
    means = np.full((2 * rows, 50), 0.5)
    for bit in range(3):
        means[np.arange(2 * rows), 10 * context + label + bit] = (label >> bit) & 1
    table = (
        pd.DataFrame(np.column_stack([context, rng.normal(means, 0.3)])).add_prefix("x").assign(label=label)
    )
    return _from_tables(table[:rows], table[rows:], "label")


def _heart() -> Dataset:
    table = pd.read_csv(DATA / "heart/data.csv", na_values="?")
    return _split(table.assign(num=table.num > 0), "num", costs=DATA / "heart/costs.csv")


def _adult() -> Dataset:
    read = partial(pd.read_csv, skipinitialspace=True, na_values="?")
    train = read(DATA / "adult/train.csv.gz")
    test = read(DATA / "adult/test.csv.gz")
    return _from_tables(train, test.assign(income=test.income.str.rstrip(".")), "income")


def _gas() -> Dataset:
    table = pd.read_csv(DATA / "gas/data.csv")
    return _split(table.drop(columns=["recording", "minute"]), "class", table.recording.to_numpy())


def _parquet(name: str, target: str, drop: tuple[str, ...] = (), **rest: object) -> Dataset:
    tables = (
        pd.read_parquet(DATA / name / f"{part}.parquet").drop(columns=list(drop))
        for part in ("train", "test")
    )
    return _from_tables(*tables, target, **rest)


def _parity(seed: int = 0, rows: int = 4000) -> Dataset:
    """Column 0 has three values, and says which pair of 12 bits gives the label by their parity."""
    rng = np.random.default_rng(seed)
    pair = rng.integers(3, size=2 * rows)
    bits = rng.integers(2, size=(2 * rows, 12))
    first, second = (bits[np.arange(2 * rows), 2 * pair + offset] for offset in (0, 1))
    table = pd.DataFrame(np.column_stack([pair, bits])).add_prefix("x").assign(label=first ^ second)
    return _from_tables(table[:rows], table[rows:], "label")


def _wide(columns: int, rows: int = 1000) -> Dataset:
    """Normal columns, of which the first ten tell the label, each less than the one before."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(2 * rows, columns))
    label = values[:, :10] @ np.linspace(1, 0.1, 10) + rng.normal(size=2 * rows) > 0
    table = pd.DataFrame(values).add_prefix("x").assign(label=label)
    return _from_tables(table[:rows], table[rows:], "label")


def _triples(seed: int = 0, rows: int = 10_000) -> Dataset:
    """Column 0 says which of four pairs to look at, and neither of a pair says anything alone."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(2 * rows, 30))
    pair = rng.integers(4, size=2 * rows)
    first, second = (values[np.arange(2 * rows), 1 + 7 * pair + offset] for offset in (0, 3))
    values[:, 0] = pair
    table = (
        pd.DataFrame(values)
        .add_prefix("x")
        .assign(label=(first * second > 0) ^ (rng.random(2 * rows) < 0.05))
    )
    return _from_tables(table[:rows], table[rows:], "label")


class SuiteTable(NamedTuple):
    metric: str
    mean_cost: float


TUNING_TABLES = {
    "attrition": SuiteTable("auroc", 4),
    "saratoga": SuiteTable("rmse", 4),
    "vehicle": SuiteTable("accuracy", 4),
    "telco_churn": SuiteTable("accuracy", 4),
    "cells": SuiteTable("accuracy", 6),
    "ames": SuiteTable("rmse", 6),
    "caravan": SuiteTable("auroc", 6),
    "mortgage_denial": SuiteTable("auroc", 3),
    "vote": SuiteTable("accuracy", 4),
    "splice": SuiteTable("accuracy", 6),
    "german": SuiteTable("accuracy", 4),
    "communities": SuiteTable("rmse", 6),
    "optdigits": SuiteTable("accuracy", 6),
}
CHECKING_TABLES = {
    "remote_work": SuiteTable("auroc", 4),
    "hotel_rates": SuiteTable("rmse", 4),
    "insurance": SuiteTable("accuracy", 3),
    "wages": SuiteTable("rmse", 4),
    "park_survey": SuiteTable("accuracy", 4),
    "players": SuiteTable("accuracy", 4),
    "ionosphere": SuiteTable("accuracy", 4),
    "segment": SuiteTable("accuracy", 4),
}
SUITE = TUNING_TABLES | CHECKING_TABLES

LOADERS: dict[str, Callable[..., Dataset]] = {
    "cube": partial(_published, "cube", "label"),
    "grid": partial(_published, "grid", "label"),
    "spam": partial(_published, "spam", "Outcome"),
    "thyroid": _thyroid,
    "big5": _big5,
    "mnist": _mnist,
    "context": _context,
    "physionet": lambda: _split(pd.read_csv(DATA / "physionet/data.csv.gz"), "Outcome", as_recorded=True),
    "triples": _triples,
    "promis": partial(_parquet, "promis_anxiety", "score", ("age", "gender", "education"), regression=True),
    "california": partial(_parquet, "california", "median_house_value", regression=True),
    "bank": partial(_parquet, "bank", "y"),
    "heart": _heart,
    "pima": lambda: _split(pd.read_csv(DATA / "pima/data.csv"), "diabetes", costs=DATA / "pima/costs.csv"),
    "adult": _adult,
    "gas": _gas,
    "wine": lambda: _split(pd.read_csv(DATA / "wine_quality/white.csv", sep=";"), "quality", regression=True),
    "nhanes": partial(_parquet, "nhanes", "Diabetes", costs=DATA / "nhanes/costs.csv"),
    "lending": partial(_parquet, "lending", "bad", ("id", "issue_d"), costs=DATA / "lending/costs.csv"),
    "model_scores": partial(_parquet, "model_scores", "score", regression=True),
    "parity": _parity,
    "wide200": partial(_wide, 200),
    "wide2000": partial(_wide, 2000),
    **{
        name: partial(_parquet, f"suite/{name}", "y", regression=table.metric == "rmse")
        for name, table in SUITE.items()
    },
}
