"""A step as the user sees it: ask for something, or stop with an answer."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

import numpy as np

from askless.core.arrays import Floats, Ints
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


def take_steps(model: Model, evidence: Evidence) -> list[Ask | Stop]:
    """Step each case once, and describe the result."""
    return describe_moves(model, evidence, model.step(evidence), model.plan.predictor.predict(evidence))


def describe_moves(model: Model, evidence: Evidence, moves: Moves, beliefs: Floats) -> list[Ask | Stop]:
    """Put a step in the user's terms, with what the model believes of each case."""
    predictor, task = model.plan.predictor, model.task
    bills, regions = model.market.bill(evidence).tolist(), model.regions(beliefs)
    spreads = predictor.spread(evidence).tolist() if isinstance(predictor, TellsSpread) else None
    rankings = np.argsort(-moves.priority, axis=1, kind="stable")[:, : RUNNERS_UP + 1]
    steps: list[Ask | Stop] = []
    for case, prediction in enumerate(task.answers(beliefs).tolist()):
        parts: dict[str, Any] = {"probabilities": None, "benefits": None, "spread": spreads and spreads[case]}
        parts |= {"reason": REASONS[moves.reason[case]], "prediction": prediction, "cost": bills[case]}
        if task.wording.step_field:
            parts[task.wording.step_field] = dict(zip(task.originals, beliefs[case].tolist(), strict=True))
        if moves.item[case] != STOP:
            steps.append(Ask(**parts, **_request(model, evidence, moves, case, rankings[case])))
            continue
        if regions is not None and task.regions:
            parts[task.regions.field] = task.regions.members(regions[case], task.originals)
        steps.append(Stop(**parts))
    return steps


def finish_early(step: Ask | Stop) -> Stop:
    """End a case where it stands. Conformal sets hold only where the policy stops, so this adds none."""
    if isinstance(step, Stop):
        return step
    belief = {field.name: getattr(step, field.name) for field in fields(_Step)}
    return replace(Stop(**belief), reason=FINISHED_EARLY)


def _request(model: Model, evidence: Evidence, moves: Moves, case: int, ranking: Ints) -> dict[str, Any]:
    market, item = model.market, int(moves.item[case])
    priority, gains, prices = moves.priority[case], moves.gain[case], moves.offer.prices[case]

    def terms(item: int) -> Alternative:
        price, gain = round(float(prices[item]), 10), float(gains[item])
        return Alternative(market.names[item], price, gain if math.isfinite(gain) else None)

    others = [other for other in ranking.tolist() if other != item and priority[other] > -math.inf]
    revealed = ((market.item_of == item) & ~evidence.asked[case]).nonzero()[0]
    return vars(terms(item)) | {
        "columns": tuple(model.schema.names[column] for column in revealed),
        "runners_up": tuple(map(terms, others[:RUNNERS_UP])),
    }
