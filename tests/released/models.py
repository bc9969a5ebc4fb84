"""Small models with every policy, predictor and task, and what each does with the same few cases.

`python -m tests.released.models FOLDER` writes them, once per format version. It replaces no file.
It also lists the kinds of part that the format has in kinds.txt, and a test looks for each in the models.
"""

import csv
import io
import json
import sys
import tempfile
import warnings
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import asdict, replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

import askless
from askless.cli.main import run
from askless.fitted.forms import FORMS
from askless.models.networks.network import Network
from tests.clinic import PRICES, clinic, diagnosis
from tests.stays import LAYOUT, stays

HERE = Path(__file__).parent
CASES, WORKLIST = HERE / "cases.csv", HERE / "worklist.csv"
COMMON = {"costs": PRICES, "given": ["age"], "max_cost": 30, "effort": 0.02, "n_jobs": 1}
CIRCUIT = {"predictor": "circuit"}
SAMPLED = {"neighbours": 4, "search": "sampled"}
CLASSIFIERS = {
    "static": {"policy": "static", "coverage": 0.8, **CIRCUIT},
    "information": {"policy": "information", "error_costs": {"ill": 90, "watch": 30, "well": 20}, **CIRCUIT},
    "lookahead": {"policy": "information", "options": {"lookahead": True, "circuit": "einsum"}, **CIRCUIT},
    "staged": {"policy": "staged", "mean_cost": 8},
    "aaco": {"policy": "aaco", "options": {"neighbours": 4, "search": "local"}, **CIRCUIT},
    "sampled": {"policy": "aaco", "options": SAMPLED | {"scenarios": "circuit"}, **CIRCUIT},
    "aaco-paper": {
        "policy": "aaco",
        "predictor": "trees",
        "options": SAMPLED | {"labels": "drawn", "subsets": 20},
    },
    "planner": {"policy": "learned", "predictor": "network", "options": {"training": "planning"}},
    "clone": {"policy": "learned", "options": {"training": "cloning"}, **CIRCUIT},
    "dagger-trees": {"policy": "learned", "options": {"training": "dagger", "student": "trees"}, **CIRCUIT},
    "auto": {"mean_cost": 12, "max_cost": None},
    "protocol": {"policy": "protocol", "max_leaves": 8, "max_rounds": 2},
    "rounds": {"policy": "information", "max_rounds": 2, "cost_weight": 0.01, **CIRCUIT},
    "sensitivity": {"policy": "static", "positive": "ill", "sensitivity": 0.7, "refer_cost": 9, **CIRCUIT},
    "flip-risk": {"policy": "measures", "options": {"flip_risk": 0.1, "recalibrate": True}},
    "per-subset-classes": {"policy": "information", "options": {"answer": "per-subset"}, **CIRCUIT},
    "stake": {"policy": "protocol", "error_costs": {"ill": 2, "watch": 0.6, "well": 0.4}, "stake": "age"},
    "mandatory": {
        "policy": "information",
        "costs": [replace(price, mandatory=price.feature == "sugar") for price in PRICES],
        "charge_unavailable": True,
        "cost_weight": 0.01,
        **CIRCUIT,
    },
}
REGRESSORS = {
    "measures": {"policy": "measures"},
    "random": {"policy": "random", "predictor": "trees"},
    "per-subset": {"policy": "static", "options": {"answer": "per-subset"}, **CIRCUIT},
    "auto-intervals": {"coverage": 0.8, "mean_cost": 20},
    "permutation": {"policy": "static", "options": {"selection": "permutation"}, "mean_cost": 2, **CIRCUIT},
}


def fitted_models():
    """Yield each name with a function that fits its model."""
    X, risk = clinic(120)
    for name, settings in CLASSIFIERS.items():
        yield name, lambda s=settings: askless.AcquisitionClassifier(**COMMON | s).fit(X, diagnosis(risk))
    for name, settings in REGRESSORS.items():
        yield name, lambda s=settings: askless.AcquisitionRegressor(**COMMON | s).fit(X, risk)
    treated = np.arange(len(X)) % 2
    decider = askless.AcquisitionDecider("static", **COMMON, **CIRCUIT)
    yield "decider", lambda: decider.fit(X, risk * treated, treatment=treated)
    yield "decider-auto", harm_reducer
    yield "calibrated", calibrated
    yield "specialists", on_many_rows
    weighted = askless.AcquisitionRegressor("aaco", **COMMON, **CIRCUIT, options={"neighbours": 4})
    yield "aaco-weighted", lambda: weighted.fit(X, risk, sample_weight=X.age)
    several = askless.AcquisitionRegressor(
        **COMMON, scales={"lipids sum": {"ldl": 1, "hdl": -1}}, max_error=0.5
    )
    yield "several", lambda: several.fit(X, pd.DataFrame({"risk": risk, "state": diagnosis(risk)}))
    yield "repeats", lambda: visit_planner(ranges={"steady": (4, 6)}, skip_accuracy=0.8).fit(stays(80)[0])
    yield "visits", lambda: visit_planner(mean_cost=1).fit(*stays(80))
    for library in ("xgboost", "lightgbm", "scikit-learn", "calibrated-trees"):
        yield library, lambda library=library: around_trees(library)


def visit_planner(**settings):
    return askless.VisitPlanner(**LAYOUT, effort=0.02, **settings)


def harm_reducer():
    X, _ = clinic(400)
    arm = np.array(["rest", "drug", "surgery"])[np.arange(len(X)) % 3]
    days = 10 - 3 * (arm == "drug") * X.ldl - 3 * (arm == "surgery") * X.scan
    decider = askless.AcquisitionDecider(
        **COMMON, lower_is_better=True, treatment_costs={"surgery": 0.5}, cost_weight=0.005
    )
    return decider.fit(X, days, treatment=arm, propensity=np.full(len(X), 1 / 3))


def on_many_rows():
    X, _ = clinic(2600)
    return askless.AcquisitionRegressor("static", **COMMON).fit(X, (X.ldl > X.ldl.median()) * (X.age > 50))


def calibrated():
    X, risk = clinic(120)
    model = askless.AcquisitionClassifier("information", **COMMON, **CIRCUIT).fit(X, risk > 1)
    dearer = [replace(price, cost=12) if price.feature == "scan" else price for price in PRICES]
    return model.adjust(costs=dearer, given=["age", "sex"], mean_cost=10, calibrate=X)


def around_trees(library):
    from lightgbm import LGBMRegressor
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.ensemble import RandomForestClassifier
    from xgboost import XGBClassifier

    X, risk = clinic(120)
    X = X.astype({"sex": "category", "postcode": "category"})
    if library == "lightgbm":
        trees = LGBMRegressor(n_estimators=6, min_child_samples=5, num_leaves=6, verbose=-1).fit(X, risk)
        return askless.AcquisitionRegressor(**COMMON, trees=trees, cost_weight=0.002).fit(X, risk)
    y = (risk > 1).astype(int)
    if library == "xgboost":
        trees = XGBClassifier(n_estimators=6, max_depth=3, enable_categorical=True).fit(X, y)
    else:
        trees = RandomForestClassifier(4, max_depth=3, random_state=0)
        trees = trees if library == "scikit-learn" else CalibratedClassifierCV(trees, ensemble=False)
        trees.fit(X.select_dtypes("number"), y)
    policy = "auto" if library == "xgboost" else "information"
    return askless.AcquisitionClassifier(policy, **COMMON, trees=trees, cost_weight=0.0005).fit(X, y)


def command(*arguments):
    """Run askless in this process, and return what it prints."""
    with redirect_stdout(io.StringIO()) as printed, redirect_stderr(io.StringIO()) as remarks:
        try:
            run([str(argument) for argument in arguments])
        except SystemExit as end:
            assert not end.code, remarks.getvalue()
    return printed.getvalue()


def interview(model, case, given):
    """Every step of one live case."""
    answers = {name: case[name] for name in given}
    steps = [model.next(answers)]
    while steps[-1].action == "ask":
        answers |= {name: case[name] for name in steps[-1].columns}
        steps.append(model.next(answers))
    return [asdict(step) for step in steps]


def behaviour(path):
    """What a model file does live, on a worklist, and in simulations at its own and at other spending."""
    model, cases = askless.load(path), pd.read_csv(CASES)
    if isinstance(model, askless.VisitPlanner):
        return {"orders": [asdict(decision) for decision in model.next(pd.read_csv(HERE / "orders.csv"))]}
    simulations = [model.simulate(cases), model.adjust(cost_weight=0.004).simulate(cases)]
    found = {
        "interviews": [interview(model, case, model.given) for case in cases.to_dict("records")[:4]],
        "worklist": list(csv.DictReader(io.StringIO(command("next", path, WORKLIST, "--batch", 3)))),
        "simulations": [
            {"acquired": run.acquired, "costs": run.costs.tolist(), "answers": run.predictions.tolist()}
            for run in simulations
        ],
    }
    return json.loads(json.dumps(found))


def write(folder):
    folder.mkdir(exist_ok=True)
    if not (kinds := folder / "kinds.txt").exists():
        kinds.write_text("".join(f"{kind}\n" for kind in sorted(FORMS)))
    wide = Network.random
    with patch.object(Network, "random", lambda inputs, _, outputs, rng: wide(inputs, 8, outputs, rng)):
        for name, fit in fitted_models():
            if not (folder / f"{name}.askless").exists():
                fit().save(folder / f"{name}.askless")
    if not (folder / "command.askless").exists():
        fit_by_command(folder / "command.askless")
    for path in sorted(folder.glob("*.askless")):
        if not (steps := path.with_suffix(".steps.json")).exists():
            steps.write_text(json.dumps(behaviour(path), separators=(",", ":")) + "\n")


def fit_by_command(path):
    """With what only the command can say: groups by name, dropped columns and markers of missing values."""
    X, risk = clinic(120)
    table = X.fillna({"sugar": -999}).assign(diagnosis=diagnosis(risk), ward=np.arange(len(X)) // 4, spare=1)
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(train := Path(folder) / "train.csv", index=False)
        options = "--target diagnosis --group ward --drop spare --missing sugar=-999 --categorical pregnant"
        quick = "--policy information --predictor circuit --effort 0.02 --mean-cost 3"
        command("fit", train, "-o", path, *options.split(), *quick.split())


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    write(Path(sys.argv[1]))
