import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from askless import AcquisitionClassifier, AcquisitionRegressor

QUICK = {"effort": 0.01, "n_jobs": 1}


@pytest.mark.filterwarnings("ignore::askless.AsklessWarning")
@parametrize_with_checks(
    [AcquisitionClassifier(**QUICK), AcquisitionRegressor(**QUICK)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "a weight is no count: copies would be split up"
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
