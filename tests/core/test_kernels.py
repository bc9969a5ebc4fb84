from contextlib import contextmanager

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from askless.core.kernels import floored_log, showing_compilation, softmax

shapes = array_shapes(max_dims=3, max_side=9)


@given(arrays(float, shapes, elements=st.floats(-800, 800)))
def test_softmax_equals_the_librarys(scores):
    before = scores.copy()
    for view in (scores, scores.T):
        assert_allclose(softmax(view), special.softmax(view, axis=-1), rtol=1e-12, atol=1e-300)
    assert_array_equal(scores, before)


@given(arrays(float, shapes, elements=st.floats(-1, 1e308)), st.sampled_from([1e-300, 1e-7, 1.0]))
def test_the_logarithm_equals_the_librarys(values, floor):
    for view in (values, values.T, values[..., ::2], np.broadcast_to(values, (2, *values.shape))):
        assert_allclose(floored_log(view, floor), np.log(np.maximum(view, floor)), rtol=1e-13)


def test_impossible_scores_get_nothing_and_undefined_ones_stay_undefined():
    assert_array_equal(softmax(np.array([-np.inf, 3, -1e300])), [0, 1, 0])
    assert np.isnan(softmax(np.array([[np.nan, 0], [0, np.nan], [-np.inf, -np.inf]]))).all()
    assert_array_equal(floored_log(np.array([np.nan, 1]), 1e-7), [np.nan, 0])


@pytest.mark.parametrize("width", [2, 7, 40])
def test_a_row_is_the_same_in_any_batch(width):
    rows = np.random.default_rng(0).exponential(3, (23, width))
    assert_array_equal(softmax(rows), [softmax(row) for row in rows])
    assert_array_equal(softmax(np.asfortranarray(rows)), softmax(rows))
    assert_array_equal(floored_log(rows, 1e-7), [floored_log(row, 1e-7) for row in rows])


def test_single_precision_and_empty_batches_keep_their_form():
    assert softmax(np.zeros((2, 4), np.float32)).dtype == np.float32
    assert softmax(np.zeros((0, 4))).shape == floored_log(np.zeros((0, 4)), 1e-7).shape == (0, 4)


def test_compiling_is_shown_once_and_a_compiled_kernel_is_not():
    events = []

    @contextmanager
    def bar():
        events.append("open")
        yield
        events.append("close")

    inner = numba.njit(lambda x: x + 1)
    outer = numba.njit(lambda x: 2 * inner(x))
    with showing_compilation(bar):
        assert (outer(1), outer(2)) == (4, 6)
    assert events == ["open", "close"]
