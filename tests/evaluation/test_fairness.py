import numpy as np
import pytest

from askless.core.sampling import Sampling
from askless.evaluation.fairness import findings_by_group

GROUPS = {"small": np.arange(400) < 100, "large": np.arange(400) >= 100}


@pytest.mark.parametrize("shares", [(0.1, 0.4), (0.02, 0.2)])
def test_the_interval_of_the_ratio_holds_the_truth_as_often_as_it_says(shares):
    rng = np.random.default_rng(0)
    chances = np.where(GROUPS["small"], *shares)
    draws = (findings_by_group(rng.random(400) < chances, GROUPS, Sampling()) for _ in range(500))
    held = [found["small"].ratio.low <= shares[0] / shares[1] <= found["small"].ratio.high for found in draws]
    assert 0.92 < np.mean(held) < 0.985


def test_without_any_finding_there_is_no_ratio():
    found = findings_by_group(np.zeros(400, bool), GROUPS, Sampling())
    assert all(own.share.value == 0 and np.isnan(own.ratio.value) for own in found.values())
