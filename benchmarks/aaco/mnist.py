"""What AACO needs to reach about 0.90 at ten of MNIST's 784 pixels. Each line adds one change to the last.

The search is over single pixels, since larger subsets gain nothing measurable here and take far longer.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import log_softmax
from threadpoolctl import threadpool_limits

from askless.core.evidence import Evidence
from askless.fitted.sweeps import Sweeper
from askless.models.networks.masked_network import fit_masked_network
from askless.models.scenarios import Neighbours
from askless.policies.aaco import View
from benchmarks.aaco.setting import Setting
from benchmarks.aaco.variants import GreedySearch
from benchmarks.common import command_line, markdown

PIXELS = 10
MOST_PIXELS = 30
WEIGHTS = (0.3, 0.2, 0.14, 0.1, 0.06)
BOUNDED_WEIGHTS = (0.06, 0.04, 0.025, 0.015, 0.007)


@dataclass(frozen=True)
class BoundedLoss:
    """The authors' code hands probabilities to a cross-entropy that expects logits."""

    def loss(self, beliefs, targets):
        return -(log_softmax(beliefs, axis=-1) * targets).sum(axis=-1)


def sparse_masks(sample):
    """Up to `MOST_PIXELS` pixels, drawn by how much each varies, as a policy seldom buys the blank margin."""
    chances = sample.values.var(axis=0) / sample.values.var(axis=0).sum()

    def draw(rows, rng):
        counts = rng.uniform(1, MOST_PIXELS, (len(rows), 1))
        return rng.random((len(rows), len(chances)), dtype=np.float32) < counts * chances

    return draw


def variants(setting):
    """By name, a policy, its cost weights, and the predictors that answer for it."""
    paper = replace(setting.aaco(search=GreedySearch()), opening=3.0)
    (view,) = paper.views
    network = fit_masked_network(setting.fitting, 0, setting.effort)
    yield (
        paper,
        WEIGHTS,
        {"The paper's setting": setting.trees, "The same purchases, answered by the network": network},
    )

    sparse = fit_masked_network(setting.fitting, 0, 2 * setting.effort, masks=sparse_masks(setting.fitting))
    view = View(view.scenarios, sparse)
    policy = replace(paper, views=(view,))
    yield policy, WEIGHTS, {"A network that is trained on sparse masks chooses and answers": sparse}

    policy = replace(policy, objective=BoundedLoss())
    yield policy, BOUNDED_WEIGHTS, {"The authors' bounded loss": sparse}

    policy = replace(policy, views=(View(Neighbours(setting.train, 0), sparse),))
    yield policy, BOUNDED_WEIGHTS, {"All training rows as neighbours": sparse}


def main(arguments=None):
    parser = command_line(__doc__)
    parser.add_argument("--cases", type=int, default=1000)
    options = parser.parse_args(arguments)
    setting = Setting("mnist784", options.quick)
    records = Evidence.reveal(setting.rows[: 10 if options.quick else options.cases])
    labels = setting.labels[: len(records)]
    rows = []
    with threadpool_limits(1):
        for policy, weights, predictors in variants(setting):
            asked = Sweeper(policy, setting.market, records, MOST_PIXELS).run(np.array(weights))
            pixels = asked.sum(axis=2).mean(axis=1)
            for name, predictor in predictors.items():
                right = [
                    (predictor.predict(records.only(own)).argmax(axis=1) == labels).mean() for own in asked
                ]
                points = ", ".join(
                    f"{share:.3f} at {count:.1f}" for share, count in zip(right, pixels, strict=True)
                )
                at_goal = np.interp(PIXELS, pixels, right, left=np.nan, right=np.nan)
                rows.append([name, "" if np.isnan(at_goal) else f"{at_goal:.3f}", points])
                print(*rows[-1], flush=True)
    print(markdown(["Change", f"Accuracy at {PIXELS} pixels", "Measured points"], rows))


if __name__ == "__main__":
    main()
