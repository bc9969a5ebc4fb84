import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from askless.tables.categories import segments
from askless.tables.table import as_table
from tests.evaluation.worlds import classifier, clinic
from tests.released.models import command


def sizes(cells):
    return {label: rows.sum() for label, rows in segments(as_table({"x": cells}), "x").items()}


def test_small_groups_are_pooled():
    common = ["east"] * 20 + ["west"] * 9
    assert sizes([*common, *"aabbc"]) == {"east": 20, "west": 9, "(3 others)": 5}
    assert sizes([*common, "Dr Quill"]) == {"east": 20, "west and 1 other": 10}
    assert sizes(list("abc")) == {"(all)": 3}


@given(
    st.lists(st.sampled_from([None, *"abcde"]), min_size=5)
    | st.lists(st.none() | st.floats(0, 9), min_size=5)
)
def test_each_case_is_in_one_group_of_five_or_more(cells):
    parts = np.array(list(segments(as_table({"x": cells}), "x").values()))
    assert (parts.sum(axis=0) == 1).all() and (parts.sum(axis=1) >= 5).all()


def test_quartiles_are_labelled_by_nobodys_own_value():
    incomes = np.random.default_rng(0).lognormal(10, 1, 200).round(2)
    found = sizes(incomes)
    assert list(found.values()) == [50] * 4
    ends = np.array([re.findall(r"[\d.]+", label) for label in found], dtype=float)
    assert not np.isin(ends, incomes).any()
    assert [np.sum((incomes > low) & (incomes < high)) for low, high in ends] == [50] * 4


@pytest.mark.parametrize("asked", [[], ["--examples"]])
def test_the_page_has_single_cases_only_on_request(asked, tmp_path):
    X, state, _ = clinic(60, 1)
    X.assign(state=state, doctor=["Dr Quill"] + ["Dr Many"] * 59).to_csv(test := tmp_path / "test.csv")
    classifier().save(model := tmp_path / "model")
    printed = command("evaluate", model, test, "--by", "doctor", "--report", tmp_path / "a.html", *asked)
    page = (tmp_path / "a.html").read_text("utf-8")
    assert ("Example cases" in page) == bool(asked)
    assert "Quill" not in page + printed and "Dr Many" in page
