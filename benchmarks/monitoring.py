"""How often `monitor` raises an alarm on 1,000 cases: clean ones, and after a tenfold change of unit."""

import numpy as np
import pandas as pd

import askless
from askless.evaluation.assessment import Assessment
from askless.evaluation.monitoring import Watch
from benchmarks.common import command_line, markdown, on_two_cores
from benchmarks.datasets import load

MEAN_COSTS = {"thyroid": 25, "spam": 4}
CASES = 1000


def alarms(estimator, cases):
    model = estimator._model
    return Watch(Assessment.of(model, estimator._cases(cases)), model.expectation).alarms


def measure(name, fits, logs, effort):
    """Each fit has a split of its own, as the logs of one test set would all share its luck."""
    data = load(name)
    rng = np.random.default_rng(0)
    false = 0
    found = np.zeros(2, int)
    X = pd.concat([data.x_train, data.x_test], ignore_index=True)
    y = np.append(data.y_train, data.y_test)
    for seed in range(fits):
        train, rest = np.split(rng.permutation(len(y)), [len(y) // 2])
        model = askless.AcquisitionClassifier(
            costs=data.costs, mean_cost=MEAN_COSTS[name], effort=effort, random_state=seed
        )
        bought = [
            name
            for case in model.fit(X.iloc[train], y[train]).simulate(X.iloc[train]).acquired
            for name in case
        ]
        common = [name for name in X if bought.count(name) > len(train) / 4 and X[name].nunique() > 10]
        for _ in range(logs // fits):
            log = X.iloc[rng.choice(rest, CASES, replace=False)]
            feature = str(rng.choice(common))
            false += bool(alarms(model, log))
            for place, start in enumerate((0, CASES // 2)):
                changed = log.assign(**{feature: log[feature] * np.where(np.arange(CASES) >= start, 10, 1)})
                found[place] += ("answers", feature) in [
                    (alarm.kind, alarm.feature) for alarm in alarms(model, changed)
                ]
    return [name, *(f"{count} of {logs // fits * fits}" for count in (false, *found))]


def main(arguments=None):
    options = command_line(__doc__).parse_args(arguments)
    sizes = (1, 2, 0.02) if options.quick else (5, 100, 1)
    header = ["Set", "Clean logs with an alarm", "Feature named", "Named if changed halfway"]
    print(markdown(header, on_two_cores(measure, [(name, *sizes) for name in MEAN_COSTS])))


if __name__ == "__main__":
    main()
