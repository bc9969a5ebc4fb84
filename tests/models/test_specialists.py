from dataclasses import dataclass

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from askless.core.evidence import Evidence
from askless.models.specialists import GENERAL, Specialists

PATTERNS = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [1, 1, 1]], dtype=bool)
NONE = np.zeros(3, dtype=bool)


@dataclass
class Signed:
    """Answers with its own number, and with what it was shown."""

    number: int

    def predict(self, evidence):
        return np.column_stack([np.full(len(evidence), self.number), evidence.values])


def specialists(patterns=PATTERNS, had_gaps=NONE, conditional=NONE):
    experts = tuple(map(Signed, range(len(patterns))))
    return Specialists(Signed(GENERAL), patterns, experts, np.array(had_gaps), np.array(conditional))


def owners(model, *cases):
    """A case is a letter per column: "x" is observed, "?" unavailable and "." not asked."""
    cells = np.array([list(case) for case in cases])
    return model.predict(Evidence(np.where(cells == "x", 1.0, np.nan), cells == "?"))[:, 0].tolist()


def test_an_expert_answers_for_its_own_pattern_and_the_general_model_elsewhere():
    assert owners(specialists(), "xx.", "...", ".x.", "xxx", "x.x", "x..") == [2, 0, GENERAL, 3, GENERAL, 1]


def test_an_expert_takes_only_the_gaps_that_it_has_learned():
    model = specialists(had_gaps=[True, False, False])
    assert owners(model, "?..", "?x.", "x?.", "?x?") == [1, 2, GENERAL, GENERAL]


def test_a_column_that_a_prerequisite_may_bar_can_be_left_out():
    model = specialists(conditional=[False, True, False])
    assert owners(model, "x.x", "x..", "xx.", ".xx") == [3, 1, 2, GENERAL]


def test_no_cases_get_no_answers():
    assert specialists().predict(Evidence.blank(0, 3)).shape == (0, 4)


@given(seed=st.integers(0, 10**6), width=st.sampled_from([3, 8, 11]))
def test_each_case_of_a_batch_goes_to_the_first_expert_that_fits(seed, width):
    rng = np.random.default_rng(seed)
    patterns = rng.permutation(width) < np.sort(rng.integers(width + 1, size=(4, 1)), axis=0)
    had_gaps, conditional = rng.random((2, width)) < [[0.7], [0.2]]
    asked = patterns[rng.integers(4, size=40)] ^ (rng.random((40, width)) < 0.5 / width)
    rows = np.where(rng.random(asked.shape) < 0.1, np.nan, rng.normal(size=asked.shape))
    evidence = Evidence.reveal(rows, asked)

    def owner(case):
        if (evidence.unavailable[case] & ~had_gaps).any():
            return GENERAL
        is_excused = conditional & ~asked[case]
        fitting = (number for number, own in enumerate(patterns) if ((own == asked[case]) | is_excused).all())
        return next(fitting, GENERAL)

    expected = np.column_stack([list(map(owner, range(40))), evidence.values])
    assert_array_equal(specialists(patterns, had_gaps, conditional).predict(evidence), expected)
