"""Cross-fitted models of the outcome and of the choice of treatment, on complete context."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from askless.core.arrays import Floats, Ints
from askless.core.parallel import chunks, thread_map
from askless.core.sample import Sample
from askless.models.predictors.blend import Blend, fit_blend
from askless.models.trees.training import MOST_CELLS, fit_forest

FOLDS = 4
FEWEST_FOR_LINES = 20
FEWEST_FOR_TREES = 200
MOST_LEVELS = 30
LEAVES = 40
PENALTIES = np.geomspace(0.1, 1e5, 13)
CHUNK = 8192


def outcome_opinions(
    sample: Sample, given: Ints, treatments: int, hand: Ints, seed: int, teaching: int | None
) -> Floats:
    """Q(x, a) by a linear model and two of trees, from the other hands' rows: (3, rows, treatments)."""

    def opinions(train: Ints, test: Ints) -> Floats:
        train = train[train < (teaching or len(sample))]
        rows, new = sample[train], sample.values[test]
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

    return _cross_fit(opinions, hand, sample, seed, "Modelling the outcome")


def blended_outcomes(opinions: Floats, given: Ints, outcome: Floats) -> Floats:
    """The mix of the opinions that best predicts the outcomes of the first rows: (rows, treatments)."""
    at_given = opinions[:, np.arange(len(given)), given, None]
    return Blend((), *fit_blend(at_given, outcome[:, None], False, len(given)), False).combine(opinions)


def treatment_chances(sample: Sample, given: Ints, treatments: int, hand: Ints, seed: int) -> Floats:
    """Each treatment's chance of being given: (rows, treatments). In a trial, about its share of the rows."""
    choices = replace(sample, targets=np.eye(treatments)[given], classify=True)
    shares = choices.targets.mean(axis=0)

    def opinions(train: Ints, test: Ints) -> Floats:
        rows, new = choices[train], sample.values[test]
        if len(train) < FEWEST_FOR_LINES or len(np.unique(given[train])) < 2:
            return np.tile(shares, (2, len(test), 1))
        linear = _linear_chances(rows, new)
        return np.stack(
            [
                linear,
                fit_forest(rows, seed, 0.5, 8).predict(new) if len(train) >= FEWEST_FOR_TREES else linear,
            ]
        )

    # The shares are an expert too, so that the blend can fall back on them.
    found = _cross_fit(opinions, hand, sample, seed, "Modelling the choice of treatment")
    found = np.stack([*found, np.broadcast_to(shares, found[0].shape)])
    return Blend((), *fit_blend(found, choices.targets, True, len(given)), True).combine(found)


def _cross_fit(
    opinions: Callable[[Ints, Ints], Floats], hand: Ints, sample: Sample, seed: int, label: str
) -> Floats:
    order = np.random.default_rng(seed).permutation(len(hand))
    most = MOST_CELLS // int(2 * len(sample.n_codes) + np.minimum(sample.n_codes, MOST_LEVELS).sum())
    folds = [(order[hand[order] != own][:most], np.flatnonzero(hand == own)) for own in np.unique(hand)]
    parts = thread_map(lambda fold: opinions(*fold), folds, label)
    return np.concatenate(parts, axis=1)[:, np.argsort(np.concatenate([test for _, test in folds]))]


def _design(train: Sample) -> Callable[[Floats], Floats]:
    """Rows as a linear model's inputs: standardised numbers, and flags for gaps and common categories."""
    numeric = train.n_codes == 0
    numbers = np.ma.masked_invalid(train.values[:, numeric])
    centre, spread = np.ma.filled(numbers.mean(axis=0), 0), np.ma.filled(numbers.std(axis=0), 0)
    gappy = np.isnan(train.values).any(axis=0)
    columns, codes = list[int](), list[float]()
    for column in np.flatnonzero(~numeric):
        seen, counts = np.unique(train.values[:, column], return_counts=True)
        codes += seen[np.argsort(-counts, kind="stable")[:MOST_LEVELS]].tolist()
        columns += [int(column)] * (len(codes) - len(columns))

    def encode(values: Floats) -> Floats:
        scores = np.nan_to_num((values[:, numeric] - centre) / np.where(spread > 0, spread, np.inf))
        return np.hstack([scores.clip(-5, 5), np.isnan(values[:, gappy]), values[:, columns] == codes])

    return encode


def _linear_outcomes(train: Sample, given: Ints, treatments: int, new: Floats) -> Floats:
    """Slopes that all treatments share, and for each a departure from them, with a penalty of its own."""
    from sklearn.linear_model import RidgeCV

    encode, outcome = _design(train), train.targets[:, 0]
    inputs = encode(train.values)
    # Large flags leave the treatments' own levels all but unpenalised.
    with_flags = np.hstack([inputs, 10 * np.eye(treatments)[given]])
    shared = RidgeCV(PENALTIES).fit(with_flags, outcome)
    slopes = np.tile(shared.coef_[:-treatments], (treatments, 1))
    levels, rest = shared.intercept_ + 10 * shared.coef_[-treatments:], outcome - shared.predict(with_flags)
    for treatment in np.flatnonzero(np.bincount(given) >= FEWEST_FOR_LINES):
        own = RidgeCV(PENALTIES).fit(inputs[given == treatment], rest[given == treatment])
        slopes[treatment] += own.coef_
        levels[treatment] += own.intercept_
    return np.concatenate([encode(new[part]) @ slopes.T + levels for part in chunks(len(new), CHUNK)])


def _boosted_outcomes(train: Sample, given: Ints, treatments: int, new: Floats, seed: int) -> Floats:
    """One ensemble with the treatment as a feature, so that treatments differ only where a split pays."""
    joint = Sample(
        np.column_stack([train.values, given]), train.targets, np.append(train.n_codes, treatments), False
    )
    forest = fit_forest(joint, seed, leaves=LEAVES)
    return np.hstack(
        [forest.predict(np.column_stack([new, np.full(len(new), a)])) for a in range(treatments)]
    )


def _linear_chances(train: Sample, new: Floats) -> Floats:
    from sklearn.linear_model import LogisticRegression

    encode = _design(train)
    model = LogisticRegression(C=0.3, tol=1e-3, max_iter=500)
    model.fit(encode(train.values), train.targets.argmax(axis=1))
    chances = np.full((len(new), train.targets.shape[1]), 0.5 / len(train))
    for part in chunks(len(new), CHUNK):
        chances[part, model.classes_] = model.predict_proba(encode(new[part]))
    return chances
