"""A protocol as a SurveyJS survey."""

import html
import json
import math
import re
from typing import Any

from askless.export.chart import Chart
from askless.export.form import JOINER, Field, Form, Language
from askless.export.words import Words, hint

SURVEYJS = Language(
    reference="{{{}}}",
    verbatim="{{#{}}}",
    has_value="{} notempty",
    negation="!",
    if_="iif",
    text=lambda text: "'" + re.sub(r"""['"]""", r"\\\g<0>", text) + "'",
    unsafe=r"[^\w -]",
    reserved=(
        "askless_result",
        "askless_unanswered",
        "locale",
        "pageno",
        "pagecount",
        "questioncount",
        "survey",
        "self",
    ),
    shares_values=True,
)

_NOTHING_ANSWERED = {"type": "html", "name": "askless_unanswered", "html": "Nothing was answered."}


def write_surveyjs(chart: Chart) -> str:
    form = Form(chart, SURVEYJS)
    results = [
        {"type": "expression", "name": own.name, "title": _label(own.title), "expression": own.expression}
        for own in form.results()
    ]
    closing = _label(html.escape(chart.presentation.closing or "That is all."))
    ending = {"type": "html", "name": "askless_result", "html": closing}
    if chart.presentation.closing and form.fields:
        ending["visibleIf"] = form.has_answers()
        results.append(_NOTHING_ANSWERED | {"visibleIf": f"!({form.has_answers()})"})
    last_page = {"elements": [*results, ending]}
    survey = {
        "title": _label(Words(chart).title()),
        "showQuestionNumbers": "off",
        "clearInvisibleValues": "onHidden",
        # On a single page, a question yet to be answered would look unavailable.
        "pages": [*({"elements": [_question(field)]} for field in form.fields), last_page],
        "calculatedValues": [
            {"name": name, "expression": expression, "includeIntoResult": True}
            for name, expression in form.calculations().items()
        ],
    }
    # No "<" is left to end a script element into which the JSON is pasted.
    return (
        json.dumps(survey, indent=2, ensure_ascii=False).replace("<", "\\u003c").replace("\\u003c=", "<=")
        + "\n"
    )


def _question(field: Field) -> dict[str, Any]:
    question = field.question
    element: dict[str, Any] = {"name": field.name, "title": _label(question.text)}
    texts = {"description": _label(hint(question)), "visibleIf": field.shown_if}
    element |= {key: text for key, text in texts.items() if text}
    if question.is_required:
        element["isRequired"] = True
    if field.kept_as != field.name:
        element["valueName"] = field.kept_as
    if field.choices:
        choices = [{"value": value, "text": _label(label)} for value, label in field.choices.items()]
        return {"type": "radiogroup", **element, "choices": choices, "showClearButton": True}
    limits = {"min": question.minimum, "max": question.maximum}
    finite = {key: limit for key, limit in limits.items() if math.isfinite(limit)}
    return {"type": "text", **element, "inputType": "number", **finite}


def _label(text: str) -> str:
    """Keep SurveyJS from reading "{x}" as a reference."""
    return text.replace("{", "{" + JOINER)
