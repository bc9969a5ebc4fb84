"""A step as the user sees it: ask for something, or stop with an answer."""

import math
from dataclasses import dataclass, fields, replace
from itertools import compress
from typing import Any, Literal

import numpy as np

from askless.core.arrays import Floats, Ints
from askless.core.evidence import Evidence
from askless.core.loop import STOP, Moves, Reason
from askless.fitted.model import Model
from askless.fitted.task import Task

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
    """A purchase that came close. `gain` is None if the policy does not estimate one."""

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
    return describe_moves(model, evidence, model.step(evidence))


def describe_moves(model: Model, evidence: Evidence, moves: Moves) -> list[Ask | Stop]:
    """Put a step in the user's terms, with what the model believes of each case."""
    predictor, task = model.plan.predictor, model.task
    beliefs, bills = predictor.predict(evidence), model.market.bill(evidence).round(10).tolist()
    spreads = predictor.spread(evidence).tolist() if hasattr(predictor, "spread") else [None] * len(evidence)
    rankings = np.argsort(-moves.priority, axis=1, kind="stable")[:, : RUNNERS_UP + 1]
    steps: list[Ask | Stop] = []
    for case, prediction in enumerate(task.answers(beliefs).tolist()):
        by_label = dict(zip(task.originals, beliefs[case].tolist(), strict=False))
        common: dict[str, Any] = {
            "reason": REASONS[moves.reason[case]],
            "prediction": prediction,
            "probabilities": by_label if task.kind == "classify" else None,
            "benefits": by_label if task.kind == "decide" else None,
            "spread": spreads[case],
            "cost": bills[case],
        }
        if moves.item[case] == STOP:
            steps.append(Stop(**common, **_guarantee(model, beliefs[case, None])))
        else:
            steps.append(Ask(**common, **_request(model, evidence, moves, case, rankings[case])))
    return steps


def finish(step: Ask | Stop) -> Stop:
    """End a case where it stands. Conformal sets hold only where the policy stops, so this adds none."""
    if isinstance(step, Stop):
        return step
    belief = {field.name: getattr(step, field.name) for field in fields(_Step)}
    return replace(Stop(**belief), reason=FINISHED_EARLY)


def answer_text(task: Task, answer: Any) -> str:
    """Write a class, a treatment or a number as the training file did."""
    return task.labels[task.originals.index(answer)] if task.labels else f"{answer:.10g}"


def _guarantee(model: Model, beliefs: Floats) -> dict[str, Any]:
    if model.conformal is None:
        return {}
    if model.task.kind == "classify":
        return {"prediction_set": tuple(compress(model.task.originals, model.conformal.sets(beliefs)[0]))}
    return {"interval": tuple(model.conformal.intervals(beliefs)[0].tolist())}


def _request(model: Model, evidence: Evidence, moves: Moves, case: int, ranking: Ints) -> dict[str, Any]:
    market, item = model.market, int(moves.item[case])
    priority, gains, prices = moves.priority[case], moves.gain[case], moves.offer.prices[case]

    def terms(item: int) -> Alternative:
        gain = float(gains[item])
        return Alternative(
            market.names[item], round(float(prices[item]), 10), gain if math.isfinite(gain) else None
        )

    others = [other for other in ranking.tolist() if other != item and priority[other] > -math.inf]
    revealed = ((market.item_of == item) & ~evidence.asked[case]).nonzero()[0]
    return vars(terms(item)) | {
        "columns": tuple(model.schema.names[column] for column in revealed),
        "runners_up": tuple(map(terms, others[:RUNNERS_UP])),
    }
