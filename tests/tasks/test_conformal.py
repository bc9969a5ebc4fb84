import numpy as np
import pytest

from askless import AcquisitionClassifier, AcquisitionRegressor, AsklessWarning
from tests.clinic import clinic, diagnosis

QUICK = {"policy": "information", "predictor": "circuit", "mean_cost": 3, "coverage": 0.9, "effort": 0.02}
QUICK |= {"as_recorded": True}


@pytest.mark.parametrize("classify", [True, False])
def test_over_repeated_splits_the_stated_share_is_covered(classify):
    shares = []
    for seed in range(8):
        X, risk = clinic(6200, seed)
        kind, y = (AcquisitionClassifier, diagnosis(risk)) if classify else (AcquisitionRegressor, risk)
        model = kind(**QUICK, random_state=seed).fit(X[:3200], y[:3200])
        shares.append(model.simulate(X[3200:], y[3200:]).metrics["coverage"])
    assert 0.9 - 2 * np.std(shares, ddof=1) / np.sqrt(len(shares)) < np.mean(shares) < 0.94


def test_other_spending_ends_the_guarantee():
    X, risk = clinic(300)
    model = AcquisitionRegressor(**QUICK).fit(X, risk)
    assert model.adjust(mean_cost=3).acquire(X.iloc[0].get).interval is not None
    with pytest.warns(AsklessWarning, match="hold only for the spending"):
        assert model.adjust(max_cost=1).acquire(X.iloc[0].get).interval is None
