from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from askless.core.evidence import Evidence
from askless.core.interfaces import predict_one_by_one
from askless.core.sample import Sample
from askless.core.sampling import Sampling
from askless.models.linear import _dense, fit_linear


def related(rows, seed, classify=False):
    """Three correlated numbers and a category, of which the target is a linear function."""
    rng = np.random.default_rng(seed)
    values = np.column_stack(
        [rng.normal(size=(rows, 3)) + rng.normal(size=(rows, 1)), rng.integers(3, size=rows)]
    )
    y = values[:, :3] @ [2, -1, 0.5] + 3 * (values[:, 3] == 1) + rng.normal(size=rows)
    targets = np.eye(2)[(y > 1).astype(int)] if classify else y[:, None]
    return Sample(values, targets, np.array([0, 0, 0, 3]), classify)


def one_by_one(model, evidence):
    for values, centred in zip(
        evidence.values, _dense(model.encoder, evidence.values) - model.centre, strict=True
    ):
        shown = [
            at for at, column in enumerate(model.column_of) if column >= 0 and not np.isnan(values[column])
        ]
        inverse, effects = np.linalg.inv(model.covariance[np.ix_(shown, shown)]), model.effects[shown]
        if model.classify:
            odds = np.exp(
                model.base
                - [(centred[shown] - own) @ inverse @ (centred[shown] - own) / 2 for own in effects.T]
            )
            yield odds / odds.sum()
        else:
            yield model.base + centred[shown] @ inverse @ effects


@given(st.integers(0, 1000), st.booleans())
def test_a_batch_gets_each_cases_own_gaussian_conditional(seed, classify):
    rng, sample = np.random.default_rng(seed), related(40, seed, classify)
    sample = replace(sample, values=np.where(rng.random((40, 4)) < 0.2, np.nan, sample.values))
    model, evidence = fit_linear(sample), Evidence.reveal(sample.values, rng.random((40, 4)) < 0.5)
    np.testing.assert_allclose(model.predict(evidence), list(one_by_one(model, evidence)), atol=1e-6)


@given(st.integers(0, 1000), st.booleans())
def test_masks_that_share_their_rows_get_what_each_would_alone(seed, classify):
    sample, masks = related(40, seed, classify), np.random.default_rng(seed).random((1, 6, 4)) < 0.5
    model, rows = fit_linear(sample), sample.values[None]
    expected = predict_one_by_one(model, rows, masks)
    np.testing.assert_allclose(model.predict_masked(rows, masks), expected, atol=1e-6)


@pytest.mark.parametrize("columns", [[], [1], [0, 2], [0, 1, 2]])
def test_under_any_mask_it_matches_least_squares_on_just_those_columns(columns):
    train, test = related(20_000, 0), related(500, 1)
    slopes = np.linalg.lstsq(np.column_stack([np.ones(20_000), train.values[:, columns]]), train.targets)[0]
    expected = slopes[0] + test.values[:, columns] @ slopes[1:]
    found = fit_linear(train).predict(Evidence.reveal(test.values, np.isin(range(4), columns)))
    assert np.abs(found - expected).mean() < 0.04


def test_weights_undo_a_lopsided_sample():
    rows = related(8000, 0)
    kept = (rows.targets[:, 0] > 1) | (np.arange(8000) % 4 == 0)
    weighted = replace(rows[kept], sampling=Sampling(np.where(rows.targets[kept, 0] > 1, 1.0, 4.0)))
    evidence = Evidence.reveal(rows.values[:300], np.arange(4) == 1)
    assert np.abs(fit_linear(weighted).predict(evidence) - fit_linear(rows).predict(evidence)).mean() < 0.15


@pytest.mark.parametrize("classify", [False, True])
def test_empty_and_constant_columns_change_nothing(classify):
    rows = related(200, 0, classify)
    values = np.column_stack([rows.values, np.full(200, np.nan), np.ones(200)])
    padded = fit_linear(replace(rows, values=values, n_codes=np.append(rows.n_codes, [0, 0])))
    values[:, 4:] = 7
    expected = fit_linear(rows).predict(Evidence.reveal(rows.values))
    np.testing.assert_allclose(padded.predict(Evidence.reveal(values)), expected, atol=1e-5)
