import pytest

from askless.tables.error_costs import as_error_costs
from askless.tables.names import COLUMN_FORMS, Lookup
from askless.tables.price_lists import as_prices
from askless.tables.questions import read_questions
from tests.tables.test_questions import SCHEMA

NAMES = ["t", "T", "a b", "ab", "Q1_1", "Q11", "CD4+", "CD4-", "Free T4"]


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("T", "T"),
        ("A  B", "a b"),
        ("AB", "ab"),
        ("q1.1", "Q1_1"),
        ("cd4\u2212", "CD4-"),
        ("free_t4", "Free T4"),
    ],
)
def test_the_strictest_form_that_matches_decides(text, found):
    assert Lookup(NAMES, COLUMN_FORMS).find(text) == NAMES.index(found)


@pytest.mark.parametrize(("text", "matches"), [("a_b", [2, 3]), (" t", [0, 1]), ("CD4", [])])
def test_a_name_that_fits_several_or_none_is_not_found(text, matches):
    lookup = Lookup(NAMES, COLUMN_FORMS)
    assert (lookup.matches(text), lookup.find(text)) == (matches, None)


def test_which_of_several_fitting_headers_is_taken(save):
    for text in ("test,name,unitCost_USD\na,b,1\n", "name,feature,cost\nb,a,1\n"):
        with pytest.warns(match="ignored 'name'"):
            assert as_prices(save(text), "ab")[0].feature == "a"
    assert read_questions(SCHEMA, save("name,label,item,question\nx,Short,E1,Long?\n"))["E1"].text == "Long?"
    costs = save("label,predicted,loss,price\n0,1,2,9\n1,0,3,9\n")
    assert as_error_costs(costs, "01").tolist() == [[0, 2], [3, 0]]
