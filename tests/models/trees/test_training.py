import numpy as np
import pytest

from askless.core.parallel import using
from askless.core.sample import Sample
from askless.core.sampling import Sampling
from askless.models.trees.masked_trees import fit_masked_trees
from askless.models.trees.training import boost, booster_settings, fit_forest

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


@pytest.mark.parametrize("classes", [None, (3, 1), (0, 3, 4)])
def test_the_forest_predicts_as_the_library_does(classes):
    """The trees are read from private attributes, which a new scikit-learn may change."""
    values, n_codes = awkward_rows(6000)
    rng = np.random.default_rng(1)
    values[:, 3] = np.minimum(values[:, 3], rng.integers(400, size=6000))
    score = (values[:, 3] % 7 < 3) + (values[:, 0] > 0).astype(int)
    values[rng.random(values.shape) < 0.1] = np.nan
    numbers = np.column_stack([score, np.isnan(values[:, 0])]).astype(float)
    targets = np.eye(5)[np.array(classes)[score % len(classes)]] if classes else numbers
    sample = Sample(values, targets, n_codes, bool(classes), Sampling(rng.uniform(0.5, 1.5, 6000)))
    train, check = sample[:5000], sample[5000:]
    boosters = boost(train, check, booster_settings(train, check, 0, rounds=8, leaves=8))
    forest = boosters.forest()
    assert forest.members.max() > 64  # beyond the first words of a bit set

    values[:50, 3], values[50:100, 4] = 400, 3  # categories that training never saw
    beliefs = forest.predict(values)
    if classes:
        beliefs = beliefs[:, sorted(classes)]
        beliefs /= beliefs.sum(axis=1, keepdims=True)
        expected = boosters.models[0].predict_proba(values)
    else:
        expected = np.column_stack([model.predict(values) for model in boosters.models])
    np.testing.assert_allclose(beliefs, expected, atol=1e-12)


def test_equal_weights_of_any_size_fit_about_as_none_do():
    values = np.random.default_rng(0).exponential(size=(3000, 2))
    values[::10, 0] = np.nan
    targets = np.nan_to_num(np.sin(3 * values[:, :1]), nan=2)
    plain = Sample(values, targets, np.zeros(2, int), False)
    weighted = Sample(values, targets, np.zeros(2, int), False, Sampling(np.full(3000, 0.01)))
    forests = [fit_forest(sample, 0, effort=0.3) for sample in (plain, weighted)]
    errors = [np.abs(forest.predict(values) - targets).mean() for forest in forests]
    assert errors[1] < 1.25 * errors[0] < 0.03
