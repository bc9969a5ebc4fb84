from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize

from askless.core.evidence import Evidence
from askless.core.parallel import using
from askless.core.sample import Sample
from askless.core.sampling import Sampling
from askless.models.circuits.bins import UNSEEN, fit_bins
from askless.models.circuits.circuit import Mixture
from askless.models.circuits.einsum import EinsumTrainer, random_regions
from askless.models.circuits.em import PSEUDO_ROWS, BinnedRows, MixtureTrainer, SparseRows, run_em
from askless.models.circuits.fitting import fit_circuit
from askless.models.circuits.mixture_runs import RIDGES, shrink, tilt
from askless.models.scenarios import CircuitScenarios
from tests.models.circuits.worlds import BINS, KINDS, random_circuit

both_kinds = pytest.mark.parametrize("kind", KINDS)
PSEUDO = np.full(len(BINS), 0.1, dtype=np.float32)


def incomplete_cells(rows=600):
    blank = np.full((1, 4), UNSEEN, dtype=np.int32)
    cells = random_circuit("mixture", 7).sample(blank, np.ones(1, dtype=np.uint64), rows)[0]
    rng = np.random.default_rng(0)
    return np.where(rng.random(cells.shape) < 0.25, UNSEEN, rng.permutation(cells))


def binned(cells, strata=None):
    strata = np.zeros(len(cells), int) if strata is None else strata
    return BinnedRows(BINS, cells, strata, np.eye(strata.max() + 1)[strata], np.ones(len(cells)))


def objective(circuit, log_likelihood):
    weights = [circuit.priors, *getattr(circuit, "layers", ())]
    prior = (PSEUDO * np.log(circuit.leaves)).sum() + PSEUDO_ROWS * sum(np.log(w).sum() for w in weights)
    return log_likelihood.sum() + prior


def mixture_em(cells):
    trainer = MixtureTrainer(
        SparseRows(binned(cells)), lambda _: PSEUDO, np.ones(len(BINS), dtype=np.float32)
    )

    def score(counts):
        priors, leaves = trainer.parameters(counts)
        circuit = Mixture(BINS, leaves, priors.astype(float), np.ones((4, 1)))
        return objective(circuit, circuit.log_probability(cells))

    return trainer.rows.counts(np.arange(4), np.eye(4, dtype=np.float32)), trainer.recount, score


def einsum_em(cells, count=1):
    rng = np.random.default_rng(0)
    partition = np.column_stack([random_regions(4, 2, rng) for _ in range(2)])
    strata, roots = (cells[:, 0] + cells[:, 2]) % count, np.arange(6) % count
    trainer = EinsumTrainer(binned(cells, strata), partition, roots, PSEUDO)

    def score(counts):
        network = trainer.network(counts)
        labels = np.log(network.expect(cells)[np.arange(len(cells)), strata])
        return objective(network, network.log_probability(cells) + labels)

    return trainer.start(2, rng), trainer.recount, score


trainers = pytest.mark.parametrize("prepare", [mixture_em, einsum_em, lambda cells: einsum_em(cells, 2)])


@trainers
def test_full_batch_em_never_lowers_its_objective(prepare):
    cells = incomplete_cells()
    counts, recount, score = prepare(cells)
    scores = [score(counts)]
    for _ in range(40):
        counts = run_em(counts, recount, len(cells), epochs=1)
        scores.append(score(counts))
    assert np.diff(scores).min() > -1e-3
    assert scores[-1] > scores[1] + 1


@trainers
def test_minibatch_em_does_about_as_well(prepare):
    cells = incomplete_cells()
    counts, recount, score = prepare(cells)
    full, mini = (score(run_em(counts, recount, len(cells), 12, batch)) for batch in (None, 150))
    assert mini > full - 0.01 * len(cells)


def test_sparse_rows_equal_their_dense_twin():
    cells, rng = incomplete_cells(50), np.random.default_rng(1)
    dense, rows = (cells[..., None] == np.arange(len(BINS))).any(axis=1), SparseRows(binned(cells))
    logs, shares = rng.normal(size=(3, len(BINS))), rng.random((50, 3))
    assert_allclose(rows.log_likelihoods(slice(None), logs), dense @ logs.T, atol=1e-9)
    assert_allclose(rows.counts(slice(None), shares)[1], shares.T @ dense, atol=1e-9)


def test_shrinking_removes_noise_and_keeps_real_departures():
    rng, parent = np.random.default_rng(0), BINS.normalised(np.ones(len(BINS)))
    counts = rng.poisson(60 * parent, (40, len(BINS))).astype(float)
    counts[0, :2] = 60, 0
    leaves = shrink(BINS, counts, [parent])
    assert leaves[0, 0] > 0.95
    assert np.abs(leaves - parent)[1:].mean() < np.abs(BINS.normalised(counts) - parent)[1:].mean() / 4


def test_a_tilt_recovers_a_tilted_parent():
    parent, positions = BINS.normalised(np.ones(len(BINS))), np.array([0, 0, -1, 0, 1.2, 0, 0, 0, 0])
    truth = BINS.normalised(parent * np.exp(0.8 * positions - 0.3 * positions**2))[None]
    assert_allclose(tilt(BINS, 1e5 * truth, parent, positions), truth, atol=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_a_tilt_maximises_the_likelihood_less_its_ridge(seed):
    rng, positions = np.random.default_rng(seed), np.array([0, 0, -1, 0.1, 1.2, 0, 0, 0, 0])
    parent, counts = BINS.normalised(1 + rng.random(len(BINS))), rng.poisson(6, (1, len(BINS))).astype(float)

    def leaves(slope, bend):
        return BINS.normalised(parent * np.exp(slope * positions + bend * (positions**2 - 1) / 2))

    best = minimize(lambda both: RIDGES @ both**2 / 2 - counts[0] @ np.log(leaves(*both)), np.zeros(2)).x
    assert_allclose(tilt(BINS, counts, parent, positions)[0], leaves(*best), atol=2e-3)


def test_bins_cut_at_a_threshold_of_the_target():
    values = np.arange(1000.0).repeat(2)[:, None]
    sample = Sample(values, values, np.zeros(1, int), False)
    cells = fit_bins(sample, (values[:, 0] >= 937) * 1, 4).encode(values)[:, 0]
    assert cells[2 * 936] != cells[2 * 937]
    assert len(set(cells)) == 4


def mixed_sample(rows=1500):
    """The label is whether a number's sign matches a category. The third column is mostly zero."""
    rng = np.random.default_rng(0)
    number, category = rng.choice([-2, 2], rows) + rng.normal(0, 0.5, rows), rng.integers(2, size=rows)
    values = np.column_stack([number, category, (rng.random(rows) < 0.3) * rng.random(rows)])
    targets = np.eye(2)[((number > 0) == category) * 1]
    holed = np.where(rng.random(values.shape) < 0.1, np.nan, values)
    return Sample(holed, targets, np.array([0, 3, 0]), True), values


@both_kinds
def test_learns_an_interaction_and_an_atom_from_incomplete_rows(kind):
    sample, values = mixed_sample()
    circuit = fit_circuit(sample, 0, kind)
    beliefs = circuit.expect(circuit.bins.encode(values))
    assert (beliefs * sample.targets).sum(axis=1).mean() > 0.9
    drawn = CircuitScenarios(circuit).draw(Evidence.blank(1, 3), 20_000).values[0]
    assert_allclose((drawn[:, 2] == 0).mean(), (values[:, 2] == 0).mean(), atol=0.02)


@both_kinds
def test_learns_numeric_targets(kind):
    values = np.random.default_rng(0).normal(size=(1500, 3))
    targets = np.column_stack([100 + values[:, 0], np.abs(values[:, 1]) * 2])
    circuit = fit_circuit(Sample(values, targets, np.zeros(3, int), False), 0, kind, effort=0.5)
    errors = circuit.expect(circuit.bins.encode(values)) - targets
    assert ((errors**2).mean(axis=0) < 0.3 * targets.var(axis=0)).all()


@both_kinds
def test_is_stable_over_thousands_of_columns(kind):
    rng = np.random.default_rng(0)
    labels = np.arange(60) % 2
    values = (rng.random((60, 3000)) < 0.2 + 0.6 * labels[:, None]) * 1.0
    sample = Sample(values, np.eye(2)[labels], np.zeros(3000, int), True)
    circuit = fit_circuit(sample, 0, kind, effort=0.25)
    cells = circuit.bins.encode(values)
    assert (np.abs(circuit.log_probability(cells) / 3000 + 0.5) < 0.15).all()
    assert_array_equal(circuit.expect(cells).argmax(axis=1), labels)


@both_kinds
@pytest.mark.parametrize("rows", [1, 2, 25])
@pytest.mark.parametrize("classify", [True, False])
def test_survives_few_rows_and_useless_columns(kind, rows, classify):
    values = np.column_stack([np.full(rows, np.nan), np.ones(rows), np.zeros(rows), np.arange(rows) * 1e300])
    targets = np.eye(4)[np.minimum(np.arange(rows), 2)] if classify else np.ones((rows, 1))
    circuit = fit_circuit(Sample(values, targets, np.array([0, 0, 3, 0]), classify), 0, kind)
    assert_allclose(circuit.expect(circuit.bins.encode(np.array([[1, 2, 2, -5.0]]))).sum(), 1)


def test_the_fit_depends_on_the_seed_and_not_on_threads():
    sample, _ = mixed_sample(400)
    with using(2):
        threaded = fit_circuit(sample, 0)
    assert_array_equal(threaded.leaves, fit_circuit(sample, 0).leaves)
    assert not np.array_equal(threaded.leaves, fit_circuit(sample, 1).leaves)


def test_with_groups_the_choice_of_recipes_does_not_reward_memorising():
    """Each patient has near copies of one row, and a label that the row says nothing about."""
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(60), 12)
    values = rng.normal(size=(60, 6))[groups] + rng.normal(0, 0.02, (len(groups), 6))
    sample = Sample(values, np.eye(2)[groups % 2], np.zeros(6, int), True)

    def confidence(groups=None):
        rows = replace(sample, sampling=Sampling(groups=groups))
        circuits = [fit_circuit(rows, seed, effort=0.25) for seed in range(6)]
        return np.mean([circuit.expect(circuit.bins.encode(values)).max(axis=1) for circuit in circuits])

    assert confidence(groups=groups) < confidence() - 0.025


def test_one_group_leaves_nothing_to_choose_by():
    sample = replace(mixed_sample(60)[0], sampling=Sampling(groups=np.zeros(60, int)))
    assert len(fit_circuit(sample, 0).priors) == 2
