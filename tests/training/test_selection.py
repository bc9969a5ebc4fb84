from dataclasses import replace
from itertools import permutations
from types import SimpleNamespace

import numpy as np
import pytest

from askless import AcquisitionClassifier
from askless.core.sampling import Sampling
from askless.training import fit
from askless.training.candidates import STATIC, candidates_for
from askless.training.selection import TIE, cheapest_within_noise, select, winners
from askless.training.trials import Levels

NOISE = np.tile([1.0, -1.0], 50)
ERROR = NOISE.std(ddof=1) / 10
BEST = 2 * np.tile([1.0, 1.0, -1.0, -1.0], 25)


def behind(*errors):
    """Row losses that trail a best loss by so many paired standard errors each. None is that loss itself."""
    return BEST + np.array([0 * NOISE if gap is None else NOISE + gap * ERROR for gap in errors])


@pytest.mark.parametrize(("gap", "winner"), [(-1, 0), (0.9 * TIE, 0), (1.1 * TIE + 0.01, 1)])
def test_an_earlier_candidate_wins_if_it_is_best_or_ties_with_the_best(gap, winner):
    assert winners(behind(gap, None)[:, None], Sampling()).tolist() == [winner]


def test_a_later_candidate_gets_no_benefit_of_the_doubt():
    assert winners(behind(None, 0.5 * TIE)[:, None], Sampling()).tolist() == [0]


def test_each_level_has_its_own_winner():
    losses = np.array([behind(None, 9, 9), behind(9, None, 9), behind(9, 0.5 * TIE, None)])
    assert winners(losses, Sampling()).tolist() == [0, 1, 2]


def test_noise_that_candidates_share_excuses_no_gap():
    assert winners(np.array([[NOISE + 0.01 * ERROR], [NOISE]]), Sampling()).tolist() == [1]


def test_winners_follow_the_weights_of_the_rows():
    losses = np.array([[NOISE], [-NOISE]])
    assert [winners(losses, Sampling(1 + sign * 0.9 * NOISE))[0] for sign in (1, -1)] == [1, 0]


def test_copies_of_a_row_do_not_break_a_tie():
    losses, groups = behind(0.9 * TIE, None).repeat(25, axis=1)[:, None], np.arange(100).repeat(25)
    assert [winners(losses, sampling)[0] for sampling in (Sampling(groups=groups), Sampling())] == [0, 1]


@pytest.mark.parametrize(
    ("gaps", "widening", "cheapest"),
    [
        ((9, 1.9, 1, None), 1, 1),
        ((9, 2.1, 1, None), 1, 2),
        ((9, 2.1, 1, None), 1.5, 1),
        ((1.9, 9, 9, None), 1, 0),
        ((2.1, 9, 9, None), 1.5, 3),
        ((9, None, 1, 9), 1, 1),
    ],
)
def test_the_cheapest_setting_within_two_errors_of_the_best_is_taken(gaps, widening, cheapest):
    costs, losses = np.arange(4.0), behind(*gaps)
    assert cheapest_within_noise(costs, losses, Sampling(), widening) == cheapest
    assert cheapest_within_noise(costs[::-1], losses[::-1], Sampling(), widening) == 3 - cheapest


def test_a_steady_gap_that_is_tiny_beside_the_noise_is_not_paid_for():
    losses = np.array([NOISE + 1, NOISE + 1e-3 * ERROR, NOISE])
    assert cheapest_within_noise(np.arange(3.0), losses, Sampling(), 1.0) == 1


def test_a_steady_setting_passes_if_an_erratic_and_worse_one_does():
    losses = BEST + np.array([NOISE + 1, 0 * NOISE + ERROR, NOISE + 1.5 * ERROR, 0 * NOISE])
    assert cheapest_within_noise(np.arange(4.0), losses, Sampling(), 1.0) == 1


def test_being_erratic_does_not_make_a_setting_as_good_as_a_steady_best():
    losses = np.array([NOISE + 1, NOISE + 1.5 * ERROR, 0.1 * NOISE])
    assert cheapest_within_noise(np.arange(3.0), losses, Sampling(), 1.0) == 2


def trial(name, by_mean_cost, by_cap, can_win=True):
    return SimpleNamespace(
        candidate=replace(STATIC, name=name, can_win=can_win),
        folds=[None],
        sampling=Sampling(),
        costs=np.arange(4.0),
        row_losses=by_mean_cost,
        capped_row_losses=by_cap,
        modelled=None,
    )


@pytest.mark.parametrize("names", list(permutations(["static", "protocol", "information"])), ids="-".join)
def test_winners_by_mean_cost_and_by_cap_depend_on_losses_and_places_alone(names):
    trials = [
        trial(names[0], behind(20, 9, 9, 9), behind(9, 0.9 * TIE)),
        trial(names[1], behind(20, 0.9 * TIE, 9, None), behind(9, None)),
        trial(names[2], behind(20, None, None, 9), behind(None, 9)),
        trial("rival", behind(-50, -50, -50, -50), behind(-50, -50), can_win=False),
    ]
    selection = select(Levels(np.arange(4.0), np.array([1.0, 2.0])), trials)
    assert selection.by_mean_cost.tolist() == [0, 1, 2, 1]
    assert selection.by_cap.tolist() == [0, 2, 0, 1]
    assert selection.level == 1


def test_the_winner_at_the_highest_cap_stands_just_above_it():
    trials = [
        trial("staged", behind(20, None, None, None), behind(9)),
        trial("information", behind(20, 9, 9, 9), behind(None)),
    ]
    selection = select(Levels(np.array([12.0, 17.0, 18.0, 20.0]), np.array([12.0])), trials)
    assert selection.by_cap.tolist() == [1, 1, 0, 0]


def test_a_fit_is_the_same_if_its_candidates_trade_names(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 4))
    y = np.where(X[:, 0] > 0, X[:, 1], X[:, 2]) > 0

    def renamed(problem):
        candidates = candidates_for(problem)
        names = np.roll([candidate.name for candidate in candidates], 1).tolist()
        return [replace(candidate, name=name) for candidate, name in zip(candidates, names, strict=True)]

    usual = AcquisitionClassifier(effort=0.02).fit(X, y)
    monkeypatch.setattr(fit, "candidates_for", renamed)
    other = AcquisitionClassifier(effort=0.02).fit(X, y)
    assert other.policy_ != usual.policy_
    assert np.array_equal(other._model.winners, usual._model.winners)
    assert np.array_equal(other._model.cap_winners, usual._model.cap_winners)
    assert np.array_equal(other.predict_proba(X), usual.predict_proba(X))
