"""Predict a class."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, Self

import numpy as np

from askless.core.arrays import Bools, Floats, Ints
from askless.core.errors import AsklessError, listing, warn
from askless.core.objectives import ErrorCosts, LogLoss, Objective, SquaredError
from askless.tables.categories import MISSING_CODE
from askless.tables.error_costs import as_error_costs
from askless.tasks import base
from askless.tasks.answering import REFER, Rule, read_rule
from askless.tasks.base import Columns, Records, Statements, Task, Wording
from askless.tasks.conformal import Sets
from askless.tasks.metrics import TOTAL_COST, UNBOUNDED, Cases, Metric, Run, Scored

TINY_CLASS = 5
RARE_CLASS = 0.2
ACCURACY = Metric(
    "accuracy", "Accuracy", True, is_share=True, sentence="It answers {} of the cases correctly"
)
RECALL = Metric("recall", "Recall", True, is_share=True)
AUROC = Metric(
    "auroc",
    "AUROC",
    higher_is_better=True,
    bounds=(0, 1),
    sentence="One class is rare, so it is judged by how well it ranks the cases (AUROC: 0.5 is guessing "
    "and 1 is perfect). It scores {}",
    unit="in AUROC",
)
LOG_LOSS = Metric("log_loss", "Log loss")
ERROR_COST = Metric(
    "mean_error_cost",
    "Error cost",
    bounds=UNBOUNDED,
    sentence="Its mistakes cost {} a case",
    unit="in mistakes a case",
)


@dataclass(frozen=True, eq=False)
class Classify(Task):
    rule: Rule = field(default_factory=Rule)

    name = "classify"
    stored = "rule"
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
        base.check_present(index >= 0, target)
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
        return cls(target, objective, labels, originals, read_rule(parameters, labels)), _one_hot(
            index, order
        )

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

    def certainty(self, beliefs: Floats) -> list[float]:
        """The chance of the class that is given, or that would be if the case were not referred."""
        chances = beliefs[np.arange(len(beliefs)), self.rule.classes(beliefs, self.objective)]
        return [round(chance, 4) for chance in chances.tolist()]

    def unpromised(self) -> Self:
        if (met := self.rule.requirement) is None or not met.is_promised:
            return self
        warn(
            f"The {met.measure} of {met.share:g} is promised only for the spending and prices of the fit. The "
            "threshold stays, but may now miss it. To keep the promise, fit with these settings."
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
        return np.asarray(truth[np.arange(len(truth)), self.objective.answer(beliefs)])

    def score(self, run: Run, truth: Floats, cases: Cases) -> Scored:
        known = truth.sum(axis=1) == 1
        scores: Scored = {}
        if self.prices_mistakes:
            scores[ERROR_COST] = np.where(known, self.objective.loss(run.beliefs, truth), np.nan)
            scores[TOTAL_COST] = scores[ERROR_COST] + run.cost
        scores[ACCURACY] = self.hits(run.beliefs, truth)
        scores[LOG_LOSS] = np.where(known, LogLoss().loss(run.beliefs, truth), np.nan)
        if len(self.labels) == 2:
            weights = cases.sampling.row_weights(len(truth))
            scores[AUROC] = _auroc(run.beliefs[:, 1], truth[:, 0] == 1, truth[:, 1] == 1, weights)
            # Accuracy hardly moves when one class is rare, and would hide what is lost.
            sizes = weights[known] @ truth[known]
            if not self.prices_mistakes and 0 < sizes.min() < RARE_CLASS * sizes.sum():
                return {AUROC: scores[AUROC]} | scores
        return scores

    def members(self, truth: Floats) -> dict[str, Bools]:
        return dict(zip(self.labels, truth.T == 1, strict=True))

    def segments(self, beliefs: Floats, truth: Floats | None) -> tuple[str, dict[str, Bools]]:
        if truth is None:
            return super().segments(beliefs, truth)
        return f"True {self.target}", self.members(truth)

    def statements(self, beliefs: Floats, truth: Floats) -> Statements:
        is_binary = len(self.labels) == 2
        subject = f"{self.target} = {self.labels[1]}" if is_binary else "the likeliest class"
        cells = np.arange(len(truth)), 1 if is_binary else beliefs.argmax(axis=1)
        titles = f"Stated chance of {subject}", "How often it was so"
        return Statements(beliefs[cells], truth[cells], True, titles)

    def bad_case(self, beliefs: Floats, truth: Floats) -> tuple[str, int] | None:
        wrong = np.flatnonzero(self.hits(beliefs, truth) == 0)
        return ("The first mistake", int(wrong[0])) if len(wrong) else None

    def goal(self) -> str:
        return f"classify {self.target!r} into {len(self.labels)} classes ({listing(self.labels)})"

    @property
    def loss_name(self) -> str:
        if self.prices_mistakes:
            return "Error cost"
        return "Weighted log loss" if self.rule.requirement else self.wording.loss

    def truth_text(self, truth: Floats) -> str:
        return self.labels[truth.argmax()] if truth.any() else "a class that training never saw"


def _error_and_brier(beliefs: Floats, truth: Floats) -> Floats:
    hits = truth[np.arange(len(truth)), beliefs.argmax(axis=-1)]
    return np.asarray((1 - hits + SquaredError().loss(beliefs, truth)) / 2)


def _one_hot(index: Ints, order: Ints) -> Floats:
    """A column for each class of `order`. A missing label gives NaN, and an unseen one zeros."""
    return np.where(index[:, None] == MISSING_CODE, np.nan, index[:, None] == order)


def _auroc(chances: Floats, negative: Bools, positive: Bools, weights: Floats) -> Floats:
    """DeLong's components: the share of the other class against which each case is ranked rightly."""
    scores = np.full(len(chances), np.nan)
    if not (negative.any() and positive.any()):
        return scores
    for own, other, ranked in ((positive, negative, chances), (negative, positive, -chances)):
        order = np.argsort(ranked[other])
        rivals, below = ranked[other][order], np.append(0, weights[other][order].cumsum())
        beaten = below[np.searchsorted(rivals, ranked[own], "left")]
        beaten_or_tied = below[np.searchsorted(rivals, ranked[own], "right")]
        shares = (beaten + beaten_or_tied) / (2 * below[-1])
        area = np.average(shares, weights=weights[own])
        scores[own] = area + (shares - area) * weights[own | other].sum() / weights[own].sum()
    return scores
