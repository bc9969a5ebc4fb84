"""Write small model files of the current format version, with the steps that they take.

Run it once per new version: `python -m tests.model.make_fixtures`. Files of a released version never change.
"""

import json
import warnings
from pathlib import Path
from unittest.mock import patch

import numpy as np

import askless
from askless.model.storage import VERSION
from askless.networks.network import Network
from tests.clinic import PRICES, clinic, diagnosis

FIXTURES = Path(__file__).parent / "fixtures"
CIRCUIT = {"predictor": "circuit"}
CLASSIFIERS = {
    "static": {"policy": "static", "coverage": 0.8, **CIRCUIT},
    "information": {"policy": "information", "error_costs": {"ill": 90, "watch": 30, "well": 20}, **CIRCUIT},
    "lookahead": {"policy": "information", "options": {"lookahead": True, "circuit": "einsum"}, **CIRCUIT},
    "aaco": {"policy": "aaco", "options": {"neighbours": 4, "search": "local"}, **CIRCUIT},
    "sampled": {
        "policy": "aaco",
        "options": {"neighbours": 4, "search": "sampled", "scenarios": "circuit"},
        **CIRCUIT,
    },
    "planner": {"policy": "learned", "predictor": "network", "options": {"training": "planning"}},
    "clone": {"policy": "learned", "options": {"training": "cloning"}, **CIRCUIT},
}
REGRESSORS = {
    "measures": {"policy": "measures"},
    "random": {"policy": "random", "predictor": "trees"},
    "per-subset": {"policy": "static", "options": {"answer": "per-subset"}, **CIRCUIT},
}


def steps_of(estimator):
    trace, beliefs = estimator._model.replay(estimator._rows(clinic(8, seed=1)[0]))
    return {"requests": trace.requests.tolist(), "beliefs": beliefs.round(6).tolist()}


def fitted_models():
    X, risk = clinic(120)
    common = {"costs": PRICES, "given": ["age"], "max_cost": 30, "effort": 0.02}
    for name, settings in CLASSIFIERS.items():
        yield name, askless.AcquisitionClassifier(**common, **settings).fit(X, diagnosis(risk))
    for name, settings in REGRESSORS.items():
        yield name, askless.AcquisitionRegressor(**common, **settings).fit(X, risk)
    treated = np.arange(len(X)) % 2
    yield (
        "decider",
        askless.AcquisitionDecider("static", **common, **CIRCUIT).fit(X, risk * treated, treatment=treated),
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folder, wide = FIXTURES / f"v{VERSION}", Network.random
    folder.mkdir(parents=True)
    with patch.object(Network, "random", lambda inputs, _, outputs, rng: wide(inputs, 8, outputs, rng)):
        for name, estimator in fitted_models():
            estimator.save(folder / f"{name}.askless")
            (folder / f"{name}.json").write_text(json.dumps(steps_of(estimator)) + "\n")
