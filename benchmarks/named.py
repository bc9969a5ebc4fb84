"""Cases on which a default is easily wrong: a rare class, few rows, a promise, or a later budget."""

import numpy as np

from benchmarks.common import command_line, markdown, on_two_cores
from benchmarks.datasets import SUITE, TUNING_TABLES, load
from benchmarks.suite import case_scores, lead

ILL = {"positive": [1, 2]}
CASES = {
    # The set, the settings of the fit, those made afterwards, the metric and the number of seeds.
    "nhanes, mean 8": ("nhanes", {"mean_cost": 8}, {}, "auroc", 5),
    "model_scores, cap 50": ("model_scores", {"max_cost": 50}, {}, "rmse", 3),
    "thyroid, sensitivity 0.95": ("thyroid", {**ILL, "sensitivity": 0.95}, {}, "specificity", 3),
    "thyroid, sensitivity 0.98, mean 25": (
        "thyroid",
        {**ILL, "sensitivity": 0.98, "mean_cost": 25},
        {},
        "specificity",
        3,
    ),
    "california, then mean 3": ("california", {}, {"mean_cost": 3}, "rmse", 3),
    "parity, then cap 3": ("parity", {}, {"max_cost": 3}, "accuracy", 3),
}


def measure(case, seed, tuning, effort):
    name, settings, later, metric, _ = CASES[case]
    data = load(name, tuning)
    model = data.fit(**settings, random_state=seed, effort=effort)
    if later:
        model = model.adjust(**later)
    metrics = model.simulate(data.x_test, data.y_test).metrics
    return case, metrics[metric], metrics["mean_cost"], model.policy_


def case_row(case, results):
    _, scores, costs, winners = zip(*(result for result in results if result[0] == case), strict=True)
    figures = (f"{figure:,.5g}" for figure in (np.mean(scores), min(scores), max(scores)))
    return [case, CASES[case][3], *figures, f"{np.mean(costs):.1f}", ", ".join(dict.fromkeys(winners))]


def set_later(name, seed, tuning, effort):
    """The lead of a model whose mean cost or cap was set after its fit, over one that was fitted for it."""
    data = load(name, tuning)
    shared = {"random_state": seed, "effort": effort}
    unlimited = data.fit(**shared)

    def scores(model):
        return case_scores(name, data, data.beliefs_of(model.simulate(data.x_test)))

    spendings = [{control: SUITE[name].mean_cost} for control in ("mean_cost", "max_cost")]
    return name, *(
        lead(name, scores(unlimited.adjust(**spending)), scores(data.fit(**spending, **shared)))
        for spending in spendings
    )


def main(arguments=None):
    parser = command_line(__doc__)
    parser.add_argument("--cases", nargs="*", choices=CASES, default=list(CASES))
    parser.add_argument("--tables", nargs="*", choices=TUNING_TABLES, default=list(TUNING_TABLES))
    parser.add_argument("--tuning", action="store_true", help="score training rows that are held out")
    options = parser.parse_args(arguments)
    shared = options.tuning, 0.02 if options.quick else 1
    jobs = [(case, seed) for case in options.cases for seed in range(1 if options.quick else CASES[case][-1])]
    results = list(on_two_cores(measure, [(*job, *shared) for job in jobs]))
    header = ["Case", "Metric", "Mean", "Lowest", "Highest", "Mean cost", "Won by"]
    print(markdown(header, [case_row(case, results) for case in options.cases]), end="\n\n")
    leads = on_two_cores(set_later, [(name, 0, *shared) for name in options.tables])
    rows = [[name, f"{by_mean:+.1f}", f"{by_cap:+.1f}"] for name, by_mean, by_cap in leads]
    print(markdown(["Table", "Lead of a later mean cost", "Lead of a later cap"], rows))


if __name__ == "__main__":
    main()
