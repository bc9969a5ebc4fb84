"""Fitted protocols, rows that try them hard, and what Python does with those."""

import warnings
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd

from askless import AcquisitionClassifier, AcquisitionRegressor
from askless.core.evidence import Evidence
from askless.live.steps import take_steps
from askless.tables.questions import value_text
from benchmarks.datasets import load
from tests.clinic import PRICES, clinic, diagnosis

AWKWARD = {"scan": 'the "scan" <script>${x}{x}', "sugar": "=血糖's"}
LABELS = {"well": "it's {well}", "watch": '=watch "${x}"', "ill": "<b>病</b>"}
MADE_UP = ("clinic", "awkward", "numbers", "rounds", "several", "risks")
REAL = ("thyroid", "adult")


@dataclass(frozen=True)
class Trial:
    estimator: object
    rows: np.ndarray

    @property
    def model(self):
        return self.estimator._model

    def text(self, value, column):
        return None if np.isnan(value) else value_text(value, self.model.schema.columns[column])

    def walk(self):
        """Yield the cases that are still open, their evidence and their steps, until all have stopped."""
        model, cases = self.model, np.arange(len(self.rows))
        asked = model.market.known_at_start(Evidence.reveal(self.rows))
        while len(cases):
            steps = take_steps(model, evidence := Evidence.reveal(self.rows[cases], asked[cases]))
            yield cases, evidence, steps
            for case, step in zip(cases, steps, strict=True):
                asked[case] |= np.isin(model.schema.names, getattr(step, "columns", ()))
            cases = cases[[step.action == "ask" for step in steps]]

    def interviews(self):
        """Per row, the columns asked in order, and the answers as text."""
        asked, answers = [[] for _ in self.rows], {}
        for cases, _, steps in self.walk():
            for case, step in zip(cases, steps, strict=True):
                asked[case] += getattr(step, "columns", ())
                answers[case] = self.answers(step)
        return [(columns, answers[case]) for case, columns in enumerate(asked)]

    def answers(self, step):
        is_several = isinstance(step.prediction, dict)
        found = step.prediction.values() if is_several else [self.model.task.answer_text(step.prediction)]
        risk = [] if step.risk is None else [f"{step.risk:.4g}"]
        return list(map(self.comparable, [*risk, *found]))

    def comparable(self, answer):
        """A class is its exact text, even if it looks like a number."""
        if self.model.task.labels and not self.model.task.risk_classes:
            return answer
        try:
            exported = float(f"{float(answer):.10g}")
            return float(f"{exported:.8g}")
        except ValueError:
            return answer


@cache
def trial(name):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        estimator, test = _real(name) if name in REAL else _made_up(name)
        rows, rng = estimator._rows(test), np.random.default_rng(0)
    protocol = estimator._model.protocol.protocol
    for column, threshold in zip(protocol.column, protocol.threshold, strict=True):
        if column >= 0 and not np.isnan(threshold):
            offered = estimator._model.schema.columns[column].choices
            if not offered or threshold in offered:
                rows[rng.random(len(rows)) < 0.03, column] = threshold
    return Trial(estimator, np.where(rng.random(rows.shape) < 0.1, np.nan, rows))


def _real(name):
    data, spending = load(name), {"thyroid": 25, "adult": 4}[name]
    estimator = AcquisitionClassifier(
        "protocol", costs=data.costs, mean_cost=spending, max_leaves=15, effort=0.2
    )
    return estimator.fit(data.x_train[:4000], data.y_train[:4000]), data.x_test[:1500]


def _made_up(name):
    (X, risk), test = clinic(2600), clinic(200, seed=1)[0]
    y, kind = pd.Series(diagnosis(risk), name="state"), AcquisitionClassifier
    terms = {"costs": PRICES, "given": ["age"], "max_cost": 30, "mean_cost": 25}
    if name == "awkward":
        X, test, y = X.rename(columns=AWKWARD), test.rename(columns=AWKWARD), y.map(LABELS).rename("<i>{y}")
        terms["costs"] = [
            replace(price, feature=AWKWARD.get(price.feature, price.feature)) for price in PRICES
        ]
    if name in ("numbers", "several"):
        y, kind = (
            risk if name == "numbers" else pd.DataFrame({"risk": risk, "state": y}),
            AcquisitionRegressor,
        )
    if name == "risks":
        terms |= {"scoring": "auroc", "positive": "ill"}
    rounds = 2 if name == "rounds" else None
    return kind("protocol", max_leaves=14, effort=0.05, max_rounds=rounds, **terms).fit(X, y), test


@cache
def one_test(name="level"):
    """It answers "high" above a level of 5."""
    X = pd.DataFrame({name: np.linspace(0, 10, 401)})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        estimator = AcquisitionClassifier("protocol", max_leaves=2, effort=0.02)
        return estimator.fit(X, np.where(X[name] > 5, "high", "low"))
