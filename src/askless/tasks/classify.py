"""Predict a class."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Self

import numpy as np

from askless.core.arrays import Floats, Ints
from askless.core.errors import AsklessError, listing, warn
from askless.core.objectives import ErrorCosts, LogLoss, Objective, SquaredError
from askless.core.sample import Sample
from askless.tables.categories import MISSING_CODE
from askless.tables.error_costs import as_error_costs
from askless.tasks import base, scoring
from askless.tasks.answering import REFER, Rule, read_rule
from askless.tasks.base import Columns, Records, Task, Wording
from askless.tasks.class_scores import ScoredClasses
from askless.tasks.conformal import Sets

TINY_CLASS = 5


@dataclass(frozen=True, eq=False)
class Classify(ScoredClasses):
    rarest: int | None = None
    """The class with the smallest share of the training rows. Files of formats 1 and 2 do not say."""

    name = "classify"
    stored = "rule rarest"
    wording = Wording(
        "Log loss", "predict", "Can its confidence be trusted?", "probabilities", "probability", "confidence"
    )
    has_classes = True
    regions = Sets()

    @classmethod
    def create(
        cls, columns: Columns, parameters: Mapping[str, Any], original_labels: Any
    ) -> tuple[Self, Floats]:
        target = columns["target"].names[0]
        labels, originals, index = base.find_labels(columns["target"], original_labels)
        base.check_present(index >= 0, target, "lacks_ok" in parameters)
        if len(labels) < 2:
            raise AsklessError(
                f"{target!r} has only one class, {listing(labels)}; there is nothing to predict."
            )
        counts = np.bincount(index[index >= 0])
        if tiny := list(compress(labels, counts < TINY_CLASS)):
            warn(f"Fewer than {TINY_CLASS} rows have {target!r} equal to {listing(tiny)}, too few to learn.")
        # scikit-learn's scorers assume the order of np.unique.
        order = np.argsort(np.array(originals), kind="stable")
        labels, originals = tuple(labels[old] for old in order), tuple(originals[old] for old in order)
        objective: Objective = LogLoss()
        if (error_costs := parameters.get("error_costs")) is not None:
            objective = ErrorCosts(as_error_costs(error_costs, labels, parameters["read_options"]))
        task = cls(target, objective, labels, originals, read_rule(parameters, labels))
        return task, _one_hot(index, order)

    def with_scoring(self, asked: str | None, recorded: Sample) -> Self:
        shares = recorded.sampling.mean(recorded.targets)
        name = scoring.for_classes(asked, self.labels, shares, self.rule, self.prices_mistakes)
        objective = self.objective
        if name == scoring.BALANCED_ACCURACY:
            objective = LogLoss(1 / (len(shares) * shares))  # the population's mean weight is 1
        # On a tie the later class is taken, as it is the "1" or the "yes".
        rarest = int(np.flatnonzero(shares == shares.min())[-1])
        return replace(self, scoring=name, objective=objective, rarest=rarest)

    def read(self, columns: Columns) -> Records:
        match = base.match_known(columns["target"], self.labels, "classes")
        if match.respelled:
            pairs = ", ".join(f"{label!r} as {own!r}" for label, own in list(match.respelled.items())[:6])
            warn(
                f"Labels of {columns['target'].names[0]!r} are spelled differently than in training. Read "
                f"{pairs}."
            )
        if match.unseen:
            warn(
                f"{sum(match.unseen.values()):,} rows have a label that training never saw "
                f"({listing(match.unseen)}). They count as mistakes in accuracy and coverage, and are left "
                "out of the other scores."
            )
        return Records(_one_hot(match.index, np.arange(len(self.labels))), match.respelled, match.unseen)

    def parameters(self) -> dict[str, Any]:
        costs = {"error_costs": self.objective.table} if isinstance(self.objective, ErrorCosts) else {}
        return costs | self.rule.parameters(self.originals)

    def choices(self, beliefs: Floats) -> Ints:
        return self.rule.choices(beliefs, self.objective)

    @property
    def answer_labels(self) -> tuple[str, ...]:
        return self.labels if self.rule.refer_cost is None else (*self.labels, REFER)

    @property
    def risk_classes(self) -> tuple[int, ...]:
        if not self.gives_risk:
            return ()
        if self.rule.positive or self.rarest is None or len(self.labels) > 2:
            return self.rule.positive
        return (self.rarest,)

    def certainty(self, beliefs: Floats) -> list[float]:
        """The chance of the class that is given, or that would be if the case were not referred."""
        chances = beliefs[np.arange(len(beliefs)), self.rule.classes(beliefs, self.objective)]
        return [round(chance, 4) for chance in chances.tolist()]

    def unpromised(self) -> Self:
        if (met := self.rule.requirement) is None or not met.is_promised:
            return self
        warn(
            f"The {met.measure} of {met.share:g} is promised only for the spending and prices of the fit. "
            "The threshold stays, but may now miss it. To keep the promise, fit with these settings."
        )
        return replace(self, rule=replace(self.rule, requirement=replace(met, is_promised=False)))

    @property
    def prices_mistakes(self) -> bool:
        return isinstance(self.objective, ErrorCosts)

    def selection_loss(self, beliefs: Floats, truth: Floats) -> Floats:
        """Without error costs, the mean of the error and the Brier score.

        That ranks policies as accuracy does, with less noise. Unlike log loss, no single row can decide it.
        """
        if self.prices_mistakes:
            return self.objective.loss(beliefs, truth)
        if isinstance(self.objective, LogLoss) and (weights := self.objective.weights) is not None:
            beliefs = beliefs * weights / (beliefs @ weights)[..., None]
            return (truth @ weights) * _error_and_brier(beliefs, truth)
        return _error_and_brier(beliefs, truth)

    def hits(self, beliefs: Floats, truth: Floats) -> Floats:
        return np.asarray(truth[np.arange(len(truth)), self.rule.classes(beliefs, self.objective)])

    def goal(self) -> str:
        return f"classify {self.target!r} into {len(self.labels)} classes ({listing(self.labels)})"

    @property
    def loss_name(self) -> str:
        if self.prices_mistakes:
            return "Error cost"
        is_weighted = self.rule.requirement or self.scoring == scoring.BALANCED_ACCURACY
        return "Weighted log loss" if is_weighted else self.wording.loss

    def truth_text(self, truth: Floats) -> str:
        return self.labels[truth.argmax()] if truth.any() else "a class that training never saw"


def rule_of(task: Task) -> Rule:
    return task.rule if isinstance(task, Classify) else Rule()


def _error_and_brier(beliefs: Floats, truth: Floats) -> Floats:
    hits = truth[np.arange(len(truth)), beliefs.argmax(axis=-1)]
    return np.asarray((1 - hits + SquaredError().loss(beliefs, truth)) / 2)


def _one_hot(index: Ints, order: Ints) -> Floats:
    """A column for each class of `order`. A missing label gives NaN, and an unseen one zeros."""
    return np.where(index[:, None] == MISSING_CODE, np.nan, index[:, None] == order)
