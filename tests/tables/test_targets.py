import pytest

from askless.core.errors import AsklessError
from askless.tables.categories import find_classes, guess_task, match_labels, read_labels
from askless.tables.table import as_table


def target(cells):
    return as_table([{"y": cell} for cell in cells])


def test_labels_are_canonical():
    assert read_labels(target(["1.0", 1, " a  b ", "?", None, "none"]), "Y") == [
        "1.0",
        "1",
        "a b",
        None,
        None,
        "none",
    ]


@pytest.mark.parametrize(
    ("cells", "task"),
    [
        (range(20), "classify"),
        (range(21), "regress"),
        ([0.5, 1, None], "regress"),
        (["a", "b"], "classify"),
        ([True, False], "classify"),
        (["1", "2", "3+"], "classify"),
        (["1.5", "2.5", "<1"], "regress"),
    ],
)
def test_the_task(cells, task):
    assert guess_task(target(cells), "y") == task


def test_classes_are_merged_and_sorted():
    with pytest.warns(match="'Sick' as 'sick'"):
        assert find_classes(["10", "9", None, "Sick", "sick", "sick", "sick."]) == ("9", "10", "sick")
    with pytest.raises(AsklessError, match="1,000 classes"):
        find_classes(map(str, range(1001)))


def test_matching_reports_what_it_forgave():
    match = match_labels([">50K.", "<=50k", ">50K", None, "rich", "rich"], ("<=50K", ">50K"))
    assert match.index.tolist() == [1, 0, 1, -1, -2, -2]
    assert (match.respelled, match.unseen) == ({">50K.": ">50K", "<=50k": "<=50K"}, {"rich": 2})


def test_a_label_that_fits_two_classes_is_unseen():
    assert match_labels(["ab", "AB", "Ab"], ("ab", "AB")).index.tolist() == [0, 1, -2]
