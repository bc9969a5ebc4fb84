import copy

import numpy as np

from askless.core.evidence import Evidence
from askless.core.parallel import thread_map, using
from askless.core.sample import Sample
from askless.models.predictors import per_subset
from askless.models.predictors.per_subset import PerSubset

VALUES = np.random.default_rng(0).integers(2, size=(300, 2)).astype(float)
SAMPLE = Sample(VALUES, VALUES @ np.array([[1.0], [2.0]]), np.array([0, 3]), False)
EVIDENCE = Evidence.reveal(np.array([[1, 1], [np.nan, 1], [np.nan, np.nan], [0, np.nan], [0, 1]]))


def test_each_subset_has_its_own_model():
    predictor = PerSubset(SAMPLE, 0)
    np.testing.assert_allclose(predictor.predict(EVIDENCE)[:, 0], [3, 2.5, 1.5, 1, 2], atol=0.2)
    assert predictor.predict(EVIDENCE[:0]).shape == (0, 1)


def test_the_cache_changes_no_prediction(monkeypatch):
    expected = PerSubset(SAMPLE, 0).predict(EVIDENCE)
    monkeypatch.setattr(per_subset, "MOST_MODELS", 1)
    forgetful = PerSubset(SAMPLE, 0)
    with using(2):
        alone = thread_map(lambda case: forgetful.predict(EVIDENCE[case : case + 1]), range(5))
    np.testing.assert_array_equal(np.vstack(alone), expected)
    np.testing.assert_array_equal(copy.deepcopy(forgetful).predict(EVIDENCE[:1]), expected[:1])
