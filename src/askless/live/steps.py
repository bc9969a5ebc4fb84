"""A step as the user sees it: ask for something, or stop with an answer."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from askless.core.arrays import Bools, Floats
from askless.core.evidence import Evidence
from askless.core.loop import STOP, Moves, Reason
from askless.core.protocols import TellsSpread
from askless.fitted.model import Model

RUNNERS_UP = 3
REASONS = {
    Reason.BEST_VALUE: "best value for its price",
    Reason.PREREQUISITE: "needed before a feature that is worth its price",
    Reason.MANDATORY: "mandatory",
    Reason.FREE: "free",
    Reason.NOT_WORTH_IT: "nothing left is worth its price",
    Reason.CAP_REACHED: "nothing left fits under the cap",
    Reason.NOTHING_LEFT: "nothing is left to ask",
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
    prediction: Any
    probabilities: dict[Any, float] | None
    benefits: dict[Any, float] | None
    spread: float | None
    cost: float


@dataclass(frozen=True, kw_only=True)
class Ask(_Step):
    """Get `feature` next.

    Attributes
    ----------
    feature : str
        A column, or the name of a panel.
    columns : tuple of str
        The columns that the purchase reveals.
    price : float
        What it adds to the bill.
    gain : float or None
        The drop in loss that it is expected to lead to, if the policy estimates one.
    runners_up : tuple of Alternative
        The next best purchases.
    reason, prediction, probabilities, benefits, spread, cost
        As in `Stop`, were the case to end now.
    """

    action: Literal["ask"] = "ask"
    feature: str
    columns: tuple[str, ...]
    price: float
    gain: float | None
    runners_up: tuple[Alternative, ...]


@dataclass(frozen=True, kw_only=True)
class Stop(_Step):
    """The case is finished.

    Attributes
    ----------
    prediction : object
        The class, the number or the treatment.
    reason : str
        Why nothing more is bought.
    probabilities : dict or None
        Per class.
    benefits : dict or None
        Per treatment, its expected benefit relative to the others.
    spread : float or None
        For a frozen model, the standard deviation of its prediction over what is still unseen.
    cost : float
        The bill so far.
    prediction_set, interval : tuple or None
        If the model was fitted with a coverage: the classes, or the range, that hold the truth that often.
    """

    action: Literal["stop"] = "stop"
    prediction_set: tuple[Any, ...] | None = None
    interval: tuple[float, float] | None = None


@dataclass(frozen=True, eq=False)
class Standing:
    """Where each case of a batch stands after its step. `take_steps` reads it by case, worklists by field."""

    moves: Moves
    beliefs: Floats
    predictions: list[Any]
    reasons: list[str]
    costs: list[float]
    spreads: list[float] | None
    regions: NDArray[Any] | None
    """They hold only for the cases that stop."""

    @classmethod
    def of(cls, model: Model, evidence: Evidence) -> Self:
        """Step each case once."""
        predictor = model.predictor
        moves, beliefs = model.step(evidence), predictor.predict(evidence)
        predictions = model.task.answers(beliefs).tolist()
        reasons = [REASONS[reason] for reason in moves.reason.tolist()]
        costs = model.market.bill(evidence).tolist()
        spreads = predictor.spread(evidence).tolist() if isinstance(predictor, TellsSpread) else None
        return cls(moves, beliefs, predictions, reasons, costs, spreads, model.regions(beliefs))


def take_steps(model: Model, evidence: Evidence) -> list[Ask | Stop]:
    """Step each case once, and describe the result."""
    now, task = Standing.of(model, evidence), model.task
    steps: list[Ask | Stop] = []
    for case, belief in enumerate(now.beliefs.tolist()):
        parts = {"reason": now.reasons[case], "prediction": now.predictions[case], "cost": now.costs[case]}
        parts |= {"probabilities": None, "benefits": None, "spread": now.spreads and now.spreads[case]}
        if task.wording.step_field:
            parts[task.wording.step_field] = dict(zip(task.originals, belief, strict=True))
        if now.moves.item[case] != STOP:
            steps.append(Ask(**parts, **_request(model, evidence, now.moves, case)))
            continue
        if now.regions is not None and task.regions:
            parts[task.regions.field] = task.regions.members(now.regions[case], task.originals)
        steps.append(Stop(**parts))
    return steps


def finish_early(step: Ask | Stop) -> Stop:
    """End a case where it stands. Conformal sets hold only where the policy stops, so this adds none."""
    if isinstance(step, Stop):
        return step
    belief = {field.name: getattr(step, field.name) for field in fields(_Step)}
    return replace(Stop(**belief), reason=FINISHED_EARLY)


def revealed_by(model: Model, item: int, asked: Bools) -> tuple[str, ...]:
    """The columns that an item would add to those that one case has `asked`."""
    columns = np.flatnonzero((model.market.item_of == item) & ~asked)
    return tuple(model.schema.names[column] for column in columns.tolist())


def _request(model: Model, evidence: Evidence, moves: Moves, case: int) -> dict[str, Any]:
    market, item = model.market, int(moves.item[case])
    priority, gains, prices = moves.priority[case], moves.gain[case], moves.offer.prices[case]

    def terms(item: int) -> Alternative:
        price, gain = round(float(prices[item]), 10), float(gains[item])
        return Alternative(market.names[item], price, gain if math.isfinite(gain) else None)

    ranking = np.argsort(-priority, kind="stable")[: RUNNERS_UP + 1]
    others = [other for other in ranking.tolist() if other != item and priority[other] > -math.inf]
    return vars(terms(item)) | {
        "columns": revealed_by(model, item, evidence.asked[case]),
        "runners_up": tuple(map(terms, others[:RUNNERS_UP])),
    }
