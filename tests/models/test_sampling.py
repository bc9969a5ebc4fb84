"""Every learner estimates the weighted population, and stops early on whole groups."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from askless.core.evidence import Evidence
from askless.core.sample import Sample
from askless.core.sampling import Sampling
from askless.models.blend import Blend, fit_blend
from askless.models.circuits import fitting
from askless.models.circuits.circuit import CircuitPredictor
from askless.models.circuits.fitting import NEIGHBOURHOODS, fit_circuit
from askless.models.circuits.mixture_runs import Recipe
from askless.models.networks.masked_network import fit_masked_network
from askless.models.scenarios import CircuitScenarios, Neighbours
from askless.models.trees.masked_trees import MaskedTrees, fit_masked_trees
from askless.models.trees.training import fit_forest, fit_per_subset

RISK = np.array([0.05, 0.4])
"""Of the unexposed and of the exposed, who are a fifth of the population."""
CASES = Evidence.reveal(np.array([[0, np.nan], [1, np.nan], [np.nan, np.nan]]))
TRUTH = np.append(RISK, RISK @ [0.8, 0.2])


def case_control(classify=True, rows=4000):
    """Cases are six times as likely to be sampled, and the exposed three times. Column 1 is noise."""
    rng = np.random.default_rng(0)
    population, odds = np.array([0.8 * 0.95, 0.8 * 0.05, 0.2 * 0.6, 0.2 * 0.4]), np.array([1, 6, 3, 18])
    counts = np.rint(rows * population * odds / (population @ odds)).astype(int)
    kind = rng.permutation(np.repeat(np.arange(4), counts))
    exposed, ill = np.divmod(kind, 2)
    values, weights = np.column_stack([exposed, rng.normal(size=len(kind))]), 1 / odds[kind]
    targets = np.eye(2)[ill] if classify else ill[:, None] * 1.0
    return Sample(values, targets, np.array([3, 0]), classify, Sampling(weights / weights.mean()))


class Voting:
    def __init__(self, sample):
        self.neighbours = Neighbours(sample, 0)

    def predict(self, evidence):
        draws = self.neighbours.draw(evidence, 1000)
        return np.einsum("cd,cdo->co", draws.weights, draws.targets)


def blended(sample):
    """An expert that ignores the weights, put right on rows that have them."""
    expert = fit_per_subset(replace(sample, sampling=Sampling()), 0)
    opinions = expert.predict(Evidence.reveal(sample.values))[None]
    blend = fit_blend(opinions, sample.targets, sample.classify, len(sample), sample.sampling.weights)
    return Blend.of((expert,), *blend, sample.classify)


LEARNERS = {
    "network": lambda sample: fit_masked_network(sample, 0, effort=0.5),
    "masked trees": lambda sample: fit_masked_trees(sample, 0, effort=0.1),
    "per subset": lambda sample: fit_per_subset(sample, 0),
    "mixture": lambda sample: CircuitPredictor(fit_circuit(sample, 0, effort=0.25)),
    "einsum": lambda sample: CircuitPredictor(fit_circuit(sample, 0, "einsum", effort=0.25)),
    "neighbours": Voting,
}


@pytest.mark.parametrize("classify", [True, False])
@pytest.mark.parametrize("learner", LEARNERS)
def test_weights_undo_a_case_control_sample(learner, classify):
    """Without the weights, the three risks come out as 0.24, 0.8 and 0.6."""
    beliefs = LEARNERS[learner](case_control(classify)).predict(CASES)
    assert_allclose(beliefs[:, -1], TRUTH, atol=0.04)


@pytest.mark.parametrize("classify", [True, False])
def test_a_forest_and_a_blend_honour_the_weights(classify):
    sample = case_control(classify)
    whole = Evidence.reveal(sample.values)
    for model in (MaskedTrees(fit_forest(sample, 0)), blended(sample)):
        risks = model.predict(whole)[:, -1]
        assert_allclose([risks[sample.values[:, 0] == group].mean() for group in (0, 1)], RISK, atol=0.04)


@pytest.mark.parametrize("classify", [True, False])
def test_a_weight_in_the_blend_is_a_repeated_case(classify):
    rng = np.random.default_rng(0)
    opinions, repeats = rng.dirichlet([1, 1, 1], (2, 200)), rng.integers(1, 5, 200)
    targets = np.eye(3)[(opinions.sum(axis=0) + rng.random((200, 3))).argmax(axis=1)]
    weighted = fit_blend(opinions, targets, classify, 200, repeats * 0.1)
    repeated = fit_blend(opinions.repeat(repeats, axis=1), targets.repeat(repeats, axis=0), classify, 200)
    assert_allclose(np.concatenate(weighted), np.concatenate(repeated), atol=1e-5)


@pytest.mark.parametrize("recipe", [Recipe(0.0), Recipe(0.5, 0.5), NEIGHBOURHOODS, "einsum"])
def test_a_circuit_draws_from_the_population(recipe, monkeypatch):
    """Each column is uniform, but the rows with an even first number were sampled nine times as often."""
    rng = np.random.default_rng(0)
    first = rng.choice(40, 6000, p=np.tile([0.045, 0.005], 20))
    values = np.column_stack([first, first % 2, rng.normal(size=6000)])
    sampling = Sampling(np.where(first % 2, 5, 5 / 9))
    sample = Sample(values, (first % 2 + 10.0 * (first >= 20))[:, None], np.array([0, 3, 0]), False, sampling)
    monkeypatch.setattr(fitting, "pick_recipes", lambda *_: [recipe])
    circuit = fit_circuit(sample, 0, "einsum" if recipe == "einsum" else "mixture", 0.25)
    draws = CircuitScenarios(circuit).draw(Evidence.blank(1, 3), 5000)
    assert_allclose((draws.values[0, :, :2] % 2).mean(axis=0), 0.5, atol=0.06)
    assert_allclose(draws.targets.mean(), sampling.mean(sample.targets), atol=0.05)


def patients(count, copies=20):
    """Each patient has near copies of one row, and a label that the row says nothing about."""
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(count), copies)
    values = rng.normal(size=(count, 6))[groups] + rng.normal(0, 0.01, (len(groups), 6))
    return Sample(values, np.eye(2)[groups % 2], np.zeros(6, int), True, Sampling(groups=groups))


STOP_EARLY = {name: LEARNERS[name] for name in ("network", "masked trees", "per subset")}
STOP_EARLY["forest"] = lambda sample: MaskedTrees(fit_forest(sample, 0))


@pytest.mark.parametrize("learner", STOP_EARLY)
def test_early_stopping_does_not_reward_memorising_a_group(learner):
    grouped, strangers = patients(150), Evidence.reveal(np.random.default_rng(1).normal(size=(500, 6)))
    sure, misled = (
        STOP_EARLY[learner](sample).predict(strangers).max(axis=1).mean()
        for sample in (grouped, replace(grouped, sampling=Sampling()))
    )
    assert sure < 0.7 < misled


@pytest.mark.parametrize("learner", STOP_EARLY)
def test_a_lone_group_is_learned_from(learner):
    values = np.random.default_rng(0).normal(size=(200, 2))
    labels = (values[:, 0] > 0).astype(int)
    sample = Sample(values, np.eye(2)[labels], np.zeros(2, int), True, Sampling(groups=np.zeros(200, int)))
    beliefs = STOP_EARLY[learner](sample).predict(Evidence.reveal(values))
    assert (beliefs.argmax(axis=1) == labels).mean() > 0.9
