from dataclasses import replace

import numpy as np
import pytest

from askless.core.evidence import Evidence
from askless.models.trees import frozen_model
from askless.models.trees.frozen_model import FrozenModel
from tests.models.trees.worlds import Enumeration, random_circuit, random_evidence, random_forest


@pytest.mark.parametrize("deep", [0, 2])
@pytest.mark.parametrize(("link", "outputs"), [("identity", 1), ("identity", 3), ("softmax", 3), ("exp", 1)])
def test_mean_and_spread_of_the_prediction(deep, link, outputs):
    rng = np.random.default_rng(1)
    forest, circuit = random_forest(rng, outputs, trees=2, link=link), random_circuit(rng, deep)
    model, evidence = FrozenModel(forest, circuit, 0, 20_000), random_evidence(rng, 4)
    tolerance = {"atol": 1e-5} if link == "identity" else {"rtol": 0.05, "atol": 0.005}
    for case, (belief, spread) in enumerate(
        zip(model.predict(evidence), model.spread(evidence), strict=True)
    ):
        truth = Enumeration(forest, circuit, evidence[case : case + 1])
        predictions = forest.linked(truth.margins)
        mean = truth.chances @ predictions
        np.testing.assert_allclose(belief, mean, **tolerance)
        deviation = np.sqrt(truth.chances @ (predictions - mean) ** 2)[mean.argmax()]
        np.testing.assert_allclose(spread, deviation, **tolerance)


def test_a_costly_spread_is_sampled():
    rng = np.random.default_rng(0)
    model, blank = FrozenModel(random_forest(rng, 1), random_circuit(rng, 0), 0), Evidence.blank(1, 4)
    exact = model.spread(blank)
    assert 0 < abs(replace(model, exact_work=0).spread(blank) / exact - 1) < 0.2


@pytest.mark.parametrize("link", ["identity", "softmax"])
def test_with_everything_asked_it_is_the_forest(link):
    rng = np.random.default_rng(0)
    model = FrozenModel(random_forest(rng, link=link), random_circuit(rng, 0), 0)
    rows = rng.choice([np.nan, -7, 0, 0.3, 1, 9], (40, 4))
    np.testing.assert_array_equal(model.predict(Evidence.reveal(rows)), model.forest.predict(rows))
    assert not model.spread(Evidence.reveal(rows)).any()


@pytest.mark.parametrize("deep", [0, 2])
def test_a_case_does_not_depend_on_its_batch(deep):
    rng = np.random.default_rng(0)
    model = FrozenModel(random_forest(rng, link="softmax"), random_circuit(rng, deep), 0)
    evidence = random_evidence(rng, 12)
    alone = [model.predict(evidence[case : case + 1])[0] for case in range(12)]
    np.testing.assert_array_equal(model.predict(evidence), alone)
    assert (model.predict(evidence[:0]).shape, model.spread(evidence[:0]).shape) == ((0, 2), (0,))


def test_only_a_wide_model_draws_less_for_a_rough_answer(monkeypatch):
    rng = np.random.default_rng(1)
    model = FrozenModel(random_forest(rng, 3, trees=2, link="softmax"), random_circuit(rng, False), 0)
    evidence = random_evidence(rng, 8)
    np.testing.assert_array_equal(model.rough(1).predict(evidence), model.predict(evidence))
    monkeypatch.setattr(frozen_model, "ROUGH_CELLS", 32 * model.forest.n_columns)
    assert model.rough(1).answer_draws == 32
    assert 0 < np.abs(model.rough(1).predict(evidence) - model.predict(evidence)).max() < 0.2
