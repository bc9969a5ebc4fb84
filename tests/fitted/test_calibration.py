"""A mean cost stays met, or the user is told, whatever happens to the prices, the file or the groups."""

import json
import re
import warnings

import numpy as np
import pandas as pd
import pytest

from askless import AcquisitionClassifier, AsklessWarning, load
from askless.cli.main import run
from tests.released.models import HERE, command

NAMES = [f"f{column}" for column in range(10)]
DEARER = dict.fromkeys(NAMES, 3)


def made_up(rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 10)), columns=NAMES)
    return X, X @ np.linspace(1, 0.3, 10) + 0.3 * rng.normal(size=rows) > 0


FRESH, _ = made_up(1500, 1)


@pytest.fixture(scope="module")
def model():
    return AcquisitionClassifier("information", predictor="circuit", mean_cost=4, effort=0.05).fit(
        *made_up(3000, 0)
    )


def spent(model):
    return model.simulate(FRESH).costs.mean()


def stated(model, folder):
    model.save(folder / "model")
    return re.search(r"Spending: .*", command("info", folder / "model"))[0]


def test_a_calibration_is_saved_and_serves_mean_costs_near_it(model, tmp_path):
    calibrated = model.adjust(costs=DEARER, mean_cost=15, calibrate=made_up(1500, 2)[0])
    said = float(re.search(r"about (\S+) a case", stated(calibrated, tmp_path))[1])
    assert said == pytest.approx(spent(load(tmp_path / "model")), rel=0.05)
    assert spent(load(tmp_path / "model").adjust(mean_cost=16)) == pytest.approx(16, rel=0.1)


@pytest.mark.parametrize("change", [{"costs": DEARER}, {"max_cost": 3}, {"given": ["f0"]}])
@pytest.mark.filterwarnings("ignore::askless.AsklessWarning")
def test_no_figure_is_stated_for_terms_under_which_none_was_measured(model, change, tmp_path):
    assert "has not been measured" in stated(model.adjust(**change), tmp_path)


def test_rows_alone_meet_the_models_own_mean_cost_again(model):
    cheaper = dict.fromkeys(NAMES, 0.8)
    assert spent(model.adjust(costs=cheaper, calibrate=made_up(1500, 2)[0])) == pytest.approx(4, rel=0.07)


def test_rows_that_serve_no_mean_cost_are_not_ignored_in_silence(model):
    with pytest.warns(AsklessWarning, match="calibrate= only serves to meet a mean cost"):
        model.adjust(cost_weight=0.01, calibrate=FRESH)


@pytest.mark.parametrize("change", [{"costs": DEARER}, {"given": ["f0"]}])
def test_new_terms_under_a_mean_cost_are_warned_of_after_loading_too(model, change, tmp_path):
    model.save(tmp_path / "model")
    with pytest.warns(AsklessWarning, match="set to a mean cost of 4 under other prices"):
        load(tmp_path / "model").adjust(**change)


def test_new_prices_under_a_chosen_weight_need_no_warning(model):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert model.adjust(cost_weight=0.01).adjust(costs=DEARER).cost_weight_ == 0.01


def test_a_released_file_still_knows_its_mean_cost():
    with pytest.warns(AsklessWarning, match="set to a mean cost of 3 under other prices"):
        load(HERE / "format1" / "command.askless").adjust(given=["age"])


def test_evaluate_says_when_new_prices_pass_the_mean_cost(model, tmp_path, capsys):
    model.save(tmp_path / "model")
    FRESH.to_csv(tmp_path / "test.csv", index=False)
    prices = pd.DataFrame({"feature": NAMES, "cost": [9] + [1] * 9, "mandatory": ["yes"] + [""] * 9})
    prices.to_csv(tmp_path / "prices.csv", index=False)
    files = [str(tmp_path / name) for name in ("model", "test.csv", "prices.csv")]
    with pytest.raises(SystemExit, match=r"^0$"):
        run(["evaluate", *files[:2], "--costs", files[2], "--json"])
    printed, remarks = capsys.readouterr()
    assert json.loads(printed)["mean_cost"] > 4.4
    assert "though the model was set to a mean cost of 4" in remarks
    assert "give rows with --calibrate" in remarks


def test_copies_in_the_calibration_rows_count_as_their_groups(tmp_path):
    """With a dozen groups the mean is known only roughly, so less is spent than if each row were a draw."""
    X, y = made_up(3000, 0)
    X.assign(y=y, person=np.arange(3000) // 2).to_csv(train := tmp_path / "train.csv", index=False)
    quick = ["--policy", "information", "--predictor", "circuit", "--effort", 0.05]
    command("fit", train, "--target", "y", "--group", "person", "-o", model := tmp_path / "model", *quick)
    copies = FRESH.iloc[np.arange(1200) // 100]
    copies.to_csv(apart := tmp_path / "apart.csv", index=False)
    copies.assign(person=np.arange(1200) // 100).to_csv(together := tmp_path / "together.csv", index=False)

    def mean_cost(rows):
        return json.loads(command("evaluate", model, apart, "--json", "--mean-cost", 5, "--calibrate", rows))[
            "mean_cost"
        ]

    assert mean_cost(together) < mean_cost(apart) - 0.1
    in_python = load(model).adjust(mean_cost=5, calibrate=copies, groups=np.arange(1200) // 100)
    assert in_python.simulate(copies).costs.mean() == pytest.approx(mean_cost(together))


def test_rows_meet_the_models_own_mean_cost_under_a_new_cap_and_its_parameters_follow(model, tmp_path):
    model.save(tmp_path / "model")
    capped = load(tmp_path / "model").adjust(max_cost=6, calibrate=FRESH)
    assert spent(capped) == pytest.approx(4, rel=0.07)
    assert (capped.max_cost, capped.mean_cost, capped.cost_weight) == (6, 4, None)


def test_a_calibration_does_not_pin_its_policy_at_other_mean_costs():
    released = load(HERE / "format1" / "auto.askless")._model
    levels = {int(winner): level for winner, level in zip(released.winners, released.levels, strict=True)}
    assert len(levels) > 1
    model, rows = load(HERE / "format1" / "auto.askless"), pd.read_csv(HERE / "cases.csv")
    first, second = list(levels.values())[:2]
    calibrated = model.adjust(mean_cost=first, calibrate=rows)
    assert (
        calibrated.adjust(mean_cost=second).policy_
        == model.adjust(mean_cost=second).policy_
        != calibrated.policy_
    )
