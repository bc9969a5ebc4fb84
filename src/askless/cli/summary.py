"""How the commands describe a model."""

import math

import numpy as np

from askless.cli import console
from askless.core.market import Market
from askless.core.schema import Schema
from askless.export.lists import list_lines
from askless.export.text import as_text
from askless.export.words import promises, tells_accuracy
from askless.fitted.model import CandidateScore, Model
from askless.fitted.spending import NEVER, between
from askless.policies.pruning import READABLE_LEAVES
from askless.report.verdicts import same_answer_in_fit
from askless.tables.columns import describe
from askless.tasks.base import Task
from askless.tasks.risk import product_text

SAVES_LITTLE = 0.5
"""As a share of the price of all features."""
MOST_LISTED = 40
KINDS = {
    "static": "fixed subset",
    "protocol": "readable rule",
    "information": "plans 1 step",
    "lookahead": "plans 2 steps",
    "learned": "trained planner",
}


def show_columns(task: Task, schema: Schema, market: Market, rows: int, most: int | None = 60) -> None:
    """Say how the target and each column were read, and what each costs."""
    console.say(f"Task: {task.goal()}, from {rows:,} rows and {len(schema.columns):,} features.", "bold")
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
    remarks = [f"{market.prices_alone[item]:.10g}"]
    if market.fees[item]:
        remarks.append(f"{market.prices[item]:.10g} once its group's fee is paid")
    if np.count_nonzero(market.item_of == item) > 1:
        remarks.append(f"for the panel {market.names[item]}")
    if market.mandatory[item]:
        remarks.append("mandatory")
    if needs := [market.item_of[rule.column] for own, rule in market.prerequisites if own == item]:
        remarks.append(f"after {' and '.join(market.names[need] for need in needs)}")
    return ", ".join(remarks)


def show_choice(model: Model, chosen_for_user: bool = False) -> None:
    """Say what won and by how much, and what the model spends."""
    history, task = model.history, model.task
    winner = f", won by {model.plan.name}" if history.policy != model.plan.name else ""
    crossed = f", in {history.folds} folds" if history.folds > 1 else ""
    console.say()
    console.say(f"Policy: {history.policy}{winner}", "bold")
    if task.scoring:
        console.say(f"Scoring: {task.scoring}." + (f" {product_text(task)}" if task.gives_risk else ""))
    console.say(f"On {history.held_out_rows:,} held-out training rows{crossed}, at the spending of the fit:")
    console.say()
    accuracy = ["Accuracy"] * tells_accuracy(model)
    headings = ["Candidate", "Mean cost", *accuracy, task.loss_name, "Against the winner"]
    console.table(headings, [_candidate(model, score) for score in history.scores], bold=0)
    buys_nothing = model.cost_weight >= NEVER
    for note in task.fit_notes(buys_nothing and chosen_for_user):
        console.say(note)
    if history.policy == "protocol":
        console.say(_price_of_readability(model))
    elif any(score.behind < 0 for score in history.scores):
        console.say("Within noise, the simpler candidate wins.")
    for name, reason in history.dropped.items():
        console.say(f"Dropped {name}: {reason}.")
    console.say()
    if model.protocol and model.protocol.protocol.leaves <= READABLE_LEAVES:
        for line in [*as_text(model, fallbacks=False).splitlines(), ""]:
            console.say(line)
    _show_list(model)
    console.say(f"Spending: {_spending(model)}.", "bold")
    for line in promises(model):
        console.say(line)
    if model.conformal and task.regions:
        console.say(
            f"Conformal {task.regions.noun} of {100 * model.conformal.coverage:g}% coverage, "
            f"calibrated on {model.conformal.rows:,} further rows."
        )
    if chosen_for_user and task.prices_mistakes:
        console.say("Chosen for the least sum of prices and error costs.")
    elif chosen_for_user:
        console.say("Chosen as the cheapest within noise of the best. --mean-cost or --max-cost changes it.")
        _show_range(model)
    if same := same_answer_in_fit(model):
        console.say()
        console.say(same, "bold")


def _show_list(model: Model) -> None:
    lines = list_lines(model)
    if len(lines) > MOST_LISTED:
        lines[MOST_LISTED:] = [f"And {len(lines) - MOST_LISTED} more; `askless export` lists them all."]
    for line in [*lines, ""] if lines else []:
        console.say(line)


def _price_of_readability(model: Model) -> str:
    own, best = model.history.scores[0], min(model.history.scores[1:], key=lambda score: score.behind)
    if best.behind >= -best.error:
        return "Readability costs nothing that these rows can show."
    if tells_accuracy(model) and own.accuracy and best.accuracy and best.accuracy > own.accuracy:
        mistakes = 1000 * (best.accuracy - own.accuracy)
        return f"Readability costs about {mistakes:.0f} more mistakes in 1,000 cases."
    ours, theirs = (model.task.loss_text(score.loss, model.baseline.losses[0]) for score in (own, best))
    return f"Readability has a cost. {model.task.loss_name}: {ours}, against {theirs} with {best.name}."


def _show_range(model: Model) -> None:
    """Give both ends of the curve. If little is saved, offer its knee."""
    levels = np.unique([float(f"{level:.2g}") for level in model.levels])
    plans = [model.plans[model.winner_at(level)] for level in levels]
    losses = np.array(
        [between(plan.losses, plan.curve.position(at)) for plan, at in zip(plans, levels, strict=True)]
    )
    gains = (losses[0] - losses) / (np.ptp(losses) or 1)
    knee = int((gains - levels / levels[-1]).argmax())
    name, texts = (
        model.task.loss_name,
        [model.task.loss_text(one, model.baseline.losses[0]) for one in losses],
    )
    if best := texts.index(texts[losses.argmin()]):
        console.say(
            f"{name} is {texts[0]} with nothing optional, and {texts[best]} at its best, with "
            f"--mean-cost {levels[best]:.10g}."
        )
    if knee and levels[knee] < SAVES_LITTLE * model.market.full_price < (model.usual_cost or 0):
        console.say(
            f"This setting saves little. --mean-cost {levels[knee]:.10g} keeps {gains[knee]:.0%} of what "
            f"features gain: {name} {texts[knee]}."
        )


def _candidate(model: Model, score: CandidateScore) -> list[str]:
    name = f"{score.name} ({KINDS[score.name]})" if score.name in KINDS else score.name
    accuracy = [f"{score.accuracy:.3f}"] if tells_accuracy(model) else []
    verdict = "" if score is model.history.scores[0] else _verdict(score)
    loss = model.task.loss_text(score.loss, model.baseline.losses[0])
    return [name, f"{score.mean_cost:,.2f}", *accuracy, loss, verdict]


def _verdict(score: CandidateScore) -> str:
    if abs(score.behind) <= score.error:
        return "level"
    side = "behind" if score.behind > 0 else "ahead"
    return f"clearly {side}" if abs(score.behind) > 3 * score.error else side


def _spending(model: Model) -> str:
    parts = (
        []
        if 0 < model.cost_weight < NEVER
        else ["nothing optional" if model.cost_weight else "as much as helps"]
    )
    if model.usual_cost is not None:
        parts.append(
            f"about {model.usual_cost:,.2f} a case, where all features cost {model.market.full_price:,.2f}"
        )
    elif math.isinf(model.mean_cap):
        parts.append("at a mean cost that has not been measured under these terms")
    if math.isfinite(model.cap):
        parts.append(f"capped at {model.cap:g}")
    return ", ".join(parts)


def show_levels(model: Model, count: int = 8) -> None:
    """Show what other mean costs would give."""
    rows = {}
    for index in np.linspace(0, len(model.levels) - 1, count).round().astype(int):
        plan = model.plans[model.winners[index]]
        point = int(plan.curve.position(float(model.levels[index])))
        cost, weight = f"{plan.curve.costs[point]:,.2f}", plan.curve.weights[point]
        loss = model.task.loss_text(plan.losses[point], model.baseline.losses[0])
        rows[cost] = [plan.name, cost, loss, f"{weight:.3g}" if point else ""]
    console.say()
    is_changed = not model.terms.same_as(model.fit_terms)
    terms = ", with the prices, given columns and cap of the fit" if is_changed else ""
    console.say(f"Other spending levels, on the same rows{terms}:")
    console.say()
    console.table(["Policy", "Mean cost", model.task.loss_name, "Cost weight"], rows.values())
    if 0 < model.cost_weight < NEVER:
        console.say(
            f"The present setting has the cost weight {model.cost_weight:.3g}, the loss that 1 is worth."
        )
