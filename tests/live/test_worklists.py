"""A worklist's results are built by column. Their twin describes one `Ask` or `Stop` at a time."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from askless.live.case import read_answers
from askless.live.steps import take_steps
from askless.live.worklists import UNAVAILABLE, Requests, answer_chunk, lay_out
from askless.tables.cells import cell_text
from askless.tables.table import as_table
from tests.live import clinic

CASES = clinic.cases(4)
hidden_columns = st.sets(st.sampled_from([name for name in CASES[0] if name != "age"]))


@st.composite
def open_cases(draw):
    case, hidden = draw(st.sampled_from(CASES)), draw(hidden_columns)
    return {name: value for name, value in case.items() if name not in hidden}


def described(model, answers):
    evidence, task = read_answers(answers, model.schema), model.task
    (step,) = take_steps(model, evidence)
    answer = task.answer_text(step.prediction)
    cells = {"action": step.action, "reason": step.reason, "cost": step.cost}
    cells["prediction"] = answer if task.labels else float(answer)
    if by_label := step.probabilities or step.benefits:
        cells[task.wording.worklist_column] = task.certainty(np.array([list(by_label.values())]))[0]
    if step.spread is not None:
        cells["spread"] = float(f"{step.spread:.4g}")
    if step.action == "stop":
        cells["because"] = ";".join(reason.text for reason in step.because)
    if step.action == "ask":
        cells |= {"feature": step.feature, "columns": ";".join(step.columns), "price": step.price}
    elif step.prediction_set:
        cells["set"] = ";".join(step.prediction_set)
    elif step.interval:
        cells["low"], cells["high"] = (float(f"{end:.10g}") for end in step.interval)
    return cells


def typed(answers, name):
    return UNAVAILABLE if answers.get(name, "") is None else cell_text(answers.get(name))


@pytest.mark.parametrize(
    "kind",
    [{"coverage": 0.8}, {"task": "regress", "coverage": 0.8}, {"task": "decide"}, {"policy": "measures"}],
    ids=["sets", "intervals", "benefits", "spreads"],
)
@settings(max_examples=15, deadline=None)
@given(cases=st.lists(open_cases(), min_size=1, max_size=6))
def test_each_row_holds_the_step_of_its_case(kind, cases):
    model = clinic.fitted(**kind)
    chunk = as_table({name: [typed(case, name) for case in cases] for name in CASES[0]})
    layout = lay_out(model, chunk, Requests())
    results, names = (
        answer_chunk(model, layout, chunk).results,
        [name for name in layout.results if name != "warning"],
    )
    for row, case in enumerate(cases):
        expected = map(described(model, case).get, names)
        assert [cell_text(results[name][row]) for name in names] == list(map(cell_text, expected))
