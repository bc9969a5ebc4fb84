"""The interview page and the protocol page, under double taps, corrections, reloads and a slow server."""

import csv
import io
import random
import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from askless import AcquisitionClassifier, AcquisitionRegressor
from tests.live import clinic
from tests.released.models import command
from tests.server.test_page import visit

pytestmark = pytest.mark.filterwarnings("ignore::askless.AsklessWarning")
TYPED = ("dose", "level")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A model that asks everything, and one that asks it in a single round."""
    folder = tmp_path_factory.mktemp("hands")
    rng = np.random.default_rng(0)
    X = pd.DataFrame({name: rng.uniform(0, 100, 600).round(1) for name in TYPED})
    X["mood"] = rng.integers(1, 5, 600)
    X["smokes"] = rng.choice(["yes", "no"], 600)
    ticks = rng.random((600, 3)) < 0.5
    X["sport"] = [";".join(np.array(["run", "swim", "ski"])[row]) for row in ticks]
    y = X.dose / 8 + X.level / 10 + 2 * X.mood + 4 * (X.smokes == "yes") + 3 * ticks[:, 0]
    for name, rounds in {"single": None, "round": 1}.items():
        model = AcquisitionRegressor("static", max_cost=5, max_rounds=rounds, tick_all=["sport"], effort=0.05)
        model.fit(X, y).save(folder / name)
    AcquisitionClassifier("protocol", effort=0.05).fit(
        X, (X.smokes == "yes") & (X.mood > 2) & (X.dose > 30)
    ).save(folder / "rule")
    (folder / "features.csv").write_text(
        "feature,text,help,required\ndose,Daily dose,,yes\nsport,Sports,This year,\n"
    )
    return folder


def settle(page):
    expect(page.locator("#stage")).to_have_attribute("aria-busy", "false")
    expect(page.locator("body")).to_have_css("pointer-events", "auto")


def press(page, control, twice=False, gap=120):
    """With a finger, which does not wait for the page to be ready for the second tap."""
    control.scroll_into_view_if_needed()
    box = control.bounding_box()
    for tap in range(1 + twice):
        page.wait_for_timeout(gap * tap)
        page.touchscreen.tap(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)


def listed(page):
    return dict(
        zip(*(page.locator(f"#answers {part}").all_inner_texts() for part in ("dt", "dd")), strict=True)
    )


def enter(page, name, rng):
    """Fill in the open question. Return the button that sends it, and the answer as the list will show it."""
    if name in TYPED:
        page.fill("#value", text := str(rng.randrange(1, 99)))
        return page.locator("#question .primary"), text
    if name == "sport":
        labels = page.locator("#fields label")
        ticked = [label for label in labels.all_inner_texts() if rng.random() < 0.5]
        for label in labels.all():
            label.locator("input").set_checked(label.inner_text() in ticked)
        return page.locator("#several .primary"), ", ".join(ticked) or "None of these"
    option = rng.choice(page.locator("#options button").all())
    return option, option.inner_text()


def as_logged(row, name):
    if name != "sport":
        return {"unavailable": "Skipped"}.get(row[name], row[name])
    boxes = {
        heading.removeprefix("sport: "): cell
        for heading, cell in row.items()
        if heading.startswith("sport: ")
    }
    if "unavailable" in boxes.values():
        return "Skipped"
    return ", ".join(box for box, cell in boxes.items() if cell == "1") or "None of these" * (
        "0" in boxes.values()
    )


def one_action(page, entered, rng):
    """Do something at random, and note in `entered` what the user has now said."""
    action = rng.choices(["answer", "skip", "back", "edit", "reload", "finish"], [8, 2, 2, 2, 2, 0.5])[0]
    twice, gap = rng.random() < 0.5, rng.choice([30, 150, 300])
    name = page.inner_text("#text" if page.locator("#question").is_visible() else "#several-text")
    if action == "answer" or (action == "finish" and name in TYPED and page.locator("#finish").is_visible()):
        button, entered[name] = enter(page, name, rng)
        if name in TYPED and rng.random() < 0.3:
            page.reload()
            settle(page)
        press(page, button if action == "answer" else page.locator("#finish"), twice, gap)
    elif action == "skip":
        entered[name] = "Skipped"
        press(page, page.locator("#skip"), twice, gap)
    elif action == "back" and page.locator("#back").is_enabled():
        press(page, page.locator("#back"), twice, gap)
    elif action == "edit" and entered:
        press(page, rng.choice(page.locator("#answers button").all()), twice, gap)
    elif action == "reload":
        page.reload()


@pytest.mark.parametrize("seeds", [range(2), pytest.param(range(2, 14), marks=pytest.mark.thorough)])
def test_whatever_the_hands_do_the_page_the_log_and_next_agree(browser, files, tmp_path, seeds):
    with visit(browser, files / "single", "--log", log := tmp_path / "log.csv") as page:
        home = page.url
        for seed in seeds:
            rng = random.Random(seed)
            entered = {}
            page.goto(f"{home}?id=p{seed}")
            settle(page)
            while not page.locator("#result").is_visible():
                one_action(page, entered, rng)
                settle(page)
                assert listed(page) == entered
            (row,) = (own for own in clinic.read_csv(log) if own["interview_id"] == f"p{seed}")
            assert {
                name: text for name in (*TYPED, "mood", "smokes", "sport") if (text := as_logged(row, name))
            } == entered
            step = list(csv.DictReader(io.StringIO(command("next", files / "single", log))))[-1]
            assert (
                float(step["askless_cost"]) == float(row["interview_cost"]) == float(page.inner_text("#cost"))
            )
            if set(entered.values()) != {"Skipped"}:
                assert float(step["prediction"]) == pytest.approx(float(row["interview_prediction"]))
                assert float(page.inner_text("#answer")) == pytest.approx(float(step["prediction"]), rel=1e-3)


def test_a_round_keeps_what_is_typed_and_bills_nothing_that_is_empty(browser, files, tmp_path):
    options = "--log", (log := tmp_path / "log.csv"), "--features", files / "features.csv"
    with visit(browser, files / "round", *options) as page:
        expect(page.locator("#fields")).to_contain_text("This year")
        expect(page.locator("#several-count")).to_have_text("Questions 1 to 5")
        assert page.get_by_label("smokes").locator("option").all_inner_texts() == ["Choose…", "no", "yes"]
        page.get_by_label("level").fill("5000")
        page.click("#several .primary")
        expect(page.locator("#problem")).to_have_text("“Daily dose” needs an answer.")
        page.get_by_label("Daily dose").fill("12")
        page.get_by_label("mood").fill("3")
        page.locator("fieldset", has_text="mood").get_by_label("Unavailable").check()
        page.reload()
        expect(page.get_by_label("mood")).to_be_disabled()
        page.click("#several .primary")
        expect(page.locator("#result")).to_be_visible()
        expect(page.locator("#notice")).to_contain_text("'level' is 5000, but training had only")
    (row,) = clinic.read_csv(log)
    cells = [row[name] for name in ("dose", "level", "mood", "sport: run", "interview_cost")]
    assert cells == ["12", "5000", "unavailable", "unavailable", "2"]


def test_a_link_goes_on_in_another_tab_and_under_new_wording(browser, files):
    with visit(browser, files / "single", "--id-parameter", "PID") as page:
        expect(page.locator("#problem")).to_contain_text("This link lacks its PID")
        page.goto(page.url + "?PID=7")
        page.click("#skip")
        expect(page.locator("#answers dd")).to_have_text(["Skipped"])
        other = page.context.new_page()
        other.route(
            "**/v1/model", lambda route: route.fulfill(json=route.fetch().json() | {"title": "Reworded"})
        )
        other.goto(page.url)
        expect(other.locator("#title")).to_have_text("Reworded")
        expect(other.locator("#answers dd")).to_have_text(["Skipped"])


def test_skipping_everything_gives_no_score_and_no_way_onward(browser, files, tmp_path):
    options = (
        "--log",
        (log := tmp_path / "log.csv"),
        "--return-to",
        "https://panel.invalid/",
        "--closing",
        "Code 42",
    )
    with visit(browser, files / "round", *options) as page:
        page.click("#skip")
        expect(page.locator("#answer")).to_have_text("No result")
        assert not re.search("Code 42|Continue|Estimate", page.inner_text("main"))
    assert [row["interview_prediction"] for row in clinic.read_csv(log)] == [""]


def test_a_request_that_hangs_is_told_of_and_can_be_made_again(browser, files):
    with visit(browser, files / "single") as page:
        settle(page)
        page.evaluate(
            "() => "
            "{ const after = AbortSignal.timeout.bind(AbortSignal);"
            "AbortSignal.timeout = () => after(3000); }"
        )
        held = []
        page.route("**/v1/next", lambda route: held.append(route), times=1)
        page.click("#skip")
        expect(page.locator("#waiting")).to_be_visible()
        expect(page.locator("#problem")).to_contain_text("The server does not answer")
        held[0].abort()
        page.click("#skip")
        expect(page.locator("#answers dd")).to_have_text(["Skipped"])


def test_the_protocol_page_can_be_signed_warns_and_takes_a_double_tap_as_one(browser, files, tmp_path):
    command("export", files / "rule", "-o", path := tmp_path / "rule.html", "--title", "Ward rule")
    page = browser.new_context(viewport={"width": 1280, "height": 800}, has_touch=True).new_page()
    page.goto(path.as_uri())
    assert re.search(
        r"Ward rule\s+Model rule Version \w{8} Written \d{4}-.*Signature", page.inner_text("body"), re.DOTALL
    )
    assert not re.search("is not|none of|other", page.inner_text(".chart") + page.inner_text("#choices"))
    assert page.eval_on_selector(".chart", "chart => chart.scrollWidth <= chart.clientWidth")
    for count in range(1, 4):
        if page.locator("#typing").is_visible():
            page.fill("#number", "5000")
        press(page, page.locator("#asking button:not(#unavailable)").filter(visible=True).last, twice=True)
        expect(page.locator("body")).to_have_css("pointer-events", "auto")
        expect(page.locator("#history dt")).to_have_count(count)
    expect(page.locator("#result")).to_be_visible()
    expect(page.locator("#warnings")).to_contain_text("“dose” is 5000, but training had only")
    page.context.close()
