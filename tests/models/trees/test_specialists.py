from unittest.mock import patch

import numpy as np
import pytest
from scipy.special import softmax

from askless.core.evidence import Evidence
from askless.core.sample import Sample
from askless.models.linear import fit_linear
from askless.models.trees import training
from askless.models.trees.specialists import fit_specialists


def test_a_forest_answers_for_its_own_pattern_gaps_and_all_and_the_general_model_elsewhere():
    rng = np.random.default_rng(0)
    values = np.where(rng.random((2000, 3)) < 0.1, np.nan, rng.normal(size=(2000, 3)))
    y = np.where(np.isnan(values[:, 0]), 5, (values[:, 0] > 0) == (values[:, 2] > 0)).astype(float)
    sample, pattern = Sample(values, y[:, None], np.zeros(3, int), False), np.array([True, False, True])
    general = fit_linear(sample)
    model = fit_specialists(general, sample, np.array([pattern, pattern, [False] * 3]), seed=0, effort=1)
    evidence = Evidence.reveal(values, rng.random((2000, 3)) < 0.6)
    own, beliefs = (evidence.asked == pattern).all(axis=1), model.predict(evidence)
    assert len(model.forests) == 1
    assert np.abs(beliefs[own, 0] - y[own]).mean() < 0.05
    np.testing.assert_allclose(beliefs[~own], general.predict(evidence)[~own])


@pytest.mark.parametrize("classify", [False, True])
def test_averaged_runs_give_the_mean_of_their_margins(classify):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(600, 3))
    y = values[:, 0] * values[:, 1] + 0.3 * rng.normal(size=600)
    targets = np.eye(3)[np.digitize(y, [-0.3, 0.3])] if classify else y[:, None]
    sample = Sample(values, targets, np.zeros(3, int), classify)
    with patch.object(training, "_averaged", wraps=training._averaged) as spy:
        averaged = training.fit_averaged_forest(sample, seed=0, effort=0.1, runs=3).predict(values)
    runs = np.array([run.forest().predict(values) for run in spy.call_args.args[0]])
    expected = softmax(np.log(runs).mean(axis=0), axis=1) if classify else runs.mean(axis=0)
    assert not np.allclose(runs[0], runs[1])
    np.testing.assert_allclose(averaged, expected, atol=1e-6)
