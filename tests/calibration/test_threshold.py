"""The promised sensitivity over repeated draws from worlds where that of any threshold is known."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr, ndtri
from scipy.stats import binom

from askless import AcquisitionClassifier, AsklessWarning
from askless.calibration.bounds import Margin, lowest_kept
from askless.calibration.threshold import main_rule
from askless.core.sample import Sample
from askless.core.sampling import Sampling
from askless.tasks.decision_rule import CONFIDENCE, Requirement, Rule

pytestmark = pytest.mark.filterwarnings("ignore::askless.AsklessWarning")
DRAWS = 600
AS_STATED = CONFIDENCE - 0.02
"""Allows for the noise of the draws."""


def rule_for(ill, weights=None, groups=None, well=-6.0, share=0.95):
    """The rule that is set if these ill cases, and as many well ones, have the chances Φ(score)."""
    chances = ndtr(np.append(ill, np.full(len(ill), well)))
    sampling = Sampling(*(None if own is None else np.tile(own, 2) for own in (weights, groups)))
    targets = np.repeat(np.eye(2), len(ill), axis=0)
    rows = Sample(np.zeros((len(chances), 1)), targets, np.zeros(1, int), True, sampling)
    heaviest = Sampling(weights, groups).draw_weights(len(ill)).max()
    rule = Rule((0,), requirement=Requirement("sensitivity", share))
    return main_rule(rule, np.column_stack([chances, 1 - chances]), rows, heaviest)[0]


@pytest.mark.parametrize("share", [0.6, 0.9, 0.95, 0.98])
@pytest.mark.parametrize("count", [1, 21, 22, 44, 45, 113, 114, 500, 3000])
def test_for_plain_rows_the_threshold_is_the_exact_order_statistic(count, share):
    rank = np.sum(binom.cdf(np.arange(count), count, 1 - share) <= 1 - CONFIDENCE)
    scores = np.random.default_rng(0).permutation(count) + 1.0
    assert lowest_kept(scores, Sampling(), share, Margin(CONFIDENCE, 1.0)) == (rank or None)


def test_plain_rows_keep_the_promise_as_often_as_stated():
    rng = np.random.default_rng(0)
    found = ndtr(-ndtri([rule_for(rng.normal(size=200)).threshold for _ in range(DRAWS)]))
    assert AS_STATED < np.mean(found >= 0.95) < 0.97


@pytest.mark.parametrize("between", [0.3, 0.95])
@pytest.mark.parametrize(("sites", "most", "is_promised"), [(10, 25, False), (60, 10, True), (300, 3, True)])
def test_the_promise_holds_at_new_sites(sites, most, is_promised, between):
    """Scores are standard normal, and the share `between` of their variance belongs to the site."""
    rng, rules = np.random.default_rng(0), []
    for _ in range(DRAWS):
        groups = np.repeat(np.arange(sites), rng.integers(0.8 * most, most + 1, sites))
        scores = between**0.5 * rng.normal(size=sites)[groups]
        rules.append(rule_for(scores + (1 - between) ** 0.5 * rng.normal(size=len(groups)), groups=groups))
    assert {rule.requirement.is_promised for rule in rules} == {is_promised}
    found = ndtr(-ndtri([rule.threshold for rule in rules]))
    if is_promised:
        assert np.mean(found >= 0.95) > AS_STATED
    assert 0.93 < found.mean() < 0.998


@pytest.mark.parametrize("count", [400, 1500])
@pytest.mark.parametrize("hard_share", [0.1, 0.3])
@pytest.mark.parametrize("weight", [5, 10])
def test_the_promise_holds_where_hard_cases_are_undersampled(weight, hard_share, count):
    rng, rules = np.random.default_rng(0), []
    sampled = hard_share / weight / (hard_share / weight + 1 - hard_share)
    for _ in range(DRAWS):
        is_hard = rng.random(count) < sampled
        is_hard[0] |= not is_hard.any()  # the whole table would show that there are heavy rows
        rules.append(rule_for(rng.normal(size=count) + 2.5 * ~is_hard, np.where(is_hard, weight, 1.0)))
    cuts = ndtri([rule.threshold for rule in rules])
    found = hard_share * ndtr(-cuts) + (1 - hard_share) * ndtr(2.5 - cuts)
    is_promised = np.array([rule.requirement.is_promised for rule in rules])
    assert np.mean(is_promised & (found < 0.95)) < 1 - AS_STATED
    assert is_promised.all() or count / weight < 45
    assert found.mean() < 0.995


def test_one_hidden_case_does_not_make_everyone_a_finding():
    with pytest.warns(AsklessWarning, match="without a margin or a promise"):
        met = rule_for(np.array([-6, *[1.0] * 49])).requirement
    assert (met.is_promised, met.other_share) == (False, 1)


def clinic(rows):
    rng = np.random.default_rng(0)
    ill = rng.random(rows) < 0.4
    return pd.DataFrame(rng.normal(size=(rows, 2)) + 2 * ill[:, None]), ill


FIT = {"predictor": "circuit", "effort": 0.02, "positive": True, "sensitivity": 0.95, "max_cost": 2}


def test_twenty_sites_promise_nothing_however_many_rows_they_have():
    model = AcquisitionClassifier("static", **FIT)
    with pytest.warns(AsklessWarning, match="cannot be promised from .* in 10 groups.*45 such groups"):
        model.fit(*clinic(2000), groups=np.arange(2000) % 20)
    assert not model._model.task.rule.requirement.is_promised


def test_the_weights_of_the_other_class_do_not_weaken_the_promise():
    X, ill = clinic(1000)
    model = AcquisitionClassifier("static", **FIT).fit(X, ill, sample_weight=np.where(ill, 1, 20))
    assert model._model.task.rule.requirement.is_promised


def test_a_few_heavy_rows_that_could_hold_all_misses_end_the_promise():
    X, ill = clinic(1000)
    weights = np.ones(1000)
    weights[np.flatnonzero(ill)[:3]] = 10
    with pytest.warns(AsklessWarning, match="cannot be promised.*of the heaviest rows"):
        AcquisitionClassifier("static", **FIT).fit(X, ill, sample_weight=weights)
