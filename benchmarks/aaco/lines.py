"""The lines of the paper's plots. Each maker fits what it needs, and returns a function of test rows.

That function gives the classes answered (levels, rows) and the cells bought (levels, rows, columns).
A level is a cost weight or a number of features.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from askless.core.evidence import Evidence
from askless.core.loop import replay
from askless.core.objectives import LogLoss
from askless.fitted.sweeps import Sweeper
from askless.models.trees.training import fit_per_subset
from askless.policies.baselines import FeatureRanker
from benchmarks import datasets
from benchmarks.aaco import cube
from benchmarks.aaco.setting import SUBSETS
from benchmarks.aaco.variants import GreedySearch, NeverStopping, Truth, clone

TRUE_DRAWS = 64
PER_SUBSET_ROWS = 10_000


def _answering(predictor, buy):
    def run(rows):
        asked = buy(rows)
        return np.array([predictor.predict(Evidence.reveal(rows, a)).argmax(axis=1) for a in asked]), asked

    return run


def _swept(policy, market, weights, predictor):
    return _answering(
        predictor, lambda rows: Sweeper(policy, market, Evidence.reveal(rows), np.inf).run(np.array(weights))
    )


def _prefixes(orders, counts, columns):
    """The first columns of each row's order."""
    return np.array([(orders[:, :count, None] == np.arange(columns)).any(axis=1) for count in counts])


def aaco(setting, weights, **parts):
    return _swept(setting.aaco(**parts), setting.market, weights, setting.trees)


def greedy(setting, weights, **parts):
    return aaco(setting, weights, search=GreedySearch(), **parts)


def per_subset(setting, weights, subsets=SUBSETS):
    """The paper's final answer (appendix E): trees trained on just the features that a case bought."""
    answering = fit_per_subset(setting.fitting[: 60 if setting.quick else PER_SUBSET_ROWS], 0)
    return _swept(setting.aaco(subsets=subsets), setting.market, weights, answering)


def default(setting, weights):
    policy = setting.default_aaco()
    return _swept(policy, setting.market, weights, policy.views[0].predictor)


def bayes(setting, weights, true_scenarios=False, every_subset=True):
    """The rungs of the CUBE ladder that have the true classifier."""
    truth = cube.TrueCube()
    market = setting.market
    if every_subset:
        # It ignores the noise columns, so the best of all 2^20 subsets is among the 2^10 without them.
        market = replace(market, forbidden=np.arange(cube.COLUMNS) >= cube.INFORMATIVE)
    parts = {"scenarios": truth, "k": TRUE_DRAWS} if true_scenarios else {}
    return _swept(setting.aaco(predictor=truth, **parts), market, weights, truth)


def fixed_count(setting, counts, weight, subsets=SUBSETS):
    policy = NeverStopping(setting.aaco(subsets=subsets))
    market = setting.market

    def buy(rows):
        return _prefixes(
            replay(policy, market, Evidence.reveal(rows), weight, max(counts)).requests, counts, len(market)
        )

    return _answering(setting.trees, buy)


def cloned(setting, weights, demonstrations, cheating=False, **parts):
    honest = setting.aaco(**parts)

    def teacher_of(case):
        return setting.aaco(scenarios=Truth(case), k=1, **parts) if cheating else honest

    student = clone(teacher_of, setting, demonstrations, weights)
    return _swept(student, setting.market, weights, setting.trees)


def static(setting, counts):
    """The paper's fixed order, by permutation importance."""
    columns = len(setting.market)
    selector = FeatureRanker(
        setting.neighbours[: 100_000 // columns], setting.trees, LogLoss(), setting.market
    )
    order = np.argsort(-selector.permutation_importance(0), kind="stable")
    return _answering(setting.trees, lambda rows: _prefixes(np.tile(order, (len(rows), 1)), counts, columns))


def everything(setting, counts, true_classifier=False):
    predictor = cube.TrueCube() if true_classifier else setting.trees
    return _answering(predictor, lambda rows: np.ones((len(counts), *rows.shape), dtype=bool))


def rescale(setting, counts):
    items = pd.read_csv(datasets.DATA / "big5/items.csv")
    scale = np.flatnonzero(items["item"].str.startswith("N"))
    return rescaling(setting.train, scale, (items.key == "+").to_numpy(), counts)


def rescaling(train, scale, positive, counts):
    """Ask random questions of the right `scale`, and put the score that they suggest into its quartile."""

    def scores(rows, asked):
        return len(scale) * (np.where(positive, rows, 6 - rows) * asked).sum(axis=-1) / asked.sum(axis=-1)

    whole = scores(train.values, np.isin(np.arange(len(positive)), scale))
    quartiles = train.targets.argmax(1)
    edges = [whole[quartiles == quartile].max() + 0.5 for quartile in range(quartiles.max())]

    def run(rows):
        orders = np.random.default_rng(0).permuted(np.tile(scale, (len(rows), 1)), axis=1)
        asked = _prefixes(orders, counts, len(positive))
        return np.digitize(scores(rows, asked), edges), asked

    return run
