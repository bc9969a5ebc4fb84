import numpy as np
import pytest

from askless.core.objectives import Regret
from askless.core.sample import Sample
from askless.core.sampling import Sampling, effective_size
from askless.tasks.causal import study
from askless.tasks.treat import Treat
from askless.training.selection import cheapest_within_noise
from tests.treatment_worlds import parts, trap

TASK = Treat(
    "health",
    Regret(),
    ("drug", "rest"),
    treatment="care",
    propensity=None,
    lower_is_better=False,
    costs=np.zeros(2),
)


def logged(table, chances=np.nan):
    X, y, care = parts(table)
    records = np.column_stack([y, care == "rest", np.broadcast_to(chances, len(y))])
    return Sample(X.to_numpy(float), records, np.zeros(3, int), False)


def test_the_interval_covers_the_true_value_under_confounding():
    held = []
    for seed in range(40):
        rows = logged(table := trap(250, seed))
        scores = study(rows, 2, seed).counterfactuals.doubly_robust
        found = Sampling().estimate_mean(scores[np.arange(250), 1 - table.young])
        held.append(found.low < -1.5 < found.high and found.high - found.low < 1)
    assert np.mean(held) >= 0.875


def test_logged_propensities_mend_an_outcome_model_that_lacks_the_confounder():
    table = trap(6000, 1)
    found = study(logged(table.assign(frail=0), table.chance), 2, 0).counterfactuals
    assert np.diff(found.expected.mean(axis=0)) > 2
    assert found.doubly_robust.mean(axis=0) == pytest.approx([-2, -2], abs=0.2)


def test_no_held_out_outcome_reaches_a_target():
    table, train, held = trap(800, 2), np.arange(600), np.arange(600, 800)
    other = table.assign(health=table.health.where(table.index < 600, -table.health))
    first, second = (TASK.fold_targets(logged(rows), train, held, 0) for rows in (table, other))
    assert np.ptp(first[0].targets[:, 0]) > 0.5
    assert all(np.array_equal(first[part].targets, second[part].targets) for part in (0, 1))
    assert not np.allclose(first[2], second[2])


def test_noise_is_seldom_taken_for_differences_between_cases():
    varied = []
    for seed in range(20):
        table = trap(240, seed)
        table["health"] -= (table.care == "drug") * (2 * table.young - 1)
        varied.append(
            np.ptp(
                TASK.fold_targets(logged(table), np.arange(200), np.arange(200, 240), 0)[0].targets, axis=0
            ).any()
        )
    assert sum(varied) <= 3


def test_a_treatment_that_a_feature_fixes_is_poor_overlap():
    table = trap(600, 3)
    rows = logged(table.assign(care=np.where(table.frail ^ (table.index == 0), "drug", "rest")))
    overlap, clipping = study(rows, 2, 0).counterfactuals.caveats()
    assert "Overlap is poor" in overlap and "1 of 600 rows were clipped" in clipping
    rows = logged(table)
    assert not study(rows, 2, 0).counterfactuals.caveats()


def test_effective_size():
    assert [effective_size(np.array(w)) for w in ([2.0, 2, 0], [3.0, 1], [0.0])] == [2, 1.6, 0]


def test_the_default_forgoes_little_of_a_gain_that_is_real_and_buys_nothing_for_one_that_is_not():
    def choice(gaps):
        losses = np.array(gaps)[:, None] + np.outer([2, 2, 2, 1], np.tile([1, -1], 50))
        return cheapest_within_noise(np.arange(4.0), losses, Sampling(), 1.0, np.array([1, 0.2, 0.001, 0]))

    assert choice([1, 0.1, 0.1, 0]) == 2
    assert choice([0.1, 0.1, 0.1, 0]) == 0
