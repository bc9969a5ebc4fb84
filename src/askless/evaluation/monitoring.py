"""Compare a model's live cases with what it expected of them, and name what has moved.

A series is one value per case, such as the bill or a feature. The fit recorded the share of held-out cases at
some cut points of each series. Those shares are compared with the log's, in the whole log and in ever shorter
recent windows. Each comparison is Fisher's exact test, with a Bonferroni correction over all.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, xlogy
from scipy.stats import hypergeom

from askless.core.arrays import Floats, Ints
from askless.core.errors import warn
from askless.evaluation.assessment import Assessment
from askless.fitted.expectation import OPENING, Expectation, Series, Tally, hits, observe

FALSE_ALARMS = 0.02
"""The most that the chance of any alarm may be, on a log of cases like the held-out ones."""
SMALLEST_SHIFT = 0.15
"""The least shift that can raise an alarm, in Cohen's h: 50% against 57%, or 2% against 5%.

Without such a floor, a long log would raise alarms for trifles.
"""
WORSE = 1.1
"""A loss is no alarm until it is this many times the expected one."""
SHORTEST_WINDOW = 30
SLIGHT_RESCALING = 1.5
"""A feature's values may be this many times the usual ones merely because other cases now get the test."""
CLEAR_RESCALING = 4
"""From this factor on, the values themselves must have changed, as with a new unit."""
KINDS = ("answers", "unavailable", "quality", "coverage", "bill", "prediction", "path", "asked")
"""The kinds of alarm, causes before their effects. "answers" means the values of a feature."""
VERBS = {"asked": "is asked for", "unavailable": "comes back unavailable"}


@dataclass(frozen=True, eq=False)
class Alarm:
    """The result of one check. `Watch` reports only those that are significant."""

    kind: str
    feature: str
    chance: float
    """The p-value, corrected for the cuts and windows of this check, but not for the other checks."""
    since: int
    """The index of the case from which the change shows most clearly."""
    text: str
    marks: Floats
    """For each case, what was counted; NaN where it does not apply."""
    expected: float
    rescaling: float = 1.0
    """How many times the usual ones a feature's values have become, if they seem to have been multiplied."""


@dataclass(frozen=True, eq=False)
class Watch:
    """The checks of one log. `tested` is the policy's run over the log's cases, in their order."""

    tested: Assessment
    expectation: Expectation
    open_places: tuple[int, ...] = ()
    """For each case that is still open, the number of finished ones before it."""

    @property
    def expected_cost(self) -> float:
        return self.expectation.tallies["bill "].mean

    @cached_property
    def causes(self) -> list[Alarm]:
        """The likeliest cause, and any other change in the data that the policy's own choices cannot explain.

        When one feature changes, other cases get the later ones, and the bill and the answers move too.
        """
        of_data = [alarm for alarm in self._raised if alarm.kind in ("answers", "unavailable")]
        of_data.sort(key=lambda alarm: (not _is_rescaled(alarm), -self._share_asking(alarm), alarm.chance))
        first = (of_data or self._raised)[:1]
        others = (alarm for alarm in of_data[1:] if alarm.feature != first[0].feature)
        return first + [alarm for alarm in others if _is_rescaled(alarm) or self._is_asked_of_all(alarm)]

    @property
    def consequences(self) -> list[Alarm]:
        return [alarm for alarm in self._raised if alarm not in self.causes]

    @property
    def alarms(self) -> list[Alarm]:
        return self.causes + self.consequences

    def _share_asking(self, alarm: Alarm) -> float:
        return round(self.expectation.tallies[f"asked {alarm.feature}"].mean, 2)

    def _is_asked_of_all(self, alarm: Alarm) -> bool:
        column = self.tested.model.schema.names.index(alarm.feature)
        return self._share_asking(alarm) == 1 and bool(self.tested.trace.asked[:, column].all())

    @cached_property
    def _raised(self) -> list[Alarm]:
        """The checks that stay significant after the Bonferroni correction, in the order of `KINDS`."""
        tested = self.tested
        model = self.tested.model
        seen = observe(
            model.schema, model.market, model.task, tested.cases.rows, tested.trace, tested.beliefs
        )
        pairs = ((series, self.expectation.tallies.get(f"{series.kind} {series.feature}")) for series in seen)
        checks = [self._shift(series, tally) for series, tally in pairs if tally and _varies(series, tally)]
        checks += self._outcome_checks
        alarms = [alarm for alarm in checks if alarm.chance * len(checks) < FALSE_ALARMS]
        return sorted(alarms, key=lambda alarm: (KINDS.index(alarm.kind), alarm.chance))

    @cached_property
    def _outcome_checks(self) -> list[Alarm]:
        return list(self._outcomes())

    @property
    def checks_quality(self) -> bool:
        return bool(self._outcome_checks)

    def _shift(self, series: Series, tally: Tally) -> Alarm:
        """Test one series against its expected shares, and describe the cut at which they differ most."""
        cases = np.flatnonzero(~np.isnan(series.values))
        counted = hits(series.values[cases], np.array(tally.cuts), series.is_ordered)
        shares = np.array(tally.shares)
        open_from = len(self.open_places) - np.searchsorted(self.open_places, np.append(0, cases[:-1] + 1))
        chances = _chances(counted, shares, tally.cases, open_from)
        cut = int(chances.argmin())
        marks = np.full(len(series.values), np.nan)
        marks[cases] = counted[:, cut]
        share = shares[cut]
        since = int(cases[_change_point(counted[:, cut], share)])
        ratio = (
            _rescaling(series.values[since:], tally)
            if series.kind == "answers" and series.is_ordered
            else 1.0
        )
        if verb := VERBS.get(series.kind):
            marks = series.values
            share = tally.mean
            text = f"{series.feature!r} {verb} {_against(marks[since:], share)}"
        else:
            if has_risen := bool(series.is_ordered and np.nanmean(marks[since:]) < share):
                marks = 1 - marks
                share = 1 - share
            finding = f"{self._describe(series, tally, cut, has_risen)} {_against(marks[since:], share)}"
            text = _text(series, finding, ratio)
        return Alarm(
            series.kind, series.feature, chances[cut] * len(chances), since, text, marks, share, ratio
        )

    def _outcomes(self) -> Iterator[Alarm]:
        """Quality against the held-out figures of the fit, and coverage against the promise."""
        tested = self.tested
        model = self.tested.model
        truth = self.tested.cases.truth
        if truth is None or not tested.cases.scored.any():
            return
        task = model.task
        scored = tested.cases.scored
        history = model.history
        watched = [miss for miss in task.misses(tested) if not np.isnan(miss[1]).all()]
        yield from (_excess("quality", *miss, history.held_out_rows) for miss in watched)
        if truth.shape != tested.beliefs.shape:
            return
        if tested.regions is not None and task.regions and model.conformal:
            misses = np.where(scored, ~task.regions.hold(tested.regions, truth), np.nan)
            expected = 1 - model.conformal.coverage
            yield _excess(
                "coverage",
                f"The share of {task.regions.noun} that miss",
                misses,
                expected,
                model.conformal.rows,
            )
        if watched:
            return
        if model.expectation is None or task.targets_are_estimates:
            warn("The model does not record what quality to expect here, so that can raise no alarm.")
            return
        right = task.hits(tested.beliefs, truth)
        fitted = history.scores[0]
        if right is not None and fitted.accuracy is not None:
            what = "The share of wrong answers"
            losses = 1 - right
            expected = 1 - fitted.accuracy
        else:
            what = "The mean loss" if task.labels else "The mean squared error"
            losses = task.objective.loss(tested.beliefs, truth)
            expected = fitted.loss
        yield _excess("quality", what, np.where(scored, losses, np.nan), expected, history.held_out_rows)

    def _describe(self, series: Series, tally: Tally, cut: int, has_risen: bool) -> str:
        """What the cases that are counted have in common."""
        model = self.tested.model
        value = tally.cuts[cut] if cut < len(tally.cuts) else None
        if series.is_ordered:
            return f"{'over' if has_risen else 'at most'} {_figure(value or 0.0, 4)}"
        if value is None:
            return "something new"
        if series.kind == "path":
            base = len(model.market) + 1
            items = (int(value) // base**place % base for place in range(OPENING))
            names = [model.market.names[item - 1] for item in items if item]
            if len(names) == OPENING:
                return f"{', '.join(names)}, in that order, to start with,"
            return f"{' and then '.join(names)}, and nothing else," if names else "nothing"
        if series.kind == "prediction":
            task = model.task.parts(self.tested.beliefs[:1]).get(series.feature, (model.task,))[0]
            return repr(task.answer_labels[int(value)])
        return repr(model.schema.columns[model.schema.names.index(series.feature)].show(value))


def _text(series: Series, finding: str, ratio: float) -> str:
    name = repr(series.feature)
    predicted = f"The predicted {name} is" if series.feature else "The prediction is"
    subjects = {"bill": "The bill is", "path": "The policy asks for", "prediction": predicted}
    text = f"{subjects.get(series.kind, f'{name} is')} {finding}"
    if ratio == 1:
        return text
    size = (
        f"{_figure(ratio, 2)} times the usual ones"
        if ratio > 1
        else f"the usual ones divided by {_figure(1 / ratio, 2)}"
    )
    return f"{text} Its values are about {size}: has the unit or the assay changed?"


def _figure(value: float, digits: int) -> str:
    return f"{float(f'{value:.{digits}g}'):,.12f}".rstrip("0").rstrip(".")


def _is_rescaled(alarm: Alarm) -> bool:
    return not 1 / CLEAR_RESCALING < alarm.rescaling < CLEAR_RESCALING


def _against(marks: Floats, share: float) -> str:
    among = " that ask for it" if np.isnan(marks).any() else ""
    return f"in {np.nanmean(marks):.0%} of the cases{among}; {share:.0%} was expected."


def _varies(series: Series, tally: Tally) -> bool:
    known = series.values[~np.isnan(series.values)]
    return bool(len(known)) and not (tally.shares[0] == 1 and (known == tally.cuts[0]).all())


def _windows(count: int) -> list[int]:
    """The sizes of the windows to test: all cases, the latest half, the latest quarter, and so on."""
    return [
        count >> halved
        for halved in range(count.bit_length())
        if not halved or count >> halved >= SHORTEST_WINDOW
    ]


def _chances(counted: Floats, shares: Floats, cases: int, open_from: Ints) -> Floats:
    """Per cut, the least two-sided p-value over the windows, times the number of windows.

    Cheap cases finish first, so the finished ones are a biased sample. The cases that are still open in a
    window are therefore counted in whichever way brings it nearest to the expected share.
    """
    finished = np.array(_windows(len(counted)))
    live_counts = counted[::-1].cumsum(axis=0)[finished - 1]
    held_out_counts = (shares * cases).round()
    sizes = (finished + open_from[-finished])[:, None]
    live_counts = np.clip((shares * sizes).round(), live_counts, live_counts + open_from[-finished, None])
    is_large = (
        2 * np.abs(np.arcsin(np.sqrt(live_counts / sizes)) - np.arcsin(np.sqrt(shares.clip(0, 1))))
        >= SMALLEST_SHIFT
    )
    null_distribution = hypergeom(cases + sizes, live_counts + held_out_counts, sizes)
    tails = 2 * np.minimum(null_distribution.cdf(live_counts), null_distribution.sf(live_counts - 1))
    return np.asarray(np.where(is_large, tails, 1).min(axis=0) * len(sizes))


def _change_point(marks: Floats, share: float) -> int:
    """The index from which the marks differ most from the expected share, by the likelihood ratio."""
    sizes = np.arange(len(marks), 0, -1)
    counts = marks[::-1].cumsum()[::-1]
    share = min(max(share, 1e-4), 1 - 1e-4)
    ratios = xlogy(counts, counts / sizes / share) + xlogy(sizes - counts, (1 - counts / sizes) / (1 - share))
    return int(ratios.argmax())


def _excess(kind: str, what: str, losses: Floats, expected: float, cases: int) -> Alarm:
    """A one-sided test of whether recent losses exceed `expected`, which was measured on `cases` rows.

    Losses of 0 and 1 get Fisher's exact test, and others a normal approximation.
    """
    known = np.flatnonzero(~np.isnan(losses))
    found = []
    for size in (sizes := _windows(len(known))):
        recent = losses[known[-size:]]
        is_share = np.isin(recent, (0, 1)).all()
        if is_share:
            chance = hypergeom.sf(
                recent.sum() - 1, cases + size, recent.sum() + round(expected * cases), size
            )
        else:
            error = max(recent.std(), expected) * math.sqrt(1 / size + 1 / cases)
            chance = ndtr((expected - recent.mean()) / (error or 1))
        shown = (f"{share:.1%}" if is_share else _figure(share, 4) for share in (recent.mean(), expected))
        text = "{} is {}; {} was expected.".format(what, *shown)
        found.append(
            (chance * len(sizes) if recent.mean() > WORSE * expected else 1, int(known[-size]), text)
        )
    return Alarm(kind, "", *min(found), losses, expected)


def _rescaling(values: Floats, tally: Tally) -> float:
    """The upper quartile over the usual one, or 1 if the two are near or cannot be compared."""
    usual = tally.cuts[int(np.searchsorted(tally.shares, 0.75).clip(max=len(tally.cuts) - 1))]
    ratio = float(np.nanquantile(values, 0.75)) / usual if usual > 0 else 1.0
    return ratio if ratio > 0 and not 1 / SLIGHT_RESCALING < ratio < SLIGHT_RESCALING else 1.0
