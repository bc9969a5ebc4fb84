"""What every policy promises, for classes, for numbers and for several targets."""

import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import askless
from askless import AcquisitionClassifier, AcquisitionRegressor
from askless.core import parallel
from askless.core.evidence import Evidence
from askless.core.loop import STOP, replay
from askless.fitted.spending import Spending
from askless.training.candidates import POLICIES
from tests.clinic import PRICES, clinic, diagnosis

CAP = 26
VARIANTS = {
    "auto": {},
    "static": {"policy": "static"},
    "staged": {"policy": "staged"},
    "permutation": {"policy": "static", "options": {"selection": "permutation", "answer": "per-subset"}},
    "random": {"policy": "random"},
    "aaco": {"policy": "aaco", "options": {"neighbours": 6}},
    "paper": {
        "policy": "aaco",
        "predictor": "trees",
        "options": {"search": "sampled", "neighbours": 5, "labels": "drawn"},
    },
    "aaco-circuit": {
        "policy": "aaco",
        "options": {"scenarios": "circuit", "search": "sampled", "neighbours": 4},
    },
    "information": {"policy": "information", "options": {"lookahead": False}},
    "lookahead": {"policy": "information", "options": {"lookahead": True}},
    "einsum": {"policy": "information", "predictor": "circuit", "options": {"circuit": "einsum"}},
    "measures": {"policy": "measures"},
    "protocol": {"policy": "protocol"},
    "rounds": {"policy": "information", "max_rounds": 3},
    "planning": {"policy": "learned", "options": {"training": "planning"}},
    "dagger": {"policy": "learned", "options": {"training": "dagger"}},
    "cloning": {"policy": "learned", "options": {"student": "trees", "teacher": "aaco", "neighbours": 4}},
}
SEVERAL = {"precision": {"policy": "precision"}}
CASES = [
    *((name, "classify") for name in VARIANTS),
    *((name, "regress") for name in ("auto", "staged", "aaco", "measures", "protocol")),
    *((name, "several") for name in SEVERAL),
]


@pytest.fixture(scope="module", params=CASES, ids="-".join)
def fitted(request):
    name, task = request.param
    X, risk = clinic(60 if name in ("measures", "permutation") else 500)
    strain = X.ldl + X.pregnant + np.random.default_rng(0).normal(size=len(X))
    y = {
        "classify": diagnosis(risk),
        "regress": risk,
        "several": pd.DataFrame({"risk": risk, "strain": strain}),
    }[task]
    kind = AcquisitionClassifier if task == "classify" else AcquisitionRegressor
    settings = (VARIANTS | SEVERAL)[name]
    estimator = kind(costs=PRICES, max_cost=CAP, mean_cost=24, effort=0.05, n_jobs=1, **settings).fit(X, y)
    return estimator, estimator._model, estimator._rows(clinic(40, seed=1)[0])


def test_every_policy_is_held_to_the_contract():
    covered = {(VARIANTS | SEVERAL)[name].get("policy", "auto") for name, _ in CASES}
    assert covered == set(POLICIES)


def run(model, rows, policy=None):
    return replay(
        policy or model.policy, model.market, Evidence.reveal(rows), model.cost_weight, model.terms.max_cost
    )


def test_a_policy_sees_only_what_was_bought(fitted):
    _, model, rows = fitted
    first, shown = run(model, rows), []
    assert (first.cost > 0).any()

    class Spy:
        orders_sets = getattr(model.policy, "orders_sets", False)

        def score(self, evidence, offer):
            shown.append(evidence)
            return model.policy.score(evidence, offer)

    others = np.where(np.random.default_rng(0).random(rows.shape) < 0.3, np.nan, rows[::-1])
    disguised = np.where(first.asked, rows, others)
    assert np.array_equal(run(model, disguised, Spy()).requests, first.requests)
    seen = np.unique(np.concatenate([evidence.values[evidence.observed] for evidence in shown]))
    assert np.isin(seen, rows[first.asked]).all()


def test_steps_do_not_depend_on_batch_order_or_threads(fitted, monkeypatch):
    _, model, rows = fitted
    trace, beliefs = model.replay(Evidence.reveal(rows))
    order = np.random.default_rng(0).permutation(len(rows))
    monkeypatch.setattr("askless.fitted.model.chunk_size", lambda *_: 7)
    with parallel.using(3):
        shuffled, shuffled_beliefs = model.replay(Evidence.reveal(rows[order]))
    assert np.array_equal(shuffled.requests, trace.requests[order])
    np.testing.assert_allclose(shuffled_beliefs, beliefs[order], atol=1e-9)
    for row, requests in zip(rows[:12], trace.requests, strict=False):
        assert run(model, row[None]).requests[0].tolist() == requests[requests != STOP].tolist()


@pytest.mark.parametrize("cap", [0, 4.9, 7.5, CAP])
def test_no_repeat_no_overspending_and_no_broken_rule(fitted, cap):
    _, model, rows = fitted
    model = model.adjusted(Spending(max_cost=cap))
    trace, names = run(model, rows), np.array(model.market.names)
    assert trace.cost.max() <= cap
    for row, requests in zip(rows, trace.requests, strict=True):
        bought = names[requests[requests != STOP]].tolist()
        assert len(set(bought)) == len(bought)
        assert bought[0] == "age"
        assert "postcode" not in bought
        if "pregnant" in bought:
            assert "sex" in bought[: bought.index("pregnant")]
            assert model.schema.columns[1].show(row[1]) == "female"
    # The scan is the favourite, and out of reach.
    assert cap != 7.5 or (trace.cost > 0).mean() > 0.5


def test_unavailable_and_strange_values_end_in_a_valid_step(fitted):
    _, model, rows = fitted
    numeric = model.schema.n_codes == 0
    odd = np.array([np.full(rows.shape[1], np.nan), np.where(numeric, 1e30, model.schema.n_codes - 1)])
    trace, beliefs = replace(model, cost_weight=0.0).replay(Evidence.reveal(odd))
    assert trace.cost[0] == 0
    assert np.isfinite(beliefs).all()


def test_use_changes_nothing_and_a_saved_model_takes_the_same_steps(fitted, tmp_path):
    estimator, model, rows = fitted
    estimator.save(tmp_path / "before")
    trace, beliefs = model.replay(Evidence.reveal(rows))
    estimator.save(tmp_path / "after")
    assert (tmp_path / "before").read_bytes() == (tmp_path / "after").read_bytes()
    for twin in (askless.load(tmp_path / "after"), pickle.loads(pickle.dumps(estimator))):
        twin_trace, twin_beliefs = twin._model.replay(Evidence.reveal(rows))
        assert np.array_equal(twin_trace.requests, trace.requests)
        assert np.array_equal(twin_beliefs, beliefs)


def test_another_process_takes_the_same_steps(fitted, tmp_path):
    estimator, model, rows = fitted
    estimator.save(tmp_path / "model")
    np.save(tmp_path / "rows.npy", rows)
    code = (
        "import numpy; from askless import Evidence; from askless.fitted.storage import load_model;"
        "print(load_model('model').replay(Evidence.reveal(numpy.load('rows.npy')))[0].requests.tolist())"
    )
    printed = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert printed.stdout.strip() == str(run(model, rows).requests.tolist())
