"""How `evaluate`, `estimate` and `demo` print a simulation."""

import json
from collections.abc import Mapping
from typing import Any

from askless.cli import console
from askless.core.arrays import Bools
from askless.evaluation.simulation import Simulation
from askless.report import grids

Breakdowns = Mapping[str, Mapping[str, Bools]]
"""Per column, the cases of each of its segments."""


def show_grid(grid: grids.Grid | None) -> None:
    if grid is None:
        return
    console.say()
    if grid.caption:
        console.say(grid.caption, "bold")
    console.table(grid.headings, grid.rows)


def show_comparison(simulation: Simulation) -> None:
    show_grid(grids.overview(simulation))
    show_grid(grids.differences(simulation))


def show_result(simulation: Simulation, by: Breakdowns) -> None:
    show_comparison(simulation)
    show_grid(grids.recalls(simulation))
    for name, parts in by.items():
        show_grid(grids.breakdown(simulation, name, parts))
    console.say()
    for line in grids.remarks(simulation):
        console.say(line)
    if conclusion := grids.personalising(simulation):
        console.say()
        console.say(conclusion, "bold")


def print_json(simulation: Simulation, by: Breakdowns, more: Mapping[str, Any]) -> None:
    result = {**simulation.metrics, **more}
    if by:
        result["by"] = {name: simulation.breakdown(parts) for name, parts in by.items()}
    print(json.dumps(result, allow_nan=False))
