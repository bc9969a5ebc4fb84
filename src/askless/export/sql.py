"""A protocol as one SELECT that does what `askless next` does, in SQLite, DuckDB and PostgreSQL.

A row may hold any values, also some that the protocol would not have asked for. So the query follows the
rules of the step itself, and not only the paths of the chart.
"""

import math
import re
from collections.abc import Iterable

from askless.core.schema import Column
from askless.export.chart import Chart
from askless.export.conditions import NEVER, Asked, Atom, Condition, all_of, any_of, negated, written
from askless.export.names import identifiers
from askless.policies.protocol import LEAF
from askless.tables.cells import write_number
from askless.tables.columns import encode_value

HEADER = """\
-- One step of an askless protocol for each row of the table "cases", where NULL means not asked.
-- Its text column askless_unavailable holds the names that came back empty, joined by semicolons.
"""
_LISTED = "';' || REPLACE(COALESCE(CAST(cases.askless_unavailable AS TEXT), ''), '; ', ';') || ';'"
_NO_VALUE = ("", "?", "na", "n/a", "nan", "null", "unavailable")
_FLAGS = ("0", "1", "0.0", "1.0", "false", "true")


def write_sql(chart: Chart) -> str:
    # Each result is a subquery, since no other way in all three engines keeps working columns out of "*".
    results = {
        chart.heading("action"): _Query(chart).action(),
        chart.heading("feature"): _Query(chart).feature(),
    }
    for place, answer in enumerate(chart.answers(0)):
        results[answer.heading] = _Query(chart).answer(place)
    columns = (f"(\n{_indented(query)}\n) AS {_name(heading)}" for heading, query in results.items())
    return f"{HEADER}SELECT\n{_indented(_listed(['cases.*', *columns]))}\nFROM cases\n"


class _Query:
    """One result. It notes the cells that it mentions, so as to read only those."""

    def __init__(self, chart: Chart) -> None:
        self.chart, self.rules, self.market = chart, chart.rules, chart.model.market
        self.names = identifiers(chart.model.schema.names)
        self.cells: dict[str, str] = {}
        self.bill: list[str] = []

    def action(self) -> str:
        return self._select(_case([(when, "'ask'") for _, when in self._reasons_to_ask()], "'stop'"))

    def feature(self) -> str:
        return self._select(_case([(when, self._request(item)) for item, when in self._reasons_to_ask()]))

    def answer(self, place: int) -> str:
        nodes: dict[str, list[int]] = {}
        for node in range(len(self.rules.protocol.column)):
            nodes.setdefault(_literal(self.chart.answers(node)[place].value), []).append(node)
        return self._select(_case([(_at(alike), value) for value, alike in nodes.items()]))

    def _select(self, result: str) -> str:
        node = _case(*self._walk(0))
        cells = _listed([f"{cell} AS {name}" for name, cell in self.cells.items()] or ["1 AS nothing"])
        known = f"SELECT\n{_indented(cells)}"
        placed = f"SELECT {_listed(['known.*', f'{node} AS node', *self.bill])}\nFROM (\n{_indented(known)}\n) AS known"
        return f"SELECT {result}\nFROM (\n{_indented(placed)}\n) AS placed"

    def _walk(self, node: int) -> tuple[list[tuple[str, str]], str]:
        """Find a case's node. The longest branch goes on in the same CASE, as SQLite limits the nesting."""
        waits = any_of(*self.rules.wanted(node).values())
        cases = [] if waits == NEVER else [(self._condition(waits), str(node))]
        if self.rules.protocol.column[node] == LEAF:
            return [], str(node)
        ways = [(test, self._walk(child)) for test, child in self.rules.branches(node)]
        *others, (_, (rest, otherwise)) = sorted(ways, key=lambda way: len(_case(*way[1])))
        return [*cases, *((self._condition(test), _case(*walk)) for test, walk in others), *rest], otherwise

    def _reasons_to_ask(self) -> list[tuple[int, str]]:
        """Items in the step's order of precedence, each with the condition that a case wants it."""
        nodes: dict[tuple[int, Condition], list[int]] = {}
        for node in range(len(self.rules.protocol.column)):
            for wish in self.rules.wanted(node).items():
                nodes.setdefault(wish, []).append(node)
        free = [(item, self._condition(when)) for item, when in self.rules.free().items() if when != NEVER]
        mandatory = [(item, self._affordable(item, when)) for item, when in self.rules.mandatory().items()]
        wanted = [
            (item, f"{_at(nodes[item, when])} AND {self._affordable(item, when)}")
            for item, when in sorted(nodes, key=lambda wish: wish[0])
            if when != NEVER
        ]
        return free + mandatory + wanted

    def _request(self, item: int) -> str:
        *firsts, _ = self.rules.requests(item)
        cases = [(self._condition(when), _literal(self.market.names[first])) for when, first in firsts]
        return _case(cases, _literal(self.market.names[item]))

    def _affordable(self, item: int, when: Condition) -> str:
        """Add that the item fits under the cap, which values from outside the protocol can use up."""
        market, paid, cap = self.market, self.rules.paid, self.chart.model.cap
        if cap >= market.full_price:
            return f"({self._condition(when)})"
        if not self.bill:
            prices = [self._charge([(paid(other), price)]) for other, price in enumerate(market.prices)]
            self.bill = ["\n+ ".join(prices) + " AS spent"]
        chain, bill = self.rules.chain(item), ["spent"]
        for link, needed in chain.items():
            bill.append(self._charge([(all_of(needed, negated(paid(link))), market.prices[link])]))
        for group in market.groups:
            fees = [(any_of(paid(member), chain.get(member, NEVER)), market.fees[member]) for member in group]
            bill.append(self._charge(fees))
        return f"({self._condition(when)}) AND {' + '.join(bill)} <= {_literal(cap * (1 + market.rounding))}"

    def _charge(self, amounts: list[tuple[Condition, float]]) -> str:
        """The largest of the amounts whose conditions hold."""
        ranked = sorted(amounts, key=lambda pair: -pair[1])
        cases = (f"WHEN {self._condition(when)} THEN {_literal(amount)}" for when, amount in ranked)
        return f"CASE {' '.join(cases)} ELSE 0 END"

    def _condition(self, condition: Condition) -> str:
        return written(condition, self._atom, ("AND", "OR", "NOT "))

    def _atom(self, atom: Atom) -> str:
        column = self.chart.model.schema.columns[atom.column]
        cell = f"cases.{_name(column.name)}"
        word = f"LOWER(TRIM(CAST({cell} AS TEXT)))"
        name = f"{self.names[atom.column]}_{'asked' if isinstance(atom, Asked) else 'value'}"
        if isinstance(atom, Asked):
            names = dict.fromkeys([column.name, self.market.names[self.market.item_of[atom.column]]])
            listed = (f"REPLACE({_LISTED}, {_literal(f';{own};')}, '') <> {_LISTED}" for own in names)
            is_given = self.market.given[self.market.item_of[atom.column]]
            self.cells[name] = (
                "1 = 1" if is_given else f"(COALESCE({word}, '') <> '' OR {' OR '.join(listed)})"
            )
            return name
        value = word if column.levels else f"CAST({cell} AS DOUBLE PRECISION)"
        self.cells[name] = f"CASE WHEN {word} NOT IN ({_spellings(column, None)}) THEN {value} END"
        if atom.relation in ("=", "!="):
            values = (
                _spellings(column, atom.values) if column.levels else ", ".join(map(_literal, atom.values))
            )
            return f"{name} {'IN' if atom.relation == '=' else 'NOT IN'} ({values})"
        return (
            f"{name} {atom.relation} {_literal(atom.values[0])}" if atom.relation else f"{name} IS NOT NULL"
        )


def _spellings(column: Column, codes: tuple[float, ...] | None) -> str:
    """The texts that an engine may make of some categories, or of no value: 1 is also "1.0" or "true"."""
    own = column.missing if codes is None else [column.show(code) for code in codes]
    texts = [*own, *(f"{text}.0" for text in own if re.fullmatch(r"-?[0-9]+", text))]
    if codes is None:
        texts += [text for text in _NO_VALUE if math.isnan(encode_value(text, column))]
    else:
        texts += [text for text in _FLAGS if encode_value(text, column) in codes]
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


def _at(nodes: list[int]) -> str:
    return f"node IN ({', '.join(map(str, nodes))})"


def _case(cases: list[tuple[str, str]], otherwise: str = "NULL") -> str:
    lines = [*(f"WHEN {when} THEN {then}" for when, then in cases), f"ELSE {otherwise}"]
    return "CASE\n" + _indented("\n".join(lines)) + "\nEND" if cases else otherwise


def _listed(parts: Iterable[str]) -> str:
    return ",\n".join(parts)


def _indented(text: str) -> str:
    return "  " + text.replace("\n", "\n  ")
