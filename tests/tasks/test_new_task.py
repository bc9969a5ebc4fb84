"""A fourth task is one class and its line in the registry. Here it is a rate between 0 and 1."""

import json
from dataclasses import dataclass

import numpy as np

from askless.core.objectives import SquaredError
from askless.fitted.forms import FORMS, task_form
from askless.tasks.base import Records, Task, numbers_of
from askless.tasks.metrics import Metric
from askless.tasks.registry import TASKS
from tests.clinic import clinic
from tests.released.models import WORKLIST, command

MISS = Metric("mean_miss", "Mean miss")


@dataclass(frozen=True, eq=False)
class Rate(Task):
    name = "rate"

    @classmethod
    def create(cls, columns, parameters, original_labels):
        task = cls(columns["target"].names[0], SquaredError())
        return task, task.read(columns).values

    def read(self, columns):
        return Records(numbers_of(columns["target"])[:, None] / 100, {}, {})

    def score(self, run, truth, cases):
        return {MISS: np.abs(run.beliefs - truth)[:, 0]}

    def goal(self):
        return f"estimate the rate {self.target!r}"


def test_a_new_task_is_fitted_saved_evaluated_reported_and_used_live(tmp_path, monkeypatch):
    monkeypatch.setitem(TASKS, Rate.name, Rate)
    monkeypatch.setitem(FORMS, Rate.name, task_form(Rate))
    X, risk = clinic(300)
    X.assign(percent=100 / (1 + np.exp(-risk))).to_csv(table := tmp_path / "table.csv", index=False)
    options = ["--target", "percent", "--task", "rate", "--policy", "information", "--effort", 0.05]
    assert "estimate the rate 'percent'" in command("fit", table, "-o", model := tmp_path / "model", *options)
    assert json.loads(command("evaluate", model, table, "--json"))["mean_miss"] < 0.2
    assert "Mean miss" in command("evaluate", model, table, "--report", report := tmp_path / "report.html")
    assert "Its mean miss is" in report.read_text()
    assert command("next", model, WORKLIST).count("\n") == 8
