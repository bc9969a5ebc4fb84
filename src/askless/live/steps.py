"""A step as the user sees it: ask for something, or stop with an answer."""

import math
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from askless.core.arrays import Bools, Floats, Ints, rows_of
from askless.core.evidence import Evidence
from askless.core.interfaces import TellsSpread
from askless.core.loop import STOP, Moves, Reason
from askless.fitted.model import Model
from askless.live.exploration import with_the_rest
from askless.live.reasons import Influence, explain
from askless.tasks.base import Task
from askless.tasks.risk import risk_text

RUNNERS_UP = 3
REASONS = {
    Reason.BEST_VALUE: "best value for its price",
    Reason.PREREQUISITE: "needed before a feature that is worth its price",
    Reason.MANDATORY: "mandatory",
    Reason.FREE: "free",
    Reason.NOT_WORTH_IT: "nothing left is worth its price",
    Reason.CAP_REACHED: "nothing left fits under the cap",
    Reason.NOTHING_LEFT: "nothing is left to ask",
    Reason.EXPLORING: "to complete the record",
}
FINISHED_EARLY = "finished early, on request"


@dataclass(frozen=True)
class Alternative:
    """A purchase that came close.

    Attributes
    ----------
    feature, price, gain
        As in `Ask`.
    """

    feature: str
    price: float
    gain: float | None


@dataclass(frozen=True, kw_only=True)
class _Step:
    reason: str
    risk: float | None = None
    prediction: Any
    probabilities: dict[Any, Any] | None
    benefits: dict[Any, float] | None
    spread: float | None
    cost: float
    errors: dict[str, float] | None = None


@dataclass(frozen=True, kw_only=True)
class Ask(_Step):
    """Get `feature` next.

    Attributes
    ----------
    feature : str
        A column, or the name of a panel.
    features : tuple of str
        All that is to be ordered now, starting with `feature`. Only a round has more than one.
    columns : tuple of str
        The columns that they reveal.
    price : float
        What they add to the bill.
    gain : float or None
        The drop in loss that it is expected to lead to, if the policy estimates one.
    runners_up : tuple of Alternative
        The next best purchases.
    reason, risk, prediction, probabilities, benefits, spread, cost, errors
        As in `Stop`, were the case to end now.
    """

    action: Literal["ask"] = "ask"
    feature: str
    columns: tuple[str, ...]
    price: float
    gain: float | None
    runners_up: tuple[Alternative, ...]
    features: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Stop(_Step):
    """The case is finished.

    Attributes
    ----------
    risk : float or None
        Under the scorings "auroc" and "log_loss", the chance of the positive classes, or else of the rarer
        of two classes.
    prediction : object
        The class, the number or the treatment. With several targets, a dict of them by name.
    reason : str
        Why nothing more is bought.
    probabilities : dict or None
        Per class. With several targets, per target that has classes and then per class.
    benefits : dict or None
        Per treatment, its expected benefit relative to the others.
    spread : float or None
        For a frozen model, the standard deviation of its prediction over what is still unseen.
    cost : float
        The bill so far.
    errors : dict or None
        With several targets, the standard error of each that is a number.
    prediction_set, interval : tuple or None
        If the model was fitted with a coverage: the classes, or the range, that hold the truth that often.
    because : tuple of Influence
        The known features that moved the answer most, the strongest first. For a protocol, its path.
    """

    action: Literal["stop"] = "stop"
    prediction_set: tuple[Any, ...] | None = None
    interval: tuple[float, float] | None = None
    because: tuple[Influence, ...] = ()


@dataclass(frozen=True, eq=False)
class Standing:
    """The result of one step for a batch of cases, from which both single steps and worklists are written."""

    moves: Moves
    beliefs: Floats
    choices: NDArray[Any]
    errors: Floats | None
    reasons: list[str]
    costs: list[float]
    spreads: list[float] | None
    regions: NDArray[Any] | None
    """Each case's prediction set or interval. Its coverage holds only if the case stops."""
    because: dict[int, tuple[Influence, ...]]
    """The reasons for the answer, by the index of each case that ends."""

    @classmethod
    def of(cls, model: Model, evidence: Evidence, explore: bool = False, finish: bool = False) -> Self:
        """Step each case once. With `finish`, the cases that would go on end too."""
        predictor = model.predictor
        moves = model.step(evidence)
        beliefs = predictor.predict(evidence)
        choices = model.choices(evidence, beliefs, is_open=moves.item != STOP)
        moves = with_the_rest(model, evidence, moves) if explore else moves
        reasons = [REASONS[reason] for reason in moves.reason.tolist()]
        costs = model.market.bill(evidence).tolist()
        spreads = predictor.spread(evidence).tolist() if isinstance(predictor, TellsSpread) else None
        errors = model.errors(evidence, beliefs)
        regions = model.regions(evidence, beliefs)
        because: dict[int, tuple[Influence, ...]] = {}
        if len(ended := np.flatnonzero((moves.item == STOP) | finish)):
            found = explain(model, evidence[ended], beliefs[ended], choices[ended])
            because.update(zip(ended.tolist(), found, strict=True))
        return cls(moves, beliefs, choices, errors, reasons, costs, spreads, regions, because)

    def orders(self) -> tuple[Ints, Floats]:
        """Each case's items, the main one first and padded with `STOP`, and what they add to its bill."""
        order = self.moves.order
        offer = self.moves.offer
        if (width := int(order.sum(axis=1).max())) <= 1:
            return self.moves.item[:, None], offer.prices[np.arange(len(order)), self.moves.item]
        is_main = self.moves.item[:, None] == np.arange(order.shape[1])
        items = np.argsort(-1 * order - is_main, axis=1, kind="stable")[:, :width]
        padded = np.where(np.take_along_axis(order, items, axis=1), items, STOP)
        return padded, offer.market.subset_prices(order, offer.paid)


def take_steps(
    model: Model, evidence: Evidence, explore: bool = False, finish: bool = False
) -> list[Ask | Stop]:
    """Step each case once, and describe the result. With `finish`, each ends where it stands."""
    now = Standing.of(model, evidence, explore, finish)
    task = model.task
    items, prices = now.orders()
    steps: list[Ask | Stop] = []
    for case in range(len(evidence)):
        parts: dict[str, Any] = {
            "reason": now.reasons[case],
            "cost": now.costs[case],
            "spread": now.spreads and now.spreads[case],
        }
        parts |= _belief(
            task, now.beliefs[[case]], now.choices[[case]], rows_of(now.errors, np.array([case]))
        )
        order = [item for item in items[case].tolist() if item != STOP]
        if order and not finish:
            request = _request(model, evidence.asked[case], now.moves, case, order)
            steps.append(Ask(**parts, **request, price=round(float(prices[case]), 10)))
            continue
        if order:  # conformal sets hold only where the policy itself stops
            parts["reason"] = FINISHED_EARLY
        elif now.regions is not None and task.regions:
            parts[task.regions.field] = task.regions.members(now.regions[case], task.originals)
        steps.append(Stop(**parts, because=now.because[case]))
    return steps


def _belief(
    task: Task, beliefs: Floats, choices: NDArray[Any], errors: Floats | None = None
) -> dict[str, Any]:
    """The fields of a step that tell what is believed of one case."""
    fields: dict[str, Any] = {"probabilities": None, "benefits": None}
    parts = {name: _belief(own, part, own.choices(part)) for name, (own, part) in task.parts(beliefs).items()}
    if parts:
        stated = {} if errors is None else task.standard_errors(errors)
        chances = {name: own["probabilities"] for name, own in parts.items() if own["probabilities"]}
        return fields | {
            "prediction": {name: own["prediction"] for name, own in parts.items()},
            "probabilities": chances or None,
            "errors": {name: float(error[0]) for name, error in stated.items()} or None,
        }
    if task.wording.step_field:
        fields[task.wording.step_field] = dict(zip(task.originals, beliefs[0].tolist(), strict=True))
    if (risks := task.risks(beliefs)) is not None:
        fields["risk"] = float(risks[0])
    return fields | {"prediction": task.named(choices).tolist()[0]}


def risk_in_words(task: Task, step: Ask | Stop) -> str:
    """The step's risk in words, or an empty text if the task's main result is not a risk."""
    if not task.gives_risk or not step.probabilities:
        return ""
    return risk_text(task, np.array(list(step.probabilities.values())))


def revealed_by(model: Model, item: int, asked: Bools) -> tuple[str, ...]:
    """The columns that an item would add to those that one case has `asked`."""
    columns = np.flatnonzero((model.market.item_of == item) & ~asked)
    return tuple(model.schema.names[column] for column in columns.tolist())


def _request(model: Model, asked: Bools, moves: Moves, case: int, order: list[int]) -> dict[str, Any]:
    """The fields of an `Ask` that tell what one case should get, and what came close."""
    names = model.market.names
    priority = moves.priority[case]
    gains = moves.gain[case]
    prices = moves.offer.prices[case]

    def alternative(item: int) -> Alternative:
        price = round(float(prices[item]), 10)
        gain = float(gains[item])
        return Alternative(names[item], price, gain if math.isfinite(gain) else None)

    # Ranking in single precision keeps ties tied, however a processor rounds the last digits.
    rounded_priority = priority.clip(-1e38, 1e38).astype(np.float32)
    ranking = np.argsort(-rounded_priority, kind="stable")[: RUNNERS_UP + len(order)]
    others = [other for other in ranking.tolist() if other not in order and priority[other] > -math.inf]
    return {
        "feature": names[order[0]],
        "features": tuple(names[item] for item in order),
        "columns": tuple(name for item in order for name in revealed_by(model, item, asked)),
        "gain": alternative(order[0]).gain,
        "runners_up": tuple(map(alternative, others[:RUNNERS_UP])),
    }
