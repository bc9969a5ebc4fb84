import json
from contextlib import nullcontext
from dataclasses import replace
from itertools import product
from urllib.parse import urljoin

import pytest
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis import strategies as st

from askless.core.errors import on_command_line
from askless.live.case import read_answers
from askless.live.interviews import Interviewer, InterviewLog
from askless.live.steps import take_steps
from askless.server.app import create_app
from askless.tables.questions import read_questions
from askless.tasks.conformal import Conformal
from tests.live import clinic

COMPLETE = {"age": 50, clinic.MARKUP: "back", "marker": 3, "sodium": 2, "potassium": 2, "scan": 2, "pain": 5}


def connect(model=None, hide_belief=False, log=None, **options):
    model = model or clinic.fitted()
    interviewer = Interviewer(
        model, read_questions(model.schema), hide_belief, log and InterviewLog(log, model)
    )
    return TestClient(create_app(interviewer, **options))


def post(client, answers, **more):
    return client.post("/v1/next", json={"answers": answers, **more}).json()


@pytest.fixture(scope="module")
def client():
    return connect(max_body=300_000)


def test_a_step_carries_all_that_python_returns(client):
    answers, model = {"age": 500, "pain": None}, clinic.fitted()
    step, reply = take_steps(model, read_answers(answers, model.schema))[0], post(client, answers)
    for name in ("action", "feature", "price", "gain", "reason", "cost", "prediction", "probabilities"):
        assert reply[name] == getattr(step, name)
    assert reply["runners_up"] == [vars(other) for other in step.runners_up] != []
    assert list(reply["warnings"]) == ["age"]
    assert client.get("/health").status_code == 200


def test_the_guarantee_is_given_only_where_the_policy_stops():
    client = connect(clinic.fitted(coverage=0.8))
    assert post(client, COMPLETE)["prediction_set"] == ["ill"]
    early = post(client, {"age": 50}, finish=True)
    assert (early["action"], early["prediction_set"]) == ("stop", None)
    unbounded = replace(clinic.fitted(task="regress"), conformal=Conformal(0.99, float("inf"), 5))
    assert post(connect(unbounded), COMPLETE)["interval"] == [None, None]


@pytest.mark.parametrize(
    ("body", "status", "field"),
    [
        (b"", 400, "body"),
        (b"\xff\xfe{", 400, "body"),
        pytest.param(b"[" * 200_000, 400, "body", id="deep"),
        pytest.param(b" " * 300_001, 413, "body", id="large"),
        pytest.param(b'{"answers": {"age": 1%s}}' % (b"0" * 5000), 400, "body", id="long"),
        pytest.param(
            json.dumps({"answers": {clinic.MARKUP: "a" * 1001}}), 422, f"answers.{clinic.MARKUP}", id="wordy"
        ),
        (b"[]", 422, "body"),
        (b'{"age": 61}', 422, "answers"),
        (b'{"answers": []}', 422, "answers"),
        (b'{"answers": {}, "finnish": true}', 422, "finnish"),
        (b'{"answers": {}, "finish": "no"}', 422, "finish"),
        (b'{"answers": {"agge": 1}}', 422, "answers.agge"),
        (b'{"answers": {"age": 1, "age": 2}}', 422, "age"),
        (b'{"answers": {"age": 1, "AGE": 2}}', 422, "answers.AGE"),
        (b'{"answers": {"age": "old"}}', 422, "answers.age"),
        (b'{"answers": {"age": 1e999}}', 422, "answers.age"),
        (b'{"answers": {"age": [[1], 2]}}', 422, "answers.age"),
        (b'{"answers": {"age": "\\ud800x"}}', 422, "answers.age"),
    ],
)
def test_a_bad_request_is_told_where(client, body, status, field):
    reply = client.post("/v1/next", content=body)
    assert (reply.status_code, reply.json()["field"]) == (status, field)


def test_a_body_without_a_stated_length_is_limited_too(client):
    assert client.post("/v1/next", content=iter([b" " * 200_000] * 2)).status_code == 413


TEXTS = st.text(st.characters() | st.sampled_from("\ud800%,.-e19"), max_size=8)
VALUES = st.recursive(st.none() | st.booleans() | st.integers() | st.floats() | TEXTS, st.lists, max_leaves=3)


@given(
    answers=st.dictionaries(st.sampled_from(list(COMPLETE)) | TEXTS, VALUES, max_size=2),
    name=st.none() | TEXTS,
)
def test_no_request_gets_a_5xx(client, answers, name):
    reply = client.post("/v1/next", content=json.dumps({"answers": answers, "id": name}))
    assert reply.status_code in (200, 422)
    assert {"prediction", "error"} & set(reply.json())


def test_a_token_guards_the_model_but_not_the_page():
    client = connect(token="secret")
    for header in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": b"Bearer \xe9"}):
        assert client.post("/v1/next", json={"answers": {}}, headers=header).status_code == 401
        assert client.get("/v1/model", headers=header).status_code == 401
    for path in ("/", "/page.js", "/health", "/openapi.json"):
        assert (client.get(path).status_code, "potassium" in client.get(path).text) == (200, False)
    assert "potassium" in client.get("/v1/model", headers={"Authorization": "Bearer secret"}).text


def test_a_page_of_another_site_cannot_post(client):
    reply = client.post("/v1/next", json={"answers": {}}, headers={"Sec-Fetch-Site": "cross-site"})
    assert reply.status_code == 403


@pytest.mark.parametrize("task", ["classify", "regress", "decide"])
def test_a_hidden_belief_reaches_only_the_log(tmp_path, task):
    model = clinic.fitted(task=task, coverage=0.8)
    client = connect(model, hide_belief=True, log=tmp_path / "log.csv")
    for reply in (post(client, {"age": 50}), post(client, COMPLETE)):
        assert {name for name, value in reply.items() if value} <= {
            "has_answers",
            *(
                "action",
                "feature",
                "features",
                "columns",
                "price",
                "runners_up",
                "reason",
                "cost",
                "warnings",
            ),
        }
        assert not any(other["gain"] for other in reply["runners_up"])
    assert "well" not in client.get("/v1/model").text
    (record,) = clinic.read_csv(tmp_path / "log.csv")
    assert record["interview_prediction"]


def test_an_interview_that_cannot_be_saved_is_not_acknowledged(tmp_path):
    client = connect(log=tmp_path / "log.csv")
    (tmp_path / "log.csv").unlink()
    (tmp_path / "log.csv").mkdir()
    assert client.post("/v1/next", json={"answers": COMPLETE}).status_code == 503


def test_the_openapi_description_has_both_bodies():
    document = connect(token="secret").get("/openapi.json").json()
    route = document["paths"]["/v1/next"]["post"]
    assert route["requestBody"]["content"]["application/json"]["schema"]["required"] == ["answers"]
    assert (list(route["responses"]), route["security"]) == (["200", "4XX"], [{"HTTPBearer": []}])
    assert "runners_up" in document["components"]["schemas"]["Step"]["properties"]


def test_every_get_route_answers_head_under_the_same_token():
    client = connect(token="secret")
    paths = [route.path for route in client.app.routes if "GET" in route.methods]
    assert {"/health", "/v1/model", "/", "/openapi.json"} <= set(paths)
    for path, headers in product(paths, ({}, {"Authorization": "Bearer secret"})):
        get, head = client.get(path, headers=headers), client.head(path, headers=headers)
        assert (head.status_code, head.headers, head.content) == (get.status_code, get.headers, b"")


@pytest.mark.parametrize(("caller", "name"), [(nullcontext, "max_body="), (on_command_line, "--max-body")])
def test_the_limit_is_named_as_the_server_was_started(caller, name):
    with caller():
        client = connect(max_body=2)
    assert name in post(client, {})["error"]


def test_addresses_hold_behind_a_path_prefix():
    model = clinic.fitted()
    client = TestClient(create_app(Interviewer(model, read_questions(model.schema))), follow_redirects=False)
    assert (
        urljoin("https://host/prefix/v1/model/", client.get("/v1/model/").headers["location"])
        == "https://host/prefix/v1/model"
    )
    (server,) = client.get("/openapi.json").json()["servers"]
    assert urljoin("https://host/prefix/openapi.json", server["url"]) == "https://host/prefix/"
