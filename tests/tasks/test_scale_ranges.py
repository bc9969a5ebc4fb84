import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from askless import AcquisitionRegressor, AsklessError
from askless.tasks.answer_range import answer_range

pytestmark = pytest.mark.filterwarnings("ignore::askless.AsklessWarning")
SIGNS = np.array([1, -1] * 5)
KEY = pd.DataFrame({"scale": "calm", "item": [f"q{n}" for n in range(10)], "sign": SIGNS})
NONE = np.empty(0)


def answers(seed=0, loading=0.8):
    """500 people answer from 1 to 4."""
    rng = np.random.default_rng(seed)
    return (loading * rng.normal(size=(500, 1)) * SIGNS + rng.normal(2.5, 0.8, (500, 10))).round().clip(1, 4)


def score_of_all_twos(cells, key=KEY):
    model = AcquisitionRegressor("static", scales=key, max_cost=10, effort=0.02)
    model.fit(pd.DataFrame(cells, columns=KEY.item.tolist()))
    return model, model.next(dict.fromkeys(KEY.item, 2)).prediction["calm"]


@given(st.integers(0, 1000), st.sampled_from([0, 0.8]), st.sampled_from([5, 6, 44, 0, -9]))
def test_a_slip_does_not_move_the_range(seed, loading, slip):
    cells = answers(seed, loading)
    cells[0, 0] = slip
    assert answer_range(cells, SIGNS, NONE) == (1, 4)


@pytest.mark.parametrize(("share", "loading"), [(0.01, 0), (0.02, 0.8), (0.2, 0.8)])
def test_zeros_for_no_answer_are_told_from_a_scale_that_starts_at_zero(share, loading):
    cells = answers(loading=loading)
    assert answer_range(cells - 1, SIGNS, NONE) == (0, 3)
    cells[np.random.default_rng(1).random(cells.shape) < share] = 0
    assert answer_range(cells, SIGNS, NONE) == (1, 4)


def test_a_rare_answer_of_extreme_people_or_with_a_label_is_real():
    cells = answers()
    cells[:4], cells[:4, 0] = 2.5 + 1.5 * SIGNS, 5
    assert answer_range(cells, SIGNS, NONE) == (1, 5)
    assert answer_range(answers(), SIGNS, np.array([1.0, 5.0, 9.0])) == (1, 5)


def test_stray_cells_change_nobody_elses_score():
    cells = answers()
    cells[0, 0], cells[1::7, 3] = 5, 0
    model, score = score_of_all_twos(cells)
    assert score == pytest.approx(5 * 2 + 5 * 3, abs=0.01)
    assert model.next({"q8": 0}) == model.next({"q8": None})


def test_the_key_may_state_the_range():
    assert score_of_all_twos(answers(), KEY.assign(low=1, high=5))[1] == pytest.approx(30, abs=0.01)
    once = KEY.assign(min=[0] + [None] * 9, max=[4] + [None] * 9)
    assert score_of_all_twos(answers(), once)[1] == pytest.approx(20, abs=0.01)


@pytest.mark.parametrize(
    ("ends", "message"),
    [
        ({"low": 1}, "both a low and a greater high"),
        ({"low": 5, "high": 9}, "Most answers of the scale 'calm' lie outside 5 to 9"),
        ({"low": 1, "high": [4] * 5 + [5] * 5}, "differ in their ranges"),
    ],
)
def test_a_range_that_cannot_be_right_is_refused(ends, message):
    with pytest.raises(AsklessError, match=message):
        score_of_all_twos(answers(), KEY.assign(**ends))


def test_real_scales_keep_their_range(real_data):
    people = pd.read_parquet(real_data / "spi/test.parquet")
    for _, own in pd.read_csv(real_data / "spi/narrow-scales.csv").groupby("scale"):
        assert answer_range(people[own.item].to_numpy(float), own.sign.to_numpy(), NONE) == (1, 6)
