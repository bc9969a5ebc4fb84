"""Each export takes the steps that Python takes, in the engine that it is for."""

import re

import pandas as pd
import pytest

from tests.export.engines import results
from tests.export.protocols import one_test


def test_the_export_takes_each_step(trial, check):
    check(trial)


def test_on_a_phone_the_thyroid_chart_needs_no_scrolling_and_says_how_good_it_is(
    real_data, browser, tmp_path
):
    from tests.export.protocols import trial

    trial("thyroid").estimator.export(path := tmp_path / "protocol.html")
    page = browser.new_page(viewport={"width": 390, "height": 700})
    page.goto(path.as_uri())
    assert page.eval_on_selector(".chart", "chart => chart.scrollWidth <= chart.clientWidth")
    assert re.search(r"held-out training cases: 9\d\.\d% right", page.inner_text("body"))
    page.close()


def test_the_thyroid_chart_prints_on_one_page(real_data, browser, tmp_path):
    from tests.export.protocols import trial

    trial("thyroid").estimator.export(path := tmp_path / "protocol.html")
    page = browser.new_page()
    page.goto(path.as_uri())
    assert b"/Count 1" in page.pdf(format="A4", prefer_css_page_size=True)


def test_the_query_reads_typed_results_as_next_does(database):
    read = [
        "4",
        "7.5",
        "-1e-2",
        "+.5e+1",
        "<5",
        ">5",
        "> 5",
        ">=5",
        "≤0.01",
        "<0",
        ">100",
        "1e-200",
        "1e+001",
    ]
    unreadable = ["4-12", "1.2.3", "2026-01-03", "e5", "1e2e3", "1e2.5", "<", "1+1", "high", "1e39", "1e999"]
    cases = pd.DataFrame({"level": read + unreadable, "askless_unavailable": None}, dtype="string")
    rows = results(database, cases, one_test().export(format="sql"))
    assert [(action, answer or None) for action, _, answer in rows] == [
        *(("stop", one_test().next({"level": text}).prediction) for text in read),
        *[("check", None)] * len(unreadable),
    ]


def test_the_query_takes_a_with_before_it_and_a_where_after_it(database):
    cases = pd.DataFrame({"level": ["3", "8"], "askless_unavailable": None}, dtype="string")
    query = f"WITH wanted AS (SELECT '8' AS level)\n{one_test().export(format='sql')}"
    rows = database(cases, f"{query} WHERE cases.level IN (SELECT level FROM wanted)")
    assert [row[-1] for row in rows] == ["high"]


@pytest.mark.engines
def test_postgres_says_why_an_unquoted_name_fails_and_the_query_holds_the_remedy(in_postgres):
    cases = pd.DataFrame({"TSH": ["8"], "askless_unavailable": None}, dtype="string")
    query = one_test("TSH").export(format="sql")
    with pytest.raises(AssertionError, match=r'LINE .*"TSH" /\* quote it in CREATE TABLE'):
        in_postgres(cases, query, quote=str)
    remedy = "".join(re.findall("ALTER TABLE.*", query))
    assert in_postgres(cases, remedy + query, quote=str)[0][-1] == "high"


def test_the_page_reads_a_typed_number_or_refuses_it(browser, tmp_path):
    one_test().export(path := tmp_path / "protocol.html")
    page = browser.new_page()
    for typed, answer in {"4,5": "low", "5.5": "high", ">5": "", "1,234": "", "4-12": ""}.items():
        page.goto(path.as_uri())
        page.locator("#number").press_sequentially(typed)
        page.keyboard.press("Enter")
        assert page.text_content("#answer") == answer
        assert bool(page.text_content("#fault")) != bool(answer)
    page.close()
