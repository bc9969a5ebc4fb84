import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from askless import Evidence
from askless.core.sample import Sample
from askless.models.scenarios import Neighbours


def numbered(values, n_codes):
    return Neighbours(Sample(values, np.arange(len(values))[:, None], np.array(n_codes), False), seed=0)


def plain_distances(values, case):
    centre, spread = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
    rows, own = (values - centre) / spread, (case - centre) / spread
    gaps = np.where(np.isnan(rows), 1 + own**2, (rows - own) ** 2)
    gaps[:, 2] = np.where(np.isnan(values[:, 2]), 1, 2 * (values[:, 2] != case[2]))
    return gaps[:, ~np.isnan(case)].sum(axis=1)


@given(st.integers(0, 999), st.integers(1, 70))
def test_the_nearest_rows_are_those_of_a_plain_sort(seed, count):
    rng = np.random.default_rng(seed)
    values = np.column_stack([rng.normal(5, 100, 64), rng.random(64), rng.integers(4, size=64)])
    values[rng.random(values.shape) < 0.25] = np.nan
    pool, cases = values[4:], values[:4]
    draws = numbered(pool, [0, 0, 5]).draw(Evidence.reveal(cases, ~np.isnan(cases)), count)
    for case, found in zip(cases, draws.targets[..., 0], strict=True):
        distances = plain_distances(pool, case)
        assert len(set(found)) == min(count, len(pool))
        np.testing.assert_allclose(distances[found], np.sort(distances)[:count], atol=1e-4)


def test_tied_rows_are_a_fair_sample_not_the_first_in_the_file():
    draws = numbered(np.zeros((10_000, 1)), [2]).draw(Evidence.reveal(np.zeros((1, 1))), 400)
    assert abs(draws.targets.mean() - 5000) < 450
