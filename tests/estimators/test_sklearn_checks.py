import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from askless import AcquisitionClassifier, AcquisitionRegressor

QUICK = {"policy": "information", "predictor": "circuit", "effort": 0.02, "n_jobs": 1}
EXCEPTIONS = {}


@pytest.mark.filterwarnings("ignore::askless.AsklessWarning")
@parametrize_with_checks(
    [AcquisitionClassifier(**QUICK), AcquisitionRegressor(**QUICK)],
    expected_failed_checks=lambda _: EXCEPTIONS,
    xfail_strict=True,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
