import json

import numpy as np
import pytest
from scipy.stats import norm

from askless.core.evidence import Evidence
from askless.core.loop import STOP, replay
from askless.core.sample import Sample
from benchmarks.aaco import cube, lines, plan, reproduce, speed
from benchmarks.aaco.setting import Setting, shrink
from benchmarks.aaco.variants import GreedySearch, Truth, demonstrate
from benchmarks.common import Results


@pytest.fixture(scope="module")
def setting():
    return Setting("cube", quick=True)


def test_the_true_classifier_is_bayes_rule():
    row = np.full((1, 20), np.nan)
    row[0, [1, 15]] = 0.9, 0.2
    densities = np.array([norm.pdf(0.9, 0, 0.3), norm.pdf(0.9, 1, 0.3), *[1] * 6])
    assert cube.TrueCube().predict(Evidence.reveal(row))[0] == pytest.approx(densities / densities.sum())


def test_the_true_scenarios_average_to_the_belief():
    truth, rows = cube.TrueCube(), cube.generate(3, seed=2)[0]
    masks = np.random.default_rng(0).random((3, 1, 20)) < 0.3
    evidence = Evidence.reveal(rows, masks[:, 0])
    beliefs = truth.predict(evidence)
    assert truth.draw(evidence, 4000).targets.mean(axis=1) == pytest.approx(beliefs, abs=0.02)
    assert truth.predict_masked(rows[:, None], masks)[:, 0, 0] == pytest.approx(beliefs, abs=1e-5)


def test_the_real_cube_follows_the_true_distribution(real_data):
    table = np.loadtxt(real_data / "cube/valid.csv.gz", delimiter=",", skiprows=1)
    beliefs = cube.TrueCube().predict(Evidence.reveal(table[:, :20]))
    assert (beliefs.argmax(axis=1) == table[:, 20]).mean() == pytest.approx(
        beliefs.max(axis=1).mean(), abs=0.015
    )


def test_no_row_serves_in_two_parts(setting):
    parts = np.vstack([part.values for part in (setting.fitting, setting.neighbours, setting.practice)])
    assert len(np.unique(parts, axis=0)) == len(parts) == len(setting.train)


def test_a_fixed_count_is_bought_even_at_a_weight_that_buys_nothing(setting):
    asked = lines.fixed_count(setting, (1, 4), weight=100.0)(setting.rows[:3])[1]
    assert asked.sum(axis=2).tolist() == [[1] * 3, [4] * 3]


def test_the_greedy_oracle_buys_what_best_shows_the_true_label(setting):
    for index in range(5):
        case = setting.practice[index : index + 1]
        alone = setting.trees.predict(Evidence.reveal(case.values.repeat(20, 0), np.eye(20, dtype=bool)))
        oracle = setting.aaco(scenarios=Truth(case), k=1, search=GreedySearch())
        first = replay(oracle, setting.market, Evidence.reveal(case.values), 1e-3).requests[0, 0]
        assert first == (alone @ case.targets[0]).argmax()


def test_a_demonstration_shows_only_what_was_bought_before(setting):
    steps = demonstrate(setting.aaco(), setting.market, setting.rows[0], np.array([0.1]))
    actions = [int(action[0]) for *_, action in steps]
    assert len(actions) > 2
    assert actions[-1] == STOP
    for age, (seen, *_) in enumerate(steps):
        assert np.flatnonzero(~np.isnan(seen[0])).tolist() == sorted(actions[:age])


def test_rescale_asks_its_own_scale_and_is_exact_with_all_of_it():
    rows = np.random.default_rng(0).integers(1, 6, (200, 5)).astype(float)
    quartiles = np.digitize(rows[:, 1] + 6 - rows[:, 2] + rows[:, 3], [7.5, 9.5, 11.5])
    train = Sample(rows, np.eye(4)[quartiles], np.zeros(5, int), True)
    answers, asked = lines.rescaling(train, np.arange(1, 4), np.arange(5) != 2, (1, 3))(rows)
    assert not asked[..., [0, 4]].any()
    assert (answers[0] == quartiles).mean() < 0.7
    assert (answers[1] == quartiles).all()


def test_shrinking_averages_areas():
    image = np.arange(16.0).reshape(1, 4, 4)
    assert shrink(image, 2)[0].tolist() == [[2.5, 4.5], [10.5, 12.5]]
    assert shrink(image, 3).mean() == pytest.approx(image.mean())


def test_lines_that_share_results_are_the_same_line():
    seen = {}
    for experiment in plan.EXPERIMENTS.values():
        for name, line in experiment.lines.items():
            recipe = (getattr(line.make, "func", line.make), getattr(line.make, "keywords", {}), line.levels)
            assert seen.setdefault((experiment.data, name), recipe) == recipe


def test_results_go_on_from_the_last_saved_block(tmp_path):
    for wanted in (3, 6):
        results = Results(tmp_path / "results.json")
        results.extend("line", wanted, 2, lambda cases: {"span": [cases.start, cases.stop]})
    assert [block["span"] for block in results.blocks["line"]] == [[0, 2], [2, 3], [3, 5], [5, 6]]


def test_the_reproduction_runs_and_resumes(tmp_path, capsys):
    arguments = ["--quick", "--output", str(tmp_path)]
    reproduce.main(arguments)
    assert capsys.readouterr().out == (tmp_path / "tables.md").read_text()
    assert {plot.stem for plot in tmp_path.glob("*.png")} == {"cube", "cube_purchases", "cube_ablations"}
    results = json.loads((tmp_path / "results.json").read_text())
    assert np.mean([block["right"] for block in results["cube: ACO"]]) > 0.7

    last = results["cube: AACO"].pop()
    (tmp_path / "results.json").write_text(json.dumps(results))
    reproduce.main(arguments)
    assert capsys.readouterr().err == "cube: AACO: 15 of 20 cases done\n"
    again = json.loads((tmp_path / "results.json").read_text())["cube: AACO"][-1]
    assert (again["right"], again["by_class"]) == (last["right"], last["by_class"])


def test_the_plain_twin_makes_the_same_purchases(capsys):
    speed.main(["--quick"])
    report = json.loads(capsys.readouterr().out)
    assert report["same_purchases"] == 1
    assert report["twin_purchases"] > 3 * report["twin_cases"]
