"""The interview page in headless Chromium, served by the real command."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from askless.fitted.spending import Spending
from askless.live.case import acquire
from tests.live import clinic

CASE = {
    "age": 50,
    clinic.MARKUP: "back",
    "marker": None,
    "sodium": 0.2,
    "potassium": -0.4,
    "scan": 0.1,
    "pain": 2,
}
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the browser tests need chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])


@contextmanager
def visit(browser, model, *options):
    """Serve a model and open its page on a phone. No script may fail, and no request may leave the server."""
    command = [sys.executable, "-m", "askless", "serve", model, "--port", "0", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(found[0] for line in server.stderr if (found := re.search(r"http://\S+", line)))
            page, faults = browser.new_page(viewport={"width": 360, "height": 700}), []
            page.on("pageerror", lambda error: faults.append(error))
            page.on("request", lambda request: request.url.startswith(url) or faults.append(request.url))
            page.goto(url)
            yield page
            assert not faults
            page.close()
        finally:
            server.terminate()


def answer_until_the_end(page, number):
    while True:
        expect(page.locator("#stage")).to_have_attribute("aria-busy", "false")
        expect(page.locator("#answers dt")).to_have_count(number)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        if page.locator("#result").is_visible():
            return
        value = CASE[page.inner_text("#text")]
        if value is None:
            page.click("#skip")
        elif page.locator("#options").is_visible():
            page.locator("#options").get_by_text(str(value), exact=True).click()
        else:
            page.keyboard.type(f"{value}\n")
        number += 1


def test_an_interview_with_back_skip_and_reload(browser, tmp_path):
    given, log = ("age", clinic.MARKUP), tmp_path / "log.csv"
    model = clinic.fitted().adjusted(Spending(), given=given)
    stop = acquire(model, lambda feature: CASE.get(feature, CASE))
    with visit(browser, clinic.saved(), "--given", ",".join(given), "--log", log) as page:
        expect(page.locator("#value")).to_be_focused()
        page.keyboard.type("old\n")
        expect(page.locator("#problem")).to_contain_text("'age' is 'old'")
        page.click("#skip")
        expect(page.locator("#text")).to_have_text(clinic.MARKUP)
        expect(page.locator("#answers dd")).to_have_text(["Skipped"])
        page.click("#back")
        expect(page.locator("#value")).to_be_focused()
        page.keyboard.type("50\n")
        expect(page.locator("#text")).to_have_text(clinic.MARKUP)
        page.reload()
        expect(page.locator("#text")).to_be_focused()
        for key in ("ArrowDown", "ArrowDown", "Enter"):
            page.keyboard.press(key)
        expect(page.locator("#answers dd")).to_have_text(["50", "back"])
        answer_until_the_end(page, 2)
        page.reload()
        expect(page.locator("#answer")).to_have_text(stop.prediction)
        expect(page.locator("#cost")).to_have_text(f"{stop.cost:g}")
        expect(page.locator("#movement")).to_be_visible()
        assert {"sodium", "potassium", clinic.MARKUP} <= set(page.locator("#answers dt").all_inner_texts())
        assert page.locator("img").count() == 0
    assert [record["interview_prediction"] for record in clinic.read_csv(log)] == [stop.prediction]


def test_a_protected_model_with_a_hidden_belief(browser):
    with visit(browser, clinic.saved(), "--token", "se+cret", "--hide-belief") as page:
        page.fill("#token", "wrong")
        page.keyboard.press("Enter")
        expect(page.locator("#problem")).to_have_text("That token is not right.")
        page.goto(page.url + "#token=se+cret")
        expect(page.locator("#text")).to_have_text("age")
        assert "#" not in page.url
        page.reload()
        page.click("#finish")
        expect(page.locator("#answer")).to_have_text("Thank you")
        expect(page.locator("#belief")).to_be_hidden()
        page.click("#back")
        expect(page.locator("#text")).to_have_text("age")


@pytest.mark.parametrize(("task", "words"), [("regress", "80% coverage"), ("decide", "Benefit of")])
def test_other_tasks(browser, task, words):
    with visit(browser, clinic.saved(task=task, coverage=0.8)) as page:
        answer_until_the_end(page, 0)
        expect(page.locator("main")).to_contain_text(words)


def test_many_answers_make_a_list(browser, tmp_path):
    labels = ";".join(f"{age}=About {age}" for age in range(20, 85, 5))
    (tmp_path / "features.csv").write_text(f"feature,text,labels\nage,How <b>old</b>?,{labels}\n")
    with visit(browser, clinic.saved(), "--features", tmp_path / "features.csv") as page:
        page.get_by_role("combobox", name="How <b>old</b>?").select_option(label="About 45")
        page.get_by_role("button", name="Next").click()
        expect(page.locator("#answers dd")).to_have_text(["About 45"])
        page.click("#back")
        expect(page.locator("#list")).to_have_value("45")
        page.click("#other")
        page.keyboard.type("47\n")
        expect(page.locator("#answers dd")).to_have_text(["47"])
