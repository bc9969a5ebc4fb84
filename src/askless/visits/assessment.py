"""Test a model on past visits, and compare it with rules that set a minimum interval between repeats.

The test is a closed loop: a result that is skipped stays hidden from all later decisions.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from askless.core import history
from askless.core.arrays import Bools, Floats, Ints
from askless.core.history import Visits, closed_loop, facts_of
from askless.core.sampling import Estimate, Sampling
from askless.fitted.visit_model import Outcome, Repeats, VisitModel
from askless.tables.ranges import LEVELS
from askless.tables.table import Table
from askless.tasks.metrics import MEAN_COST, Cases, Metric, Run, paired, record
from askless.visits.reading import UNKNOWN, Results
from askless.visits.repeats import Skips

HALVINGS = 12
"""The number of bisection steps in the search for a minimum interval."""
NORMAL = LEVELS.index("normal")


def under_interval(visits: Visits, interval: float) -> Floats:
    """The rows of a closed loop in which no test is repeated within an interval."""
    tests = visits.results.shape[1]
    return closed_loop(visits, lambda _, rows: ~(facts_of(rows, tests)[:, history.AGE] < interval))


def interval_for(model: VisitModel, visits: Visits, mean_cost: float) -> float:
    """The longest minimum interval that still spends this much a visit, to three digits."""
    short = 0.0
    long = 1.01 * float((visits.times - visits.times[visits.first_of_patient]).max())
    for _ in range(HALVINGS):
        middle = float(f"{(short + long) / 2:.3g}")
        is_run = ~np.isnan(under_interval(visits, middle)[:, : model.width])
        short, long = (middle, long) if model.bills(is_run).mean() >= mean_cost else (short, middle)
    return short


class Skipping(NamedTuple):
    """One way to skip repeats. The arrays have an entry for each row of the long table."""

    is_skipped: Bools
    told: Ints
    """The level (low, normal or high) that is reported in place of a skipped result, as an index."""
    last: Floats
    """The last known result of the same test."""
    is_run: Bools
    """Which tests are run. This array alone has the shape (visits, tests)."""


@dataclass(frozen=True, eq=False)
class RepeatsTest:
    """How many repeated tests a model skips on past visits, and how often it reports the wrong level."""

    model: VisitModel
    results: Results

    @cached_property
    def policy(self) -> Skipping:
        skips = Skips.of(self.model, self.results.visits)
        return self._by_row(skips.is_skipped, skips.levels, skips.last)

    def _by_row(self, is_skipped: Bools, told: Ints, last: Floats) -> Skipping:
        results = self.results
        has_value = ~np.isnan(results.values)
        rows = (
            results.of_rows(is_skipped, False) & has_value,
            results.of_rows(told, 0),
            results.of_rows(last, np.nan),
        )
        return Skipping(*rows, results.visits.ordered & ~is_skipped)

    @cached_property
    def intervals(self) -> dict[float, Skipping]:
        """By interval, the rule that skips any repeat within it and reports the last result's level.

        One interval spends about as much as the policy. The others are once and twice the usual gap between
        results.
        """
        visits = self.results.visits
        alike = interval_for(self.model, visits, self.model.bills(self.policy.is_run).mean())
        ages = facts_of(under_interval(visits, 0), self.model.width)[:, history.AGE][visits.ordered]
        usual = float(f"{np.nanmedian(ages):.2g}") if (ages > 0).any() else 0.0
        return {interval: self._under(interval) for interval in sorted({alike, usual, 2 * usual} - {0.0})}

    def _under(self, interval: float) -> Skipping:
        """What the rule with this minimum interval skips."""
        visits = self.results.visits
        rows = under_interval(visits, interval)
        last = facts_of(rows, self.model.width)[:, history.LAST]
        told = [
            own.levels(last[:, test]) if own else np.zeros(len(last), int)
            for test, own in enumerate(self._aim.ranges)
        ]
        has_range = np.array([own is not None for own in self._aim.ranges])
        return self._by_row(
            visits.ordered & np.isnan(rows[:, : self.model.width]) & has_range, np.array(told).T, last
        )

    @property
    def _aim(self) -> Repeats:
        assert isinstance(self.model.aim, Repeats)
        return self.model.aim

    @cached_property
    def true_levels(self) -> Ints:
        """The level of each row's result, or `UNKNOWN` without a value or a reference range."""
        results = self.results
        levels = np.full(len(results.values), UNKNOWN)
        for test, own in enumerate(self._aim.ranges):
            if own is not None:
                rows = (results.test_of == test) & ~np.isnan(results.values)
                levels[rows] = own.levels(results.values[rows])
        return levels

    @cached_property
    def _is_repeat(self) -> Bools:
        return ~np.isnan(self.policy.last) & ~np.isnan(self.results.values)

    def _share(self, hits: Bools, among: Bools) -> Estimate:
        return Sampling(groups=self.results.source.patient_of[among]).estimate_share(hits[among] * 1.0)

    def _has_changed(self, way: Skipping) -> Bools:
        """The rows whose result has moved from the last one by a `change` that its range says matters."""
        has_changed = np.zeros(len(way.told), dtype=bool)
        for test, own in enumerate(self._aim.ranges):
            if own is not None:
                rows = self.results.test_of == test
                has_changed[rows] = own.has_changed(self.results.values[rows], way.last[rows])
        return has_changed

    def _figures(self, way: Skipping, rows: Bools) -> dict[str, Any]:
        skipped = way.is_skipped & rows
        is_mistold = skipped & (way.told != self.true_levels)
        is_abnormal = ~np.isin(self.true_levels, (NORMAL, UNKNOWN))
        is_wrong = is_mistold | (skipped & self._has_changed(way))
        return {
            "repeats": int((self._is_repeat & rows).sum()),
            **self._share(skipped, self._is_repeat & rows).record("skipped"),
            **self._share(~is_wrong, skipped).record("skipped_accuracy"),
            "told_wrongly": int(is_wrong.sum()),
            "abnormal_repeats": int((self._is_repeat & rows & is_abnormal).sum()),
            "abnormal_told_normal": int((is_mistold & (way.told == NORMAL)).sum()),
        }

    def _overall(self, way: Skipping) -> dict[str, Any]:
        ordered = self.results.visits.ordered
        has_others = np.bincount(self.results.source.visit_of, self.results.test_of == UNKNOWN) > 0
        return self._figures(way, np.ones(len(way.told), dtype=bool)) | {
            "draws_saved": int((ordered.any(axis=1) & ~way.is_run.any(axis=1) & ~has_others).sum()),
            "cost": float(self.model.bills(way.is_run).sum()),
            "saving": float((self.model.bills(ordered) - self.model.bills(way.is_run)).sum()),
        }

    def _of_test(self, test: int) -> dict[str, Any]:
        way = self.policy
        rows = self.results.test_of == test
        figures = self._figures(way, rows)
        reference_range = self._aim.ranges[test]
        wrong = rows & way.is_skipped & (way.told != self.true_levels)
        if reference_range is not None and wrong.any():
            distances = reference_range.distances(self.results.values[wrong], way.told[wrong])
            figures |= {"median_miss": float(np.median(distances)), "largest_miss": float(distances.max())}
        if reference_range is not None and np.isfinite(reference_range.change):
            figures["changes_missed"] = int((rows & way.is_skipped & self._has_changed(way)).sum())
        return figures

    @cached_property
    def metrics(self) -> dict[str, Any]:
        return {
            **_sizes(self.results),
            **self._overall(self.policy),
            "skip_accuracy_promised": self._aim.accuracy,
            "tests": {name: self._of_test(test) for test, name in enumerate(self.model.tests.names)},
            "minimum_intervals": [
                {"interval": age} | self._overall(way) for age, way in self.intervals.items()
            ],
        }


@dataclass(frozen=True, eq=False)
class OutcomeTest:
    """What a model for an outcome spends on past visits, and how well it predicts that outcome."""

    model: VisitModel
    results: Results
    target: Table | None
    """The outcome for each row of the long table, if it is known."""

    @property
    def aim(self) -> Outcome:
        assert isinstance(self.model.aim, Outcome)
        return self.model.aim

    @cached_property
    def rows(self) -> Floats:
        return self.model.run(self.results.visits)[0]

    @cached_property
    def ways(self) -> dict[str, Run]:
        """The policy, a fixed schedule that costs as much, and all that was ordered.

        One predictor serves all.
        """
        visits = self.results.visits
        policy = self._run(self.rows)
        return {
            "policy": policy,
            "fixed_schedule": self._run(self._scheduled(float(policy.cost.mean()))),
            "all_results": self._run(under_interval(visits, 0)),
        }

    def _scheduled(self, mean_cost: float) -> Floats:
        """The rows of a fixed schedule that costs about `mean_cost` a visit.

        The schedule is a minimum interval. If that still costs too much, the tests that the policy buys least
        are dropped.
        """
        visits = self.results.visits
        rows = under_interval(visits, interval_for(self.model, visits, mean_cost))
        is_run = ~np.isnan(rows[:, : self.model.width])
        for test in np.argsort((~np.isnan(self.rows[:, : self.model.width])).sum(axis=0), kind="stable"):
            fewer = is_run & (np.arange(self.model.width) != test)
            if self.model.bills(fewer).mean() < mean_cost:
                break
            is_run = fewer
        return closed_loop(visits, lambda now, _: is_run[now])

    def _run(self, rows: Floats) -> Run:
        is_run = ~np.isnan(rows[:, : self.model.width])
        beliefs = self.aim.beliefs(rows, self.model.width)
        return Run(self.model.bills(is_run), is_run.sum(axis=1), beliefs, self.aim.task.choices(beliefs))

    @cached_property
    def _cases(self) -> Cases:
        truth = None
        if self.target is not None:
            truth = self.aim.task.read({"target": self.results.source.per_visit(self.target)}).values
        return Cases(self.rows, truth, Sampling(groups=self.results.visits.patient))

    def _scores(self, way: str, at_last_visit: bool) -> tuple[dict[Metric, Floats], Sampling]:
        visits = self.results.visits.is_last if at_last_visit else slice(None)
        cases = self._cases[visits]
        scores = (
            {} if cases.truth is None else self.aim.task.score(self.ways[way][visits], cases.truth, cases)
        )
        return scores, cases.sampling

    def estimates(self, way: str, at_last_visit: bool = False) -> dict[Metric, Estimate]:
        """The task's metrics. The first is the one to judge by."""
        scores, sampling = self._scores(way, at_last_visit)
        return {metric: metric.estimate(own, sampling) for metric, own in scores.items()}

    def gaps(self, way: str) -> dict[Metric, Estimate]:
        """At the last visit: the policy less another way, paired by patient."""
        (ours, sampling) = self._scores("policy", True)
        (theirs, _) = self._scores(way, True)
        return {metric: paired(ours[metric], theirs[metric], sampling) for metric in ours}

    def _figures(self, way: str) -> dict[str, Any]:
        run = self.ways[way]
        last = record(self.estimates(way, True)) | (record(self.gaps(way), "_gap") if way != "policy" else {})
        return {
            **MEAN_COST.estimate(run.cost, self._cases.sampling).record(MEAN_COST.key),
            "share_of_results": float(run.features.sum() / max(self.results.visits.ordered.sum(), 1)),
            **record(self.estimates(way)),
            "last_visit": last,
        }

    @cached_property
    def metrics(self) -> dict[str, Any]:
        ordered = self.results.visits.ordered.sum(axis=0)
        run = (~np.isnan(self.rows[:, : self.model.width])).sum(axis=0)
        counts = zip(self.model.tests.names, ordered.tolist(), run.tolist(), strict=True)
        policy = self.ways["policy"]
        return {
            **_sizes(self.results),
            **self._figures("policy"),
            "draws_saved": int((self.results.visits.ordered.any(axis=1) & (policy.features == 0)).sum()),
            "saving": float((self.ways["all_results"].cost - policy.cost).sum()),
            "tests": {
                name: {"results": count, "skipped": 1 - bought / max(count, 1)}
                for name, count, bought in counts
            },
            "baselines": [{"baseline": way} | self._figures(way) for way in self.ways if way != "policy"],
        }


def assess(model: VisitModel, results: Results, target: Table | None) -> RepeatsTest | OutcomeTest:
    return (
        RepeatsTest(model, results) if isinstance(model.aim, Repeats) else OutcomeTest(model, results, target)
    )


def _sizes(results: Results) -> dict[str, int]:
    return {
        "n": len(results.values),
        "visits": len(results.visits),
        "patients": int(results.visits.is_last.sum()),
    }
