"""Estimate from logged rows the outcome that each treatment would have had.

Q(x, a) is the expected outcome of treatment a for a case with all the features x. A propensity is the
probability with which a case got its treatment. Both are estimated from complete rows, with cross-fitting.

A predictor that later learns benefits from masked rows averages Q(x, a) over what it cannot see. Regressing
the logged outcome on partial evidence instead would bring the confounding back.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace

import numpy as np

from askless.core.arrays import Bools, Floats, Ints, Rows
from askless.core.parallel import chunks, thread_map
from askless.core.sample import Sample
from askless.core.sampling import Sampling, effective_size
from askless.models.blend import Blend, fit_blend
from askless.models.trees.training import MOST_CELLS, fit_forest

OUTCOME, GIVEN, PROPENSITY = range(3)
"""The columns of the records: the outcome, the index of the treatment, and its chance or NaN."""
CLIP = 0.02
"""A propensity counts as at least this part of its treatment's share of the rows: 0.01 for two even arms."""
RARE = 0.1
"""Below this part of its share, a treatment is hardly ever given to cases like the one at hand."""
OFTEN = 0.05
"""Poor overlap gives a warning if it affects more than this share of the rows."""
CONVINCING = 2.0
"""Differences between cases count only if held-out outcomes bear them out by this many standard errors."""
FOLDS = 4
FEWEST_FOR_LINES = 20
"""The fewest rows on which a linear model is fitted."""
FEWEST_FOR_TREES = 200
MOST_LEVELS = 30
LEAVES = 40
PENALTIES = np.geomspace(0.1, 1e5, 13)
CHUNK = 8192


@dataclass(frozen=True, eq=False)
class Counterfactuals:
    """Per row, the parts of a doubly robust estimate of each treatment's outcome.

    The model that predicts a row's outcome was not trained on that row.
    """

    outcome: Floats
    expected: Floats
    """Q(x, a): (rows, treatments)."""
    weights: Floats
    """Inverse propensities, zero for the treatments not given. Those of a treatment average 1."""
    clipped: Bools
    """Whether the row's propensity was raised to the floor that `CLIP` sets."""
    lopsided: Bools
    """Whether some treatment is hardly ever given to cases like this."""

    def __getitem__(self, rows: Rows) -> "Counterfactuals":
        return Counterfactuals(*(getattr(self, part.name)[rows] for part in fields(self)))

    @property
    def doubly_robust(self) -> Floats:
        """Scores whose mean is a treatment's value if either the outcome model or the propensities hold."""
        return self.expected + self.weights * (self.outcome[:, None] - self.expected)

    def effective_sizes(self, sampling: Sampling) -> Floats:
        """Per treatment, how many rows of equal weight its rows are worth."""
        weights = self.weights.T * sampling.row_weights(len(self.outcome))
        return np.array([effective_size(of_treatment) for of_treatment in weights])

    def caveats(self) -> list[str]:
        """How the choice of treatments in these rows weakens any estimate."""
        lines = []
        if (share := self.lopsided.mean()) > OFTEN:
            lines.append(
                f"Overlap is poor: in {share:.0%} of the rows, some treatment was hardly ever given to such "
                "cases, so its outcome there is a guess. Look for a column that fixes the treatment."
            )
        if count := int(self.clipped.sum()):
            lines.append(
                f"The propensities of {count:,} of {len(self.clipped):,} rows were clipped, being under "
                f"{CLIP:.0%} of their treatment's share. That steadies the estimates, and may bias them."
            )
        return lines


@dataclass(frozen=True, eq=False)
class Study:
    """The cross-fitted estimates for a set of logged rows, from which the training targets are made."""

    counterfactuals: Counterfactuals
    opinions: Floats
    """Each outcome model's Q(x, a): (models, rows, treatments)."""
    folds: Ints
    """The fold of each row."""
    sampling: Sampling
    teaching: slice
    """The rows whose outcomes the models were allowed to learn from."""

    def outcomes(self) -> Floats:
        """Each treatment's outcome given all features, shrunk where the data are weak: (rows, treatments)."""
        return self._levels() + self._differences()

    def _levels(self) -> Floats:
        """Each treatment's mean outcome, shrunk towards the overall mean if its effective sample is small."""
        found = self.counterfactuals[self.teaching]
        sampling = self.sampling[self.teaching]
        means = sampling.mean(found.doubly_robust)
        usual = sampling.mean(found.outcome)
        noise = sampling.mean(np.square(found.outcome - found.expected[found.weights > 0]))
        signal = means.var(ddof=1) * found.effective_sizes(sampling)
        levels: Floats = usual + (means - usual) * signal / np.maximum(signal + noise, 1e-300)
        return levels

    def _differences(self) -> Floats:
        """How each row's treatment effects differ from the average effects.

        The outcome models' estimates are combined by a non-negative regression of the doubly robust scores on
        them. The result is shrunk by its uncertainty, and is zero unless the fit is significant.
        """
        from scipy.optimize import nnls

        rows = self.teaching
        sampling = self.sampling[self.teaching]
        model_effects = np.stack(
            [_departures(opinion, self.folds, self.sampling) for opinion in self.opinions]
        )
        scores = _departures(self.counterfactuals.doubly_robust[rows], self.folds[rows], sampling)
        root_weights = np.sqrt(sampling.row_weights(len(scores)))[:, None]
        coefficients = nnls(
            (model_effects[:, rows] * root_weights).reshape(len(model_effects), -1).T,
            (scores * root_weights).ravel(),
        )[0]
        mixed: Floats = np.tensordot(coefficients, model_effects, 1)
        # The slope of the scores on `mixed` is 1 by construction. Its standard error is `error / size`.
        error = sampling.error((mixed[rows] * (scores - mixed[rows])).sum(axis=1))
        size = sampling.mean(np.square(mixed[rows]).sum(axis=1))
        return mixed * (1 - (error / size) ** 2) if size > CONVINCING * error else np.zeros_like(mixed)


def study(recorded: Sample, treatments: int, seed: int, teaching: int | None = None) -> Study:
    """Cross-fit the outcome, and the propensities unless they were logged.

    If `teaching` is a number, the outcome models learn from that many of the first rows alone.
    """
    outcome = recorded.targets[:, OUTCOME]
    logged = recorded.targets[:, PROPENSITY]
    given = recorded.targets[:, GIVEN].astype(int)
    sampling = recorded.sampling
    sample = replace(recorded, targets=outcome[:, None])
    is_given = np.eye(treatments)[given]
    folds = sampling.assign_folds(given, FOLDS, np.random.default_rng(seed + 4))
    opinions = outcome_opinions(sample, given, treatments, folds, seed, teaching)

    def averages(weights: Floats) -> Floats:
        return np.where(weights.any(axis=0), sampling.mean(weights), 1.0)

    shares = sampling.mean(is_given)
    if np.isnan(logged).all():
        chances = treatment_chances(sample, given, treatments, folds, seed)
        propensities = chances[np.arange(len(sample)), given]
        lopsided = np.any(chances < RARE * shares, axis=1)
    else:
        propensities = logged * averages(is_given / logged[:, None])[given]
        lopsided = (propensities < RARE * shares[given]) | (1 - propensities < RARE * (1 - shares[given]))
    floor = CLIP * shares[given]
    weights = is_given / np.maximum(propensities, floor)[:, None]
    expected = blended_outcomes(opinions, given[:teaching], sample[:teaching])
    counterfactuals = Counterfactuals(
        outcome, expected, weights / averages(weights), propensities < floor, lopsided
    )
    return Study(counterfactuals, opinions, folds, sampling, slice(teaching))


def _departures(outcomes: Floats, folds: Ints, sampling: Sampling) -> Floats:
    """Centre the outcomes twice: on each row's mean, and then on each treatment's mean within the fold.

    Centring within folds is needed because each fold's model has an intercept of its own.
    """
    effects: Floats = outcomes - outcomes.mean(axis=1, keepdims=True)
    for fold in np.unique(folds):
        rows = folds == fold
        effects[rows] -= sampling[rows].mean(effects[rows])
    return effects


def outcome_opinions(
    sample: Sample, given: Ints, treatments: int, folds: Ints, seed: int, teaching: int | None
) -> Floats:
    """Q(x, a) by a linear model and two of trees, from the other folds' rows: (3, rows, treatments)."""

    def opinions(train: Ints, test: Ints) -> Floats:
        train = train[train < (teaching or len(sample))]
        rows = sample[train]
        new = sample.values[test]
        if len(train) < FEWEST_FOR_LINES:
            return np.full((3, len(test), treatments), rows.targets.mean() if len(train) else 0.0)
        linear = _linear_outcomes(rows, given[train], treatments, new)
        if len(train) < FEWEST_FOR_TREES:
            return np.stack([linear] * 3)
        joint = _boosted_outcomes(rows, given[train], treatments, new, seed)
        apart = joint.copy()
        for a in np.flatnonzero(np.bincount(given[train]) >= FEWEST_FOR_TREES):
            # An ensemble per treatment is the sharper where the treatments have little in common.
            apart[:, a] = fit_forest(rows[given[train] == a], seed, leaves=LEAVES).predict(new)[:, 0]
        return np.stack([linear, joint, apart])

    return _cross_fit(opinions, folds, sample, seed, "Modelling the outcome")


def blended_outcomes(opinions: Floats, given: Ints, first: Sample) -> Floats:
    """The blend of the models that best predicts the outcomes of the `first` rows: (rows, treatments)."""
    at_given = opinions[:, np.arange(len(given)), given, None]
    blend = fit_blend(at_given, first.targets, False, len(given), first.sampling.weights)
    return Blend((), *blend, False).combine(opinions)


def treatment_chances(sample: Sample, given: Ints, treatments: int, folds: Ints, seed: int) -> Floats:
    """Each treatment's chance of being given: (rows, treatments). In a trial, about its share of the rows."""
    choices = replace(sample, targets=np.eye(treatments)[given], classify=True)
    shares = sample.sampling.mean(choices.targets)

    def opinions(train: Ints, test: Ints) -> Floats:
        rows = choices[train]
        new = sample.values[test]
        if len(train) < FEWEST_FOR_LINES or len(np.unique(given[train])) < 2:
            return np.tile(shares, (2, len(test), 1))
        linear = _linear_chances(rows, new)
        boosted = fit_forest(rows, seed, 0.5, 8).predict(new) if len(train) >= FEWEST_FOR_TREES else linear
        return np.stack([linear, boosted])

    # The shares are an expert too, so that the blend can fall back on them.
    found = _cross_fit(opinions, folds, sample, seed, "Modelling the choice of treatment")
    found = np.stack([*found, np.broadcast_to(shares, found[0].shape)])
    blend = fit_blend(found, choices.targets, True, len(given), sample.sampling.weights)
    return Blend((), *blend, True).combine(found)


def _cross_fit(
    opinions: Callable[[Ints, Ints], Floats], folds: Ints, sample: Sample, seed: int, label: str
) -> Floats:
    """Call `opinions(train, test)` for each fold, and return the predictions in the order of the rows."""
    order = np.random.default_rng(seed).permutation(len(folds))
    most = MOST_CELLS // int(2 * len(sample.n_codes) + np.minimum(sample.n_codes, MOST_LEVELS).sum())
    splits = [(order[folds[order] != own][:most], np.flatnonzero(folds == own)) for own in np.unique(folds)]
    parts = thread_map(lambda split: opinions(*split), splits, label)
    tested = np.concatenate([test for _, test in splits])
    return np.concatenate(parts, axis=1)[:, np.argsort(tested)]


def _design(train: Sample) -> Callable[[Floats], Floats]:
    """Rows as a linear model's inputs: standardised numbers, and flags for gaps and common categories."""
    numeric = train.n_codes == 0
    numbers = np.ma.masked_invalid(train.values[:, numeric])
    centre = np.ma.filled(numbers.mean(axis=0), 0)
    spread = np.ma.filled(numbers.std(axis=0), 0)
    gappy = np.isnan(train.values).any(axis=0)
    columns = list[int]()
    codes = list[float]()
    for column in np.flatnonzero(~numeric):
        seen, counts = np.unique(train.values[:, column], return_counts=True)
        codes += seen[np.argsort(-counts, kind="stable")[:MOST_LEVELS]].tolist()
        columns += [int(column)] * (len(codes) - len(columns))

    def encode(values: Floats) -> Floats:
        scores = np.nan_to_num((values[:, numeric] - centre) / np.where(spread > 0, spread, np.inf))
        return np.hstack([scores.clip(-5, 5), np.isnan(values[:, gappy]), values[:, columns] == codes])

    return encode


def _linear_outcomes(train: Sample, given: Ints, treatments: int, new: Floats) -> Floats:
    """Predict each treatment's outcome for the `new` rows by ridge regression: (rows, treatments).

    One regression gives slopes that all treatments share. A second one per treatment fits the residuals.
    """
    from sklearn.linear_model import RidgeCV

    encode = _design(train)
    outcome = train.targets[:, 0]
    inputs = encode(train.values)
    # The treatment indicators are scaled by 10, so that the penalty hardly shrinks their coefficients.
    with_flags = np.hstack([inputs, 10 * np.eye(treatments)[given]])
    shared = RidgeCV(PENALTIES).fit(with_flags, outcome, train.sampling.weights)
    slopes = np.tile(shared.coef_[:-treatments], (treatments, 1))
    levels = shared.intercept_ + 10 * shared.coef_[-treatments:]
    residuals = outcome - shared.predict(with_flags)
    for treatment in np.flatnonzero(np.bincount(given) >= FEWEST_FOR_LINES):
        rows = given == treatment
        correction = RidgeCV(PENALTIES).fit(inputs[rows], residuals[rows], train.sampling[rows].weights)
        slopes[treatment] += correction.coef_
        levels[treatment] += correction.intercept_
    return np.concatenate([encode(new[part]) @ slopes.T + levels for part in chunks(len(new), CHUNK)])


def _boosted_outcomes(train: Sample, given: Ints, treatments: int, new: Floats, seed: int) -> Floats:
    """One ensemble with the treatment as a feature, so that treatments differ only where a split pays."""
    values = np.column_stack([train.values, given])
    n_codes = np.append(train.n_codes, treatments)
    forest = fit_forest(replace(train, values=values, n_codes=n_codes), seed, leaves=LEAVES)
    treated = (np.column_stack([new, np.full(len(new), treatment)]) for treatment in range(treatments))
    return np.hstack([forest.predict(rows) for rows in treated])


def _linear_chances(train: Sample, new: Floats) -> Floats:
    from sklearn.linear_model import LogisticRegression

    encode = _design(train)
    model = LogisticRegression(C=0.3, tol=1e-3, max_iter=500)
    model.fit(encode(train.values), train.classes, train.sampling.weights)
    chances = np.full((len(new), train.targets.shape[1]), 0.5 / len(train))
    for part in chunks(len(new), CHUNK):
        chances[part, model.classes_] = model.predict_proba(encode(new[part]))
    return chances
