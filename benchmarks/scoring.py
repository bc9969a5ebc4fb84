"""Score askless and its peers alike, case by case, so that their gaps can be paired."""

from dataclasses import dataclass

import numpy as np

from askless.core.sample import Sample
from askless.core.sampling import Sampling
from askless.estimators.base import as_columns
from askless.tasks.base import Task
from askless.tasks.class_scores import ACCURACY, AUROC
from askless.tasks.classify import Classify
from askless.tasks.metrics import Cases, Metric, Run
from askless.tasks.regress import RMSE, Regress

METRICS = {metric.key: metric for metric in (ACCURACY, AUROC, RMSE)}


@dataclass(frozen=True, eq=False)
class Scorer:
    task: Task
    metric: Metric

    @classmethod
    def of(cls, data, metric):
        kind = Regress if data.regression else Classify
        task, targets = kind.create(as_columns(len(data.y_train), target=data.y_train), {}, data.y_train)
        without_features = Sample(np.zeros((len(targets), 0)), targets, np.zeros(0, int), task.has_classes)
        return cls(task.with_scoring(metric, without_features), METRICS[metric])

    def targets(self, y):
        return self.task.read(as_columns(len(y), target=y)).values

    def scores(self, beliefs, targets, sampling):
        """One score per case. Their mean is the metric."""
        nothing = np.zeros(len(beliefs))
        cases = Cases(nothing[:, None], targets, sampling)
        run = Run(nothing, nothing, beliefs, self.task.choices(beliefs))
        return self.task.score(run, targets, cases)[self.metric]

    def losses(self, beliefs, targets, sampling):
        """What a peer is tuned by. Accuracy alone is too noisy, so it gets the loss that askless uses."""
        if self.metric is AUROC:
            return -self.scores(beliefs, targets, sampling)
        return self.task.selection_loss(beliefs, targets, sampling)


def sampling_of(groups):
    return Sampling(groups=None if groups is None else np.unique(groups, return_inverse=True)[1])


def paired_gap(ours, theirs, sampling):
    """The mean difference of two runs' scores, the ends of its 95% interval, and its standard error."""
    return [*sampling.estimate_mean(ours - theirs), float(sampling.error(ours - theirs))]
