"""How the commands print the results of a test."""

import json
from collections.abc import Mapping
from typing import Any

from askless.cli import console
from askless.evaluation.assessment import Assessment
from askless.report import verdicts, words
from askless.report.words import Breakdowns
from askless.tasks.metrics import STAGED, Grid


def show_grid(grid: Grid | None) -> None:
    if grid is None:
        return
    console.say()
    if grid.caption:
        console.say(grid.caption, "bold")
    console.table(grid.headings, grid.rows)


def show_comparison(assessment: Assessment) -> None:
    show_grid(words.overview(assessment))
    console.say()
    for verb, finding in (("Saved", verdicts.saved(assessment)), ("Lost", verdicts.lost(assessment))):
        console.say(f"{verb}: {finding.headline}.", "bold")
        console.say(finding.text)


def show_result(assessment: Assessment, by: Breakdowns) -> None:
    for grid in words.tables(assessment, by):
        show_grid(grid)
    console.say()
    savings = words.saving(assessment), words.saving_on_alternative(assessment)
    for line in filter(None, (words.spread(assessment), *savings, *words.remarks(assessment))):
        console.say(line)
    if assessment.is_itself(STAGED):
        console.say(f"The policy is a staged order. {words.STAGED_MEANS}")
    elif assessment.main_metric and STAGED in assessment.orders:
        console.say(words.STAGED_MEANS)
    if same := verdicts.same_answer_in_test(assessment):
        console.say()
        console.say(same, "bold")
    if conclusion := assessment.model.task.conclusion(assessment):
        console.say()
        console.say(conclusion[1], "bold")


def print_json(assessment: Assessment, by: Breakdowns, more: Mapping[str, Any]) -> None:
    result = {**assessment.metrics, **more}
    if by:
        result["by"] = {name: assessment.breakdown(parts) for name, parts in by.items()}
    print(json.dumps(result, allow_nan=False))
