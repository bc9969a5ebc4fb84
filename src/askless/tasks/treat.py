"""Choose a treatment, from rows that log the treatment which each got and what came of it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from askless.core.arrays import Floats, Ints, Rows
from askless.core.errors import AsklessError, listing, suggest, warn
from askless.core.objectives import Regret
from askless.core.sample import Sample
from askless.core.sampling import Estimate, effective_size
from askless.tables.categories import matcher
from askless.tables.cells import PLAIN, cell_text
from askless.tables.table import Table
from askless.tasks import base, metrics
from askless.tasks.base import Columns, Records, Task, Tested, Wording, numbers_of
from askless.tasks.causal import GIVEN, OUTCOME, PROPENSITY, Counterfactuals, study
from askless.tasks.decision_rule import RULE_NEEDS_CLASSES, RULE_PARAMETERS
from askless.tasks.metrics import SINGLE, Cases, Grid, Metric, Run, Scored

FEWEST_PER_TREATMENT = 5
"""The fewest rows of the median treatment. With fewer, the column is more likely a dose or an id."""
FEW_EFFECTIVE = 50
FEW_EVENTS = 30
MOST_LISTED = 6
VALUE = Metric(
    "value", "Value", bounds=metrics.UNBOUNDED, sentence="Its choices would lead to a mean outcome of {}"
)
# The direct estimate's error is mostly the outcome model's, which the spread of its scores does not show.
DIRECT_VALUE = replace(VALUE, key="value_direct", title="Value, direct", has_interval=False)
WEIGHTED_VALUE = replace(VALUE, key="value_ipw", title="Value, inverse propensity")
AGREEMENT = Metric("agreement", "Agreement", higher_is_better=True, is_share=True)


@dataclass(frozen=True, eq=False, kw_only=True)
class LoggedCases(Cases):
    """Cases whose `truth` holds each treatment's doubly robust score."""

    counterfactuals: Counterfactuals

    def __getitem__(self, cases: Rows) -> Self:
        return replace(super().__getitem__(cases), counterfactuals=self.counterfactuals[cases])

    def weights_followed(self, choices: Ints) -> Floats:
        """Per scored case, its weight if the log gave it the treatment now chosen, and else zero."""
        weights = self.counterfactuals.weights[np.arange(len(self)), choices]
        return np.asarray(weights * self.sampling.row_weights(len(self)))[self.scored]


@dataclass(frozen=True, eq=False, kw_only=True)
class Treat(Task):
    """Choose each case's treatment.

    The targets are each treatment's estimated net benefit given all features.
    """

    treatment: str
    """The name of the column with the logged treatment."""
    propensity: str | None
    """The name of the column with the logged propensities, or None if they are estimated."""
    lower_is_better: bool
    costs: Floats
    """Per treatment, in the units of the outcome."""
    best: int = 0
    """The treatment that did best on the training rows when given to all."""

    name = "decide"
    wording = Wording("Gain", "improve", "", "benefits", "benefit", "benefit")
    stored = "treatment propensity lower_is_better costs best"
    optional_roles: ClassVar = {"propensity": "propensities are estimated"}
    targets_are_estimates = True
    unsuited_policies = frozenset({"information", "lookahead", "measures"})
    refusals: ClassVar = {
        "stake": "A stake scales error costs, which are for classes. Leave it out.",
        "trees": "An existing tree model predicts, and cannot choose treatments; leave it out.",
        "error_costs": "Error costs are for classes. To price the treatments, use treatment costs.",
        "coverage": "Conformal coverage needs each row's best treatment, which is never seen; leave it out.",
        **dict.fromkeys(RULE_PARAMETERS, f"{RULE_NEEDS_CLASSES}, not treatments. Leave them out."),
    }

    @classmethod
    def create(
        cls, columns: Columns, parameters: Mapping[str, Any], original_labels: Any
    ) -> tuple[Self, Floats]:
        names = {role: column.names[0] for role, column in columns.items()}
        outcome = numbers_of(columns["target"])
        base.check_present(measured := ~np.isnan(outcome), names["target"])
        original_labels = None if original_labels is None else original_labels[measured]
        labels, originals, index = base.find_labels(columns["treatment"].take(measured), original_labels)
        base.check_present(index >= 0, names["treatment"])
        _check_treatments(names["treatment"], labels, index[index >= 0])
        if not np.ptp(outcome[measured][index >= 0]):
            raise AsklessError(
                f"{names['target']!r} is the same in every row, so no treatment is better. Check the column."
            )
        task = cls(
            names["target"],
            Regret(),
            labels,
            originals,
            treatment=names["treatment"],
            propensity=names.get("propensity"),
            lower_is_better=bool(parameters["lower_is_better"]),
            costs=_read_costs(parameters["treatment_costs"], labels),
        )
        given = np.full(len(outcome), -1)
        given[measured] = index
        return task, _records(outcome, given, columns.get("propensity"))

    def read(self, columns: Columns) -> Records:
        match = base.match_known(columns["treatment"], self.labels, self.originals, "treatments")
        if match.unseen:
            warn(
                f"Rows with a treatment that training never saw ({listing(match.unseen)}) count as having "
                "none."
            )
        records = _records(numbers_of(columns["target"]), match.index, columns.get("propensity"))
        return Records(records, match.respelled, {})

    @property
    def columns(self) -> Mapping[str, str | None]:
        return {"target": self.target, "treatment": self.treatment, "propensity": self.propensity}

    def parameters(self) -> dict[str, Any]:
        costs = dict(zip(self.originals, self.costs.tolist(), strict=True)) if self.costs.any() else None
        return {"lower_is_better": self.lower_is_better, "treatment_costs": costs}

    def outcomes(self, records: Floats) -> Floats:
        return records[:, [OUTCOME]]

    def learn_targets(self, recorded: Sample, seed: int) -> tuple[Self, Sample]:
        self._warn_if_unbalanced(recorded)
        found = study(recorded, len(self.labels), seed)
        benefits = self._benefits(found.outcomes())
        best = int(recorded.sampling.mean(benefits).argmax())
        for line in found.counterfactuals.caveats():
            warn(line)
        sizes = found.counterfactuals.effective_sizes(recorded.sampling)
        if scarce := list(compress(self.labels, sizes < FEW_EFFECTIVE)):
            warn(
                f"The effective sample is small for the treatments {listing(scarce)}: as few as "
                f"{sizes.min():.0f} rows after weighting. What is learned about them is rough."
            )
        if not np.ptp(benefits, axis=0).any():
            warn(
                "These rows do not show that personalising beats one treatment for all. "
                f"The best single treatment seems to be {self.labels[best]!r}."
            )
        return replace(self, best=best), replace(recorded, targets=benefits)

    def fold_targets(
        self, recorded: Sample, train: Ints, held: Ints, seed: int
    ) -> tuple[Sample, Sample, Floats]:
        """Estimate a fold's targets from the outcomes of its training rows alone.

        If held-out outcomes shaped the targets, a policy that learned their noise would seem to gain.
        """
        both = recorded[np.concatenate([train, held])]
        first = len(train)
        found = study(both, len(self.labels), seed, teaching=first)
        both = replace(both, targets=self._benefits(found.outcomes()))
        return both[:first], both[first:], self._benefits(found.counterfactuals.doubly_robust[first:])

    def cases(self, recorded: Sample, seed: int) -> Cases:
        """Score the test rows with outcome and propensity models that are cross-fitted on these rows.

        The models from training would flatter the policy that learned from them, and would be wrong if
        treatments were assigned differently here.
        """
        usable = ~np.isnan(recorded.targets[:, OUTCOME])
        self._warn_if_unbalanced(recorded[usable])
        of_usable = study(recorded[usable], len(self.labels), seed).counterfactuals

        def of_all(array: NDArray[Any]) -> NDArray[Any]:
            whole = np.full((len(recorded), *array.shape[1:]), False if array.dtype == bool else np.nan)
            whole[usable] = array
            return whole

        found = Counterfactuals(*map(of_all, vars(of_usable).values()))
        return LoggedCases(recorded.values, found.doubly_robust, recorded.sampling, counterfactuals=found)

    def _warn_if_unbalanced(self, recorded: Sample) -> None:
        """Each treatment's inverse propensities should average 1 over all rows."""
        is_given = recorded.targets[:, GIVEN] == np.arange(len(self.labels))[:, None]
        weights = is_given / recorded.targets[:, PROPENSITY]
        sampling = recorded.sampling
        off = np.abs(sampling.mean(weights, axis=1) - 1) > np.maximum(4 * sampling.error(weights), 0.1)
        if labels := list(compress(self.labels, off & (is_given.sum(axis=1) >= 30))):
            warn(
                f"The propensities do not fit how often {listing(labels)} was given, so they are rescaled. "
                "Each must be the chance of the treatment that its row got, among the treatments in these "
                "rows."
            )

    def _net(self, outcomes: Floats) -> Floats:
        """Each treatment's outcome, made worse by its cost."""
        return outcomes + self.costs if self.lower_is_better else outcomes - self.costs

    def _benefits(self, outcomes: Floats) -> Floats:
        """Net outcomes relative to their mean over the treatments, signed so that higher is better."""
        net = -self._net(outcomes) if self.lower_is_better else self._net(outcomes)
        return np.asarray(net - net.mean(axis=-1, keepdims=True))

    def subjects(self, belief: Floats, choice: int) -> dict[str, Floats]:
        return {f"the benefit of {self.labels[choice]}": np.eye(len(belief))[choice]}

    def certainty(self, beliefs: Floats, choices: Ints | None = None) -> list[float]:
        """Per case, the lead of the best treatment's benefit over the second best."""
        second, best = np.sort(beliefs).T[-2:]
        return [float(f"{lead:.4g}") for lead in (best - second).tolist()]

    def score(self, run: Run, truth: Floats, cases: Cases) -> Scored:
        """Three estimates of the mean outcome under the run's choices, net of the treatments' costs."""
        assert isinstance(cases, LoggedCases)
        found = cases.counterfactuals
        chosen = (np.arange(len(truth)), run.choices)
        weighted = found.weights * found.outcome[:, None]
        return {
            replace(metric, higher_is_better=not self.lower_is_better): self._net(outcomes)[chosen]
            for metric, outcomes in {
                VALUE: truth,
                DIRECT_VALUE: found.expected,
                WEIGHTED_VALUE: weighted,
            }.items()
        }

    def baselines(self, count: int) -> dict[str, Run]:
        return {SINGLE: self._for_all(self.best, count)}

    def _for_all(self, treatment: int, count: int) -> Run:
        choices = np.full(count, treatment)
        return Run(np.zeros(count), np.zeros(count, dtype=int), np.eye(len(self.labels))[choices], choices)

    def figures(self, tested: Tested) -> dict[str, Any]:
        cases = tested.cases
        choices = tested.run.choices
        shares = cases.sampling.mean(choices[:, None] == np.arange(len(self.labels)))
        agrees = choices == tested.baseline(metrics.EVERYTHING).choices
        found: dict[str, Any] = {"treatment_shares": dict(zip(self.labels, shares.tolist(), strict=True))}
        found |= AGREEMENT.estimate(agrees * 1.0, cases.sampling).record(AGREEMENT.key)
        if not isinstance(cases, LoggedCases):
            return found
        metric, _, gap = self._against(tested.baseline(SINGLE), tested)
        scored = cases[cases.scored]
        arms = self._arms(tested).items()
        return found | {
            **gap.record("lift"),
            "treatments": {
                label: value.record("value") | lift.record("lift") for label, (_, value, lift) in arms
            },
            "personalising_helps": metric.verdict(gap) == "better",
            "effective_n": effective_size(cases.weights_followed(choices)),
            "clipped_propensities": int(cases.counterfactuals.clipped.sum()),
            "poor_overlap_share": float(scored.sampling.mean(scored.counterfactuals.lopsided)),
        }

    def _against(self, other: Run, tested: Tested) -> tuple[Metric, Estimate, Estimate]:
        """The main metric, the value of another run, and the policy's value minus that."""
        cases = tested.cases
        assert cases.truth is not None
        metric, own = next(iter(self.score(tested.run, cases.truth, cases).items()))
        theirs = self.score(other, cases.truth, cases)[metric]
        return metric, cases.sampling.estimate_mean(theirs), cases.sampling.estimate_mean(own - theirs)

    def _arms(self, tested: Tested) -> dict[str, tuple[Metric, Estimate, Estimate]]:
        """By treatment, the result of `_against` for giving that treatment to every case."""
        count = len(tested.cases)
        return {label: self._against(self._for_all(k, count), tested) for k, label in enumerate(self.labels)}

    def tables(self, tested: Tested) -> list[Grid]:
        if tested.cases.truth is None:
            return []
        rows = []
        for label, (metric, value, lift) in self._arms(tested).items():
            figures = metric.show(lift.value, value.value, "+"), metric.span(lift, value.value, "+")
            rows.append([label, metric.brief(value), *figures, metric.verdict(lift)])
        headings = ["Treatment", "Value", "Policy's lift", "95% interval", "The policy is"]
        return [Grid("Each treatment given to all, with no features", headings, rows)]

    def error_costs(self) -> Grid | None:
        rows = [[label, f"{cost:g}"] for label, cost in zip(self.labels, self.costs, strict=True)]
        return Grid("Treatment costs", ["Treatment", "Cost"], rows) if self.costs.any() else None

    def goal(self) -> str:
        treatments = f"{len(self.labels)} treatments ({listing(self.labels)})"
        best = "lowest" if self.lower_is_better else "highest"
        return f"choose among {treatments} for the {best} {self.target!r}"

    def loss_text(self, loss: float, without_purchases: float) -> str:
        """Regret against noisy scores means nothing by itself, so show the gain over buying nothing."""
        return f"{without_purchases - loss:+z.4g}"

    def fit_notes(self, buys_nothing: bool) -> list[str]:
        notes = [f"The gain is in {self.target!r}, over buying nothing; a doubly robust estimate."]
        if self.costs.any():
            costs = (f"{label!r} {cost:g}" for label, cost in zip(self.labels, self.costs, strict=True))
            notes.append(f"Treatment costs: {', '.join(costs)}.")
        if buys_nothing:
            notes.append("The held-out rows do not show that buying any feature leads to better treatment.")
        return notes

    def caveats(self, tested: Tested) -> list[str]:
        if not isinstance(cases := tested.cases, LoggedCases):
            return []
        choices = tested.run.choices
        found = cases.counterfactuals[cases.scored]
        weights = cases.weights_followed(choices)
        lines = found.caveats()
        followed = np.count_nonzero(weights)
        chosen = np.unique(choices[cases.scored])
        if untried := [self.labels[index] for index in chosen if not found.weights[:, index].any()]:
            lines.append(f"No row here was given {listing(untried)}, so the value of choosing it is a guess.")
        if (size := effective_size(weights)) < max(FEW_EFFECTIVE, 0.1 * followed):
            lines.append(
                f"The effective sample is small: the {followed:,} rows that got the chosen "
                f"treatment weigh as much as {size:,.0f} equal ones. The interval may be too narrow."
            )
        usual = np.unique(found.outcome[weights > 0], return_counts=True)[1].max(initial=0)
        if (events := followed - usual) < min(FEW_EVENTS, usual):
            lines.append(
                f"The outcome is rare: it occurs in {events} of the {followed:,} rows that got the "
                "chosen treatment. That is too few to rank policies, and the interval may be too narrow."
            )
        return lines

    def remarks(self, tested: Tested, figures: Mapping[str, Any]) -> list[str]:
        shares = sorted(figures["treatment_shares"].items(), key=lambda pair: -pair[1])[:MOST_LISTED]
        chosen = ", ".join(f"{label!r} for {share:.0%}" for label, share in shares if share)
        lines = [
            f"The policy chooses {chosen} of the cases, and agrees with the choice from all features in "
            f"{AGREEMENT.show(figures['agreement'])}."
        ]
        if isinstance(tested.cases, LoggedCases):
            net = ", net of treatment costs" if self.costs.any() else ""
            better = "lower" if self.lower_is_better else "higher"
            lines.append(
                f"The value is the mean {self.target} had the policy chosen{net}; {better} is better. It is "
                f"a doubly robust estimate from an effective sample of {figures['effective_n']:,.0f}, and "
                "holds only if the features include all that swayed both the logged treatment and the "
                "outcome."
            )
        return lines

    def conclusion(self, tested: Tested) -> tuple[str, str] | None:
        if tested.cases.truth is None:
            return None
        metric, (value, _, _), gap = self._against(tested.baseline(SINGLE), tested)
        singles = np.unique(tested.baseline(SINGLE).choices)
        by_fold = ", by fold," if len(singles) > 1 else ""
        single = " or ".join(repr(self.labels[index]) for index in singles) + by_fold
        size = f"the value differs by {metric.show(gap.value, value, '+')} ({metric.span(gap, value, '+')})"
        unproven = "These cases do not show that personalising beats one treatment for all."
        rivals = [label for label, arm in self._arms(tested).items() if metric.verdict(arm[2]) != "better"]
        unbeaten = f" But it does not clearly beat {listing(rivals)} for all." * bool(rivals)
        answers = {
            "better": f"Personalising beats giving {single} to all: {size}.{unbeaten}",
            "worse": f"Giving {single} to all, with no features, does better than personalising: {size}.",
            "the same": f"{unproven} The policy gives {single} to all.",
            "within noise": f"{unproven} Giving {single} to all needs no features, and {size}.",
        }
        return "Would one treatment for all do as well?", answers[metric.verdict(gap)]


def _records(outcome: Floats, given: Ints, propensity: Table | None) -> Floats:
    usable = ~np.isnan(outcome) & (given >= 0)
    records = np.column_stack([np.where(usable, outcome, np.nan), given, np.full(len(given), np.nan)])
    if propensity is not None:
        column = propensity.take(usable)
        records[usable, PROPENSITY] = chances = numbers_of(column)
        if (wrong := ~((chances >= 1e-12) & (chances <= 1))).any():
            raise AsklessError(
                f"{column.cite(column.names[0], int(wrong.argmax()))}. A propensity is the chance of the "
                "treatment that was given: above 0, and at most 1."
            )
    return records


def _check_treatments(column: str, labels: tuple[str, ...], given: Ints) -> None:
    if len(labels) < 2:
        raise AsklessError(
            f"{column!r} has only one treatment, {listing(labels)}; there is nothing to choose."
        )
    if np.median(np.bincount(given)) < FEWEST_PER_TREATMENT:
        raise AsklessError(
            f"{column!r} has {len(labels):,} treatments in {len(given):,} rows, too few rows of each to "
            "learn from. Group the treatments, or add rows."
        )


def _read_costs(costs: Any, labels: tuple[str, ...]) -> Floats:
    """From a mapping of treatments to costs; one that is not named costs nothing."""
    if costs is not None and not hasattr(costs, "items"):
        raise AsklessError(
            f"The treatment costs are a {type(costs).__name__}; map each treatment to its cost."
        )
    amounts: dict[int, float] = {}
    for name, cost in () if costs is None else costs.items():
        place = matcher(labels).code(PLAIN.spell(cell_text(name)))
        amount = PLAIN.number(cell_text(cost))
        if place < 0:
            hint = suggest(str(name), labels) or f" The treatments are {listing(labels)}."
            raise AsklessError(f"The treatment costs name {name!r}, which is not a treatment.{hint}")
        if place in amounts:
            raise AsklessError(f"The treatment costs name {labels[place]!r} twice; keep one.")
        if amount is None or not 0 <= amount < math.inf:
            raise AsklessError(f"The cost of treatment {name!r} is {cost!r}; use a number, zero or more.")
        amounts[place] = amount
    return np.array([amounts.get(place, 0.0) for place in range(len(labels))])
