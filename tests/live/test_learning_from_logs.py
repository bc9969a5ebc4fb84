"""A log is a table that the command of the first fit can learn from again."""

import json

import numpy as np
import pandas as pd
import pytest

import askless
from askless.live import log as log_module
from askless.tables.encoding import encode
from askless.tables.logs import own_columns, steps_path
from askless.tables.reading import read_table
from askless.tables.table import as_table
from tests.live import clinic
from tests.released.models import HERE, command
from tests.server.test_app import COMPLETE, connect, post

pytestmark = pytest.mark.filterwarnings("ignore::askless.AsklessWarning")
ROWS = 90
SIGNS = np.array(["fever", "cough", "rash", "itch"])


def lists(rng, joint):
    return [joint.join(SIGNS[row]) or "none" for row in rng.random((ROWS, 4)) < 0.5]


def measured(rng):
    return rng.uniform(1, 99, ROWS).round(1)


KINDS = {
    "number": measured,
    "category": lambda rng: rng.choice(["=a", "b c", "AA", "Aa"], ROWS),
    "limit": lambda rng: [
        f"{value:g}" if 9 < value < 90 else f"<{rng.choice([5, 9])}" for value in measured(rng)
    ],
    "flag": lambda rng: [f"{value}{' H' * bool(value > 70)}" for value in measured(rng)],
    "unit": lambda rng: [f"{value} mg" for value in measured(rng)],
    "band": lambda rng: rng.choice(["Under 18", "18-39", "40-64", "65 or older"], ROWS),
    "worded": lambda rng: rng.choice(["1. Never", "2. Seldom", "3. Often"], ROWS),
    "grade": lambda rng: rng.choice(["neg", "trace", "1+", "2+"], ROWS),
    "pair": lambda rng: [f"{rng.integers(90, 190)}/{rng.integers(50, 110)}" for _ in range(ROWS)],
    "list": lambda rng: lists(rng, ";"),
    "spaced": lambda rng: lists(rng, " "),
}


def random_table(rng):
    table = pd.DataFrame({kind: KINDS[kind](rng) for kind in rng.choice(list(KINDS), 6, replace=False)})
    if rng.random() < 0.5:
        table[["Q7_1", "Q7_2"]] = np.where(rng.random((ROWS, 2)) < 0.5, ["Bus", "Train"], "")
    return table.assign(site="here", y=rng.choice(["ill", "well"], ROWS))


def questions(schema):
    return [(c.name, c.purchase, c.levels, c.unit, c.choices, c.low, c.high) for c in schema.columns]


@pytest.mark.parametrize("seed", range(8))
def test_a_fit_on_the_log_has_the_same_questions_and_values(seed, tmp_path):
    table = random_table(np.random.default_rng(seed))
    table.to_csv(past := tmp_path / "past.csv", index=False)
    bought = [name for name in table.columns[:-2] if "_" not in name] + ["Q7"] * ("Q7_1" in table)
    clinic.write_csv(prices := tmp_path / "prices.csv", [{"feature": name, "cost": 2} for name in bought])
    options = ["--target", "y", "--costs", prices, "--drop", "site", "--max-cost", 4, "--effort", 0.02]
    options += ["--policy", "static", "--predictor", "circuit", "-o", tmp_path / "model"]
    options += ["--tick-all", "list"] * ("list" in table)

    command("fit", past, *options)
    first = askless.load(tmp_path / "model")._model
    client = connect(first, log=(log := tmp_path / "log.csv"))
    for row in table.iloc[:, :-2].to_dict("records"):
        answers = {name: int(bool(cell)) if "_" in name else cell for name, cell in row.items()}
        assert post(client, answers)["action"] == "stop"
    logged = pd.read_csv(log, dtype=str, keep_default_na=False).assign(y=table.y)
    logged.to_csv(log, index=False)
    command("fit", log, *options)
    second = askless.load(tmp_path / "model")._model

    assert (questions(second.schema), second.market.names) == (questions(first.schema), first.market.names)
    values = encode(read_table(past), first.schema).values
    for model in (first, second):
        np.testing.assert_array_equal(encode(read_table(log), model.schema).values, values)
    for name in {"limit", "band", "worded", "grade", "pair"}.intersection(table):
        assert logged[name].tolist() == table[name].tolist()


def test_a_limit_that_training_never_saw_is_logged_as_typed(tmp_path):
    post(connect(log=(log := tmp_path / "log.csv")), COMPLETE | {"marker": ">200"}, id="-Ab3_x")
    (row,) = clinic.read_csv(log, skipinitialspace=True)
    assert (row["marker"], row["interview_id"]) == (">200", "-Ab3_x")
    assert log.read_text().splitlines()[1].startswith(" -Ab3_x,")


def test_a_retry_or_a_correction_touches_only_its_own_attempt(tmp_path):
    one, other = (connect(log=(log := tmp_path / "log.csv")) for _ in range(2))
    posts = [
        (one, "x", 50),
        (other, "x", 50),
        (other, "x", 60),
        (one, "x", 50),
        (one, "y", 50),
        (one, "z", 70),
    ]
    for server, attempt, age in posts:
        post(server, COMPLETE | {"age": age}, id="ann", attempt=attempt)
    assert [row["age"] for row in clinic.read_csv(log)] == ["50", "60", "50", "50", "70"]
    assert read_table(log).text("interview_attempt") == ["x", "y", "z"]
    assert json.loads(command("evaluate", clinic.saved(), log, "--json"))["n"] == 3


def test_without_an_attempt_only_a_prompt_repeat_is_a_retry(tmp_path):
    client = connect(log=(log := tmp_path / "log.csv"))
    for _ in range(2):
        post(client, COMPLETE, id="ann")
    (row,) = clinic.read_csv(log)
    clinic.write_csv(log, [row | {"interview_time": log_module._now(7 * 144 * log_module._RETRY_TIME)}])
    post(client, COMPLETE, id="ann")
    assert len(read_table(log)) == 2


def test_a_corrected_row_of_a_frame_counts_for_nothing():
    rows = {
        "a": np.arange(60) % 7,
        "interview_id": np.arange(60) // 2,
        "interview_cost": 1,
        "interview_time": 1,
    }
    model = askless.AcquisitionClassifier("static", predictor="circuit", effort=0.02)
    assert model.fit(pd.DataFrame(rows), np.arange(60) % 4 < 2)._model.history.rows == 30


@pytest.mark.parametrize("version", ["format1", "format2"])
def test_the_logs_of_released_formats_open_whole(version):
    table = read_table(path := HERE / version / "static.log.csv")
    assert len(table) == len(clinic.read_csv(path))
    assert own_columns(table) == [name for name in table.names if name.startswith("interview_")]


def test_a_users_own_interview_columns_are_features():
    assert not own_columns(as_table({"interview_reason": ["a"], "interview_score": [1]}))


@pytest.mark.parametrize("torn", ["b,2026-01", 'b,2026,1,"sc', "b,2026,"])
def test_a_step_that_was_cut_short_spoils_no_other(torn, tmp_path):
    client = connect(log=(log := tmp_path / "log.csv"))
    post(client, COMPLETE, id="a")
    post(client, {"age": 50}, id="c")
    steps_path(log).write_text(steps_path(log).read_text() + torn)
    command("monitor", clinic.saved(), log)
    post(client, {"age": 50}, id="d")
    assert steps_path(log).read_text().splitlines()[-1].startswith("d,")
    command("monitor", clinic.saved(), log)
