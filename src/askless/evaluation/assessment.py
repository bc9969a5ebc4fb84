"""A policy's run over recorded cases, all that is measured on it, and the part that users are promised."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from askless.core.arrays import Bools, Floats, Rows
from askless.core.errors import AsklessError, warn
from askless.core.evidence import Evidence
from askless.core.loop import STOP, Trace
from askless.core.sampling import Estimate
from askless.evaluation.baselines import Baselines, Curves, as_run, trace_curves
from askless.fitted.model import Model
from askless.tables.categories import segments
from askless.tables.table import as_table
from askless.tasks import metrics
from askless.tasks.classify import ACCURACY, RECALL
from askless.tasks.conformal import Intervals, Sets
from askless.tasks.metrics import MEAN_COST, Cases, Metric, Run, Scored, record

QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
DOUBTFUL_SHARE = 0.1
"""When more requests than this come back unavailable, the estimate says little about complete cases."""
OVERSPENDING = 1.1
"""A mean bill that is clearly over this many times the one that was set gives a warning."""


@dataclass(frozen=True, eq=False, repr=False)
class Assessment:
    model: Model
    cases: Cases
    trace: Trace
    beliefs: Floats
    regions: NDArray[Any] | None
    """Each case's conformal set or interval."""
    seconds: float

    @classmethod
    def of(cls, model: Model, cases: Cases) -> "Assessment":
        if not len(cases):
            raise AsklessError("There are no rows to simulate. Give at least one.")
        start = time.perf_counter()
        trace, beliefs = model.replay(cases.rows)
        return cls(model, cases, trace, beliefs, model.regions(beliefs), time.perf_counter() - start)

    def __len__(self) -> int:
        return len(self.cases)

    @cached_property
    def acquired(self) -> list[tuple[str, ...]]:
        return self._named(self.answered)

    @cached_property
    def unavailable(self) -> list[tuple[str, ...]]:
        return self._named(self.refused)

    @cached_property
    def metrics(self) -> dict[str, Any]:
        cases, bills = self.cases, self.trace.cost
        found: dict[str, Any] = {"n": len(self), "n_scored": int(cases.scored.sum()), "seconds": self.seconds}
        found |= record(self.estimates) | {"max_cost": float(bills.max())}
        quantiles = np.quantile(bills, QUANTILES, method="inverted_cdf", weights=cases.sampling.weights)
        found["cost_quantiles"] = dict(zip(map(str, QUANTILES), quantiles.tolist(), strict=True))
        if recalls := self.recalls(self.run):
            found["classes"] = {
                label: {"n": int(self.members[label].sum())} | recall.record(RECALL.key)
                for label, recall in recalls.items()
            }
        return found | self._conformal_metrics() | self.model.task.figures(self) | self._gaps_in_the_data()

    def compare(self) -> list[dict[str, Any]]:
        return [
            {"baseline": name, **record(self.estimate(run)), **record(self.gaps(run), "_gap")}
            for name, run in self.baselines.items()
        ]

    def breakdown(self, parts: Mapping[str, Bools]) -> list[dict[str, Any]]:
        return [
            {"value": label, "n": int(rows.sum()), **record(self.estimate(self.run, rows))}
            for label, rows in parts.items()
        ]

    @cached_property
    def run(self) -> Run:
        return as_run(self.model.market, Evidence.reveal(self.cases.rows, self.trace.asked), self.beliefs)

    @cached_property
    def estimates(self) -> dict[Metric, Estimate]:
        return self.estimate(self.run)

    @property
    def main_metric(self) -> Metric | None:
        """The measure of quality by which runs are judged; None without targets."""
        return next(
            (metric for metric in self.estimates if metric not in (MEAN_COST, metrics.MEAN_FEATURES)), None
        )

    @cached_property
    def baselines(self) -> dict[str, Run]:
        return Baselines(self.model, self.cases).at(self.estimates[MEAN_COST].value)

    def baseline(self, name: str) -> Run:
        """All features, or one of the task's own, without the work of the other baselines."""
        if name == metrics.EVERYTHING:
            return Baselines(self.model, self.cases).everything()
        return self.model.task.baselines(len(self))[name]

    @cached_property
    def curves(self) -> Curves:
        if self.main_metric is None:
            raise AsklessError("A curve of quality against cost needs targets. Simulate with y.")
        return trace_curves(self.model, self.cases, self.run, self.main_metric)

    def estimate(self, run: Run, rows: Rows = slice(None)) -> dict[Metric, Estimate]:
        """Each metric of a run, on some of the cases or on all."""
        cases = self.cases[rows]
        scores = self._score(run[rows], cases)
        return {metric: metric.estimate(each, cases.sampling) for metric, each in scores.items()}

    def gaps(self, other: Run) -> dict[Metric, Estimate]:
        """Each metric of this policy less that of another run, paired case by case."""
        ours, theirs = self._score(self.run, self.cases), self._score(other, self.cases)
        return {metric: self.cases.sampling.estimate_mean(ours[metric] - theirs[metric]) for metric in ours}

    def _score(self, run: Run, cases: Cases) -> Scored:
        spent: Scored = {MEAN_COST: run.cost, metrics.MEAN_FEATURES: run.features.astype(float)}
        return spent if cases.truth is None else spent | self.model.task.score(run, cases.truth, cases)

    @cached_property
    def members(self) -> dict[str, Bools]:
        """The cases of each true class; none unless classes were scored."""
        return {} if self.cases.truth is None else self.model.task.members(self.cases.truth)

    def recalls(self, run: Run, less: Run | None = None) -> dict[str, Estimate]:
        """The share of each class that a run recognises, or the paired difference from another run's."""
        if not self.members:
            return {}
        hits, sampling = self._score(run, self.cases)[ACCURACY], self.cases.sampling
        if less is None:
            return {label: sampling[own].estimate_share(hits[own]) for label, own in self.members.items()}
        gaps = hits - self._score(less, self.cases)[ACCURACY]
        return {label: sampling[own].estimate_mean(gaps[own]) for label, own in self.members.items()}

    @cached_property
    def answered(self) -> Bools:
        """Per case and request, whether it came back with a value."""
        present = self.model.market.per_item(~np.isnan(self.cases.rows), np.logical_or)
        requests = self.trace.requests
        answered: Bools = (requests != STOP) & np.take_along_axis(present, requests, axis=1)
        return answered

    @property
    def refused(self) -> Bools:
        return np.asarray((self.trace.requests != STOP) & ~self.answered)

    @cached_property
    def doubts(self) -> list[str]:
        """Why the estimates are doubtful, if they are."""
        model, market, lines = self.model, self.model.market, []
        if (share := self.metrics["unavailable_share"]) > DOUBTFUL_SHARE:
            evidence = Evidence.reveal(self.cases.rows, self.trace.asked)
            charged = self.cases.sampling.mean(replace(market, charge_unavailable=True).bill(evidence))
            in_full = f" Paying for every request would have cost {charged:,.2f} a case."
            lines.append(
                f"{share:.0%} of the requests came back unavailable, so these figures hold only where live "
                f"cases lack values as these rows do.{'' if market.charge_unavailable else in_full}"
            )
        spent = self.estimates[MEAN_COST]
        if model.mean_cost is not None and spent.low > OVERSPENDING * model.mean_cost:
            lines.append(
                f"These cases cost {spent.value:.3g} on average, though the model was set to a mean cost of "
                f"{model.mean_cost:.3g}. To meet that, calibrate it on rows like them."
            )
        return lines + model.task.doubts(self)

    def warn_if_doubtful(self) -> "Assessment":
        for line in self.doubts:
            warn(line)
        return self

    def _named(self, chosen: Bools) -> list[tuple[str, ...]]:
        names = self.model.market.names
        rows = np.where(chosen, self.trace.requests, STOP).tolist()
        return [tuple(names[item] for item in row if item != STOP) for row in rows]

    def _conformal_metrics(self) -> dict[str, Any]:
        form, conformal, cases = self.model.task.regions, self.model.conformal, self.cases
        if self.regions is None or form is None or conformal is None:
            return {}
        sizes = form.sizes(self.regions)
        size = float(cases.sampling.mean(sizes)) if np.isfinite(sizes).all() else None
        found = {"coverage_promised": conformal.coverage, form.size_key: size}
        if cases.truth is None:
            return found
        hits = np.where(cases.scored, form.hold(self.regions, cases.truth), np.nan)
        return found | metrics.COVERAGE.estimate(hits, cases.sampling).record(metrics.COVERAGE.key)

    def _gaps_in_the_data(self) -> dict[str, Any]:
        requests, refused = (self.trace.requests != STOP).sum(axis=1), self.refused.sum(axis=1)
        weights = self.cases.sampling.row_weights(len(self))
        strangers = {
            column.name: int((self.cases.rows[:, index] == len(column.levels)).sum())
            for index, column in enumerate(self.model.schema.columns)
            if column.levels is not None
        }
        return {
            "requests": int(requests.sum()),
            "unavailable_share": float(weights @ refused / (weights @ requests or 1)),
            "cases_with_unavailable": int(np.count_nonzero(refused)),
            "unseen_categories": {name: count for name, count in strangers.items() if count},
            "unseen_labels": self.cases.unseen,
            "respelled_labels": self.cases.respelled,
        }


@dataclass(frozen=True, eq=False, repr=False)
class Simulation:
    """What a model did with recorded rows when it had to buy each value, as it would live."""

    _assessment: Assessment

    def __len__(self) -> int:
        return len(self._assessment)

    def __repr__(self) -> str:
        estimates = self._assessment.estimates.items()
        shown = ", ".join(f"{metric.key}={found.value:.4g}" for metric, found in estimates)
        return f"Simulation(n={len(self)}, {shown})"

    @property
    def predictions(self) -> NDArray[Any]:
        """Each case's class, number or treatment."""
        return self._assessment.model.task.answers(self._assessment.beliefs)

    @property
    def probabilities(self) -> Floats | None:
        """For classification, of shape (cases, classes)."""
        return self._assessment.beliefs if self._assessment.model.task.has_classes else None

    @property
    def costs(self) -> Floats:
        """Each case's bill."""
        return self._assessment.trace.cost

    @property
    def acquired(self) -> list[tuple[str, ...]]:
        """What each case bought, in order. Given columns are left out."""
        return self._assessment.acquired

    @property
    def unavailable(self) -> list[tuple[str, ...]]:
        """What each case asked for that came back empty, in order."""
        return self._assessment.unavailable

    @property
    def prediction_sets(self) -> list[tuple[Any, ...]] | None:
        """For a classifier with a coverage, the classes that hold the truth that often."""
        task, regions = self._assessment.model.task, self._assessment.regions
        if regions is None or not isinstance(task.regions, Sets):
            return None
        return [task.regions.members(region, task.originals) for region in regions]

    @property
    def intervals(self) -> Floats | None:
        """For a regressor with a coverage, the range that holds the truth that often: (cases, 2)."""
        form = self._assessment.model.task.regions
        return self._assessment.regions if isinstance(form, Intervals) else None

    @property
    def metrics(self) -> dict[str, Any]:
        """What `askless evaluate --json` prints."""
        return self._assessment.metrics

    def compare(self) -> list[dict[str, Any]]:
        """Run the baselines: a fixed subset and random purchases at about the same cost, and all features.

        Returns
        -------
        list of dict
            Per `baseline`, its metrics, and for each metric this policy's paired `_gap`.
        """
        return self._assessment.compare()

    def by(self, column: Any) -> list[dict[str, Any]]:
        """Break the metrics down by a column.

        Parameters
        ----------
        column : array-like of shape (cases,)
            Categories, or numbers, which are cut into quartiles.

        Returns
        -------
        list of dict
            Per segment, its `value`, its `n` and its metrics.
        """
        cells = np.asarray(column, dtype=object if isinstance(column, list | tuple) else None)
        if cells.shape != (len(self),):
            raise AsklessError(
                f"The column has shape {cells.shape}; give one value for each of {len(self)} cases."
            )
        return self._assessment.breakdown(segments(as_table(cells[:, None], "The column"), "x0"))
