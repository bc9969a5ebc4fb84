"""Simulation, worklists, `acquire`, the terminal and HTTP take the same steps."""

import asyncio
import io
import re

import pytest
from fastapi.testclient import TestClient

from askless.core.evidence import Evidence
from askless.core.loop import STOP
from askless.live.case import acquire, acquire_async
from askless.live.interviews import Interviewer
from askless.server.app import create_app
from askless.tables.encoding import read_rows
from askless.tables.questions import read_questions
from askless.tables.table import as_table
from tests.live import clinic

CASES = clinic.cases(8)


def outcome(requests, prediction, cost):
    """A given column is asked for live, but is no request in a simulation."""
    answer = (
        prediction
        if prediction in ("ill", "well", "drug", "rest")
        else pytest.approx(float(prediction), abs=1e-4)
    )
    return [name for name in requests if name != "age"], answer, pytest.approx(float(cost))


def simulated(model):
    trace, beliefs = model.replay(Evidence.reveal(read_rows(as_table(CASES), model.schema)))
    requests = [[model.market.names[item] for item in row if item != STOP] for row in trace.requests]
    return list(zip(requests, model.task.answers(beliefs).tolist(), trace.cost.tolist(), strict=True))


def by_worklist(path, folder):
    file = clinic.write_csv(folder / "open.csv", [{"id": n, "age": c["age"]} for n, c in enumerate(CASES)])
    requests = [[] for _ in CASES]
    while True:
        assert clinic.command("next", path, file, "-o", file, "--jobs", 1) == 0
        rows = clinic.read_csv(file)
        if all(row["action"] == "stop" for row in rows):
            return [
                outcome(r, row["prediction"], row["askless_cost"])
                for r, row in zip(requests, rows, strict=True)
            ]
        for row, case, asked in zip(rows, CASES, requests, strict=True):
            if row["action"] == "ask":
                asked.append(row["feature"])
                for name in row["askless_columns"].split(";"):
                    row[name] = "unavailable" if case[name] is None else case[name]
        clinic.write_csv(file, rows)


def by_fetching(model, case, asynchronous):
    requests = []

    def fetch(feature):
        requests.append(feature)
        return case.get(feature, case)

    async def fetch_later(feature):
        return fetch(feature)

    stop = asyncio.run(acquire_async(model, fetch_later)) if asynchronous else acquire(model, fetch)
    return outcome(requests, stop.prediction, stop.cost)


def by_http(client, case):
    answers, requests = {}, []
    while (step := client.post("/v1/next", json={"answers": answers}).json())["action"] == "ask":
        requests.append(step["feature"])
        answers |= {name: case[name] for name in step["columns"]}
    return outcome(requests, step["prediction"], step["cost"])


def by_terminal(path, case, monkeypatch, capsys):
    requests = []

    def respond(_):
        name = re.findall(r"^\d+\. (.*)$", capsys.readouterr().out, re.MULTILINE)[-1]
        if name != "potassium":
            requests.append("salts" if name == "sodium" else name)
        return "" if case[name] is None else str(case[name])

    monkeypatch.setattr("sys.stdin", io.StringIO())
    monkeypatch.setattr("builtins.input", respond)
    assert clinic.command("ask", path) == 0
    ending = re.search(r"^\w+: (\S+).*Cost: (\S+)\. ", capsys.readouterr().out, re.MULTILINE | re.DOTALL)
    return outcome(requests, *ending.groups())


@pytest.mark.parametrize(
    "kind",
    [(policy, "classify") for policy in ("information", "aaco", "measures", "learned", "static", "random")]
    + [("information", "regress"), ("aaco", "decide")],
    ids="-".join,
)
def test_every_use_takes_the_steps_of_the_simulation(kind, tmp_path, monkeypatch, capsys):
    model, path = clinic.fitted(*kind), clinic.saved(*kind)
    expected = simulated(model)
    assert len({tuple(requests) for requests, _, _ in expected}) > 1
    client = TestClient(create_app(Interviewer(model, read_questions(model.schema))))

    assert by_worklist(path, tmp_path) == expected
    assert [by_fetching(model, case, False) for case in CASES] == expected
    assert [by_fetching(model, case, True) for case in CASES] == expected
    assert [by_http(client, case) for case in CASES] == expected
    assert [by_terminal(path, case, monkeypatch, capsys) for case in CASES] == expected
