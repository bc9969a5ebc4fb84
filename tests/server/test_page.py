"""The interview page in headless Chromium, served by the real command."""

import json
import re
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import httpx
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import askless
from askless import AcquisitionRegressor
from askless.fitted.spending import Spending
from askless.live.case import acquire
from tests.cli import test_risks
from tests.live import clinic
from tests.released.models import command
from tests.tasks.test_several import answers, scores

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


@contextmanager
def visit(browser, model, *options):
    """Serve a model and open its page on a phone. No script may fail, and no request may leave the server."""
    serve = [sys.executable, "-m", "askless", "serve", model, "--port", "0", *options]
    with subprocess.Popen(serve, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(found[0] for line in server.stderr if (found := re.search(r"http://\S+", line)))
            page, faults = (
                browser.new_context(viewport={"width": 360, "height": 700}, has_touch=True).new_page(),
                [],
            )
            page.on("pageerror", lambda error: faults.append(error))
            page.on("request", lambda request: request.url.startswith(url) or faults.append(request.url))
            page.goto(url)
            yield page
            assert not faults
            page.context.close()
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
        expect(page.locator("#because li").first).to_have_text(stop.because[0].text)
        expect(page.locator("#answer")).to_have_text(stop.prediction)
        expect(page.locator("#cost")).to_have_text(f"{stop.cost:g}")
        expect(page.locator("#movement")).to_be_visible()
        assert {"sodium", "potassium", clinic.MARKUP} <= set(page.locator("#answers dt").all_inner_texts())
        assert page.locator("img").count() == 0
    assert [record["interview_prediction"] for record in clinic.read_csv(log)] == [stop.prediction]


@pytest.mark.filterwarnings("ignore::askless.AsklessWarning")
def test_the_page_leads_with_the_risk(browser, tmp_path):
    test_risks.fitted().save(model := tmp_path / "model.askless")
    with visit(browser, model) as page:
        expect(page.locator("#belief-title")).to_have_text("Risk of ill")
        page.fill("#value", "0.5")
        page.keyboard.press("Enter")
        expect(page.locator("#answer")).to_have_text(re.compile(r"Risk of ill: \d\.\d%"))
        assert page.inner_text("#answer").endswith(f": {page.inner_text('#bars')}")
        assert "well" not in page.inner_text("main")


def test_a_protected_model_with_a_hidden_belief(browser):
    with visit(browser, clinic.saved(), "--token", "se+cret", "--hide-belief") as page:
        page.fill("#token", "wrong")
        page.keyboard.press("Enter")
        expect(page.locator("#problem")).to_have_text("That token is not right.")
        page.goto(page.url + "#token=se+cret")
        expect(page.locator("#text")).to_have_text("age")
        assert "#" not in page.url
        page.reload()
        page.fill("#value", "57")
        page.click("#finish")
        expect(page.locator("#answer")).to_have_text("Thank you")
        assert page.locator("#belief, #why, #history, #back").filter(visible=True).count() == 0
        assert "57" not in page.evaluate("document.body.textContent + document.getElementById('value').value")
        assert not [
            key
            for key in page.evaluate("Object.keys({...sessionStorage, ...localStorage})")
            if "token" not in key
        ]
        page.click("#restart")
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


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    folder, X = tmp_path_factory.mktemp("survey"), answers(600)
    AcquisitionRegressor("static", max_cost=3, coverage=0.9, effort=0.05).fit(X, scores(X)[:, 0]).save(
        folder / "model"
    )
    labels = "1=Never;2=Rarely;3=At times;4=Often;5=Always"
    (folder / "features.csv").write_text("feature,labels\n" + "".join(f"{name},{labels}\n" for name in X))
    return folder


def test_a_respondent_goes_from_a_link_to_the_return_address(browser, survey, tmp_path):
    options = ["--hide-belief", "--log", log := tmp_path / "log.csv", "--features", survey / "features.csv"]
    options += ["--title", "Mood <b>", "--intro", "Three questions.", "--closing", "Thanks!"]
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        home = f"http://127.0.0.1:{free.getsockname()[1]}"
    options += ["--port", home.rpartition(":")[2], "--return-to", home + "/health?who={id}"]
    with visit(browser, survey / "model", *options) as page:
        page.goto(home + "/?id=left")
        page.click("#start")
        page.get_by_text("Often").click()
        expect(page.locator("#answers dt")).to_have_count(1)
        page.goto(home + "/?id=P%2017")
        expect(page.locator("#intro")).to_have_text("Three questions.")
        assert page.title() == "Mood <b>"
        page.click("#start")
        asked = []
        for number in range(3):
            expect(page.locator("#count")).to_have_text(f"Question {number + 1}")
            assert not re.search("Cost|Another|Past cases|new case", page.inner_text("body"), re.IGNORECASE)
            asked.append(page.inner_text("#text"))
            page.locator("#options").get_by_text("Rarely").click()
        expect(page.locator("#closing")).to_have_text("Thanks!")
        page.wait_for_url(home + "/health?who=P%2017")
        page.go_back()
        assert page.url == home + "/?id=left"
        assert page.request.post(home + "/v1/next", data={"answers": {"calm1": 99}}).status == 422
    (row,) = pd.read_csv(log).itertuples()
    assert (row.interview_id, row.interview_order) == ("P 17", ";".join(asked))
    assert row.interview_low < row.interview_prediction < row.interview_high
    assert row.interview_model.startswith("model ")
    left = json.loads(command("monitor", survey / "model", log, "--json"))["drop_outs"]
    assert {"feature": asked[1], "answered": 1, "n": 1} in left


def test_an_interval_widens_with_what_is_skipped(survey):
    model, X = askless.load(survey / "model"), answers(1000, seed=1)
    low, high = model.acquire(lambda _: None).interval
    assert ((low <= scores(X)[:, 0]) & (scores(X)[:, 0] <= high)).mean() > 0.85
    assert high - low > 2 * np.ptp(model.acquire(lambda _: 3).interval)


def test_next_in_place_loses_no_interview_of_a_running_server(browser, survey, tmp_path):
    with (
        visit(browser, survey / "model", "--log", log := tmp_path / "log.csv") as page,
        ThreadPoolExecutor(1) as pool,
    ):

        def interview(number, url=page.url):
            time.sleep(0.001 + 0.3 * (number % 10 == 0))
            return httpx.post(
                url + "v1/next", json={"answers": {}, "finish": True, "id": f"p{number}"}, trust_env=False
            ).status_code

        replies = [pool.submit(interview, number) for number in range(40)]
        while not replies[-1].done():
            with suppress(AssertionError):
                command("next", survey / "model", log, "-o", log)
    assert {reply.result() for reply in replies} == {200}
    assert pd.read_csv(log).interview_id.tolist() == [f"p{number}" for number in range(40)]
    assert "askless_reason" in pd.read_csv(log)


def test_what_is_volunteered_tick_boxes_and_a_round_each_take_one_screen(browser, tmp_path):
    X, rng = answers(500), np.random.default_rng(0)
    boxes = rng.random((500, 3)) < 0.6
    y = pd.DataFrame(scores(X) + 6 * boxes[:, :2], columns=["calm", "warm"])
    X["sport"] = [";".join(np.array(["run", "swim", "ski"])[row]) for row in boxes]
    X["said"] = np.where(X.index % 2, "calm1", "")
    terms = {"max_cost": 4, "max_rounds": 1, "volunteered": "said", "tick_all": ["sport"], "effort": 0.05}
    (model := AcquisitionRegressor("static", **terms).fit(X, y)).save(tmp_path / "model")
    with visit(browser, tmp_path / "model", "--log", log := tmp_path / "log.csv") as page:
        page.get_by_label("calm1").check()
        page.click("#several .primary")
        page.locator("#options").get_by_text("4").click()
        page.get_by_label("swim").check()
        for field in page.locator("#fields input:not([type=checkbox])").all():
            field.fill("2")
        page.click("#several .primary")
        expect(page.locator("#result")).to_be_visible()
        assert page.inner_text("#bars").count("±") == 2
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
    row = pd.read_csv(log).iloc[0]
    expected = model.acquire(lambda name: "swim" if name == "sport" else 2, {"said": "calm1", "calm1": 4})
    assert (row.said, row["sport: swim"], row["sport: run"], row.interview_cost) == ("calm1", 1, 0, 4)
    assert row.interview_prediction_warm == pytest.approx(expected.prediction["warm"])
