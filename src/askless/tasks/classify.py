"""Predict a class."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Self

import numpy as np

from askless.core.arrays import Bools, Floats, Ints
from askless.core.errors import AsklessError, listing, option, warn
from askless.core.objectives import ErrorCosts, LogLoss, Objective, SphericalLoss
from askless.core.sample import Sample
from askless.core.sampling import Sampling
from askless.core.schema import Schema
from askless.core.stakes import Stake
from askless.tables.categories import MISSING_CODE
from askless.tables.error_costs import as_error_costs
from askless.tasks import base, scoring
from askless.tasks.base import Columns, Records, Task, Wording
from askless.tasks.class_scores import ScoredClasses, auroc_components, balanced_hits
from askless.tasks.conformal import Sets
from askless.tasks.decision_rule import REFER, SENSITIVITY, Rule, read_rule
from askless.tasks.risk import classes_text

TINY_CLASS = 5
MISTAKE_SHARE = 0.5
"""Under an accuracy scoring, the share of the loss that counts mistakes.

The rest is a smooth loss, which makes purchases and the choice of a policy less noisy.
"""
MOST_STRESS = 30.0
"""The largest ratio of two class weights. With more, a few rows of one class would decide everything."""


@dataclass(frozen=True, eq=False)
class Classify(ScoredClasses):
    rarest: int | None = None
    """The class with the smallest share of the training rows. Files of formats 1 and 2 do not say."""

    name = "classify"
    stored = "rule rarest stake"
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
        labels = tuple(labels[old] for old in order)
        originals = tuple(originals[old] for old in order)
        objective: Objective = LogLoss()
        if (error_costs := parameters.get("error_costs")) is not None:
            objective = ErrorCosts(as_error_costs(error_costs, labels, parameters["read_options"], originals))
        task = cls(target, objective, labels, originals, read_rule(parameters, labels, originals))
        return task, _one_hot(index, order)

    def with_features(self, schema: Schema, recorded: Sample, parameters: Mapping[str, Any]) -> Self:
        """If the user named a stake, scale the error costs to those of a case with the mean stake."""
        if (name := parameters.get("stake")) is None:
            return self
        if not isinstance(self.objective, ErrorCosts):
            raise AsklessError(
                f"{option('stake')} needs {option('error_costs')}, "
                "which say what each mistake costs per unit "
                f"of {name!r}."
            )
        column = schema.find(name, option("stake"))
        assert column is not None
        stake = Stake(schema.names[column], column, float(recorded.sampling.mean(recorded.values[:, column])))
        if not stake.mean:
            raise AsklessError(f"The stake {stake.name!r} is zero in every row. Name another column.")
        return replace(self, stake=stake, objective=ErrorCosts(self.objective.table * stake.mean))

    def with_scoring(self, asked: str | None, recorded: Sample) -> Self:
        shares = recorded.sampling.mean(recorded.targets)
        name = scoring.for_classes(asked, self.labels, shares, self.rule, self.prices_mistakes)
        objective = self.objective
        if name == scoring.BALANCED_ACCURACY:
            objective = LogLoss(1 / (len(shares) * shares))  # the population's mean weight is 1
        if (required := self.rule.requirement) and not self.prices_mistakes:
            # The fewer mistakes of one kind are allowed, the more each of them weighs.
            odds = (1 - required.share) ** (-0.5 if required.measure == SENSITIVITY else 0.5)
            objective = LogLoss(_stress(recorded, self.rule, odds))
        # On a tie the later class is taken, as it is the "1" or the "yes".
        rarest = int(np.flatnonzero(shares == shares.min())[-1])
        return replace(self, scoring=name, objective=objective, rarest=rarest)

    def read(self, columns: Columns) -> Records:
        match = base.match_known(columns["target"], self.labels, self.originals, "classes")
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
        costs: dict[str, Any] = {"error_costs": self._stated_costs} if self.prices_mistakes else {}
        costs |= {"stake": self.stake.name} if self.stake else {}
        return costs | self.rule.parameters(self.originals)

    def choices(self, beliefs: Floats, stakes: Floats | float = 1.0) -> Ints:
        return self.rule.choices(beliefs, self.objective, stakes)

    @property
    def _finding_classes(self) -> tuple[int, ...]:
        """The positive classes, or else the rarer of two."""
        if self.rule.positive or len(self.labels) > 2:
            return self.rule.positive
        return (1 if self.rarest is None else self.rarest,)

    def findings(self, choices: Ints) -> Bools | None:
        return np.isin(choices, self._finding_classes) if self._finding_classes else None

    def subjects(self, belief: Floats, choice: int) -> dict[str, Floats]:
        """The chance of a finding if there is such a thing, and otherwise that of the answer."""
        if choice == len(self.labels):
            choice = int(self.rule.classes(belief, self.objective))
        classes = self._finding_classes or (choice,)
        weights = np.bincount(classes, minlength=len(self.labels)).astype(float)
        return {f"the chance of {classes_text(self, classes)}": weights}

    @property
    def for_fallbacks(self) -> Self:
        return self if self.rule.fallback_threshold is None else replace(self, rule=self.rule.for_fallbacks)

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

    def certainty(self, beliefs: Floats, choices: Ints | None = None) -> list[float]:
        """The chance of the class that is given, or that would be if the case were not referred."""
        classes = self.rule.classes(beliefs, self.objective)
        if choices is not None:
            classes = np.where(choices < len(self.labels), choices, classes)
        chances = beliefs[np.arange(len(beliefs)), classes]
        return [round(chance, 4) for chance in chances.tolist()]

    def unpromised(self) -> Self:
        rule = self.rule
        if (requirement := rule.requirement) is None or (
            not requirement.is_promised and rule.fallback_threshold is None
        ):
            return self
        effect = "The threshold stays, but may now miss it."
        if rule.fallback_threshold is not None:
            effect = "Every case now gets the cautious threshold of those that lack a test."
        warn(
            f"The {requirement.measure} of {requirement.share:g} is promised only for the spending and "
            f"prices of the fit. {effect} To keep the promise, fit with these settings."
        )
        requirement = replace(requirement, is_promised=False)
        return replace(
            self, rule=replace(rule.for_fallbacks, requirement=requirement, fallback_threshold=None)
        )

    @property
    def prices_mistakes(self) -> bool:
        return isinstance(self.objective, ErrorCosts)

    def purchase_objective(self, recorded: Sample) -> Objective:
        if self.scoring == scoring.AUROC:
            # Of the losses that need no other cases, this one follows the ranking most closely.
            rule = Rule(self.risk_classes)
            return self._of_finding(LogLoss(_stress(recorded, rule, odds=1.0)), rule)
        if self.rule.requirement and isinstance(self.objective, LogLoss):
            return self._of_finding(self.objective, self.rule)
        return self._scoring_as_loss

    def _of_finding(self, loss: LogLoss, rule: Rule) -> LogLoss:
        """The loss with the positive classes merged, since telling them apart finds no further case."""
        classes = len(self.labels)
        return replace(loss, finding=rule.is_positive(classes)) if classes > 2 else loss

    @property
    def _scoring_as_loss(self) -> Objective:
        """A loss per case that stands in for the scoring, or for the costs of errors and referrals."""
        objective = self.objective
        if isinstance(objective, ErrorCosts) and self.rule.refer_cost is not None:
            return ErrorCosts(objective.table, ceiling=self.rule.refer_cost)
        if self.scoring in (scoring.ACCURACY, scoring.BALANCED_ACCURACY) and isinstance(objective, LogLoss):
            return SphericalLoss(objective.weights, MISTAKE_SHARE)
        return objective

    def loss(self, beliefs: Floats, truth: Floats) -> Floats:
        return (self._scoring_as_loss if self.prices_mistakes else self.objective).loss(beliefs, truth)

    def selection_loss(self, beliefs: Floats, truth: Floats, sampling: Sampling) -> Floats:
        if self.rule.requirement and not self.prices_mistakes:
            return self.rule.tail_losses(beliefs, truth, sampling)
        if self.scoring == scoring.AUROC:
            return 1 - self._ranking(beliefs, truth, sampling)
        return self._scoring_as_loss.loss(beliefs, truth)

    def selection_score(self, beliefs: Floats, truth: Floats, sampling: Sampling) -> float | None:
        if self.scoring == scoring.AUROC:
            return float(sampling.mean(self._ranking(beliefs, truth, sampling)))
        if self.scoring == scoring.BALANCED_ACCURACY:
            hits = balanced_hits(self.hits(beliefs, truth), truth, sampling.row_weights(len(truth)))
            return float(sampling.mean(hits))
        return None

    def _ranking(self, beliefs: Floats, truth: Floats, sampling: Sampling) -> Floats:
        """Per row, a score whose mean is the AUROC. It is 0.5 if the rows hold only one class."""
        rule = Rule(self.risk_classes)
        present = rule.chances(truth) == 1
        weights = sampling.row_weights(len(truth))
        return np.nan_to_num(auroc_components(rule.chances(beliefs), ~present, present, weights), nan=0.5)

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
    """A classifier's decision rule, or the default rule for any other task."""
    return task.rule if isinstance(task, Classify) else Rule()


def _stress(recorded: Sample, rule: Rule, odds: float) -> Floats:
    """Class weights under which the positive cases together count `odds` times as much as the others."""
    shares = recorded.sampling.mean(recorded.targets)
    present = float(rule.chances(shares))
    ratio = np.clip(odds * (1 - present) / max(present, 1e-9), 1 / MOST_STRESS, MOST_STRESS)
    weights = np.where(rule.is_positive(len(shares)), ratio, 1.0)
    return np.asarray(weights / (shares @ weights))


def _one_hot(index: Ints, order: Ints) -> Floats:
    """A column for each class of `order`. A missing label gives NaN, and an unseen one zeros."""
    return np.where(index[:, None] == MISSING_CODE, np.nan, index[:, None] == order)
