import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from askless import AcquisitionClassifier, AcquisitionRegressor

QUICK = {"policy": "information", "predictor": "circuit", "effort": 0.02, "n_jobs": 1}


@pytest.mark.filterwarnings("ignore::askless.AsklessWarning")
@parametrize_with_checks(
    [AcquisitionClassifier(**QUICK), AcquisitionRegressor(**QUICK)],
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
