import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal

from askless import Evidence

NOT_ASKED = -1.0
shapes = st.tuples(st.integers(0, 12), st.integers(1, 10))


@given(arrays(float, shapes, elements=st.sampled_from([NOT_ASKED, np.nan, 0.0, 1.0])))
def test_each_case_is_found_once_among_the_distinct_ones(rows):
    evidence = Evidence.reveal(rows, rows != NOT_ASKED)
    distinct, index = evidence.distinct()
    assert_array_equal(distinct.values[index], evidence.values)
    assert_array_equal(distinct.unavailable[index], evidence.unavailable)
    assert len(distinct) == len({str(row) for row in rows.tolist()})
