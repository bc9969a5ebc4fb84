"""How a fitted model and a simulation show in a notebook."""

from functools import partial

from askless.evaluation.assessment import Assessment
from askless.fitted.model import Model
from askless.report import plots, verdicts
from askless.report.page import as_svg, template
from askless.report.simulation import Simulation
from askless.tasks.metrics import MEAN_COST, counted

INCHES = (6.4, 3.2)


def show_model(model: Model) -> str:
    facts = {"Policy": f"{model.plan.name}, fitted on {counted(model.history.rows, 'row')}"}
    if model.usual_cost is not None:
        in_full = MEAN_COST.show(model.market.full_price)
        facts["Spending"] = f"about {MEAN_COST.show(model.usual_cost)} a case; all features cost {in_full}"
    curve = as_svg(partial(plots.held_out, model), INCHES, "model", "Held-out loss against mean cost")
    return template("notebook.html").render(title=f"A model to {model.task.goal()}", facts=facts, curve=curve)


def show_simulation(assessment: Assessment) -> str:
    facts = {"Saved": verdicts.saved(assessment).headline, "Lost": verdicts.lost(assessment).headline}
    for metric, found in assessment.estimates.items():
        if metric in (MEAN_COST, assessment.main_metric) or metric.meaning:
            facts[metric.title] = metric.brief(found)
    draw = partial(plots.curve if assessment.main_metric else plots.costs, Simulation(assessment))
    curve = as_svg(draw, INCHES, "simulation", "Quality against cost" if assessment.main_metric else "Costs")
    title = f"A simulation of {counted(len(assessment), 'case')}"
    return template("notebook.html").render(title=title, facts=facts, curve=curve)
