import numpy as np
import pytest

from askless.core.evidence import Evidence
from askless.core.sample import Sample
from askless.models.trees.masked_trees import MaskedTrees, boost_masked, fit_masked_trees


def make_sample(classes):
    rng = np.random.default_rng(0)
    values = np.column_stack([rng.normal(size=500), rng.integers(4, size=500), rng.normal(size=500)])
    labels = (values[:, 0] > 0).astype(int) + (values[:, 1] == 2)
    values[rng.random(500) < 0.1, 2] = np.nan
    targets = np.eye(classes)[labels % classes] if classes else labels[:, None].astype(float)
    return Sample(values, targets, np.array([0, 5, 0]), bool(classes))


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_masked_predictions_equal_the_library(classes):
    sample = make_sample(classes)
    boosters = boost_masked(sample, 0, effort=0.05)
    model, predictor = boosters.models[0], MaskedTrees(boosters.forest())
    rows, masks = (
        sample.values[:12].reshape(4, 3, 3).copy(),
        np.random.default_rng(1).random((4, 70, 3)) < 0.5,
    )
    rows[0, :, 1] = 4  # a category that training never saw
    hidden = np.where(masks[:, None], rows[:, :, None], np.nan).reshape(-1, 3)
    expected = model.predict_proba(hidden) if classes else model.predict(hidden)[:, None]
    np.testing.assert_allclose(predictor.predict(Evidence.reveal(hidden)), expected, atol=1e-12)
    np.testing.assert_allclose(
        predictor.predict_masked(rows, masks), expected.reshape(4, 3, 70, -1), atol=1e-6
    )


def test_hidden_features_are_averaged_over():
    predictor = fit_masked_trees(make_sample(0), 0, effort=0.3)
    rows = np.array([[np.nan, np.nan, np.nan], [1, np.nan, np.nan], [np.nan, 2, np.nan], [1, 2, np.nan]])
    np.testing.assert_allclose(
        predictor.predict(Evidence.reveal(rows))[:, 0], [0.75, 1.25, 1.5, 2], atol=0.12
    )


def test_training_shows_only_what_the_masks_allow():
    def without_first(rows, rng):
        return np.tile([False, True, True], (len(rows), 1))

    tested = fit_masked_trees(make_sample(2), 0, without_first, effort=0.05).forest.column
    assert 0 not in tested and 1 in tested
