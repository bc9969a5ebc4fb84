"""Learn which repeated tests can be skipped.

In place of a skipped result, the model reports ("tells") its likeliest level: low, normal or high. The fit
promises that at least a given share of those levels is right.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from askless.calibration.bounds import Margin
from askless.core import history, progress
from askless.core.anonymity import pooled
from askless.core.arrays import Bools, Floats, Ints
from askless.core.errors import option, warn
from askless.core.evidence import Evidence
from askless.core.history import FACTS, Visits, fact_columns, facts_of
from askless.core.interfaces import Predictor
from askless.core.parallel import thread_map
from askless.core.sampling import Sampling
from askless.fitted.spending import NEVER
from askless.fitted.visit_model import Repeats, VisitModel
from askless.models.forecast import LEAST_SPREAD, Forecast, normal_scores
from askless.tables.ranges import Range
from askless.visits.learning import MOST_VISITS, held_out_patients, learn, some_patients, thinned

CONFIDENCE = 0.95
FEWEST_REPEATS = 50
COMPANIONS = 12
"""A test's model also reads the last results of this many of the commonest tests."""
RISK_FACTOR = 5
"""One skip may be this many times as likely to be wrong as the promise allows on average."""
KEPT_SHARES = (0.3, 1)
"""In a thinned history, each patient keeps a share of the results between these two."""
HALVINGS = 9
QUANTILES = (np.arange(1000) + 0.5) / 1000


class Skips(NamedTuple):
    """What a model skips in a closed loop, where skipped results stay hidden. Arrays are (visits, tests)."""

    is_skipped: Bools
    levels: Ints
    """The level that is told for each skipped result."""
    chances: Floats
    """The probability that the reported level is right."""
    last: Floats
    """The last result that was known."""
    ages: Floats
    """The time since that last result."""

    @classmethod
    def of(cls, model: VisitModel, visits: Visits, done: Bools | None = None) -> "Skips":
        assert isinstance(model.aim, Repeats)
        rows, orders = model.run(visits, done)
        is_skipped = visits.ordered & ~orders & np.isnan(rows[:, : model.width])
        chances = model.aim.chances(rows, is_skipped)
        facts = facts_of(rows, model.width)
        levels = chances.argmax(axis=2)
        return cls(is_skipped, levels, chances.max(axis=2), facts[:, history.LAST], facts[:, history.AGE])


class _Lessons(NamedTuple):
    """What the forecasts learn from: histories, with the true results and the patient of each row."""

    rows: Floats
    results: Floats
    patients: Ints

    @classmethod
    def of(cls, visits: Visits, rows: Floats) -> "_Lessons":
        return cls(rows, visits.results, visits.patient)

    @classmethod
    def join(cls, parts: list["_Lessons"]) -> "_Lessons":
        return cls(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))


def fit_repeats(
    model: VisitModel,
    visits: Visits,
    ranges: tuple[Range | None, ...],
    accuracy: float,
    effort: float,
    seed: int,
) -> VisitModel:
    """Each half of the patients tests a model that learned from the other half. The final model has both.

    Mistakes are rare, so the promise needs every patient that there is, and so do the forecasts.
    """
    rng = np.random.default_rng(seed)
    visits = visits[some_patients(visits, MOST_VISITS, rng)]
    is_later = held_out_patients(visits, 0.5, rng)
    halves = [visits[~is_later], visits[is_later]]
    most_risk = min(RISK_FACTOR * (1 - accuracy), 0.5)

    def learned(lessons: _Lessons, most_risk: float = most_risk) -> VisitModel:
        def forecast(test: int) -> Forecast | None:
            if ranges[test] is None:
                return None
            values = lessons.results[:, test]
            return _forecast(model, lessons.rows, values, lessons.patients, test, effort, seed)

        forecasts = tuple(thread_map(forecast, range(model.width)))
        return replace(model, aim=Repeats(ranges, forecasts, accuracy, most_risk))

    def lessons_from(half: Visits) -> _Lessons:
        # A test that is skipped tends to be skipped again, so its last result grows far older than any on
        # record. A first policy, which learns from randomly thinned histories, shows such histories.
        first = learned(_Lessons.of(half, thinned(half, KEPT_SHARES, rng)), most_risk / 2)
        histories = replace(first, cost_weight=NEVER).run(half)[0], thinned(half, KEPT_SHARES, rng)
        return _Lessons.join([_Lessons.of(half, rows) for rows in histories])

    with progress.stages() as begin:
        begin("Simulating the histories that skipping leaves", 0.2)
        lessons = [lessons_from(half) for half in halves]
        begin("Learning from each half of the patients", 0.3)
        trials = [(learned(lessons[0]), halves[1]), (learned(lessons[1]), halves[0])]
        begin("Learning from all patients", 0.3)
        final = learned(_Lessons.join(lessons))
        begin("Calibrating the promise", 0.2)
        return _calibrated(final, trials)


def _forecast(
    model: VisitModel, rows: Floats, values: Floats, patients: Ints, test: int, effort: float, seed: int
) -> Forecast | None:
    """Fit the distribution of a test's next result, or return None if it has too few repeats.

    Results are mapped to normal scores. One regression predicts the change from the last result and another
    the size of its error. The quantiles of the scaled residuals give the shape.
    """
    tests = model.width
    last = rows[:, fact_columns(test, tests)[history.LAST]]
    is_repeat = ~np.isnan(values) & ~np.isnan(last)
    rows, values, last = (array[is_repeat] for array in (rows, values, last))
    patients = patients[is_repeat]
    if len(rows) < FEWEST_REPEATS or len(np.unique(patients)) < FEWEST_REPEATS / 5:
        return None
    companions = [fact_columns(other, tests)[history.LAST] for other in range(min(tests, COMPANIONS))]
    rest = np.arange(tests * (1 + len(FACTS)), rows.shape[1])
    columns = np.array(list(dict.fromkeys([*fact_columns(test, tests), *companions, *rest])))

    def regress(targets: Floats) -> tuple[Predictor, Floats]:
        predictor = learn(model, rows, targets[:, None], patients, columns, False, effort / 2, seed)
        return predictor, predictor.predict(Evidence.reveal(rows))[:, 0]

    # The knots go into the model file, so a value that only one patient has is replaced by a pooled one.
    # For that, a value that occurs in several rows of one patient must count once.
    own_values = np.unique(np.column_stack([patients, values]), axis=0)[:, 1]
    public = dict(zip(own_values.tolist(), pooled(own_values).tolist(), strict=True))
    knots = np.array(
        [public[knot] for knot in np.quantile(values, QUANTILES, method="inverted_cdf").tolist()]
    )
    moves = normal_scores(knots, values) - normal_scores(knots, last)
    shift, shifts = regress(moves)
    spread, spreads = regress(np.abs(moves - shifts))
    residuals = np.quantile((moves - shifts) / spreads.clip(LEAST_SPREAD), QUANTILES)
    return Forecast(knots, shift, spread, residuals)


def _calibrated(model: VisitModel, trials: list[tuple[VisitModel, Visits]]) -> VisitModel:
    """Find the heaviest cost weight at which the held-out patients still bear out the promise.

    Each trial is a model and patients whom it has not seen. The first has the later patients, among whom the
    promised share must be met by itself, in case the patients change over time.
    """
    aim = model.aim
    assert isinstance(aim, Repeats)
    prices = model.market.prices_alone[model.market.for_sale]
    prices = prices[prices > 0] if prices.any() else np.ones(1)
    # At the light end even the dearest test is run for a slight risk. At the heavy end only `most_risk`
    # binds.
    light = (1 - aim.accuracy) / 4 / prices.max()
    heavy = 2 * aim.most_risk * len(prices) / prices.min()
    best = None
    for _ in range(HALVINGS):
        weight = float(np.sqrt(light * heavy))
        tallies = [_tally(replace(tried, cost_weight=weight), held) for tried, held in trials]
        found = _Tally(*(np.concatenate(counts) for counts in zip(*tallies, strict=True)))
        is_kept = found.keeps(aim.accuracy) and tallies[0].wrong_share <= 1 - aim.accuracy
        if is_kept:
            best = weight, found
        # With few skips the margin is wide, so a failure may call for more of them as well as for fewer.
        if is_kept or (best is None and found.wrong_share <= (1 - aim.accuracy) / 2):
            light = weight
        else:
            heavy = weight
    if best is None:
        warn(
            f"The {len(found.repeats):,} patients do not show that any skipping is "
            f"{aim.accuracy:.1%} right, so nothing is skipped. Add patients, "
            f"or lower {option('skip_accuracy')}."
        )
        return replace(model, aim=replace(aim, most_risk=-1.0), notes=("Nothing is skipped.",))
    weight, found = best
    return replace(model, cost_weight=weight, notes=found.notes(aim.accuracy))


class _Tally(NamedTuple):
    """Counts for each held-out patient."""

    repeats: Floats
    skipped: Floats
    wrong: Floats

    @property
    def wrong_share(self) -> float:
        return float(self.wrong.sum() / max(self.skipped.sum(), 1))

    def keeps(self, accuracy: float) -> bool:
        """Whether the upper confidence bound on the share of wrong skips is within the promise.

        Each patient counts as one draw, since a patient's results tend to go wrong together.
        """
        some = self.skipped > 0
        if some.sum() < 2:
            return False
        patients = np.repeat(np.arange(len(self.skipped)), self.skipped.astype(int))
        margin = Margin.for_like_draws(CONFIDENCE, Sampling(groups=patients), len(patients))
        return margin.bound(self.wrong[some], self.skipped[some]) <= 1 - accuracy

    def notes(self, accuracy: float) -> tuple[str, ...]:
        return (
            f"Of the {self.repeats.sum():,.0f} repeats of {len(self.repeats):,} held-out patients, it skips "
            f"{self.skipped.sum() / self.repeats.sum():.1%}, "
            f"and tells {1 - self.wrong_share:.1%} of those right.",
            f"At least {100 * accuracy:g}% are told right, with {CONFIDENCE:.0%} confidence, "
            "for patients like them.",
        )


def _tally(model: VisitModel, visits: Visits) -> _Tally:
    assert isinstance(model.aim, Repeats)
    skips = Skips.of(model, visits)
    is_wrong = np.zeros_like(skips.is_skipped)
    for test, own in enumerate(model.aim.ranges):
        if own is not None:
            values = visits.results[:, test]
            has_changed = own.has_changed(values, skips.last[:, test])
            is_wrong[:, test] = (own.levels(values) != skips.levels[:, test]) | has_changed
    patient = np.unique(visits.patient, return_inverse=True)[1]
    counted = visits.ordered & ~np.isnan(skips.last), skips.is_skipped, skips.is_skipped & is_wrong
    return _Tally(*(np.bincount(patient, marks.sum(axis=1)).astype(float) for marks in counted))
