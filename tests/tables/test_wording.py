"""A message names flags on the command line, and never in Python."""

import re

import pytest

from askless.core.errors import AsklessError, AsklessWarning, on_command_line
from askless.tables.categories import find_classes
from askless.tables.columns import infer_schema
from askless.tables.options import ReadOptions
from askless.tables.reading import read_table
from tests.tables.test_reading import ROWS, workbook

pytestmark = pytest.mark.filterwarnings("error::askless.core.errors.AsklessWarning")

PLAIN = "a,b\n1,2\n3,4\n"
SHEETS = workbook(Old=ROWS, New=ROWS)
MEASURED = "a,b\n" + "".join(f"{n}.5,1\n" for n in range(30)) + "clotted,1\n"
SCALE = "a,b\n" + "0,1\n1,1\n2,1\nmany,1\n" * 5
MISTAKES = [
    ("a,b\nZürich,1\n".encode("cp1252"), {}, {}, "--encoding", "save it as UTF-8"),
    (b"a,b\n\xfc,1\n", {"encoding": "utf-8"}, {}, "--encoding", "save it as UTF-8"),
    (bytes(range(256)), {}, {}, "--encoding", "save it as UTF-8"),
    ("1,2\n3,4\n", {}, {}, "--header-row", "Add one."),
    ("a,b\n1,2\n1,2,5\n3,4\n", {}, {}, "--separator", "Put quotes"),
    ("a;b\n1.234;1\n", {}, {}, "--decimal", "as 1234"),
    (MEASURED, {}, {}, "--missing.*--categorical or --drop", "cell empty.*categorical="),
    (SCALE, {}, {}, "--categorical.*--missing", "categorical=.*empty"),
    (SHEETS, {}, {}, "--sheet", "data frame"),
    (SHEETS, {"sheet": "x"}, {}, "--sheet", "sheet="),
    (PLAIN, {"header_row": 9}, {}, "--header-row", "header_row="),
    (PLAIN, {"header_row": 0}, {}, "--header-row", "header_row="),
    (PLAIN, {"separator": "ab"}, {}, "--separator", "separator="),
    (PLAIN, {"decimal": ";"}, {}, "--decimal", "decimal="),
    (PLAIN, {"encoding": "x"}, {}, "--encoding", "encoding="),
    (PLAIN, {}, {"keep": ["c"]}, "--keep", "keep="),
    (PLAIN, {}, {"numeric": ["a"], "categorical": ["a"]}, "--categorical and --numeric", "numeric="),
]


def assert_worded(mistake, command, python):
    with on_command_line(), pytest.raises((AsklessError, AsklessWarning), match=command):
        mistake()
    with pytest.raises((AsklessError, AsklessWarning), match=python) as caught:
        mistake()
    assert not re.search(r" --[a-z]", str(caught.value))


@pytest.mark.parametrize(
    ("content", "reading", "typing", "command", "python"), MISTAKES, ids=[mistake[3] for mistake in MISTAKES]
)
def test_reading_and_typing(save, content, reading, typing, command, python):
    path = save(content)
    assert_worded(lambda: infer_schema(read_table(path, ReadOptions(**reading)), **typing), command, python)


def test_too_many_classes():
    assert_worded(lambda: find_classes(map(str, range(1001))), "--task regress", "AcquisitionRegressor")
