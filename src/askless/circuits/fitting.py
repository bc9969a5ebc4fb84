"""Fit a circuit to training rows, with no settings to tune."""

import numpy as np

from askless.circuits.binning import fit_bins
from askless.circuits.circuit import Circuit
from askless.circuits.em import MixtureTrainer, SparseRows, bin_marginals, run_em
from askless.circuits.mixture import Mixture
from askless.core.sample import Sample


def fit_circuit(
    sample: Sample, seed: int, kind: str = "mixture", effort: float = 1.0, supervised: bool = True
) -> Circuit:
    """Fit a circuit."""
    rng = np.random.default_rng(seed)
    strata = sample.targets.argmax(axis=1) * (supervised and sample.classify)
    wide = sample.values.shape[1] > 200
    bins = fit_bins(sample.values, sample.n_codes, strata, 3 if wide else 12)
    cells = bins.encode(sample.values)
    marginals = bin_marginals(bins, cells).astype(np.float32)
    parts = []
    for stratum in np.unique(strata):
        members = np.flatnonzero(strata == stratum)
        rows = SparseRows(bins, cells[members])
        trainer = MixtureTrainer(rows, marginals, 0.1 if wide else 1.0)
        size = max(1, min(int(effort * 200), len(members) // 100))
        counts = rows.counts(rng.choice(len(members), size), np.eye(size, dtype=np.float32))
        priors, leaves = trainer.parameters(run_em(counts, trainer.recount, len(members), 8))
        means = np.tile(sample.targets[members].mean(axis=0), (size, 1))
        parts.append((leaves, priors.astype(float) * len(members) / len(sample), means))
    return Mixture(bins, *(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))
