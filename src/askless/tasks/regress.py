"""Predict a number."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from askless.core.arrays import Bools, Floats
from askless.core.errors import warn
from askless.core.objectives import SquaredError
from askless.core.sample import Sample
from askless.tables.categories import bands
from askless.tasks import scoring
from askless.tasks.base import Columns, Records, Statements, Task, Wording, check_present, numbers_of
from askless.tasks.conformal import Intervals
from askless.tasks.decision_rule import RULE_NEEDS_CLASSES, RULE_PARAMETERS
from askless.tasks.metrics import Cases, Metric, Run, Scored

RMSE = Metric("rmse", "RMSE", sentence="Its typical error (RMSE) is {}", unit="in typical error")
MAE = Metric("mae", "MAE")


@dataclass(frozen=True, eq=False)
class Regress(Task):
    name = "regress"
    wording = Wording("RMSE")
    regions = Intervals()
    refusals: ClassVar = {
        "stake": "A stake scales error costs, which need classes. Set the task to classify.",
        "error_costs": "Error costs need classes, not numbers. Set the task to classify.",
        **dict.fromkeys(RULE_PARAMETERS, f"{RULE_NEEDS_CLASSES}, not numbers. Set the task to classify."),
    }

    @classmethod
    def create(
        cls, columns: Columns, parameters: Mapping[str, Any], original_labels: Any
    ) -> tuple[Self, Floats]:
        target = columns["target"].names[0]
        numbers = numbers_of(columns["target"])
        check_present(~np.isnan(numbers), target, "lacks_ok" in parameters)
        if np.nanmin(numbers) == np.nanmax(numbers):
            warn(f"{target!r} is the same in every row, so there is nothing to learn. Check the column.")
        return cls(target, SquaredError(float(np.nanmean(numbers)))), numbers[:, None]

    def with_scoring(self, asked: str | None, recorded: Sample) -> Self:
        return replace(self, scoring=scoring.for_a_number(asked))

    def read(self, columns: Columns) -> Records:
        return Records(numbers_of(columns["target"])[:, None], {}, {})

    def score(self, run: Run, truth: Floats, cases: Cases) -> Scored:
        """The RMSE is no mean, so its scores are its linearisation: their mean is the RMSE."""
        errors = np.abs(self.objective.answer(run.beliefs) - truth[:, 0])
        root = math.sqrt(cases.sampling.estimate_mean(errors**2).value)
        return {RMSE: (root + errors**2 / root) / 2 if root > 0 else errors, MAE: errors}

    def segments(self, beliefs: Floats, truth: Floats | None) -> tuple[str, dict[str, Bools]]:
        if truth is None:
            return super().segments(beliefs, truth)
        return f"True {self.target}", bands(truth[:, 0], digits=3)

    def statements(self, beliefs: Floats, truth: Floats) -> Statements:
        titles = f"Predicted {self.target}", f"Mean true {self.target}"
        return Statements(beliefs[:, 0], truth[:, 0], False, titles)

    def bad_case(self, beliefs: Floats, truth: Floats) -> tuple[str, int]:
        return "The largest error", int(np.nanargmax(np.abs(beliefs - truth)))

    def goal(self) -> str:
        return f"predict the number {self.target!r} (regression)"

    def loss_text(self, loss: float, without_purchases: float) -> str:
        """Write a mean squared error as an RMSE.

        All are rounded to the same place, which gives the RMSE without purchases three digits.
        """
        places = 2 - math.floor(math.log10(without_purchases or 1) / 2)
        return f"{round(math.sqrt(max(loss, 0)), places):,.{max(places, 0)}f}"

    def truth_text(self, truth: Floats) -> str:
        return f"{truth[0]:,.10g}"
