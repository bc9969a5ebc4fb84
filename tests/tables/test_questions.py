import pytest

from askless import AsklessError, AsklessWarning
from askless.core.schema import Column, Schema
from askless.tables.questions import read_questions

SCALE = Column("E1", None, 1, 3, True, (1.0, 2.0, 3.0))
SCHEMA = Schema((SCALE, Column("pay", ("<=50K", ">50K")), Column("TSH", None, 0, 9.5)), {"id": "dropped"})


def read(tmp_path, text):
    (path := tmp_path / "features.csv").write_text(text)
    return read_questions(SCHEMA, path)


def test_without_a_table_the_type_decides():
    options = [question.options for question in read_questions(SCHEMA).values()]
    assert options == [{1: "1", 2: "2", 3: "3"}, {0: "<=50K", 1: ">50K"}, {}]


def test_wording_labels_units_and_limits(tmp_path):
    text = "Item,Question,Units,Labels,Min\ne1,Party?,,2=Never; 4 = Always,2\n"
    text += "pay,,,<=50K=Low,\nTSH,,mU/L,,0\nid,,,,\n"
    scale, pay, tsh = read(tmp_path, text).values()
    assert (scale.text, scale.options) == ("Party?", {2: "Never", 3: "3", 4: "Always"})
    assert (pay.text, pay.options) == ("pay", {0: "Low", 1: ">50K"})
    assert tsh.unit == "mU/L"
    with pytest.raises(AsklessError, match="0 or more"):
        tsh.check(-1)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("feature,labels\nE1,Never", "row 2: the label 'Never' needs a value"),
        ("feature,labels\nE1,1=a;1=b", "repeat"),
        ("feature,labels\npay,rich=Rich", "'rich' is no value"),
        ("feature,min\nE1,low", "a limit is a number"),
        ("feature,min,max\nE1,3,1", "swap"),
        ("feature,text\nE1,a\nE1,b", "row 3: 'E1' is listed twice"),
        ("feature,cost\nE1,1", "one or more of"),
        ("feature,text\nother,a", "none of the features"),
    ],
)
def test_mistakes_are_named(tmp_path, text, words):
    with pytest.raises(AsklessError, match=words):
        read(tmp_path, text)


def test_the_big_five_items(real_data):
    with pytest.warns(AsklessWarning, match="'E2'"):
        questions = read_questions(SCHEMA, real_data / "big5" / "items.csv")
    assert questions["E1"].text == "I am the life of the party."
