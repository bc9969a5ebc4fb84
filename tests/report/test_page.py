import csv
import re
from html.parser import HTMLParser

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.base import clone

import askless
from askless.core.sampling import Estimate
from askless.evaluation import patterns
from askless.evaluation.cases import write_cases
from askless.report import example_cases, verdicts
from askless.tasks.metrics import MEAN_COST, number
from tests.evaluation.worlds import QUICK, cautious_classifier, classifier, clinic, regressor

X, STATE, LEVEL = clinic(300, 1)


class Page(HTMLParser):
    def __init__(self, simulation, folder, **options):
        super().__init__()
        self.tags, self.attributes, self.texts, self.drawn = [], [], [], []
        askless.write_report(simulation, folder / "report.html", **options)
        self.source = (folder / "report.html").read_text(encoding="utf-8")
        self.feed(self.source)
        self.text = " ".join(" ".join(self.texts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        (self.drawn if self.tags[-1:] == ["text"] else self.texts).append(data)


@pytest.fixture(scope="module")
def simulation():
    return classifier().simulate(X, STATE)


def test_the_page_needs_nothing_else_and_opens_in_plain_words(simulation, tmp_path):
    page = Page(simulation, tmp_path, examples=True)
    assert not re.search(r"https?:|@import|url\((?!#)", page.source)
    assert all(value.startswith(("#", "data:")) for name, value in page.attributes if name in ("src", "href"))
    ids = [value for name, value in page.attributes if name == "id"]
    assert len(ids) == len(set(ids))
    order = ["What is saved", "What is lost", "more or less spending", "commonest paths", "Example cases"]
    assert sorted(order, key=page.text.index) == order
    in_full = 7 + 6 * (X.ward == "east").mean()
    assert f"{1 - simulation.costs.mean() / in_full:.0%} of the cost" in page.text
    assert f"It answers {(simulation.predictions == STATE).mean():.1%} of the cases correctly" in page.text


@pytest.mark.filterwarnings("error")
def test_users_text_stays_text(tmp_path):
    names = {"left": "<script>1</script>", "right": r"$\bad{$ 中", "ward": "=cmd()"}
    rows, labels = X[list(names)].rename(columns=names), STATE.replace({"ill": "$<b>$", "well": "@a&b"})
    model = askless.AcquisitionClassifier("static", mean_cost=3, **QUICK).fit(rows, labels.rename("<u>\x07"))
    simulation = model.simulate(rows, labels)
    page = Page(simulation, tmp_path, source="<img src=x>")
    assert not {"script", "u", "img"} & set(page.tags)
    assert "\x07" not in page.source
    for text in (*names.values(), "$<b>$", "@a&b"):
        assert text in page.text and text in page.drawn
    write_cases(simulation._assessment, tmp_path / "cases.csv", {}, {})
    cells = [
        cell for row in csv.reader((tmp_path / "cases.csv").read_text("utf-8").splitlines()) for cell in row
    ]
    pieces = {piece for cell in cells for piece in cell.split(";")}
    assert {"'=cmd()", "'@a&b"} <= pieces
    assert not any(piece.startswith(("=", "@")) for piece in pieces)


@pytest.mark.filterwarnings("ignore::askless.AsklessWarning", "error::RuntimeWarning")
@pytest.mark.parametrize(
    ("simulate", "expected"),
    [
        (lambda: regressor().simulate(X[:1], LEVEL[:1]), "Too few cases to tell"),
        (lambda: cautious_classifier().simulate(X, STATE), "Prices and mistakes together"),
        (lambda: classifier().adjust(max_cost=0).simulate(X), "Not measured"),
    ],
)
def test_every_kind_of_result_has_a_page(simulate, expected, tmp_path):
    page = Page(simulate(), tmp_path)
    assert expected in page.text
    assert "Example cases" not in page.text
    assert not re.search(r"\b(nan|None)\b", page.text)


@pytest.mark.filterwarnings("ignore::askless.AsklessWarning")
def test_a_loss_and_a_missed_class_are_named():
    thrifty = classifier().adjust(max_cost=0).simulate(X, STATE)
    mistakes = round(1000 * (thrifty.compare()[2]["accuracy"] - thrifty.metrics["accuracy"]))
    headline = f"{mistakes} more mistakes in 1,000 cases than with all features"
    assert verdicts.lost(thrifty._assessment).headline == headline
    assert verdicts.cautions(thrifty._assessment)[0].startswith("Where state is truly ill")


def test_plots_draw_the_simulation():
    simulation = classifier().simulate(X, STATE, positive="ill")
    drawn = {
        name: getattr(askless.plots, name)(simulation, Figure().subplots()) for name in askless.plots.__all__
    }
    ring = next(line for line in drawn["curve"].lines if line.get_label() == "As set now")
    assert ring.get_xydata()[0] == pytest.approx([simulation.costs.mean(), simulation.metrics["accuracy"]])
    assert sum(bar.get_height() for bar in drawn["costs"].patches) == pytest.approx(1)
    commonest = max(map(simulation.acquired.count, simulation.acquired))
    assert drawn["paths"].patches[0].get_width() == commonest / len(X)
    with pytest.raises(askless.AsklessError, match="needs targets"):
        askless.plots.curve(classifier().simulate(X), Figure().subplots())


def test_patterns_equal_plain_counts(simulation):
    found = patterns.purchases(simulation._assessment)
    bought = np.array([[item in names for item in found.items] for names in simulation.acquired])
    np.testing.assert_allclose(found.overall, bought.mean(axis=0))
    np.testing.assert_allclose(found.shares["ill"], bought[STATE.to_numpy() == "ill"].mean(axis=0))
    _, bins = patterns.calibration(simulation._assessment)
    assert sum(one.observed.value * one.cases for one in bins) == pytest.approx((STATE == "well").sum())
    assert sum(one.stated * one.cases for one in bins) == pytest.approx(simulation.probabilities[:, 1].sum())


def test_a_story_retraces_its_case(simulation):
    case = int(simulation.costs.argmax())
    story = example_cases.tell(simulation._assessment, case, "")
    assert tuple(row[0] for row in story.steps.rows[1:]) == simulation.acquired[case]
    assert float(story.steps.rows[-1][2]) == simulation.costs[case]
    assert story.ending.endswith(f"answers {simulation.predictions[case]}. The truth was {STATE[case]}.")


@pytest.mark.parametrize(
    ("value", "text"),
    [(0, "0.00"), (0.012345, "0.0123"), (12345.6, "12,346"), (1e-12, "1e-12"), (np.nan, "n/a")],
)
def test_numbers_of_any_size_are_readable(value, text):
    assert number(value) == text


def test_a_rare_class_is_judged_by_auroc(simulation):
    rows = (STATE == "well") | (X.index < 40)
    lopsided = clone(classifier()).fit(X[rows], STATE[rows]).simulate(X[rows], STATE[rows])
    assert "AUROC" not in verdicts.lost(simulation._assessment).text
    assert f"It scores {lopsided.metrics['auroc']:.3f}" in verdicts.lost(lopsided._assessment).text
    assert lopsided._assessment.curves.metric.key == "auroc"


def test_a_phone_shows_every_column_of_the_main_table(simulation, browser, tmp_path):
    askless.write_report(simulation, tmp_path / "report.html")
    page = browser.new_page(viewport={"width": 360, "height": 700})
    page.goto((tmp_path / "report.html").as_uri())
    cells = page.locator("table").first.locator("td:visible")
    edges = cells.evaluate_all("cells => cells.map(cell => cell.getBoundingClientRect().right)")
    assert len(edges) > 8 and max(edges) <= 360
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


@pytest.mark.parametrize("inches", [2.5, 7])
def test_the_heat_map_keeps_words_whole(inches):
    labels = STATE.replace({"ill": "compensated hypothyroid", "well": "euthyroid"})
    simulation = (
        askless.AcquisitionClassifier("static", mean_cost=2, **QUICK).fit(X, labels).simulate(X, labels)
    )
    ax = askless.plots.purchases(simulation, Figure((inches, 3)).subplots())
    words = {word for heading in ax.get_xticklabels() for word in heading.get_text().split()}
    assert words == {"All", "compensated", "hypothyroid", "euthyroid"}


def test_a_clear_verdict_is_never_printed_as_touching_zero():
    gap = Estimate(-0.1, -0.2, -0.0004)
    assert (MEAN_COST.verdict(gap), MEAN_COST.span(gap, 1, "+")) == ("better", "-0.20 to -0.0004")


def test_an_unlikely_answer_is_explained(simulation, tmp_path):
    reason = "mistakes are expected to cost least"
    assert reason in Page(cautious_classifier().simulate(X, STATE), tmp_path, examples=True).text
    assert reason not in Page(simulation, tmp_path, examples=True).text


def test_a_notebook_shows_a_summary_with_the_curve(simulation):
    model, run = classifier()._repr_mimebundle_()["text/html"], simulation._repr_html_()
    assert "fitted on 320 rows" in model and "<svg" in model
    assert f"{simulation.metrics['accuracy']:.1%}" in run and "<svg" in run


def test_an_approver_is_told_what_positive_means_and_when_a_fixed_list_wins(simulation, tmp_path):
    assert "Positive means 'ill'." in Page(classifier().simulate(X, STATE, positive="ill"), tmp_path).text
    caution = "A fixed list does better on these cases, and costs no more."
    assert caution not in verdicts.cautions(simulation._assessment)
    rows = np.random.default_rng(0).normal(size=(600, 6))
    aimless = askless.AcquisitionClassifier("random", max_cost=1, cost_weight=0, **QUICK)
    run = aimless.fit(rows[:, :5], y := 2 * rows[:, 0] + rows[:, 5] > 0).simulate(rows[:, :5], y)
    assert caution in verdicts.cautions(run._assessment)
