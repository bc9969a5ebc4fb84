import numpy as np
import pytest

from askless.core.parallel import using
from askless.core.sample import Sample
from askless.models.predictors.masked_trees import fit_masked_trees
from askless.models.trees.training import fit_forest

FITTERS = [fit_forest, lambda sample, seed: fit_masked_trees(sample, seed, effort=0.1).forest]


def awkward_rows(count):
    """A number, an empty number, an empty category, 400 categories and 3 categories."""
    rng, empty = np.random.default_rng(0), np.full(count, np.nan)
    values = np.column_stack(
        [rng.normal(size=count), empty, empty, np.arange(count) % 400, rng.integers(3, size=count)]
    )
    return values, np.array([0, 0, 3, 401, 4])


@pytest.mark.parametrize("fit", FITTERS)
@pytest.mark.parametrize("count", [1, 2, 12, 800])
@pytest.mark.parametrize("classes", [(1,), (3, 1), (0, 3, 4)])
def test_any_sample_gives_probabilities(fit, count, classes):
    values, n_codes = awkward_rows(count)
    labels = np.array(classes)[values[:, 4].astype(int) % len(classes)]
    beliefs = fit(Sample(values, np.eye(5)[labels], n_codes, True), 0).predict(values)
    np.testing.assert_allclose(beliefs.sum(axis=1), 1)
    assert beliefs.min() > 0
    assert set(beliefs.argmax(axis=1)) <= set(labels)
    if count == 800:
        assert (beliefs.argmax(axis=1) == labels).mean() > 0.99


@pytest.mark.parametrize("scale", [1e-6, 1.0, 1e9])
def test_several_numeric_outputs_at_any_scale(scale):
    values, n_codes = awkward_rows(600)
    targets = scale * np.column_stack([values[:, 0] > 0, values[:, 4] == 1, np.ones(600)])
    beliefs = fit_forest(Sample(values, targets, n_codes, False), 0, effort=0.3).predict(values)
    assert np.abs(beliefs - targets).mean() < 0.02 * scale


def test_a_class_with_one_row_is_never_held_out():
    values, n_codes = awkward_rows(100)
    sample = Sample(values, np.eye(30)[np.minimum(np.arange(100), 29)], n_codes, True)
    assert set(fit_forest(sample, 0, effort=0.1).outputs) == set(range(30))


def test_threads_change_nothing():
    values, n_codes = awkward_rows(3000)
    sample = Sample(values, np.eye(2)[(values[:, 0] > values[:, 3] / 400).astype(int)], n_codes, True)
    with using(2):
        threaded = fit_forest(sample, 0, effort=0.03)
    np.testing.assert_array_equal(threaded.values, fit_forest(sample, 0, effort=0.03).values)
