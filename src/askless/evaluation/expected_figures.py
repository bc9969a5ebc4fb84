"""The figures that a model's fit leads one to expect of live cases."""

import math

from askless.fitted.expectation import Expectation
from askless.fitted.model import Model
from askless.tasks.classify import rule_of
from askless.tasks.decision_rule import SENSITIVITY, SPECIFICITY
from askless.tasks.regress import Regress


def expected_figures(model: Model, expectation: Expectation) -> dict[str, float]:
    """The expected value of each metric, by its key.

    Metrics of quality are included only while the model has the settings of its fit.
    """
    tallies = expectation.tallies
    bill = tallies["bill "].mean
    for_sale = model.market.columns_of(model.market.for_sale)
    bought = [name for name, own in zip(model.schema.names, for_sale, strict=True) if own]
    answered = (
        tallies[f"asked {name}"].mean * (1 - tallies[f"unavailable {name}"].mean)
        for name in bought
        if f"unavailable {name}" in tallies
    )
    figures = {"mean_cost": bill, "mean_features": sum(answered)}
    if model.expectation is None or not model.history.scores:
        return figures
    task = model.task
    score = model.history.scores[0]
    rule = rule_of(task)
    if requirement := rule.requirement:
        other = SPECIFICITY if requirement.measure == SENSITIVITY else SENSITIVITY
        return figures | {requirement.measure: requirement.share, other: requirement.other_share}
    if score.accuracy is not None and rule.refer_cost is None:
        figures["accuracy"] = score.accuracy
    if score.score is not None and task.scoring:
        figures[task.scoring] = score.score
    if task.prices_mistakes:
        figures["mean_error_cost" if rule.refer_cost is None else "mean_answer_cost"] = score.loss
        figures["mean_total_cost"] = bill + score.loss
    elif isinstance(task, Regress):
        figures["rmse"] = math.sqrt(score.loss)
    elif task.loss_name == "Log loss":
        figures["log_loss"] = score.loss
    return figures
