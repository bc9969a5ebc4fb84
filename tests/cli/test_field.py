"""The user's worklist stays theirs, and a laboratory's day has slips and pending orders."""

import csv
import io
import subprocess
import sys
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.export.protocols import one_test
from tests.released.models import HERE, command

MODEL = HERE / "format1" / "static.askless"
NAMES = ["Łukasz", '"big" man', "012", "Total", "Sum", "a, b; c", "=1+1", "Zoë", "two\nlines", " padded "]


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def is_kept(before, after):
    """Whether every byte is still there, in order."""
    rest = iter(after)
    return all(byte in rest for byte in before)


@settings(max_examples=25)
@given(
    names=st.lists(st.sampled_from(NAMES), min_size=1, max_size=5),
    separator=st.sampled_from(",;\t"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "cp1250", "cp1252", "utf-16"]),
    ending=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, None]),
    above=st.sampled_from(["", "Ward 3, Monday\n\n", "# call before ordering\n"]),
    below=st.sampled_from(["", "\n", "# end\n"]),
    names_encoding=st.booleans(),
)
def test_in_place_all_is_kept_or_the_file_is_untouched(
    tmp_path_factory, names, separator, encoding, ending, quoting, above, below, names_encoding
):
    rows, text = [["name", "age", "sugar"], *([name, "041", "0.50"] for name in names)], io.StringIO()
    if quoting is None:
        text.writelines(separator.join(row) + ending for row in rows)
    else:
        csv.writer(text, delimiter=separator, lineterminator=ending, quoting=quoting).writerows(rows)
    content = above.replace("\n", ending) + text.getvalue() + below.replace("\n", ending)
    path, before = tmp_path_factory.mktemp("list") / "cases.csv", content.encode(encoding, errors="replace")
    path.write_bytes(before)
    run = ["next", MODEL, path, "-o", path, *["--encoding", encoding] * names_encoding]
    try:
        command(*run)
    except AssertionError as refusal:
        assert path.read_bytes() == before
        assert "cases.csv" in str(refusal)
        assert quoting is None or (encoding.startswith("cp") and not names_encoding)
        return
    assert is_kept(before, once := path.read_bytes())
    assert once.decode(encoding).count("best value") + once.decode(encoding).count("nothing left") >= len(
        names
    )
    command(*run)
    assert path.read_bytes() == once


@settings(max_examples=8)
@given(names=st.lists(st.sampled_from(NAMES), min_size=1, max_size=4), has_title=st.booleans())
def test_a_workbook_keeps_its_sheets_formats_and_formulas(tmp_path_factory, names, has_title):
    book = openpyxl.Workbook()
    for row in [["Ward 3"], []] * has_title + [
        ["name", "age", "sugar"],
        *([name, 41, None] for name in names),
    ]:
        book.active.append(row)
    book.active.cell(book.active.max_row, 2).number_format = "000"
    book.create_sheet("Notes")["A1"] = "=SUM(1,2)"
    book.save(path := tmp_path_factory.mktemp("list") / "cases.xlsx")
    command("next", MODEL, path, "-o", path, "--sheet", "Sheet")
    after = openpyxl.load_workbook(path)
    for cell in (cell for sheet in book for row in sheet for cell in row):
        kept = after[cell.parent.title][cell.coordinate]
        assert (kept.value, kept.number_format) == (cell.value, cell.number_format)
    assert [cell.value for row in after.active for cell in row].count("ask") == len(names)


def test_what_another_program_adds_meanwhile_is_never_lost(tmp_path):
    (path := tmp_path / "cases.csv").write_text("name,age\n" + "first,40\n")
    script = (
        "import sys, time\nfor n in range(150):\n"
        "    with open(sys.argv[1], 'a') as file: file.write(f'case {n},50\\n')\n"
        "    time.sleep(0.001 + 0.15 * (n % 15 == 0))"
    )
    outcomes = set()
    with subprocess.Popen([sys.executable, "-c", script, path]) as writer:
        while writer.poll() is None:
            try:
                outcomes.add(command("next", MODEL, path, "-o", path))
            except AssertionError as refusal:
                outcomes.add(str(refusal))
    assert [row["name"] for row in rows_of(path.read_text())] == ["first", *(f"case {n}" for n in range(150))]
    assert any("so nothing was written" in outcome for outcome in outcomes)


def test_slips_repeats_pending_orders_and_unreadable_cells(tmp_path):
    (path := tmp_path / "cases.csv").write_text(
        "patient id,age,sugar,scan\np1,4100,,\np2,41,sent,\np3,41,haemolysed,\n"
        "p4,41,,clotted\np5,41,,\np5,42,,\np6,43,,\n"
    )
    with pytest.raises(AssertionError, match=r"(?s)haemolysed.*clotted.*--keep-going"):
        command("next", MODEL, path, "--pending", "sent")
    rows = rows_of(command("next", MODEL, path, "--pending", "sent", "--keep-going"))
    assert [row["action"] for row in rows] == ["ask", "wait", "check", "check", "ask", "ask", "ask"]
    words = ["'age' is 4100", "", "haemolysed", "clotted", "'p5' is repeated", "'p5' is repeated", ""]
    for word, row in zip(words, rows, strict=True):
        assert word in row["askless_warning"]
        assert bool(word) == bool(row["askless_warning"])


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_gives_a_message():
    with Path("/dev/full").open("w") as full:
        run = [sys.executable, "-m", "askless", "next", MODEL, HERE / "worklist.csv"]
        done = subprocess.run(run, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2
    assert "No space left" in done.stderr
    assert "Traceback" not in done.stderr


def test_an_answer_that_rests_on_too_little_is_flagged(tmp_path):
    one_test().save(model := tmp_path / "model")
    (path := tmp_path / "cases.csv").write_text("case,level\na,>3\nb,<7\nc,?\nd,>6\ne,<1\nf,\n")
    warnings = [row["askless_warning"] for row in rows_of(command("next", model, path))]
    assert ["cannot place" in text for text in warnings[:2]] == [True, True]
    assert warnings[2].startswith("Nothing was available")
    assert warnings[3:] == ["", "", ""]
