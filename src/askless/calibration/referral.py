"""What a mistake is worth beside the price of a referral, where the user gave no error costs."""

from dataclasses import replace

import numpy as np

from askless.core.arrays import Floats
from askless.core.errors import option, warn
from askless.fitted.model import Model
from askless.tasks.classify import Classify


def with_mistake_cost(model: Model, spent: float, costs: Floats, accuracies: Floats | None) -> Model:
    """Set the cost of a mistake to the price that the model already pays to avoid one more.

    If spending 10 in place of 5 raises the accuracy by 0.02, a mistake is worth 250. `spent` is the model's
    mean cost, and `accuracies` are the held-out ones at the rising mean `costs`.
    """
    task = model.task
    if not isinstance(task, Classify) or task.rule.refer_cost is None or task.prices_mistakes:
        return model
    assert accuracies is not None
    costs = np.maximum.accumulate(costs)
    accuracies = np.maximum.accumulate(accuracies)
    # Use the upper half of the spending. If the accuracy is flat there, widen the range.
    for low, high in ((spent / 2, spent), (costs[0], spent), (costs[0], costs[-1])):
        if (avoided := np.diff(np.interp([low, high], costs, accuracies))[0]) > 0:
            rule = replace(task.rule, mistake_cost=float((high - low) / avoided))
            return replace(model, task=replace(task, rule=rule))
    warn(f"No purchase shows what a mistake is worth, so no case is referred. Give {option('error_costs')}.")
    return model
