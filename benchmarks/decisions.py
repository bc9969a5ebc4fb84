"""Treatment choice: figures 7 and 8 of the AACO paper, the coverage of the interval, and two real trials.

python -m benchmarks.decisions [figures] [coverage] [trials] [--quick] [--obd FILE] [--output FOLDER]

--obd takes the men's campaign under Thompson sampling of the full Open Bandit Dataset (bts/men/men.csv).
"""

import json
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import ndtr

from askless import AcquisitionDecider, AsklessWarning
from askless.core.evidence import Evidence
from askless.core.sample import Sample
from askless.core.sampling import Sampling
from askless.evaluation.baselines import Baselines
from askless.tasks.causal import study
from askless.tasks.metrics import EVERYTHING, Cases
from benchmarks.common import command_line, markdown, save, share_cell
from benchmarks.datasets import DATA, RESULTS

DRAWS = 3
QUICK = {"effort": 0.01, "predictor": "network"}
ACTG_LEAKS = ["pidnum", "treat", "zprior", "offtrt", "cd496", "r", "cd820", "cens", "days"]
TRIALS = {
    "ACTG 175": ("actg175/data.csv", "cd420", "arms", ACTG_LEAKS),
    "Hillstrom": ("hillstrom/data.csv.gz", "visit", "segment", ["conversion", "spend"]),
}


def paper_world(rows, seed):
    """Appendix F: the features, the outcome, the confounded treatment, and each row's true effect.

    The paper does not give the coefficients of its probit model, so these are ours.
    """
    rng = np.random.default_rng(seed)
    x0 = rng.random(rows)
    x1 = rng.choice([-1.0, 1.0], rows)
    x2, x3 = rng.multivariate_normal([0, 0], [[1, 0.3], [0.3, 1]], rows).T
    effect = np.choose((4 * x0).astype(int), [np.ones(rows), x1, x1 * x2, x1 * (x3**2 - 1)])
    treated = (rng.random(rows) < ndtr(0.8 * (x0 - 0.5) + 0.3 * (x1 + x2 - x3))).astype(int)
    features = pd.DataFrame({"x0": x0, "x1": x1, "x2": x2, "x3": x3})
    return features, treated * effect + rng.normal(size=rows), treated, effect


def frontier(decider, rows, measure, levels):
    """Mean features and `measure(choices)` at several spending levels, for a policy and for fixed subsets."""
    model = decider._model
    points = {"policy": [], "fixed": []}
    for weight in dict.fromkeys(model.plan.curve.weight_for(level) for level in levels):
        trace, beliefs = replace(model, cost_weight=weight).replay(Evidence.reveal(rows))
        points["policy"].append((trace.cost.mean(), *measure(beliefs.argmax(axis=1))))
    baselines = Baselines(model, Cases(rows))
    for prefix in {len(items): items for items in map(baselines.nearest_prefix, levels)}.values():
        run = baselines.fixed(prefix)
        points["fixed"].append((run.cost.mean(), *measure(run.beliefs.argmax(axis=1))))
    return points


def draw(path, lines, panels, title):
    """`panels` maps each vertical axis to the height of its dashed line."""
    figure = Figure((9, 3.6), layout="constrained")
    figure.suptitle(title, fontsize="medium")
    for place, (ax, (label, best)) in enumerate(zip(figure.subplots(1, 2), panels.items(), strict=True), 1):
        for name, points in lines.items():
            ax.plot(*np.array(sorted(points))[:, [0, place]].T, marker="o", markersize=4, label=name)
        ax.axhline(best, color="green", linestyle="--", linewidth=1)
        ax.set(xlabel="Mean number of features", ylabel=label)
    ax.legend(frameon=False)
    figure.savefig(path, dpi=110)


def figure_7(options):
    test, _, _, effect = paper_world(50 if options.quick else 20_000, 1000)
    optimal = effect.clip(0).mean()
    lines = {}
    table = []

    def measure(choices):
        # Judged by regret, which varies far less between draws than the value does.
        truth = effect[: len(choices)]
        return 100 * np.mean(choices == (truth > 0)), optimal - np.mean(truth.clip(0) - choices * truth)

    runs = [*(("auto", seed, 20_000) for seed in range(1 if options.quick else DRAWS)), ("aaco", 0, 600)]
    for policy, seed, cases in runs:
        X, y, treated, _ = paper_world(250 if options.quick else 20_000, seed)
        decider = AcquisitionDecider(policy, random_state=seed, **options.settings)
        rows = decider.fit(X, y, treatment=treated)._rows(test[:cases])
        if seed == 0:
            points = frontier(decider, rows[:4000], measure, [0, 1, 1.6, 2, 2.25, 2.5, 3, 4])
            lines[policy] = points["policy"]
            lines.setdefault("fixed subset", points["fixed"])
        trace, beliefs = decider._model.replay(Evidence.reveal(rows))
        table.append((f"{policy}, draw {seed}", trace.cost.mean(), *measure(beliefs.argmax(axis=1))))
    table.insert(0, ("auto, mean", *np.mean([row[1:] for row in table[:-1]], axis=0)))
    table += [("fixed subset", *point) for point in lines["fixed subset"]]
    panels = {"Optimal decisions (%)": 100, "Value": optimal}
    draw(options.output / "figure7.png", lines, panels, "Synthetic world")
    cells = [
        (name, f"{cost:.2f}", f"{right:.1f}%", f"{value:.3f}", f"{value / optimal:.1%}")
        for name, cost, right, value in table
    ]
    return markdown(["Policy", "Features", "Optimal decisions", "Value", f"Of {optimal:.3f}"], cells)


def split(table):
    test = np.random.default_rng(0).random(len(table)) < 0.3
    return table[~test], table[test]


def figure_8(options):
    table = pd.read_csv(options.obd, nrows=3000 if options.quick else None, index_col=0)
    table = table[table.item_id.isin(table.item_id.value_counts().index[:2])]
    features = table.columns.drop(["timestamp", "item_id", "click", "propensity_score"])
    train, test = ((part[features], part.click, part.item_id, part.propensity_score) for part in split(table))
    decider = AcquisitionDecider("aaco", given=["position"], categorical=["position"], **options.settings)
    with warnings.catch_warnings():
        # The propensities are among 34 items. Rescaled, they weigh two items' rows up to all users.
        warnings.filterwarnings("ignore", ".*are rescaled", AsklessWarning)
        assessment = decider.fit(*train).simulate(*test)._assessment
    cases = assessment.cases
    in_full = assessment.baseline(EVERYTHING).beliefs.argmax(axis=1)

    def value(choices):
        return cases.truth[np.arange(len(choices)), choices].mean()

    def measure(choices):
        return 100 * np.mean(choices == in_full), 100 * value(choices) / value(in_full)

    points = frontier(decider, cases.rows, measure, np.linspace(0, len(features) / 2, 6))
    summary = f"Open Bandit, two items: {len(table):,} rows, {table.click.sum():,} clicks"
    title = summary + ". Too few to rank policies" * any("is rare" in line for line in assessment.caveats)
    panels = {"Agreement with all features (%)": 100, "Estimated value (% of all features')": 100}
    lines = {"aaco": points["policy"], "fixed subset": points["fixed"]}
    draw(options.output / "figure8.png", lines, panels, title)
    found = assessment.metrics
    rate = "Click rate {value:.4f} ({value_low:.4f} to {value_high:.4f}).".format(**found)
    return "\n".join(
        [f"{summary}. {rate}", assessment.model.task.conclusion(assessment)[1], *assessment.caveats]
    )


def coverage(options):
    """The estimator of value alone, for the optimal rule, over fresh confounded draws."""
    truth = paper_world(2_000_000, 1001)[3].clip(0).mean()
    rows = 1000
    found = []
    for seed in range(3 if options.quick else 200):
        X, y, treated, effect = paper_world(rows, 2000 + seed)
        records = np.column_stack([y, treated, np.full(rows, np.nan)])
        scores = study(
            Sample(X.to_numpy(), records, np.zeros(4, dtype=int), False), 2, seed
        ).counterfactuals.doubly_robust
        found.append(Sampling().estimate_mean(scores[np.arange(rows), (effect > 0).astype(int)]))
    value, low, high = np.array(found).T
    held = share_cell((low <= truth) & (truth <= high))
    cells = [len(found), rows, held, f"{value.mean() - truth:+.4f}", f"{np.mean(high - low):.3f}"]
    return markdown(["Draws", "Rows each", f"Covers {truth:.3f}", "Bias", "Width"], [cells])


def trials(options):
    cells = []
    for name, (path, outcome, treatment, leaks) in TRIALS.items():
        table = pd.read_csv(DATA / path, nrows=250 if options.quick else None).drop(columns=leaks)
        train, test = (
            (part.drop(columns=[outcome, treatment]), part[outcome], part[treatment]) for part in split(table)
        )
        decider = AcquisitionDecider("static" if options.quick else "auto", **options.settings)
        simulation = decider.fit(*train).simulate(*test)
        found = simulation.metrics
        others = {other["baseline"]: other for other in simulation.compare()}
        cells.append(
            [
                name,
                f"{found['mean_features']:.2f}",
                "{value:.4g} ({value_low:.4g} to {value_high:.4g})".format(**found),
                *(f"{others[other]['value']:.4g}" for other in ("all_features", "single_treatment")),
                json.dumps(found["personalising_helps"]),
            ]
        )
    return markdown(
        ["Trial", "Features", "Value", "All features", "One for all", "Personalising helps"], cells
    )


PARTS = {"figures": (figure_7, figure_8), "coverage": (coverage,), "trials": (trials,)}


def main(arguments=None):
    parser = command_line(__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--obd", type=Path, default=DATA / "obd/men_bts.csv.gz")
    parser.add_argument("--output", type=Path, default=RESULTS / "decisions")
    options = parser.parse_args(arguments)
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {', '.join(unknown)}")
    options.settings = QUICK if options.quick else {}
    options.output.mkdir(parents=True, exist_ok=True)
    for part in options.parts or PARTS:
        for run in PARTS[part]:
            print(text := run(options), end="\n\n", flush=True)
            save(options.output / f"{run.__name__}.md", text)


if __name__ == "__main__":
    main()
