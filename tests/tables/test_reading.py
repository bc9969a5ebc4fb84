import bz2
import gzip
import io
import os
import threading
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from askless.core import limits
from askless.core.errors import AsklessError, AsklessWarning, on_command_line
from askless.tables import formats
from askless.tables.options import ReadOptions
from askless.tables.reading import read_chunks, read_table

pytestmark = pytest.mark.filterwarnings("error::askless.core.errors.AsklessWarning")

CLEAN = "id,dose,city\n007,1.5,Zürich\n008,,Oslo\n009,-1234.5,Oslo\n"
HEADER, BODY = CLEAN.split("\n", 1)
ROWS = [["id", "dose", "city"], ["007", 1.5, "Zürich"], ["008", None, "Oslo"], ["009", -1234.5, "Oslo"]]


def assert_clean(table):
    assert len(table.names) == 3
    assert table.text("id") == ["007", "008", "009"]
    assert_array_equal(table.numbers("dose"), [1.5, np.nan, -1234.5])
    assert table.text("city") == ["Zürich", "Oslo", "Oslo"]


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def zipped(content):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("table.csv", content)
    return file.getvalue()


FORMS = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "comma and space": CLEAN.replace(",", ", "),
    "decimal comma": CLEAN.replace(",", ";").replace(".", ","),
    "thousands": CLEAN.replace("-1234.5", '"-1,234.5"'),
    "thousands points": CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
    "accountant": CLEAN.replace("-1234.5", "($1 234.50)"),
    "typeset minus": CLEAN.replace("-", "\u2212"),
    "formula guard": CLEAN.replace("-", "'-"),
    "missing": CLEAN.replace(",,", ", N/A ,"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": "Doses, by city\n\n" + CLEAN,
    "padded title": "Doses,,\nBy,Lab 2,\n,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n008", "\n\n,,\n  \n008") + "\n\n",
    "rule and comment": f"{HEADER}\n---,---,---\n# checked\n{BODY}",
    "fence": f"```csv\n{CLEAN}```\n",
    "repeated header": CLEAN.replace("009", f"{HEADER}\n009"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "header case": f" ID ,Dose,CITY\n{BODY}",
    "utf-8 mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 unmarked": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "bzip2": bz2.compress(CLEAN.encode(), 1),
    "zip": zipped(CLEAN),
    "workbook": workbook(About=[["Doses"]], Data=[["A title"], [], *ROWS]),
}


@pytest.mark.parametrize("expected", [(), ("dose",), ("dose", "city")])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_as_the_clean_file(save, form, expected):
    assert_clean(read_table(save(FORMS[form]), expected=expected))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("cp1252"), "read as cp1252"),
        (CLEAN + "Total,-1233,\n", "row 5: left out"),
        (f"{HEADER}\n-,mg,\n{BODY}", "row 2: left out"),
        (workbook(Old=ROWS[:2], New=ROWS), "'New' was read"),
    ],
    ids=["encoding", "total", "units", "sheets"],
)
def test_guesses_are_reported(save, content, message):
    with pytest.warns(AsklessWarning, match=message):
        assert_clean(read_table(save(content)))


@pytest.mark.parametrize(
    ("word", "encoding"),
    [(word, "cp1252") for word in ("µg/L", "Größe", "Müller", "Århus", "Bogotá", "£5")]
    + [("男性です", "cp932")],
)
def test_a_guessed_encoding_shows_a_word_to_check(save, word, encoding):
    with pytest.warns(AsklessWarning, match=f"read as {encoding}. If '{word}' looks wrong"):
        assert read_table(save(f"a,b\n1,{word}\n", encoding=encoding)).text("b") == [word]


def test_an_accent_after_the_sample_is_read_as_utf_8_or_refused(save, monkeypatch):
    monkeypatch.setattr(formats, "_SAMPLE_BYTES", len(HEADER))
    assert_clean(read_table(save(CLEAN)))
    path = save(CLEAN, encoding="cp1252")
    with on_command_line(), pytest.raises(AsklessError, match=r"not utf-8 text.*--encoding"):
        read_table(path)
    assert_clean(read_table(path, ReadOptions(encoding="cp1252")))


@pytest.mark.parametrize("size", range(60, 64))
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_the_sample_may_end_inside_a_character(save, monkeypatch, encoding, size):
    monkeypatch.setattr(formats, "_SAMPLE_BYTES", size)
    assert read_table(save(f"a,b\n1,{'😀' * 40}\n", encoding=encoding)).text("b") == ["😀" * 40]


@pytest.mark.parametrize("first", ["p1,pending,pending", ",<5,<5", ",x,x", ",NA,NA"])
def test_a_first_case_without_numbers_is_not_taken_for_units(save, first):
    path = save(f"id,a,b\n{first}\np2,1,2\np3,3,4\n")
    assert len(read_table(path, ReadOptions(missing=("x",)))) == 3


def test_a_note_beside_the_data_does_not_move_the_header(save):
    assert read_table(save("Year,2024\na,b,c,,\n1,2,3,,see\n")).names[:3] == ("a", "b", "c")


def test_a_row_that_equals_a_header_of_numbers_is_kept(save):
    assert len(read_table(save("0,1\n0,1\n1,0\n"), ReadOptions(header_row=1))) == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ("1,2\n3,4\n", "no header"),
        ("A title\n1,2,3\n", "no header"),
        ("a,a\n1,2\n", "two columns called 'a'"),
        ("a,b\n1,2\n1,2,5\n3,4\n", "row 3: 3 cells"),
        ('a,b\n1,"x\n2,y\n3,z\n', "row 2: a quote"),
        ('a,b\n1,"x\n2,"y"\n', "row 2: a quote"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "cut short"),
        (bytes(range(256)), "not a table"),
        (b"PAR1\x15 and no more", "Parquet"),
        (b"\xd0\xcf\x11\xe0 and no more", "workbook"),
    ],
)
def test_broken_files_name_the_cause(save, content, message):
    with pytest.raises(AsklessError, match=message):
        read_table(save(content))


def test_an_absent_file_suggests_its_neighbour(save):
    with pytest.raises(AsklessError, match=r"Did you mean 'table\.csv'"):
        read_table(save(CLEAN).with_name("tabel.csv"))


@pytest.mark.parametrize(
    ("content", "value"),
    [
        ("a,b\n1.234,1\n", 1.234),
        ('a,b\n"1,234",1\n', 1234),
        ("a\tb\n1.234\t1\n", 1.234),
        ("a;b\n1.234;0.5\n", 1.234),
        ("a;b\n1.234;0,5\n", 1234),
        ("a;b\n1,234;0,5\n", 1.234),
        ("a;b\n1.234;1\n", None),
        ("a\tb\n1,234\t1\n", None),
        ('a,b\n1.234,"1,2"\n', None),
        ("a;b;price\n1.234;1;22,78\n", None),
        ("a;b;price\n1.234;0.5;22,78\n", 1.234),
    ],
)
def test_three_decimals_are_settled_by_other_cells_or_by_an_option(save, content, value):
    path = save(content)
    table = read_table(path, expected=["a", "b"])
    if value is not None:
        assert table.numbers("a")[0] == value
        return
    with pytest.raises(AsklessError, match=r"row 2.*could group thousands"):
        table.numbers("a")
    assert {read_table(path, ReadOptions(decimal=mark)).numbers("a")[0] for mark in ".,"} == {1.234, 1234}


def test_options_override_detection(save):
    options = ReadOptions(separator=":", encoding="cp1250", header_row=3, missing=("-9", "b=0"))
    table = read_table(save("x:y:z\n1:2:3\na:b:c\n0:0:Łódź\n-9.0:1:x\n", encoding="cp1250"), options)
    assert_array_equal([table.numbers("a"), table.numbers("b")], [[0, np.nan], [np.nan, 1]])
    assert (table.text("a"), table.text("c")[0]) == (["0", "-9.0"], "Łódź")
    book = save(workbook(Old=ROWS[:2], New=ROWS))
    assert len(read_table(book, ReadOptions(sheet="old"))) == 1
    with pytest.raises(AsklessError, match="'Old', 'New'"):
        read_table(book, ReadOptions(sheet="Newer"))


@pytest.mark.parametrize(
    "option",
    [{"separator": "ab"}, {"decimal": ";"}, {"encoding": "hex"}, {"encoding": "x"}, {"header_row": 0}],
)
def test_bad_options_are_named(option):
    with pytest.raises(AsklessError, match=next(iter(option))):
        ReadOptions(**option)


def test_empty_rows_can_be_cases(save):
    table = read_table(save("a,b\n,\n\n1,\n"), keep_empty_rows=True)
    assert table.text("a") == ["", "1"]


def test_chunks_share_the_decisions_of_the_whole_file(save):
    path = save("a;b\n1.234;1\n2;2\n3;0,5\n")
    chunks = list(read_chunks(path, rows=1))
    assert [(c.numbers("a")[0], c.separator, c.decimal) for c in chunks] == [
        (n, ";", ",") for n in (1234, 2, 3)
    ]
    assert [chunk.row_numbers[0] for chunk in chunks] == [2, 3, 4]


def test_parquet_whole_and_in_chunks(tmp_path):
    pq.write_table(
        pa.table({name: cells for name, *cells in zip(*ROWS, strict=True)}), path := tmp_path / "t"
    )
    assert_clean(read_table(path))
    assert [chunk.text("id") for chunk in read_chunks(path, rows=2)] == [["007", "008"], ["009"]]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    threading.Thread(target=path.write_bytes, args=(CLEAN.encode(),), daemon=True).start()
    assert_clean(read_table(path))


@pytest.mark.parametrize("limit", ["ROWS", "COLUMNS", "CELLS", "UNPACKED_BYTES", "LINE_LENGTH"])
def test_limits(save, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, limits.Limit(2, "things", "Use fewer."))
    with pytest.raises(AsklessError, match=r"table\.csv has more than 2 things"):
        read_table(save(gzip.compress(CLEAN.encode(), mtime=0)))


def test_a_far_off_cell_is_refused_before_the_sheet_is_laid_out(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1000000"] = "x"
    book.save(path := tmp_path / "far.xlsx")
    with pytest.raises(AsklessError, match="cells in a sheet"):
        read_table(path)
