"""One data set as the paper uses it, and the fitted parts that all its experiments share."""

from functools import cached_property, partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd

from askless.core.objectives import LogLoss
from askless.core.sample import Sample
from askless.core.schema import Column, Schema
from askless.fitted.model import Terms
from askless.models.scenarios import Neighbours
from askless.models.trees.masked_trees import MaskedTrees, boost_masked
from askless.policies.aaco import Aaco, SampledSearch, View
from askless.tables.price_lists import build_market
from askless.tasks.classify import Classify
from askless.training import builders
from askless.training.models import Models
from askless.training.problem import Problem
from askless.training.settings import Settings
from benchmarks import datasets
from benchmarks.aaco import cube

CACHE = Path(__file__).parents[2] / "build" / "aaco"
"""Fitted models are kept here between runs. Delete it to fit them again."""
NEIGHBOURS = 5
SUBSETS = 10_000
SHARES = (0.6, 0.92)
"""Where the rows are cut: to train the predictor, to be neighbours, and to demonstrate to clones."""


class Setting:
    """With `quick`, a small generated CUBE and tiny models stand in for whichever set is named."""

    def __init__(self, name, quick=False, tuning=False):
        self.name = name
        self.quick = quick
        self.effort = 0.02 if quick else 1.0
        values, labels, units, test_values, test_labels, test_units = (
            _generated() if quick else _load(name, tuning)
        )
        rng = np.random.default_rng(0)
        classes = np.unique(labels)
        order = rng.permutation(len(test_labels))
        self.rows = test_values[order]
        self.labels = np.searchsorted(classes, test_labels[order])
        self.groups = None if test_units is None else test_units[order]
        self.train = Sample(values, 1.0 * (labels[:, None] == classes), np.zeros(values.shape[1], int), True)
        units = np.arange(len(labels)) if units is None else np.unique(units, return_inverse=True)[1]
        part = np.digitize(rng.permutation(units.max() + 1)[units] / (units.max() + 1), SHARES)
        self.fitting, self.neighbours, self.practice = (
            self.train[rng.permutation(np.flatnonzero(part == index))] for index in range(3)
        )
        self.schema = Schema(tuple(Column(f"x{i}") for i in range(values.shape[1])))
        self.market = build_market(self.schema)
        self._memory = joblib.Memory(None if quick else CACHE, verbose=0)

    @cached_property
    def boosters(self):
        return self._memory.cache(boost_masked)(self.fitting, 0, effort=self.effort)

    @cached_property
    def trees(self):
        return MaskedTrees(self.boosters.forest())

    def aaco(self, k=NEIGHBOURS, subsets=SUBSETS, predictor=None, scenarios=None, search=None):
        """The paper's policy, or the same with some part replaced."""
        view = View(scenarios or Neighbours(self.neighbours, 0), predictor or self.trees)
        search = search or SampledSearch(min(subsets, 1024) if self.quick else subsets, 0)
        return Aaco((view,), LogLoss(), search, k, len(self.market))

    def default_aaco(self):
        """What `--policy aaco` builds without options."""
        settings = Settings(policy="aaco", effort=self.effort)
        labels = tuple(map(str, range(self.train.targets.shape[1])))
        task = Classify("label", LogLoss(), labels).with_scoring(None, self.train)
        problem = Problem(settings, self.schema, task, Terms(), self.train, np.arange(len(self.train)))
        shuffled = self.train[np.random.default_rng(0).permutation(len(self.train))]
        return builders.aaco(Models(problem, shuffled, is_final=True))


def _generated():
    return (*cube.generate(1500, seed=0), None, *cube.generate(200, seed=1), None)


def _load(name, tuning):
    """Values, labels and any recordings: of the training rows, then of the test rows."""
    source = "mnist" if name.startswith("mnist") else name
    data = datasets.load(source, tuning)
    features = partial(_features, name)
    values = features(data.x_train)
    labels = data.y_train
    recordings = None
    if not tuning and (datasets.DATA / source / "valid.csv.gz").exists():
        valid = datasets.load(source, tuning=True)
        values = np.vstack([values, features(valid.x_test)])
        labels = np.concatenate([labels, valid.y_test])
    if name == "gas":
        recordings = pd.read_csv(datasets.DATA / "gas/data.csv").recording.to_numpy()[data.x_test.index]
    return values, labels, data.groups, features(data.x_test), data.y_test, recordings


def _features(name, table):
    values = table.to_numpy(float)
    return shrink(values.reshape(-1, 28, 28), 16).reshape(-1, 256) if name == "mnist256" else values


def shrink(images, side):
    """Resize square images, each new pixel being the mean of the area that it covers."""
    old = images.shape[1]
    cover = np.eye(old).repeat(side, axis=0).reshape(side, old, old).mean(axis=1)
    return cover @ images @ cover.T
