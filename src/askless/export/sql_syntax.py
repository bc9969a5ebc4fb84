"""Pieces of SQL that SQLite, DuckDB and PostgreSQL read alike."""

from collections.abc import Iterable
from typing import TypeAlias

from askless.tables.cells import write_number

Cases: TypeAlias = list[tuple[str, str]]
"""The conditions and results of a CASE."""
FALSE = "1 = 0"


def literal(value: str | float) -> str:
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    text = write_number(float(value))
    # DuckDB reads a number without an exponent as a decimal, and rounds a long one differently.
    return f"{text}e0" if len(text) > 15 and "e" not in text else text


def literals(values: Iterable[str | float]) -> str:
    return ", ".join(dict.fromkeys(map(literal, values)))


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def cell(name: str) -> str:
    return f"cases.{quoted(name)}"


def cell_as_text(name: str) -> str:
    return f"COALESCE(CAST({cell(name)} AS TEXT), '')"


def case(cases: Cases, otherwise: str = "NULL") -> str:
    """A CASE expression, on one line if it is short. With no cases, the result is just `otherwise`."""
    lines = [*(f"WHEN {when} THEN {then}" for when, then in cases), f"ELSE {otherwise}"]
    if len(cases) == 1 and "\n" not in "".join(lines):
        return f"CASE {' '.join(lines)} END"
    return "CASE\n" + indented("\n".join(lines)) + "\nEND" if cases else otherwise


def select(columns: list[str]) -> str:
    return "SELECT\n" + indented(",\n".join(columns))


def indented(text: str) -> str:
    return "  " + text.replace("\n", "\n  ")


class Layers:
    """Working columns, in subqueries of which each can read those before it."""

    def __init__(self, *names: str) -> None:
        self._columns: dict[str, dict[str, str]] = {name: {} for name in names}

    def define(self, layer: str, name: str, how: str) -> str:
        """Add the working column `name` with the SQL expression `how` to a layer, and return its name."""
        self._columns[layer][name] = how
        return name

    def source(self) -> str:
        """The FROM clause that provides all the working columns, or an empty text if there are none."""
        source = ""
        for layer, own in self._columns.items():
            if own:
                columns = ["*"] * bool(source) + [f"{how} AS {name}" for name, how in own.items()]
                # The limit keeps an engine from working a column out again at each of its uses.
                source = f"\nFROM (\n{indented(select(columns) + source)}\n  LIMIT 1\n) AS {layer}"
        return source
