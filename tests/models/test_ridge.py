import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn import linear_model
from sklearn.metrics.pairwise import rbf_kernel

from askless.core.evidence import Evidence
from askless.models.networks.network import Encoder
from askless.models.ridge import Ridge, solve_logistic, solve_ridge

ROWS = 300
FOLDS = [slice(0, 90), slice(90, 200), slice(200, ROWS)]
RNG = np.random.default_rng(0)
TERMS = RNG.normal(0.5, 1, (ROWS, 5)) + RNG.normal(size=(ROWS, 1))
MARGINS = TERMS @ RNG.normal(0, 0.4, (5, 2)) + [0.5, -0.5]
NUMBERS, LABELS = MARGINS + RNG.normal(size=(ROWS, 2)), 1.0 * (RNG.random((ROWS, 2)) < expit(MARGINS))
WEIGHTS = RNG.uniform(0.2, 2, ROWS)


def refitted(margins_of, terms=TERMS):
    """Each fold's margins, from `margins_of(training rows, terms to predict)`."""
    return np.vstack([margins_of(np.delete(np.arange(ROWS), fold), terms[fold]) for fold in FOLDS])


def ridge(penalty, terms=TERMS):
    def margins_of(rows, new):
        return linear_model.Ridge(penalty).fit(terms[rows], NUMBERS[rows], WEIGHTS[rows]).predict(new)

    return margins_of


def logistic(rows, new):
    model = linear_model.LogisticRegression(C=1 / 4, tol=1e-10, max_iter=1000)
    return np.column_stack(
        [model.fit(TERMS[rows], own[rows], WEIGHTS[rows]).decision_function(new) for own in LABELS.T]
    )


@pytest.mark.parametrize("precision", [np.float32, np.float64])
def test_ridge_equals_scikit_learn_on_all_rows_and_without_each_fold(precision):
    solution = solve_ridge(TERMS.astype(precision), NUMBERS, WEIGHTS, FOLDS, [20.0])
    assert_allclose(solution.margins, ridge(20.0)(slice(None), TERMS), atol=1e-3)
    assert_allclose(TERMS @ solution.slopes[:-1] + solution.slopes[-1], solution.margins, atol=1e-4)
    assert_allclose(solution.held_out, refitted(ridge(20.0)), atol=1e-3)


def test_the_penalty_is_the_one_that_does_best_on_the_folds():
    terms = np.hstack([TERMS, np.random.default_rng(1).normal(size=(ROWS, 80))])
    penalties = [0.01, 100.0, 1e5]
    held_out = [refitted(ridge(penalty, terms), terms) for penalty in penalties]
    assert np.argmin([WEIGHTS @ np.square(own - NUMBERS).sum(axis=1) for own in held_out]) == 1
    assert_allclose(solve_ridge(terms, NUMBERS, WEIGHTS, FOLDS, penalties).held_out, held_out[1], atol=1e-2)


def test_without_terms_ridge_gives_the_mean():
    solution = solve_ridge(TERMS[:, :0], NUMBERS, WEIGHTS, FOLDS, [1.0])
    assert_allclose(solution.slopes[0], np.average(NUMBERS, axis=0, weights=WEIGHTS), atol=1e-4)


def test_logistic_regression_settles_at_the_solution_of_scikit_learn():
    margins = np.zeros((ROWS, 2))
    for _ in range(6):
        margins = solve_logistic(TERMS, LABELS, WEIGHTS, FOLDS, 4.0, margins).margins
    assert_allclose(margins, logistic(slice(None), TERMS), atol=2e-3)


def test_from_a_near_start_the_held_out_log_odds_are_close_to_real_refits():
    solution = solve_logistic(TERMS, LABELS, WEIGHTS, FOLDS, 4.0, 0.7 * MARGINS)
    real, whole = refitted(logistic), logistic(slice(None), TERMS)
    assert_allclose(solution.margins, whole, atol=0.02)
    assert np.abs(solution.held_out - real).mean() < 0.25 * np.abs(whole - real).mean()


@pytest.mark.parametrize("start", [-4.0, -2.0, 5.0])
def test_a_small_group_far_from_its_start_is_not_thrown_past_its_chance(start):
    """A full Newton step would take it to the far side, and the next one further still."""
    is_member = np.arange(ROWS) % 5 == 0
    labels = 1.0 * (is_member ^ (np.arange(ROWS) // 5 % 10 == 0))[:, None]
    margins = np.where(is_member, start, -2.0)[:, None]
    solution = solve_logistic(1.0 * is_member[:, None], labels, np.ones(ROWS), FOLDS, 0.01, margins)
    assert_allclose(expit(solution.margins[:, 0]), np.where(is_member, 0.9, 0.1), atol=0.03)


def test_classes_that_a_term_separates_get_finite_log_odds_of_the_right_sign():
    labels, margins = 1.0 * (TERMS[:, :1] > 0), np.zeros((ROWS, 1))
    for _ in range(10):
        solution = solve_logistic(2 * labels - 1, labels, WEIGHTS, FOLDS, 0.01, margins)
        margins = solution.margins
    assert (np.abs(solution.held_out) < 30).all()
    assert (np.abs(expit(solution.held_out) - labels) < 0.01).all()


def mixed_rows(count):
    rng = np.random.default_rng(0)
    values = np.column_stack([rng.exponential(size=count), rng.integers(4, size=count), TERMS[:count, 0]])
    values[rng.random(values.shape) < 0.2] = np.nan
    return values, Encoder.fit(values, np.array([0, 4, 0]))


@pytest.mark.parametrize("inputs", [range(10), [8, 1, 4], [5], [9, 7], []])
def test_dense_inputs_are_those_columns_of_the_sparse_ones(inputs):
    (values, encoder), inputs = mixed_rows(50), np.array(inputs, dtype=int)
    starts, slots, entries = encoder.encode(values)
    whole = np.zeros((50, encoder.size))
    for row in range(50):
        for place in range(starts[row], starts[row + 1]):
            whole[row, slots[place]] = entries[place]
    assert_array_equal(encoder.dense(values, inputs), whole[:, inputs])
    assert encoder.dense(values, inputs, np.float32).dtype == np.float32


@pytest.mark.parametrize(("outputs", "classify"), [(2, False), (1, True), (3, True)])
@pytest.mark.parametrize("landmarks", [0, 4])
def test_a_belief_sums_the_inputs_and_their_nearness_to_each_landmark(outputs, classify, landmarks):
    (values, encoder), inputs, rng = mixed_rows(20), np.array([1, 4, 8]), np.random.default_rng(1)
    points, slopes = rng.normal(size=(landmarks, 3)), rng.normal(size=(4 + landmarks, outputs))
    terms = encoder.dense(values, inputs)
    near = [rbf_kernel(terms, points, gamma=1 / 2.5)] if landmarks else []
    expected = np.column_stack([terms, *near, np.ones(20)]) @ slopes
    if classify:
        chances = expit(np.hstack([-expected, expected]) if outputs == 1 else expected)
        expected = chances / chances.sum(axis=1, keepdims=True)
    model = Ridge(encoder, inputs, points, 2.5, slopes, classify)
    beliefs = model.predict(Evidence.reveal(values))
    assert_allclose(beliefs, expected, atol=1e-9)
    assert_array_equal(beliefs, [model.predict(Evidence.reveal(row[None]))[0] for row in values])
