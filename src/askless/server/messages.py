"""The bodies of requests and replies. The OpenAPI description is made from these."""

import math
from dataclasses import asdict
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema

from askless.live.interviews import NO_ANSWERS, Interviewer
from askless.live.steps import Ask, Stop, risk_in_words
from askless.tables.questions import Question, usual_range, value_text
from askless.tasks.registry import TASKS
from askless.tasks.risk import risk_subject

Value: TypeAlias = bool | int | float | str
_Answer: TypeAlias = Annotated[
    Any, WithJsonSchema({"type": ["number", "string", "boolean", "array", "null"]})
]
_BELIEF = (
    "risk",
    "risk_text",
    "prediction",
    "probabilities",
    "benefits",
    "spread",
    "prediction_set",
    "interval",
    "gain",
    "errors",
    "because",
)
"""The fields of a `Step` that reveal what the model believes. They are null under --hide-belief."""


class Case(BaseModel):
    """All that is known of one case. The service keeps nothing between requests."""

    model_config = ConfigDict(extra="forbid", strict=True)

    answers: dict[str, _Answer] = Field(
        description="By column. Leave out what has not been asked; null means unavailable.",
        examples=[{"age": 61, "TSH": None}],
    )
    finish: bool = Field(False, description="Stop now, with the best answer so far.")
    id: str | None = Field(
        None,
        max_length=200,
        description="Names the case or the respondent in the log.",
    )
    attempt: str | None = Field(
        None,
        max_length=200,
        description="A random key for this one interview. Finishing again under it corrects the logged row.",
    )


class RunnerUp(BaseModel):
    feature: str
    price: float
    gain: float | None


class Influence(BaseModel):
    feature: str
    value: str
    effect: float = Field(description="How far it moved the chance, number or benefit that `text` names.")
    text: str


class Step(BaseModel):
    """What to get next, or the answer. Whatever does not apply, or is hidden, is null."""

    action: Literal["ask", "stop"]
    feature: str | None = Field(None, description="When asking: a column, or the name of a panel.")
    features: list[str] = Field([], description="All that is ordered now. A round has several.")
    columns: list[str] = Field([], description="The columns to answer. A panel has several.")
    price: float | None = Field(None, description="What the purchase adds to the bill.")
    gain: float | None = Field(None, description="The expected drop in loss, if the policy estimates one.")
    runners_up: list[RunnerUp] = []
    reason: str = Field(description="Why this is asked, or why the case stops.")
    cost: float = Field(description="The bill so far.")
    risk: float | None = Field(description="If the product is a risk: that of the model's `risk_of`, so far.")
    risk_text: str | None = Field(description="If the product is a risk: what to show in place of the class.")
    prediction: Value | dict[str, Value] | None = Field(
        description="The best class, number or treatment so far. With several targets, by name."
    )
    probabilities: dict[str, float] | dict[str, dict[str, float]] | None = Field(
        description="By class. With several targets, by name and then by class."
    )
    errors: dict[str, float] | None = Field(description="With several targets, each number's standard error.")
    benefits: dict[str, float] | None = Field(description="By treatment, relative to the others.")
    spread: float | None = Field(description="For a frozen model, its standard deviation over the unseen.")
    prediction_set: list[Value] | None = Field(None, description="Conformal, where the policy itself stops.")
    interval: tuple[float | None, float | None] | None = Field(
        None, description="Likewise; null is unbounded."
    )
    has_answers: bool = Field(True, description="False if the case ended without any answer at all.")
    because: list[Influence] | None = Field(None, description="At the end: what moved the answer most.")
    warnings: dict[str, str] = Field(description="By column, answers that are unlike the training rows.")


class Problem(BaseModel):
    error: str = Field(description="The cause and the remedy.")
    field: str | None = Field(None, description="Where in the request, such as answers.age.")


class Choice(BaseModel):
    value: Value
    label: str


class Feature(BaseModel):
    name: str
    type: Literal["number", "category"]
    text: str
    help: str
    unit: str
    options: list[Choice] = Field(description="Other answers are accepted too, unless it is closed.")
    closed: bool
    required: bool = Field(description="Whether the answer cannot be null.")
    question: str = Field(description="The same for all boxes of a tick-all question, and else the name.")
    takes_text: bool = Field(description="Whether training had results such as <0.01 or 1:80.")
    box_of: str | None = Field(description="For a tick box, the wording of its question.")
    usual: tuple[float, float] | None = Field(description="The range seen in training.")
    usual_text: str | None = Field(description="That range as people write it, such as '<0.01 to 530'.")
    minimum: float | None
    maximum: float | None


class Description(BaseModel):
    """What a client needs in order to put the questions."""

    task: str = Field(json_schema_extra={"enum": list(TASKS)})
    hides_belief: bool
    target: str | None
    outcomes: list[Choice] = Field(description="The classes or treatments; labels key the probabilities.")
    risk_of: str | None = Field(description="What the `risk` of a step is the chance of.")
    coverage: float | None
    max_cost: float | None
    features: list[Feature]
    volunteered: str | None = Field(description="The answer that lists what a case brings along.")
    title: str
    intro: str
    closing: str
    return_to: str
    id_parameter: str = Field(description="The parameter of the link that must hold the identifier, if any.")


def step_message(interviewer: Interviewer, step: Ask | Stop, warnings: dict[str, str]) -> Step:
    labels = interviewer.model.task.labels
    parts = dict(vars(step))
    parts["runners_up"] = [asdict(other) for other in parts.get("runners_up", ())]
    if isinstance(step, Stop):
        parts["because"] = [asdict(influence) for influence in step.because]
    parts["risk_text"] = risk_in_words(interviewer.model.task, step) or None
    for name in ("probabilities", "benefits"):
        if parts[name] and labels:
            parts[name] = dict(zip(labels, parts[name].values(), strict=True))
        elif parts[name]:
            parts[name] = {target: {str(k): p for k, p in own.items()} for target, own in parts[name].items()}
    parts["has_answers"] = step.reason != NO_ANSWERS
    if interviewer.hide_belief:  # a gain tells how unsure the model still is
        parts |= dict.fromkeys(_BELIEF)
        parts["runners_up"] = [other | {"gain": None} for other in parts["runners_up"]]
    return Step(**parts, warnings=warnings)


def description(interviewer: Interviewer) -> Description:
    model = interviewer.model
    hidden = interviewer.hide_belief
    outcomes = () if hidden else zip(model.task.originals, model.task.labels, strict=True)
    return Description(
        task=model.task.name,
        hides_belief=hidden,
        target=None if hidden else model.task.target,
        outcomes=[Choice(value=value, label=label) for value, label in outcomes],
        risk_of=None if hidden else risk_subject(model.task) or None,
        coverage=model.conformal.coverage if model.conformal else None,
        max_cost=_finite(model.terms.max_cost),
        features=list(map(_feature, interviewer.questions.values())),
        volunteered=model.terms.volunteered,
        **asdict(interviewer.survey),
    )


def _feature(question: Question) -> Feature:
    column = question.column
    numeric = question.column.levels is None
    return Feature(
        name=column.name,
        type="number" if numeric else "category",
        text=question.text,
        help=question.help,
        unit=question.unit,
        options=[
            Choice(value=value if numeric else value_text(value, column), label=label)
            for value, label in question.options.items()
        ],
        closed=question.is_closed or question.is_yes_or_no,
        required=question.is_required,
        question=column.question or column.name,
        takes_text=bool(column.marks or (column.reading and not column.pair)),
        box_of=(column.question and (column.wording or column.question)) or None,
        usual=(column.low, column.high) if numeric else None,
        usual_text=usual_range(column) if numeric else None,
        minimum=_finite(question.minimum),
        maximum=_finite(question.maximum),
    )


def _finite(number: float) -> float | None:
    return number if math.isfinite(number) else None
