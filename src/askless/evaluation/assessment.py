"""A policy's run over recorded cases, and everything that is measured on it."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from askless.core.arrays import Bools, Floats
from askless.core.errors import AsklessError, warn
from askless.core.loop import STOP, Trace
from askless.core.sampling import effective_size
from askless.evaluation import value
from askless.evaluation.baselines import EVERYTHING, SINGLE, Baselines, count_bought
from askless.evaluation.cases import Cases
from askless.evaluation.curves import Curves, trace_curves
from askless.evaluation.intervals import Estimate, mean_of
from askless.evaluation.metrics import (
    AGREEMENT,
    COVERAGE,
    RECALL,
    VALUE,
    Metric,
    Run,
    estimates,
    hits_by_class,
    record,
    score,
)
from askless.fitted.model import Model

QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
DOUBTFUL_SHARE = 0.1
"""When more requests than this come back unavailable, the estimate says little about complete cases."""


@dataclass(frozen=True, eq=False, repr=False)
class Assessment:
    model: Model
    cases: Cases
    trace: Trace
    beliefs: Floats
    conformal: NDArray[Any] | None
    """Per case, a mask over the classes or the two ends of an interval."""
    seconds: float

    @classmethod
    def of(cls, model: Model, cases: Cases) -> "Assessment":
        if not len(cases):
            raise AsklessError("There are no rows to simulate. Give at least one.")
        start = time.perf_counter()
        trace, beliefs = model.replay(cases.rows)
        seconds, conformal = time.perf_counter() - start, None
        if rule := model.conformal:
            conformal = rule.sets(beliefs) if model.task.kind == "classify" else rule.intervals(beliefs)
        return cls(model, cases, trace, beliefs, conformal, seconds)

    def __len__(self) -> int:
        return len(self.cases)

    @cached_property
    def predictions(self) -> NDArray[Any]:
        return self.model.task.answers(self.beliefs)

    @property
    def probabilities(self) -> Floats | None:
        return self.beliefs if self.model.task.kind == "classify" else None

    @property
    def costs(self) -> Floats:
        return self.trace.cost

    @cached_property
    def acquired(self) -> list[tuple[str, ...]]:
        return self._named(self.answered)

    @cached_property
    def unavailable(self) -> list[tuple[str, ...]]:
        return self._named(self.refused)

    @cached_property
    def prediction_sets(self) -> list[tuple[Any, ...]] | None:
        if self.conformal is None or self.probabilities is None:
            return None
        return [tuple(compress(self.model.task.originals, members)) for members in self.conformal]

    @property
    def intervals(self) -> Floats | None:
        return self.conformal if self.probabilities is None else None

    @cached_property
    def metrics(self) -> dict[str, Any]:
        task, cases = self.model.task, self.cases
        found: dict[str, Any] = {"n": len(self), "n_scored": int(cases.scored.sum()), "seconds": self.seconds}
        found |= record(self.estimates) | {"max_cost": float(self.costs.max())}
        quantiles = np.quantile(self.costs, QUANTILES, method="inverted_cdf").tolist()
        found["cost_quantiles"] = dict(zip(map(str, QUANTILES), quantiles, strict=True))
        if by_class := hits_by_class(task, self.run, cases):
            found["classes"] = {
                label: {"n": len(hits)} | RECALL.estimate(hits, groups).record(RECALL.key)
                for label, (hits, groups) in by_class.items()
            }
        return found | self._conformal_metrics() | self._decision_metrics() | self._gaps_in_the_data()

    def compare(self) -> list[dict[str, Any]]:
        task, records = self.model.task, []
        for name, run in self.baselines.items():
            own = record(estimates(task, run, self.cases))
            records.append({"baseline": name, **own, **record(self.gaps(run), "_gap")})
        return records

    def breakdown(self, parts: Mapping[str, Bools]) -> list[dict[str, Any]]:
        return [
            {"value": label, "n": int(rows.sum())}
            | record(estimates(self.model.task, self.run[rows], self.cases[rows]))
            for label, rows in parts.items()
        ]

    @cached_property
    def run(self) -> Run:
        return Run(
            self.costs, count_bought(self.model.market, self.cases.rows, self.trace.asked), self.beliefs
        )

    @cached_property
    def estimates(self) -> dict[Metric, Estimate]:
        return estimates(self.model.task, self.run, self.cases)

    @cached_property
    def baselines(self) -> dict[str, Run]:
        return Baselines(self.model, self.cases.rows).at(float(self.costs.mean()))

    def baseline(self, name: str) -> Run:
        """All features, or the single treatment, without the work of the other baselines."""
        others = Baselines(self.model, self.cases.rows)
        return {EVERYTHING: others.everything, SINGLE: others.single}[name]()

    @cached_property
    def personalising(self) -> tuple[Metric, Estimate] | None:
        """The value less that of the best single treatment; None unless logged treatments were scored."""
        if self.cases.counterfactuals is None:
            return None
        return next(pair for pair in self.gaps(self.baseline(SINGLE)).items() if pair[0].key == VALUE.key)

    @cached_property
    def curves(self) -> Curves:
        if self.cases.truth is None:
            raise AsklessError("A curve of quality against cost needs targets. Simulate with y.")
        return trace_curves(self.model, self.cases, self.run)

    def gaps(self, other: Run) -> dict[Metric, Estimate]:
        """Each metric of this policy less that of another run, paired case by case."""
        ours, theirs = (score(self.model.task, run, self.cases) for run in (self.run, other))
        return {metric: mean_of(ours[metric] - theirs[metric], self.cases.groups) for metric in ours}

    @cached_property
    def answered(self) -> Bools:
        """Per case and request, whether it came back with a value."""
        present = self.model.market.per_item(~np.isnan(self.cases.rows), np.logical_or)
        requests = self.trace.requests
        answered: Bools = (requests != STOP) & np.take_along_axis(present, requests, axis=1)
        return answered

    @property
    def refused(self) -> Bools:
        refused: Bools = (self.trace.requests != STOP) & ~self.answered
        return refused

    @cached_property
    def doubts(self) -> list[str]:
        """Why the estimates are doubtful, if they are."""
        task = self.model.task
        return self._doubt_of_gaps() + value.doubts(
            self.cases, task.objective.answer(self.beliefs), task.labels
        )

    def _doubt_of_gaps(self) -> list[str]:
        share, market = self.metrics["unavailable_share"], self.model.market
        if share <= DOUBTFUL_SHARE:
            return []
        in_full = market.subset_prices(market.per_item(self.trace.asked, np.logical_or)).mean()
        bill = f" Paying for every request would have cost {in_full:,.2f} a case." * (
            not market.charge_unavailable
        )
        return [
            f"{share:.0%} of the requests came back unavailable, so these figures hold only where live cases "
            f"lack values as these rows do.{bill}"
        ]

    def warn_if_doubtful(self) -> "Assessment":
        for line in self.doubts:
            warn(line)
        return self

    def _named(self, chosen: Bools) -> list[tuple[str, ...]]:
        names = self.model.market.names
        rows = np.where(chosen, self.trace.requests, STOP).tolist()
        return [tuple(names[item] for item in row if item != STOP) for row in rows]

    def _conformal_metrics(self) -> dict[str, Any]:
        if self.conformal is None or self.model.conformal is None:
            return {}
        held, truth, classify = self.conformal, self.cases.truth, self.probabilities is not None
        size = float(held.sum(axis=1).mean() if classify else np.diff(held).mean())
        found: dict[str, Any] = {"coverage_promised": self.model.conformal.coverage}
        found["mean_set_size" if classify else "mean_interval_width"] = size if np.isfinite(size) else None
        if truth is None:
            return found
        covered = (
            (held * truth).sum(axis=1)
            if classify
            else (held[:, 0] <= truth[:, 0]) & (truth[:, 0] <= held[:, 1])
        )
        hits = np.where(self.cases.scored, covered, np.nan)
        return found | COVERAGE.estimate(hits, self.cases.groups).record(COVERAGE.key)

    def _decision_metrics(self) -> dict[str, Any]:
        task, cases = self.model.task, self.cases
        if task.kind != "decide":
            return {}
        choices, in_full = map(task.objective.answer, (self.beliefs, self.baseline(EVERYTHING).beliefs))
        shares = np.bincount(choices, minlength=len(task.labels)) / len(self)
        found: dict[str, Any] = {"treatment_shares": dict(zip(task.labels, shares.tolist(), strict=True))}
        found |= AGREEMENT.estimate((choices == in_full) * 1.0, cases.groups).record(AGREEMENT.key)
        if self.personalising is None or cases.counterfactuals is None:
            return found
        metric, gap = self.personalising
        return found | {
            "personalising_helps": gap.sign == (1 if metric.higher_is_better else -1),
            "effective_n": effective_size(value.weights_followed(cases, choices)),
            "clipped_propensities": int(cases.counterfactuals.clipped.sum()),
            "poor_overlap_share": float(cases.counterfactuals.lopsided[cases.scored].mean()),
        }

    def _gaps_in_the_data(self) -> dict[str, Any]:
        requests, refused = int((self.trace.requests != STOP).sum()), self.refused
        strangers = {
            column.name: int((self.cases.rows[:, index] == len(column.levels)).sum())
            for index, column in enumerate(self.model.schema.columns)
            if column.levels is not None
        }
        return {
            "requests": requests,
            "unavailable_share": int(refused.sum()) / max(1, requests),
            "cases_with_unavailable": int(refused.any(axis=1).sum()),
            "unseen_categories": {name: count for name, count in strangers.items() if count},
            "unseen_labels": self.cases.unseen,
            "respelled_labels": self.cases.respelled,
        }
