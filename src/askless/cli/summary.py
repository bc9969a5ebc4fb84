"""How the commands describe a model."""

import math

import numpy as np

from askless.cli import console
from askless.core.market import Market
from askless.core.schema import Schema
from askless.export.lists import list_lines, stopping_notes
from askless.export.text import as_text
from askless.export.words import held_out_figure, promises, score_title, tells_accuracy
from askless.fitted.model import CandidateScore, Model
from askless.fitted.spending import NEVER, between
from askless.policies.protocols.pruning import READABLE_LEAVES
from askless.report.verdicts import same_answer_in_fit
from askless.tables.columns import describe
from askless.tasks.base import Task
from askless.tasks.classify import rule_of
from askless.tasks.risk import product_text

SAVES_LITTLE = 0.5
"""A model saves little if it spends more than this share of the price of all features."""
MOST_LISTED = 40
KINDS = {
    "static": "fixed subset",
    "staged": "stops per case",
    "information": "adapts the order",
    "protocol": "readable rule",
    "learned": "trained planner",
    "lookahead": "plans 2 steps",  # only in files of formats 1 and 2
}
MULTIPLY_ADDS_PER_SECOND = 1.5e10
"""About what one core does. Times are worked out from it, so that a fit prints the same on any machine."""
SHORTEST_MILLISECONDS = 0.01
"""Under this, the arithmetic is no longer what takes the time."""
NEARLY_SPENT = 0.95
"""From this share of a budget, what is left over needs no explanation."""


def show_columns(task: Task, schema: Schema, market: Market, rows: int, most: int | None = 60) -> None:
    """Say how the target and each column were read, and what each costs."""
    console.say(f"Task: {task.goal()}, from {rows:,} rows and {len(schema.columns):,} features.", "bold")
    console.say()
    readings = describe(schema)
    width = len(schema.columns)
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
    history = model.history
    task = model.task
    winner = f", won by {model.plan.name}" if history.policy != model.plan.name else ""
    crossed = f", in {history.folds} folds" if history.folds > 1 else ""
    console.say()
    console.say(f"Policy: {history.policy}{winner}", "bold")
    if task.scoring:
        console.say(f"Scoring: {task.scoring}." + (f" {product_text(task)}" if task.gives_risk else ""))
    console.say(f"On {history.held_out_rows:,} held-out training rows{crossed}, at the spending of the fit:")
    console.say()
    _show_candidates(model)
    buys_nothing = model.cost_weight >= NEVER
    for note in task.fit_notes(buys_nothing and chosen_for_user):
        console.say(note)
    if history.policy == "protocol":
        console.say(_price_of_readability(model))
    elif _was_contested(model) and any(score.behind < 0 for score in history.scores):
        console.say("Within noise, the simpler candidate wins.")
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
    same = same_answer_in_fit(model)
    if not chosen_for_user and _leaves_budget_unspent(model):
        console.say(_why_no_more_is_spent(model, names_remedies=not same))
    if same:
        console.say()
        console.say(same, "bold")


def _show_candidates(model: Model) -> None:
    rows = [_candidate(model, score) for score in model.history.scores]
    console.table(list(rows[0]), [list(row.values()) for row in rows], bold=0)
    if requirement := rule_of(model.task).requirement:
        mistakes = "false alarms" if requirement.measure == "sensitivity" else "misses"
        console.say(f"The last column goes by the {mistakes} at the required {requirement.measure}.")
    if model.history.scores[0].work is not None:
        console.say("Times are estimates from the amount of arithmetic, per case of a large batch.")


def _was_contested(model: Model) -> bool:
    """Whether every candidate could win. If the options settle the policy, the rest are only compared."""
    history = model.history
    terms = model.fit_terms
    return history.policy == "auto" and not (history.imported_trees or terms.max_error or terms.min_items)


def _leaves_budget_unspent(model: Model) -> bool:
    """Whether the model spends clearly less than it may, because more purchases change no answer."""
    least = model.plan.least_weight
    if not least or not math.isclose(model.cost_weight, least) or model.usual_cost is None:
        return False
    allowed = model.cap if model.mean_cost is None else min(model.cap, model.mean_cost)
    return model.usual_cost < NEARLY_SPENT * min(allowed, model.market.full_price)


def _why_no_more_is_spent(model: Model, names_remedies: bool) -> str:
    """`names_remedies` is false if a later line names the operating point and the error costs."""
    task = model.task
    text = "It spends no more, as further purchases changed no held-out answer."
    if not task.has_classes or task.prices_mistakes or rule_of(task).requirement:
        return text
    text += " To buy what sharpens a risk, fit with --scoring auroc."
    return text + " If some mistakes matter more, use --sensitivity or --error-costs." * names_remedies


def _show_list(model: Model) -> None:
    lines = list_lines(model)
    if len(lines) > MOST_LISTED:
        lines[MOST_LISTED:] = [f"And {len(lines) - MOST_LISTED} more; `askless export` lists them all."]
    for line in [*lines, *stopping_notes(model), ""] if lines else []:
        console.say(line)


def _price_of_readability(model: Model) -> str:
    """A sentence on how much worse the protocol does than the best other candidate."""
    own = model.history.scores[0]
    best = min(model.history.scores[1:], key=lambda score: score.behind)
    if best.behind >= -best.error:
        return "Readability costs nothing that these rows can show."
    if tells_accuracy(model) and own.accuracy and best.accuracy and best.accuracy > own.accuracy:
        mistakes = 1000 * (best.accuracy - own.accuracy)
        return f"Readability costs about {mistakes:.0f} more mistakes in 1,000 cases."
    title, ours = held_out_figure(model, own)
    theirs = held_out_figure(model, best)[1]
    return f"Readability has a cost. {title}: {ours}, against {theirs} with {best.name}."


def _show_range(model: Model) -> None:
    """Give both ends of the curve. If little is saved, offer its knee."""
    levels = np.unique([float(f"{level:.2g}") for level in model.levels])
    plans = [model.plans[model.winner_at(level)] for level in levels]
    losses = np.array(
        [between(plan.losses, plan.curve.position(at)) for plan, at in zip(plans, levels, strict=True)]
    )
    gains = (losses[0] - losses) / (np.ptp(losses) or 1)
    knee = int((gains - levels / levels[-1]).argmax())
    name = model.task.loss_name
    texts = [model.task.loss_text(one, model.baseline.losses[0]) for one in losses]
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


def _candidate(model: Model, score: CandidateScore) -> dict[str, str]:
    """A row of the table, by heading."""
    name = f"{score.name} ({KINDS[score.name]})" if score.name in KINDS else score.name
    row = {"Candidate": name, "Mean cost": f"{score.mean_cost:,.2f}"}
    if tells_accuracy(model):
        row["Accuracy"] = f"{score.accuracy:.3f}"
    if score.score is not None:
        row[score_title(model)] = f"{score.score:.3f}"
    row[model.task.loss_name] = model.task.loss_text(score.loss, model.baseline.losses[0])
    if score.work is not None:
        row["Time a case"] = _time(score.work)
    row["Against the winner"] = "" if score is model.history.scores[0] else _verdict(score)
    return row


def _time(work: float) -> str:
    """Write a number of multiply-adds as a time. It has one digit, as it is an estimate."""
    milliseconds = 1000 * work / MULTIPLY_ADDS_PER_SECOND
    if milliseconds < SHORTEST_MILLISECONDS:
        return f"<{SHORTEST_MILLISECONDS} ms"
    return f"~{float(f'{milliseconds:.1g}'):,g} ms"


def _verdict(score: CandidateScore) -> str:
    if abs(score.behind) <= score.error or math.isclose(score.behind, 0, abs_tol=1e-9):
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
        cost = f"{plan.curve.costs[point]:,.2f}"
        weight = plan.curve.weights[point]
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
