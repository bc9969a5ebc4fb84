"""How `fit` and `info` describe a model."""

import math

import numpy as np

from askless.cli import console
from askless.core.errors import listing
from askless.core.market import Market
from askless.core.objectives import ErrorCosts, LogLoss, Regret, SquaredError
from askless.core.schema import Schema
from askless.fitted.model import Model, Standing
from askless.fitted.task import Task
from askless.tables.inference import describe

LOSS_NAMES = {LogLoss: "Log loss", SquaredError: "Squared error", ErrorCosts: "Error cost", Regret: "Gain"}


def show_columns(task: Task, schema: Schema, market: Market, rows: int, most: int | None = 60) -> None:
    """Say how the target and each column were read, and what each costs."""
    noun = "classes" if task.kind == "classify" else "treatments"
    labels = f"{len(task.labels)} {noun} ({listing(task.labels)})"
    best = "lowest" if task.treatments.lower_is_better else "highest"
    goal = {
        "classify": f"classify {task.target!r} into {labels}",
        "regress": f"predict the number {task.target!r} (regression)",
        "decide": f"choose among {labels} for the {best} {task.target!r}",
    }[task.kind]
    console.say(f"Task: {goal}, from {rows:,} rows and {len(schema.columns):,} features.", "bold")
    if (costs := task.treatments.costs).any():
        priced_treatments = (f"{label!r} {cost:g}" for label, cost in zip(task.labels, costs, strict=True))
        console.say(f"Treatment costs: {', '.join(priced_treatments)}.")
    console.say()
    readings, width = describe(schema), len(schema.columns)
    priced = [(*reading, _price(market, column)) for column, reading in enumerate(readings[:width])]
    aside = [(*reading, "") for reading in readings[width:] if reading[0] != task.target]
    console.table(["Column", "Read as", "Price"], _shortened(priced, most) + _shortened(aside, most), texts=3)


def _shortened(rows: list[tuple[str, str, str]], most: int | None) -> list[tuple[str, str, str]]:
    if most is None or len(rows) <= most:
        return rows
    return [*rows[:20], (f"{len(rows) - 20} more", "`askless info` lists them all", "")]


def _price(market: Market, column: int) -> str:
    item = market.item_of[column]
    if market.given[item] or market.forbidden[item]:
        return "given" if market.given[item] else "forbidden"
    remarks = [f"{market.prices[item] + market.fees[item]:.10g}"]
    if market.fees[item]:
        remarks.append(f"{market.prices[item]:.10g} once its group's fee is paid")
    if np.count_nonzero(market.item_of == item) > 1:
        remarks.append(f"for the panel {market.names[item]}")
    if market.mandatory[item]:
        remarks.append("mandatory")
    if needs := [
        market.names[market.item_of[rule.column]] for own, rule in market.prerequisites if own == item
    ]:
        remarks.append(f"after {' and '.join(needs)}")
    return ", ".join(remarks)


def show_race(model: Model, chosen_for_user: bool = False) -> None:
    """Say what won and by how much, and what the model spends."""
    history, cap = model.history, model.cap
    crossed = f", in {history.folds} folds" if history.folds > 1 else ""
    console.say()
    console.say(
        f"Policy: {history.policy}" + f", won by {model.plan.name}" * (history.policy != model.plan.name),
        "bold",
    )
    console.say(f"On {history.held_out_rows:,} held-out training rows{crossed}, at the spending of the fit:")
    console.say()
    accuracy = ["Accuracy"] * (model.task.kind == "classify")
    headings = [
        "Candidate",
        "Mean cost",
        *accuracy,
        LOSS_NAMES[type(model.task.objective)],
        "Race score behind",
    ]
    console.table(
        headings, [_standing(model, s, s is history.standings[0]) for s in history.standings], bold=0
    )
    if model.task.kind == "decide":
        console.say(f"The gain is in {model.task.target!r}, over buying nothing; a doubly robust estimate.")
    if any(standing.behind < 0 for standing in history.standings):
        console.say("Within one standard error, the simpler candidate wins.")
    for name, reason in history.dropped.items():
        console.say(f"Dropped {name}: {reason}.")
    console.say()
    weight = {0: "as much as helps", 1: f"cost weight {model.cost_weight:.3g}", 2: "nothing optional"}
    level = int(model.cost_weight > 0) + int(model.cost_weight >= model.plan.curve.weights[0])
    curve = model.plan.curve
    usual = f", about {curve.at_weight(model.cost_weight, curve.costs):,.2f} a case" * math.isinf(
        model.stopgap
    )
    console.say(
        f"Spending: {weight[level]}{usual}" + f", capped at {cap:g}" * math.isfinite(cap) + ".", "bold"
    )
    if sets := model.conformal:
        kind = "sets" if model.task.kind == "classify" else "intervals"
        console.say(
            f"Conformal {kind} of {100 * sets.coverage:g}% coverage, "
            f"calibrated on {sets.rows:,} further rows."
        )
    if chosen_for_user and isinstance(model.task.objective, ErrorCosts):
        console.say("Chosen for the least sum of prices and error costs.")
    elif chosen_for_user:
        console.say(
            "Chosen as the cheapest within noise of the best. --mean-cost or --max-cost sets another."
        )
        if model.task.kind == "decide" and level == 2:
            console.say("The held-out rows do not show that buying any feature leads to better treatment.")


def _loss(model: Model, loss: float) -> str:
    """Regret against noisy scores means nothing by itself, so show the gain over buying nothing."""
    return f"{model.baseline.losses[0] - loss:+z.4g}" if model.task.kind == "decide" else f"{loss:.4g}"


def _standing(model: Model, standing: Standing, first: bool) -> list[str]:
    name = "best fixed subset" if standing.name == "static" else standing.name
    accuracy = [] if standing.accuracy is None else [f"{standing.accuracy:.3f}"]
    behind = "" if first else f"{standing.behind:+,.4f} ± {standing.error:,.4f}"
    return [name, f"{standing.mean_cost:,.2f}", *accuracy, _loss(model, standing.loss), behind]


def show_levels(model: Model, count: int = 8) -> None:
    """Show what other mean costs would give."""
    rows = {}
    for index in np.linspace(0, len(model.levels) - 1, count).round().astype(int):
        plan = model.plans[model.winners[index]]
        point = int(plan.curve.position(float(model.levels[index])))
        cost, weight = f"{plan.curve.costs[point]:,.2f}", plan.curve.weights[point]
        rows[cost] = [plan.name, cost, _loss(model, plan.losses[point]), f"{weight:.3g}" if point else ""]
    console.say()
    console.say("Other spending levels, on the same rows:")
    console.say()
    console.table(
        ["Policy", "Mean cost", LOSS_NAMES[type(model.task.objective)], "Cost weight"], rows.values()
    )
