"""Estimate live performance from recorded rows in which some features were never asked for.

A live case could buy those features and would pay for them. So the empty cells are filled by multiple
imputation, the policy is tested on each completed table, and the results are pooled.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from askless.core import progress
from askless.core.arrays import Floats, Rows
from askless.core.errors import option
from askless.core.evidence import Evidence
from askless.core.sample import Sample
from askless.core.sampling import UPPER, Estimate, Sampling
from askless.core.schema import Price
from askless.evaluation.assessment import Alternative, Assessment
from askless.evaluation.current_practice import Today
from askless.evaluation.gaps import BlindSpot, Completer, blind_spot_texts, blind_spots
from askless.evaluation.unasked import (
    FEWEST_ROWS,
    MATTERING_SHARE,
    gaps_move_bill,
    unasked_cells,
    unasked_share_of_price,
    with_unavailable,
)
from askless.fitted.model import Model
from askless.tables.table import Table
from askless.tasks.metrics import MEAN_COST, Cases, Metric, Run, counted

DRAWS = 5
Estimates = dict[Metric, Estimate]


@dataclass(frozen=True, eq=False, repr=False)
class AsLive(Assessment):
    """An assessment whose estimates pool several imputations. Its `cases` are the first imputation.

    The estimates are corrected for the bias of imputing. To measure that bias, each completed table is taken
    as the truth, given the same kind of gaps, and completed again.
    """

    draws: tuple[Assessment, ...]
    """The test on each completed table."""
    redraws: tuple[Assessment, ...]
    """The test on each of those tables after it was given gaps and completed again."""
    recorded: Cases
    on_record: Assessment | None = None
    """The test on the rows as recorded. It is None if the user asked for imputation."""

    @classmethod
    def around(cls, model: Model, cases: Cases, test: Callable[[Cases], Assessment]) -> Assessment:
        """Complete the cases several times, and call `test` on each result. Without gaps, call it once."""
        gaps = unasked_cells(model.market, cases)
        rng = np.random.default_rng(model.history.seed)
        if not gaps.any():
            return test(cases)
        draws = []
        redraws = []
        with progress.task("Filling the gaps", DRAWS) as advance:
            for _ in range(DRAWS):
                draws.append(test(first := _completed(model, cases, cases.rows, rng)))
                hidden = np.where(gaps[rng.permutation(len(gaps))], np.nan, first.rows)
                redraws.append(test(_completed(model, cases, hidden, rng)))
                advance()
        first_draw = draws[0]
        parts = (
            first_draw.model,
            first_draw.cases,
            first_draw.trace,
            first_draw.beliefs,
            first_draw.regions,
            first_draw.seconds,
            first_draw.today,
        )
        return cls(*parts, tuple(draws), tuple(redraws), cases)

    @classmethod
    def where_needed(
        cls, model: Model, cases: Cases, test: Callable[[Cases], Assessment], as_live: bool
    ) -> Assessment:
        """Test as live if the user asks for it, or if the cells that were not asked change the bill."""
        if as_live:
            return cls.around(model, cases, test)
        on_record = test(cases)
        if not gaps_move_bill(model, cases, on_record.trace):
            return on_record
        live = cls.around(model, cases, test)
        assert isinstance(live, AsLive)
        return replace(live, on_record=on_record)

    @classmethod
    def or_as_recorded(cls, model: Model, cases: Cases, today: Today, as_live: bool) -> Assessment:
        return cls.where_needed(model, cases, partial(Assessment.of, model, today=today), as_live)

    @property
    def case_by_case(self) -> Assessment:
        return self if self.on_record is None else self.on_record

    @cached_property
    def run(self) -> Run:
        return self.draws[0].run

    @property
    def models(self) -> tuple[Model, ...]:
        return self.draws[0].models

    def baseline(self, name: str) -> Run:
        return self._runs.setdefault(name, self.draws[0].baseline(name))

    @cached_property
    def best_alternative(self) -> Alternative | None:
        return self.draws[0].best_alternative

    @property
    def fixed_features(self) -> list[str]:
        return self.draws[0].fixed_features

    @property
    def _practice(self) -> Evidence:
        """Unless a panel is named, what was ordered is what is on record."""
        is_named = self.today.panel is not None
        return super()._practice if is_named else super()._practice.only(~np.isnan(self.recorded.rows))

    def _twin(self, draw: Assessment, run: Run) -> Run:
        """The run of another imputation that corresponds to `run`: the same baseline, or the policy."""
        names = [name for name, own in self._runs.items() if own is run]
        return draw.baseline(names[0]) if names else draw.run

    def estimate(self, run: Run, rows: Rows = slice(None)) -> Estimates:
        pooled = self._pooled(lambda draw: draw.estimate(self._twin(draw, run), rows))
        return {
            metric: Estimate(*np.clip(found, *((0, 1) if metric.is_share else metric.bounds)).tolist())
            for metric, found in pooled.items()
        }

    def gaps(self, other: Run) -> Estimates:
        return self._pooled(lambda draw: draw.gaps(self._twin(draw, other)))

    def _pooled(self, measure: Callable[[Assessment], Mapping[Metric, Estimate]]) -> Estimates:
        """Rubin's rules, on estimates that are corrected by what a second completion changes."""
        from scipy.special import stdtrit

        once = list(map(measure, self.draws))
        twice = list(map(measure, self.redraws))
        pooled = {}
        for metric in once[0]:
            (values, lows, highs) = np.array([own[metric] for own in once]).T
            again = [own[metric].value for own in twice]
            bias = float(np.mean(again) - values.mean())
            noise = values.var(ddof=1) + (2 * values - again).var(ddof=1) / DRAWS
            margin = math.sqrt(
                np.mean((highs - lows) ** 2) / 4 + stdtrit(4 * DRAWS, UPPER) ** 2 * noise + bias**2
            )
            centre = float(values.mean()) - bias
            pooled[metric] = Estimate(centre, centre - margin, centre + margin)
        return pooled

    @cached_property
    def blind(self) -> dict[BlindSpot, int]:
        """The purchases that the rows say nothing about, each with the number of cases that make it."""
        found = {}
        unasked = unasked_cells(self.model.market, self.recorded)
        for spot in blind_spots(self.recorded.rows, self.model.schema, self.model.market):
            is_blind = unasked[:, spot.column] & (~spot.rule.holds(self.cases.rows) if spot.rule else True)
            found[spot] = int(np.count_nonzero(self.trace.asked[:, spot.column] & is_blind))
        return {spot: count for spot, count in found.items() if count}

    def _gaps_in_the_data(self) -> dict[str, Any]:
        schema = self.model.schema
        market = self.model.market
        bought = self.trace.asked & market.columns_of(market.for_sale)
        spots = [
            {
                "feature": schema.names[spot.column],
                "recorded_if": spot.condition(schema) or None,
                "cases": count,
            }
            for spot, count in self.blind.items()
        ]
        drawn = float(unasked_cells(market, self.recorded)[bought].mean()) if bought.any() else 0.0
        return super()._gaps_in_the_data() | {"imputed_share": drawn, "blind_spots": spots}

    @cached_property
    def caveats(self) -> list[str]:
        lines = []
        if self.on_record is not None:
            lines.append(
                "Empty cells count as not asked, and here they change the bill. So the figures are estimates "
                "for live use, where those cells are bought and billed. As recorded, a case costs "
                f"{MEAN_COST.show(self.on_record.estimates[MEAN_COST].value)}. If the empty cells cannot be "
                f"had live either, use {option('as_recorded')}."
            )
        lines += self.draws[0].caveats
        return lines + [
            f"{blind_spot_texts([spot], self.model.schema)[0]}, "
            f"yet the policy buys it for {counted(count, 'other case')}. "
            "The data cannot tell how those would go, and the intervals do not allow for that."
            for spot, count in self.blind.items()
        ]


def for_calibration(
    model: Model, cases: Cases, table: Table, prices: tuple[Price, ...] | None, given: tuple[str, ...] | None
) -> Cases:
    """Rows on which to meet a mean cost under these prices and given columns, as they would be live."""
    cases = with_unavailable(cases, table, model)
    terms = replace(model.terms, prices=prices or model.terms.prices, max_cost=math.inf)
    model = replace(model, terms=terms if given is None else replace(terms, given=given))
    is_dear = unasked_share_of_price(model.market, cases) > MATTERING_SHARE
    if len(cases) < FEWEST_ROWS or not (is_dear or gaps_move_bill(model, cases)):
        return cases
    return _completed(model, cases, cases.rows, np.random.default_rng(model.history.seed))


def _completed(model: Model, cases: Cases, rows: Floats, rng: np.random.Generator) -> Cases:
    """Draw values for the empty cells of `rows`.

    The imputation model is fitted with random row weights (a Bayesian bootstrap), so that the draws reflect
    its own uncertainty.
    """
    units = cases.sampling.units(len(cases))
    has_truth = cases.truth is not None
    weights = (rng.exponential(size=units.max() + 1)[units] + 1e-3) * (
        cases.sampling.row_weights(len(cases)) + 1e-9
    )
    truth = np.zeros((len(cases), 1)) if cases.truth is None else cases.truth
    sampling = Sampling(weights / weights.mean(), cases.sampling.groups)
    sample = Sample(rows, truth, model.schema.n_codes, model.task.has_classes and has_truth, sampling)
    completer = Completer.of(sample, model.market, int(rng.integers(2**31)))
    # The model of whole rows picks among several draws. An imported model would be too slow for that.
    judge = model.complete if has_truth and not model.history.imported_trees else None
    return replace(cases, rows=completer.complete(rows, truth, judge, cases.unavailable))
