import copy

import numpy as np
import sklearn

from askless.core.evidence import Evidence
from askless.core.parallel import thread_map, using
from askless.core.sample import Sample
from askless.models.trees import training
from askless.models.trees.training import fit_per_subset

VALUES = np.random.default_rng(0).integers(2, size=(300, 2)).astype(float)
SAMPLE = Sample(VALUES, VALUES @ np.array([[1.0], [2.0]]), np.array([0, 3]), False)
EVIDENCE = Evidence.reveal(np.array([[1, 1], [np.nan, 1], [np.nan, np.nan], [0, np.nan], [0, 1]]))


def test_each_subset_has_its_own_model():
    predictor = fit_per_subset(SAMPLE, 0)
    np.testing.assert_allclose(predictor.predict(EVIDENCE)[:, 0], [3, 2.5, 1.5, 1, 2], atol=0.2)
    assert predictor.predict(EVIDENCE[:0]).shape == (0, 1)


def test_the_cache_changes_no_prediction(monkeypatch):
    expected = fit_per_subset(SAMPLE, 0).predict(EVIDENCE)
    monkeypatch.setattr(training, "MOST_MODELS", 1)
    forgetful = fit_per_subset(SAMPLE, 0)
    with using(2):
        alone = thread_map(lambda case: forgetful.predict(EVIDENCE[case : case + 1]), range(5))
    np.testing.assert_array_equal(np.vstack(alone), expected)
    np.testing.assert_array_equal(copy.deepcopy(forgetful).predict(EVIDENCE[:1]), expected[:1])


def test_later_changes_to_the_recipe_or_the_splitter_change_no_prediction(monkeypatch):
    predictor = fit_per_subset(SAMPLE, 0)
    expected = copy.deepcopy(predictor).predict(EVIDENCE)
    for name in ("split_rows", "booster_settings", "LEAVES", "MOST_CELLS", "FEWEST_TO_HOLD_OUT"):
        monkeypatch.delattr(training, name)
    np.testing.assert_array_equal(predictor.predict(EVIDENCE), expected)
    assert (len(predictor.train), len(predictor.check)) == (270, 30)
    assert predictor.library_version == sklearn.__version__


def test_few_rows_are_all_trained_on():
    predictor = fit_per_subset(SAMPLE[:60], 0)
    assert (len(predictor.train), len(predictor.check)) == (60, 0)
    np.testing.assert_allclose(predictor.predict(EVIDENCE)[:, 0], [3, 2.5, 1.5, 1, 2], atol=0.3)
