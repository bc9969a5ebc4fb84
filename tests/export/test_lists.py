"""The list of a fixed order is what a case is really asked."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from askless import AcquisitionRegressor
from askless.export.lists import list_lines
from askless.policies.baselines import Static
from tests.clinic import PRICES, clinic
from tests.evaluation.worlds import fitted_by_stages, signals
from tests.released.models import command

pytestmark = pytest.mark.filterwarnings("ignore::askless.AsklessWarning")

X, RISK = clinic(300)
ELIGIBLE = X.dropna().query("sex == 'female'")[:1]


@cache
def fitted():
    estimator = AcquisitionRegressor("static", costs=PRICES, predictor="circuit", effort=0.02, cost_weight=0)
    return estimator.fit(X, RISK)


@pytest.mark.parametrize("spending", [{}, {"max_cost": 12}, {"cost_weight": 0.3}, {"cost_weight": 1e6}])
def test_the_list_has_the_purchases_and_the_bill_of_a_complete_case(spending):
    model = fitted().adjust(**spending)
    listed = re.findall(r"^\d+\. Get (\w+).*?\((?:cost ([\d.]+)|free)\)", model.export(), re.MULTILINE)
    case = model.simulate(ELIGIBLE)
    assert tuple(name for name, _ in listed) == case.acquired[0]
    assert sum(float(price or 0) for _, price in listed) == case.costs[0]


def test_clashing_prerequisites_are_both_listed_with_their_conditions():
    prices = [replace(own, requires="sex=male") if own.feature == "scan" else own for own in PRICES]
    model = fitted().adjust(costs=prices)._model
    order = np.array([model.schema.names.index(name) for name in ("scan", "pregnant")])
    plan = replace(model.plan, policy=Static(order, np.ones(2)))
    assert {line[3:] for line in list_lines(replace(model, plans=(plan,), chosen=0))} == {
        "Get age (free).",
        "Get sex (cost 1).",
        "Get scan (cost 20) if sex is male.",
        "Get pregnant (cost 1) if sex is female.",
    }


def test_info_and_export_print_the_list_with_the_share_that_gets_an_item(tmp_path):
    fitted().save(model := tmp_path / "model")
    (wording := tmp_path / "features.csv").write_text("feature,text\nscan,Chest scan\n")
    assert re.search(r"if sex is female\.  \[[45]\d% of cases\]", command("info", model))
    assert 'Get scan "Chest scan" (cost 20).\n' in command("export", model, "--features", wording)


def test_a_staged_list_has_the_order_and_the_share_that_gets_each_item(tmp_path):
    model = fitted_by_stages("staged", scoring="auroc")
    paths = model.simulate(signals(2000, 1)[0]).acquired
    model.save(tmp_path / "model")
    for text in (model.export(), command("info", tmp_path / "model")):
        listed = re.findall(r"^\d+\. Get (\w+) \(cost 1\)\.  \[([\d.]+)% of cases\]", text, re.MULTILINE)
        assert len(listed) > 4
        assert tuple(name for name, _ in listed) == max(paths, key=len)[: len(listed)]
        for name, percent in listed:
            assert float(percent) / 100 == pytest.approx(np.mean([name in own for own in paths]), abs=0.12)
        assert "Each case stops on its own" in text


def test_a_staged_list_under_other_spending_has_no_stale_shares():
    model = fitted_by_stages("staged", scoring="auroc")
    text = model.adjust(max_cost=3).export()
    assert len(re.findall(r"^\d+\. Get", text, re.MULTILINE)) == 3
    assert "% of cases" not in text
    assert "Get nothing." in model.adjust(mean_cost=0).export()


def test_the_page_of_a_protocol_gives_the_value_of_its_scoring():
    model = fitted_by_stages("protocol", scoring="auroc")
    assert f"cases: AUROC {model._model.history.scores[0].score:.3f}." in model.export(format="html")
