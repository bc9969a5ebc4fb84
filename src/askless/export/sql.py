"""A protocol as one SELECT that does what `askless next` does, in SQLite, DuckDB and PostgreSQL.

A row may hold any values, also some that the protocol would not have asked for. So the query follows the
rules of the step itself, and not only the paths of the chart.
"""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import TypeAlias

from askless.core.arrays import Floats
from askless.core.errors import AsklessError
from askless.core.schema import Column
from askless.export.chart import Chart
from askless.export.conditions import (
    NEVER,
    Asked,
    Atom,
    Condition,
    Volunteered,
    any_of,
    written,
)
from askless.export.names import identifiers
from askless.policies.protocol import LEAF
from askless.tables.cells import MISSING, PLAIN, write_number
from askless.tables.encoding import encode_value
from askless.tables.ordered import STEP

Cases: TypeAlias = list[tuple[str, str]]
"""The conditions and results of a CASE."""

HEADER = """\
-- One step of an askless protocol for each row of the table "cases", where NULL means not asked.
-- Its text column askless_unavailable holds the names that came back empty, joined by semicolons.
"""
_SIDES = {"_=": "0", "<": f"-{STEP}", ">": f"{STEP}"}
FLAGS = ("0", "1", "false", "true", "no", "yes")


def write_sql(chart: Chart) -> str:
    # Each result is a subquery, since no other way in all three engines keeps working columns out of "*".
    query = _Query(chart)
    results = {chart.heading("action"): query.action(), chart.heading("feature"): query.feature()}
    for place, answer in enumerate(chart.answers(0)):
        results[answer.heading] = _case(*query.walk(partial(query.answer, place)))
    columns = ["cases.*"]
    for heading, result in results.items():
        if_unreadable = "'check'" if heading == chart.heading("action") else "NULL"
        columns.append(f"(\n{_indented(query.select(result, if_unreadable))}\n) AS {_name(heading)}")
    return f"{HEADER}{_select(columns)}\nFROM cases\n"


class _Query:
    """Writes the results, and notes the working columns that they need. Each layer reads the one before."""

    def __init__(self, chart: Chart) -> None:
        self.chart, self.rules, self.market = chart, chart.rules, chart.model.market
        self.names = identifiers(chart.model.schema.names)
        self.layers: dict[str, dict[str, str]] = {"texts": {}, "known": {}, "billed": {}}
        self.unreadable: dict[str, None] = {}

    def action(self) -> str:
        def at(node: int) -> str:
            return _case([(when, "'ask'") for when, _ in self._requests(self.rules.wanted(node))], "'stop'")

        cases, otherwise = self.walk(at)
        return _case([*((when, "'ask'") for when, _ in self._forced()), *cases], otherwise)

    def feature(self) -> str:
        cases, otherwise = self.walk(self._order)
        return _case([*self._forced(), *cases], otherwise)

    def answer(self, place: int, node: int) -> str:
        return _literal(self.chart.answers(node)[place].value)

    def walk(self, result: Callable[[int], str], node: int = 0) -> tuple[Cases, str]:
        """The result where a case stands. The longest branch stays in one CASE, as SQLite limits nesting."""
        if self.rules.protocol.column[node] == LEAF:
            return [], result(node)
        waits = any_of(*self.rules.wanted(node).values())
        cases = [] if waits == NEVER else [(self._condition(waits), result(node))]
        ways = [(self._condition(test), self.walk(result, to)) for test, to in self.rules.branches(node)]
        *others, (_, (rest, otherwise)) = sorted(ways, key=lambda way: len(_case(*way[1])))
        return [*cases, *((test, _case(*walk)) for test, walk in others), *rest], otherwise

    def select(self, result: str, if_unreadable: str) -> str:
        texts, known, billed = (
            [f"{how} AS {name}" for name, how in own.items()] for own in self.layers.values()
        )
        source = ""
        for name, columns in zip(self.layers, (texts, known, billed and ["known.*", *billed]), strict=True):
            if columns:
                source = f"\nFROM (\n{_indented(_select(columns) + source)}\n) AS {name}"
        checks = [(" OR ".join(self.unreadable), if_unreadable)] if self.unreadable else []
        return f"SELECT {_case(checks, result)}{source}"

    # What to ask for

    def _forced(self) -> Cases:
        return self._requests(self.rules.free(), is_free=True) + self._requests(self.rules.mandatory())

    def _requests(self, wanted: dict[int, Condition], is_free: bool = False) -> Cases:
        """For each item in turn, whether a case takes it, and the name of what it must get first for that."""
        cases = []
        for item, when in wanted.items():
            *firsts, _ = self.rules.requests(item)
            links = [(self._condition(needed), _literal(self.market.names[link])) for needed, link in firsts]
            tests = [f"({self._condition(when)})", *([] if is_free else self._fits(self.rules.chain(item)))]
            cases.append((" AND ".join(tests), _case(links, _literal(self.market.names[item]))))
        return cases

    def _order(self, node: int) -> str:
        wanted = self.rules.wanted(node)
        requests = self._requests(wanted)
        if not self.rules.in_rounds or len(wanted) < 2:
            return _case(requests)
        takes = {item: when for item, (when, _) in zip(wanted, requests, strict=True)}
        fits = self._fits(takes)
        links = {link for item in wanted for link in self.rules.chain(item)}
        names = []
        for item in sorted(links):
            name, tests = self.market.names[item], []
            if item in takes:
                tests.append(" AND ".join([takes[item], *fits]))
            if fits or len(links) > len(wanted):  # the step's first request goes ahead in any event
                tests.append(f"{_case(requests)} = {_literal(name)}")
            names.append(_case([(" OR ".join(tests), _literal(f";{name}"))], "''"))
        return f"NULLIF(SUBSTR({' || '.join(names)}, 2), '')"

    def _fits(self, items: dict[int, Condition] | dict[int, str]) -> list[str]:
        """The test, if one is needed, that items fit under a cap, which values from elsewhere can use up."""
        market, cap = self.market, self.chart.model.cap
        if cap >= market.full_price:
            return []
        paid = {item: self._condition(self.rules.paid(item)) for item in range(len(market))}
        spent = [self._charge({item: paid[item]}, market.prices) for item in paid if market.prices[item]]
        spent += [self._charge({item: paid[item] for item in group}, market.fees) for group in market.groups]
        room = [_literal(cap * (1 + market.rounding)), *spent]
        self.layers["billed"]["room"] = "\n- ".join(room)
        new = {item: when if isinstance(when, str) else self._condition(when) for item, when in items.items()}
        price = [self._charge({item: f"({new[item]}) AND NOT ({paid[item]})"}, market.prices) for item in new]
        for group in market.groups:
            if new.keys() & set(group):
                before = {item: paid[item] for item in group}
                after = {item: f"{paid[item]} OR {new.get(item, '1 = 0')}" for item in group}
                price.append(f"({self._charge(after, market.fees)} - {self._charge(before, market.fees)})")
        return [f"{' + '.join(price)} <= CASE WHEN room > 0 THEN room ELSE 0 END"]

    def _charge(self, items: dict[int, str], amounts: Floats) -> str:
        """The largest amount among the items whose conditions hold."""
        ranked = sorted(items, key=lambda item: -amounts[item])
        return _case([(items[item], _literal(amounts[item])) for item in ranked], "0")

    # What is known

    def _condition(self, condition: Condition) -> str:
        return written(condition, self._atom, ("AND", "OR", "NOT "))

    def _define(self, layer: str, name: str, how: str) -> str:
        self.layers[layer][name] = how
        return name

    def _atom(self, atom: Atom) -> str:
        model, name = self.chart.model, self.names[atom.column]
        if isinstance(atom, Volunteered):
            return self._define("known", f"{name}_brought", self._is_listed(atom.column, volunteered=True))
        column = model.schema.columns[atom.column]
        text = self._define("texts", f"{name}_text", f"LOWER(TRIM(CAST({_cell(column.name)} AS TEXT)))")
        if isinstance(atom, Asked):
            signs = [f"COALESCE({text}, '') <> ''", self._is_listed(atom.column)]
            signs += [self._is_listed(atom.column, volunteered=True)] if model.terms.volunteered else []
            is_given = self.market.given[self.market.item_of[atom.column]]
            return "1 = 1" if is_given else self._define("known", f"{name}_asked", f"({' OR '.join(signs)})")
        value = self._value(column, name, text)
        if atom.relation in ("=", "!="):
            spelled = _lowered(text for text, code in _spellings(column).items() if code in atom.values)
            values = spelled if column.levels else ", ".join(map(_literal, atom.values))
            return f"{value} {'IN' if atom.relation == '=' else 'NOT IN'} ({values})"
        if not atom.relation:
            return f"{value} IS NOT NULL"
        return f"{value} {atom.relation} {_literal(atom.values[0])}"

    def _is_listed(self, column: int, volunteered: bool = False) -> str:
        """Whether a row's list of names has that of a column or its panel."""
        model = self.chart.model
        source = _cell((volunteered and model.terms.volunteered) or "askless_unavailable")
        joined = f"';' || LOWER(COALESCE(CAST({source} AS TEXT), '')) || ';'"
        tidied = f"REPLACE(REPLACE({joined}, '; ', ';'), ' ;', ';')"
        names = self._define("texts", "volunteered" if volunteered else "unavailable", tidied)
        own = dict.fromkeys([model.schema.names[column], self.market.names[self.market.item_of[column]]])
        return (
            "(" + " OR ".join(f"REPLACE({names}, {_lowered([f';{n};'])}, '') <> {names}" for n in own) + ")"
        )

    def _value(self, column: Column, name: str, text: str) -> str:
        spellings = _spellings(column)
        is_empty = f"{text} IN ({_lowered(word for word, code in spellings.items() if math.isnan(code))})"
        if column.levels:
            return self._define("known", f"{name}_value", _case([(is_empty, "NULL")], text))
        words = {word: code for word, code in spellings.items() if not math.isnan(code)}
        cases, bare = [(is_empty, "NULL")], f"LTRIM({text}, '<>=≤≥ ')"
        cases += [(f"{text} = {_lowered([word])}", _literal(code)) for word, code in words.items()]
        side = _case([(f"{text} LIKE '{start}%'", step) for start, step in _SIDES.items()], "0")
        limit = f"CAST({bare} AS DOUBLE PRECISION)"
        beyond = f"{limit} + {side} * COALESCE(NULLIF(ABS({limit}), 0), 1)"
        plain = f"CAST({_cell(column.name)} AS DOUBLE PRECISION)"
        cases.append((_is_number(bare), _case([(f"{bare} = {text}", plain)], beyond)))
        is_read = " OR ".join(when for when, _ in cases)
        self.unreadable[self._define("known", f"{name}_unreadable", f"NOT ({is_read})")] = None
        return self._define("known", f"{name}_value", _case(cases))


def _is_number(text: str) -> str:
    """SQLite would read any text as a number, and the other engines would stop the query."""
    unsigned = f"REPLACE(REPLACE({text}, 'e-', 'e'), 'e+', 'e')"
    return (
        f"LTRIM({text}, '0123456789.e+-') = '' AND RTRIM({text}, '0123456789') <> {text} "
        f"AND LTRIM({text}, '.+-') NOT LIKE 'e%' AND REPLACE({unsigned}, '+', '-') NOT LIKE '_%-%' "
        f"AND {text} NOT LIKE '%e%e%' "
        f"AND {text} NOT LIKE '%.%.%' AND {text} NOT LIKE '%e%.%'"
    )


def _spellings(column: Column) -> dict[str, float]:
    """What `askless next` reads in the texts that stand for a category, for a number or for no value."""
    texts = [*sorted(MISSING), *column.missing, *(column.levels or ()), *dict(column.marks), *FLAGS]
    texts += [f"{text}.0" for text in texts if text.removeprefix("-").isdecimal()]  # as engines write floats
    codes = {}
    for text in texts:
        with suppress(AsklessError):
            code = encode_value(text, column)
            is_evident = code == len(column.levels) if column.levels else PLAIN.number(text) == code
            if not is_evident:
                codes[text] = code
    return codes


def _lowered(texts: Iterable[str]) -> str:
    """Beyond ASCII, engines differ in what they turn to lower case."""
    lowered = (_literal(text.lower()) if text.isascii() else f"LOWER({_literal(text)})" for text in texts)
    return ", ".join(dict.fromkeys(lowered))


def _literal(value: str | float) -> str:
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    text = write_number(float(value))
    # DuckDB reads a number without an exponent as a decimal, and rounds a long one differently.
    return f"{text}e0" if len(text) > 15 and "e" not in text else text


def _name(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _cell(name: str) -> str:
    return f"cases.{_name(name)}"


def _case(cases: Cases, otherwise: str = "NULL") -> str:
    lines = [*(f"WHEN {when} THEN {then}" for when, then in cases), f"ELSE {otherwise}"]
    if len(cases) == 1 and "\n" not in "".join(lines):
        return f"CASE {' '.join(lines)} END"
    return "CASE\n" + _indented("\n".join(lines)) + "\nEND" if cases else otherwise


def _select(columns: list[str]) -> str:
    return "SELECT\n" + _indented(",\n".join(columns))


def _indented(text: str) -> str:
    return "  " + text.replace("\n", "\n  ")
