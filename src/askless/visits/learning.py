"""What the fits for repeats and for an outcome share: held-out patients, and histories to learn from."""

import numpy as np

from askless.core.arrays import Bools, Floats, Ints
from askless.core.history import Visits, closed_loop
from askless.core.interfaces import Predictor
from askless.core.sample import Sample
from askless.core.sampling import Sampling
from askless.fitted.visit_model import VisitModel
from askless.training.stages import fit_on_columns

MOST_VISITS = 60_000
"""A fit samples patients down to about this many visits, as more add little to a model or a promise."""


def some_patients(visits: Visits, most_visits: int, rng: np.random.Generator) -> Bools:
    """The visits of random whole patients, about `most_visits` in all."""
    return np.asarray(rng.random(visits.patient.max() + 1)[visits.patient] < most_visits / len(visits))


def held_out_patients(visits: Visits, share: float, rng: np.random.Generator) -> Bools:
    """The visits of the latest patients, or of random ones if each patient's time starts afresh."""
    patients, first, index = np.unique(visits.patient, return_index=True, return_inverse=True)
    starts = visits.times[first]
    lengths = visits.times[visits.is_last] - starts
    is_calendar = np.ptp(np.quantile(starts, [0.25, 0.75])) > np.median(lengths)
    order = np.lexsort((rng.random(len(patients)), starts * is_calendar))
    return np.isin(index, order[-round(share * len(patients)) :])


def thinned(visits: Visits, kept_shares: tuple[float, float], rng: np.random.Generator) -> Floats:
    """The rows of simulated histories, in which results are dropped at random.

    Each patient keeps a share of the results that is drawn uniformly between the two `kept_shares`.
    """
    shares = rng.uniform(*kept_shares, visits.patient.max() + 1)[visits.patient]
    is_run = rng.random(visits.results.shape) < shares[:, None]
    return closed_loop(visits, lambda now, _: is_run[now])


def learn(
    model: VisitModel,
    rows: Floats,
    targets: Floats,
    patients: Ints,
    columns: Ints,
    classify: bool,
    effort: float,
    seed: int,
) -> Predictor:
    """A predictor that reads some columns of the visits' rows. Patients stay whole in its folds."""
    n_codes = np.pad(model.given.n_codes, (rows.shape[1] - len(model.given.columns), 0))
    sample = Sample(rows, targets, n_codes, classify, Sampling(groups=patients))
    return fit_on_columns(sample[np.random.default_rng(seed).permutation(len(sample))], columns, effort, seed)
