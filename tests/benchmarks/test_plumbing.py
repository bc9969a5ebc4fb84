import numpy as np
from numpy.testing import assert_allclose

from askless.core import kernels
from benchmarks import plumbing


def test_the_rivals_compute_the_same():
    rows = np.random.default_rng(0).exponential(3, (20, 7))
    shares, logs = kernels.softmax(rows), kernels.floored_log(rows, 0.5)
    entropies = kernels.total_entropies(rows[None], 0.01)
    with plumbing.own_exp(), plumbing.NUMPY_LOG():
        assert kernels.softmax is plumbing.own_softmax
        assert_allclose(kernels.softmax(rows), shares)
        assert_allclose(kernels.floored_log(rows, 0.5), logs)
        assert_allclose(kernels.total_entropies(rows[None], 0.01), entropies)
