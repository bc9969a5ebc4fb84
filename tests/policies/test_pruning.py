import numpy as np

from askless import AcquisitionClassifier


def test_a_protocol_buys_the_cheap_tests_where_the_best_one_is_over_the_mean_cost():
    rng = np.random.default_rng(0)
    y = rng.random(4000) < 0.5
    X = rng.normal(size=(4000, 4)) + np.outer(y, [6, 1, 1, 1])
    model = AcquisitionClassifier("protocol", costs=[4, 1, 1, 1], mean_cost=3, effort=0.05, random_state=0)
    metrics = model.fit(X[:1000], y[:1000]).simulate(X[1000:], y[1000:]).metrics
    # At best, one cheap test is right in 69% of the cases, two in 76% and three in 81%.
    assert metrics["accuracy"] > 0.76
    assert metrics["mean_cost"] <= 3
