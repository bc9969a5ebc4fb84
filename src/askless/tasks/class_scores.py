"""The metrics, tables and report sentences of a classifier.

A finding is an answer in one of the positive classes. A referred case gets no class, and is handed to a
person or a reference test at a fixed price.
"""

from abc import ABC
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np

from askless.core.arrays import Bools, Floats, Ints
from askless.core.errors import AsklessError, listing, option, warn
from askless.core.objectives import ErrorCosts, LogLoss
from askless.core.sampling import Estimate
from askless.core.stakes import Stake
from askless.tables.categories import UNSEEN_CODE, match_labels, read_labels
from askless.tables.table import NotANumberError, Table
from askless.tasks import scoring
from askless.tasks.base import Statements, Task, Tested, numbers_of
from askless.tasks.decision_rule import Rule, find_positive
from askless.tasks.metrics import TOTAL_COST, UNBOUNDED, Cases, Grid, Metric, Run, Scored, amount
from askless.tasks.risk import risk_subject

MOST_CONFUSED = 12
"""The confusion matrix is shown only for up to this many classes."""
# The choices of a model whose scores do not say which of several classes it means.
FINDING = -1
NO_FINDING = -2
RISKS = (0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
"""The points of the decision curve."""


_share = partial(Metric, higher_is_better=True, is_share=True)
ACCURACY = _share(
    "accuracy", "Accuracy", sentence="It answers {} of the cases correctly", unit="mistakes in 1,000 cases"
)
SENSITIVITY = _share(
    "sensitivity",
    "Sensitivity",
    sentence="It finds {} of the positive cases",
    unit="misses in 1,000 positive cases",
    meaning="of positives are found",
)
SPECIFICITY = _share(
    "specificity",
    "Specificity",
    sentence="It clears {} of the negative cases",
    unit="false alarms in 1,000 negative cases",
    meaning="of negatives are cleared",
)
PPV = _share("ppv", "PPV", meaning="of findings are true")
NPV = _share("npv", "NPV", meaning="of all-clears are true")
REFERRED = Metric("referred", "Referred", is_share=True, meaning="of cases are referred")
RECALL = Metric("recall", "Recall", True, is_share=True)
AUROC = Metric(
    "auroc",
    "AUROC",
    higher_is_better=True,
    bounds=(0, 1),
    sentence="It is judged by how well it ranks the cases (AUROC: 0.5 is guessing and 1 is perfect). "
    "It scores {}",
    unit="in AUROC",
)
BALANCED_ACCURACY = Metric(
    "balanced_accuracy",
    "Balanced accuracy",
    higher_is_better=True,
    bounds=(0, 1),
    sentence="Its balanced accuracy, the mean over the classes of the share that it recognises, is {}",
    unit="in balanced accuracy",
)
NET_BENEFIT = Metric("net_benefit", "Net benefit", True, bounds=UNBOUNDED)
LOG_LOSS = Metric("log_loss", "Log loss")
ERROR_COST = Metric(
    "mean_error_cost",
    "Error cost",
    bounds=UNBOUNDED,
    sentence="Its mistakes cost {} a case",
    unit="in mistakes a case",
)
ANSWER_COST = Metric(
    "mean_answer_cost",
    "Errors and referrals",
    bounds=UNBOUNDED,
    sentence="Its mistakes and referrals cost {} a case",
    unit="in mistakes and referrals a case",
)
_REQUIRED = {SENSITIVITY.key: (SENSITIVITY, SPECIFICITY), SPECIFICITY.key: (SPECIFICITY, SENSITIVITY)}
"""By required measure: that measure, and the other one, by which runs are then compared."""


@dataclass(frozen=True, eq=False)
class ScoredClasses(Task, ABC):
    """The base class of `Classify`, with its methods for scoring and describing answers."""

    rule: Rule = field(default_factory=Rule)
    stake: Stake | None = field(default=None, kw_only=True)

    def _stakes(self, cases: Cases) -> Floats:
        return self.stake.relative(cases.rows) if self.stake else np.ones(len(cases))

    @property
    def _stated_costs(self) -> Floats:
        """The error costs as the user gave them, which with a stake is per unit of it."""
        assert isinstance(self.objective, ErrorCosts)
        return (self.objective.table / self.stake.mean).round(14) if self.stake else self.objective.table

    def with_rule(self, positive: Any = None, threshold: float | None = None) -> Self:
        rule = self.rule
        if (
            positive is not None
            and (found := find_positive(positive, self.labels, self.originals)) != rule.positive
        ):
            if rule.threshold is not None:
                raise AsklessError(
                    f"The model's threshold was set to find {self._positives}. Leave out "
                    f"{option('positive')}, or fit again with it."
                )
            rule = replace(rule, positive=found)
        if threshold is not None and rule == Rule(rule.positive) and not self.prices_mistakes:
            rule = self.plain(threshold).rule
        return replace(self, rule=rule)

    def plain(self, threshold: float | None) -> Self:
        if threshold is not None and not self.rule.positive and len(self.labels) > 2:
            raise AsklessError(
                f"A score or a threshold is for the chance of a finding. Name one or more of "
                f"{listing(self.labels)} with {option('positive')}."
            )
        return replace(self, objective=LogLoss(), rule=Rule(self.rule.positive or (1,), threshold))

    def read_answers(self, column: Table, threshold: float | None) -> tuple[Floats, Ints]:
        """Read another model's predictions, which are classes or scores that rise with the risk."""
        is_class = match_labels(read_labels(column, column.names[0]), self.answer_labels).index != UNSEEN_CODE
        if threshold is None and is_class.all():
            return super().read_answers(column, threshold)
        try:
            scores = numbers_of(column)
        except NotANumberError:
            return super().read_answers(column, threshold)
        if threshold is None and (odd := (scores < 0) | (scores > 1)).any():
            raise AsklessError(
                f"{column.cite(column.names[0], int(odd.argmax()))}, which is neither a class nor a chance. "
                f"If the column holds scores, say with {option('threshold')} where a finding starts."
            )
        plain = self.plain(0.5 if threshold is None else threshold)
        if not self.rule.positive:
            warn(f"{column.names[0]!r} is read as a score for {plain._positives}; see {option('positive')}.")
        is_positive = plain.rule.is_positive(len(self.labels))
        beliefs = np.where(is_positive, 0.0, 1 - scores[:, None]) / np.count_nonzero(~is_positive)
        beliefs[:, plain.rule.positive[0]] = scores
        return beliefs, plain._answered(beliefs, is_vague=len(self.labels) > 2)

    def _answered(self, beliefs: Floats, is_vague: bool, stakes: Floats | float = 1.0) -> Ints:
        """The choices under these beliefs.

        `is_vague` means that the beliefs come from one score for several classes. A threshold then gives only
        `FINDING` or `NO_FINDING`.
        """
        if not is_vague or self.rule.threshold is None:
            return self.choices(beliefs, stakes)
        return np.where(self.rule.chances(beliefs) >= self.rule.threshold, FINDING, NO_FINDING)

    @property
    def _positives(self) -> str:
        return listing(self.labels[index] for index in self.rule.positive)

    # Metrics

    def score(self, run: Run, truth: Floats, cases: Cases) -> Scored:
        """Each metric per case, the main metric first. A referred case is neither right nor wrong."""
        count = len(self.labels)
        rule = self.rule
        known = truth.sum(axis=1) == 1
        is_referred = run.choices == count
        is_class = (run.choices >= 0) & (run.choices < count)
        classes = np.where(is_class, run.choices, 0)
        scores = self._costs(run, truth * self._stakes(cases)[:, None], classes, known & (run.choices >= 0))
        scores[ACCURACY] = np.where(is_class, truth[np.arange(len(truth)), classes], np.nan)
        if rule.refer_cost is not None:
            scores[REFERRED] = np.where(np.isnan(truth[:, 0]), np.nan, is_referred)
        if rule.positive:
            scores |= self._findings(run.choices, truth)
        are_chances = (run.beliefs >= 0).all() and (run.choices >= 0).all()
        scores[LOG_LOSS] = np.where(known & are_chances, LogLoss().loss(run.beliefs, truth), np.nan)
        weights = cases.sampling.row_weights(len(truth))
        if rule.positive or count == 2:
            ranking = Rule(rule.positive or (1,))
            chances = ranking.chances(run.beliefs)
            present = ranking.chances(truth) == 1
            ranked = known & ~np.isnan(chances)
            scores[AUROC] = auroc_components(chances, ranked & ~present, ranked & present, weights)
        if self.scoring == scoring.BALANCED_ACCURACY:
            scores[BALANCED_ACCURACY] = balanced_hits(scores[ACCURACY], truth, weights)
        first = self._judged_by(scores, sizes=weights[known] @ truth[known])
        return {first: scores[first]} | scores

    def _judged_by(self, scores: Scored, sizes: Floats) -> Metric:
        """The main metric of a test whose classes have these sizes."""
        if self.rule.requirement:
            return _REQUIRED[self.rule.requirement.measure][1]
        if self.prices_mistakes:
            return next(iter(scores))
        if self.scoring is None:
            return AUROC if scoring.has_rare_class(sizes) else ACCURACY
        metric = next(metric for metric in scores if metric.key == self.scoring)
        # Cases of one class alone have no AUROC.
        return ACCURACY if np.isnan(scores[metric]).all() else metric

    def misses(self, tested: Tested) -> Iterator[tuple[str, Floats, float]]:
        if (met := self.rule.requirement) and tested.cases.truth is not None:
            right = self._findings(tested.run.choices, tested.cases.truth)[_REQUIRED[met.measure][0]]
            yield f"The share of cases that count against the {met.measure}", 1 - right, 1 - met.share

    def referral_fees(self, choices: Ints) -> Floats:
        return np.where(choices == len(self.labels), self.rule.refer_cost or 0.0, 0.0)

    def _costs(self, run: Run, truth: Floats, classes: Ints, known: Bools) -> Scored:
        """The metrics in money, per case. `truth` has each case's stake in the column of its class."""
        is_referred = run.choices == len(self.labels)
        price = self.rule.refer_cost
        referrals = self.referral_fees(run.choices)
        if not isinstance(self.objective, ErrorCosts):
            return {} if price is None else {TOTAL_COST: run.cost + referrals}
        errors = np.where(known, (self.objective.table.T[classes] * truth).sum(axis=1) * ~is_referred, np.nan)
        both = {} if price is None else {ANSWER_COST: errors + referrals}
        return both | {ERROR_COST: errors, TOTAL_COST: run.cost + errors + referrals}

    def _findings(self, choices: Ints, truth: Floats) -> Scored:
        """Sensitivity, specificity, PPV and NPV per case: 1 if right, 0 if wrong, NaN if not counted."""
        present = self.rule.chances(truth) == 1
        found = np.isin(choices, (*self.rule.positive, FINDING))
        counts = (truth.sum(axis=1) == 1) & (choices != len(self.labels))
        among = {SENSITIVITY: present, SPECIFICITY: ~present, PPV: found, NPV: ~found}
        return {metric: np.where(counts & own, present == found, np.nan) for metric, own in among.items()}

    def matched(self, run: Run, policy: Run, cases: Cases) -> Run:
        """Move the run's threshold until it just reaches the policy's sensitivity or specificity."""
        truth = cases.truth
        requirement = self.rule.requirement
        if requirement is None or truth is None or np.isnan(run.beliefs).any():
            return run
        required = _REQUIRED[requirement.measure][0]

        def choices_at(threshold: float) -> Ints:
            moved = replace(self, rule=replace(self.rule, threshold=threshold))
            return moved._answered(run.beliefs, bool((run.choices < 0).any()), self._stakes(cases))

        def reached(choices: Ints) -> float:
            return cases.sampling.estimate_mean(self._findings(choices, truth)[required]).value

        if np.isnan(wanted := reached(policy.choices)):
            return run
        rising = np.append(np.unique(self.rule.chances(run.beliefs)), np.inf)
        thresholds = rising[::-1] if required is SENSITIVITY else rising
        first = bisect_left(
            thresholds[:-1], True, key=lambda threshold: reached(choices_at(threshold)) >= wanted
        )
        return replace(run, choices=choices_at(thresholds[first]))

    def alike(self, theirs: Ints, ours: Ints) -> dict[str, tuple[Bools, Bools]]:
        if (theirs >= 0).all():
            return super().alike(theirs, ours)
        found = np.isin(ours, self.rule.positive)
        is_answered = ours < len(self.labels)
        return {
            "finding": (theirs == FINDING, found),
            "no finding": (theirs != FINDING, is_answered & ~found),
        }

    def members(self, truth: Floats) -> dict[str, Bools]:
        return dict(zip(self.labels, truth.T == 1, strict=True))

    def figures(self, tested: Tested) -> dict[str, Any]:
        run = tested.run
        cases = tested.cases
        rule = self.rule
        found: dict[str, Any] = {"positive": [self.labels[k] for k in rule.positive]} if rule.positive else {}
        if rule.refer_cost is not None and cases.truth is None:
            is_referred = run.choices == len(self.labels)
            found |= REFERRED.estimate(is_referred * 1.0, cases.sampling).record(REFERRED.key)
        if cases.truth is None:
            return found
        found["confusion"] = self._confusion(run.choices, cases.truth)
        if curve := self.net_benefits(run.beliefs, cases):
            flag_all = self.net_benefits(np.ones_like(run.beliefs), cases)
            found["decision_curve"] = [
                {"risk": risk} | own.record(NET_BENEFIT.key) | flag_all[risk].record("net_benefit_of_all")
                for risk, own in curve.items()
            ]
        return found

    def _confusion(self, choices: Ints, truth: Floats) -> dict[str, dict[str, int]]:
        answers = self.answer_labels
        return {
            label: dict(zip(answers, np.bincount(choices[own], minlength=len(answers)).tolist(), strict=True))
            for label, own in self.members(truth).items()
        }

    def net_benefits(self, beliefs: Floats, cases: Cases) -> dict[float, Estimate]:
        """Per thousand cases, the true findings less the false ones, weighted by the odds of the risk."""
        if cases.truth is None or not self.rule.positive or not (beliefs >= 0).all():
            return {}
        chances = self.rule.chances(beliefs)
        present = self.rule.chances(cases.truth) == 1
        known = cases.truth.sum(axis=1) == 1
        curve = {}
        for risk in RISKS:
            gains = 1000 * np.where(present, 1, -risk / (1 - risk)) * (chances >= risk)
            curve[risk] = cases.sampling.estimate_mean(np.where(known, gains, np.nan))
        return curve

    def segments(self, beliefs: Floats, truth: Floats | None) -> tuple[str, dict[str, Bools]]:
        if truth is None:
            return super().segments(beliefs, truth)
        return f"True {self.target}", self.members(truth)

    def statements(self, beliefs: Floats, truth: Floats) -> Statements:
        if (risks := self.risks(beliefs)) is not None:
            titles = f"Stated risk of {risk_subject(self)}", "How often it was so"
            return Statements(risks, truth[:, list(self.risk_classes)].sum(axis=1), True, titles)
        is_binary = len(self.labels) == 2
        subject = f"{self.target} = {self.labels[1]}" if is_binary else "the likeliest class"
        cells = np.arange(len(truth)), 1 if is_binary else beliefs.argmax(axis=1)
        titles = f"Stated chance of {subject}", "How often it was so"
        return Statements(beliefs[cells], truth[cells], True, titles)

    def bad_case(self, beliefs: Floats, truth: Floats) -> tuple[str, int] | None:
        if self.gives_risk:
            stated = np.where(truth.sum(axis=1) == 1, (beliefs * truth).sum(axis=1), np.inf)
            return "The least expected outcome", int(stated.argmin())
        choices = self.choices(beliefs)
        is_wrong = (truth == 0) & (choices[:, None] == np.arange(len(self.labels)))
        return ("The first mistake", int(is_wrong.any(axis=1).argmax())) if is_wrong.any() else None

    # Wording

    def tables(self, tested: Tested) -> list[Grid]:
        if tested.cases.truth is None or len(self.labels) > MOST_CONFUSED:
            return []
        counts = self._confusion(tested.run.choices, tested.cases.truth)
        rows = [[label, *(f"{count:,}" for count in own.values())] for label, own in counts.items()]
        return [Grid("Cases by true class (rows) and answer (columns)", ["Truth", *self.answer_labels], rows)]

    def error_costs(self) -> Grid | None:
        if not isinstance(self.objective, ErrorCosts):
            return None
        costs = zip(self.labels, self._stated_costs, strict=True)
        rows = [[label, *(f"{cost:,.10g}" for cost in own)] for label, own in costs]
        unit = f" per unit of {self.stake.name}," if self.stake else ""
        return Grid(
            f"Error costs{unit} by true class (rows) and answer (columns)", ["Truth", *self.labels], rows
        )

    def explanation(self, beliefs: Floats) -> str:
        rule = self.rule
        choices = np.array([self.choices(beliefs), self.for_fallbacks.choices(beliefs)])
        if not ((choices != beliefs.argmax(axis=1)) & (choices < len(self.labels))).any():
            return ""
        if rule.threshold is not None:
            reason = f"it is a finding whenever the chance of one reaches {100 * rule.threshold:.3g}%"
            if rule.fallback_threshold is not None:
                reason += f", or {100 * rule.fallback_threshold:.3g}% while a test is lacking"
        elif self.scoring == scoring.BALANCED_ACCURACY:
            reason = "under balanced accuracy, a rare class counts as much as a common one"
        else:
            reason = "it is the one whose mistakes are expected to cost least"
        return f"The answer need not be the likeliest class: {reason}."

    def remarks(self, tested: Tested, figures: Mapping[str, Any]) -> list[str]:
        rule = self.rule
        lines = []
        if rule.positive and tested.cases.truth is not None:
            start = "" if rule.threshold is None else f", from a chance of {100 * rule.threshold:.3g}%"
            if rule.fallback_threshold is not None:
                start += f", or {100 * rule.fallback_threshold:.3g}% where a test is unavailable"
            lines.append(f"A finding is {self.target} = {self._positives}{start}.")
        if rule.requirement and tested.cases.truth is not None:
            measure = rule.requirement.measure
            lines.append(
                f"The model was set for a {measure} of {100 * rule.requirement.share:g}%. Each baseline's "
                f"threshold is moved on these cases to match the policy's {measure}, in its favour."
            )
        if rule.refer_cost is not None:
            lines.append(
                f"{REFERRED.show(figures[REFERRED.key])} of the cases are referred, "
                f"at {amount(rule.refer_cost)} "
                "each. That counts in the total cost and the saving, but not in the mean cost. "
                "Shares of right answers are of the rest."
            )
        return lines

    def caveats(self, tested: Tested) -> list[str]:
        requirement = self.rule.requirement
        cases = tested.cases
        if requirement is None or cases.truth is None:
            return []
        metric = _REQUIRED[requirement.measure][0]
        hits = self._findings(tested.run.choices, cases.truth)[metric]
        is_relevant = (self.rule.chances(cases.truth) == (metric is SENSITIVITY)) & cases.truth.any(axis=1)
        # Referring a case is no miss.
        found = metric.estimate(np.where(is_relevant, hits != 0, np.nan), cases.sampling)
        if not found.high < requirement.share:
            return []
        return [
            f"The {metric.key} is clearly under the {100 * requirement.share:g}% that was set: "
            f"{metric.brief(found)}. These cases may differ from the training rows."
        ]


def balanced_hits(hits: Floats, truth: Floats, weights: Floats) -> Floats:
    """The mean recall of the classes that occur, plus each case's influence on it."""
    scores = np.full(len(hits), np.nan)
    members = (truth.T == 1) & ~np.isnan(hits)
    members = members[members @ weights > 0]
    if not len(members):
        return scores
    sizes = members @ weights
    recalls = members @ (weights * np.nan_to_num(hits)) / sizes
    for own, size, recall in zip(members, sizes, recalls, strict=True):
        scores[own] = recalls.mean() + (hits[own] - recall) * sizes.mean() / size
    return scores


def auroc_components(chances: Floats, negative: Bools, positive: Bools, weights: Floats) -> Floats:
    """Per case, a score whose mean is the AUROC and whose spread gives its standard error.

    It is built from DeLong's components: the share of the other class against which a case is ranked rightly.
    """
    scores = np.full(len(chances), np.nan)
    if not (negative.any() and positive.any()):
        return scores
    for own, other, ranked in ((positive, negative, chances), (negative, positive, -chances)):
        order = np.argsort(ranked[other])
        rivals = ranked[other][order]
        below = np.append(0, weights[other][order].cumsum())
        beaten = below[np.searchsorted(rivals, ranked[own], "left")]
        beaten_or_tied = below[np.searchsorted(rivals, ranked[own], "right")]
        shares = (beaten + beaten_or_tied) / (2 * below[-1])
        area = np.average(shares, weights=weights[own])
        scores[own] = area + (shares - area) * weights[own | other].sum() / weights[own].sum()
    return scores
