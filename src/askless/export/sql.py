"""A protocol as one SELECT that does what `askless next` does, in SQLite, DuckDB and PostgreSQL.

A row may hold any values, also some that the protocol would not have asked for. So the query follows the
rules of the step itself, and not only the paths of the chart.
"""

import re
from collections.abc import Callable
from functools import partial

from askless.core.arrays import Floats
from askless.export.chart import Chart
from askless.export.conditions import (
    NEVER,
    Asked,
    Atom,
    Comparison,
    Condition,
    Volunteered,
    any_of,
    negated,
    written,
)
from askless.export.names import identifiers
from askless.export.sql_cells import LAYERS, CellReader
from askless.export.sql_syntax import FALSE, Cases, Layers, case, cell, indented, literal, quoted, select
from askless.policies.protocols.tree import LEAF
from askless.tables.cells import fold

HEADER = """\
-- One step of an askless protocol for each row of the table "cases", where NULL means not asked.
-- Its text column askless_unavailable holds the names that came back empty, joined by semicolons.
-- In PostgreSQL, SET jit = off first, or compiling the query takes far longer than running it.
"""
CAPITALS = """\
-- PostgreSQL turns a name to lower case unless CREATE TABLE has it in double quotes.
-- If it did so with these, give them their capitals back:
"""
UNAVAILABLE = "askless_unavailable"


def write_sql(chart: Chart) -> str:
    query = _Query(chart)
    results = {chart.heading("action"): query.action(), chart.heading("feature"): query.feature()}
    for place, answer in enumerate(chart.answers(0)):
        results[answer.heading] = case(*query.walk(partial(query.answer, place)))
    # Each result is a subquery, since no other way in all three engines keeps working columns out of "*".
    columns = ["cases.*"]
    for heading, result in results.items():
        if_unreadable = "'check'" if heading == chart.heading("action") else "NULL"
        columns.append(f"(\n{indented(query.select(result, if_unreadable))}\n) AS {quoted(heading)}")
    advice, first_table = _on_capitals(list(query.sources))
    # The outer SELECT leaves room for a user's own WITH before it, and a WHERE after it.
    return (
        f"{HEADER}{advice}SELECT * FROM (\nWITH RECURSIVE\n{first_table}{query.cells.tables()}\n"
        f"{select(columns)}\nFROM cases\n) AS cases\n"
    )


def _on_capitals(names: list[str]) -> tuple[str, str]:
    """Return a comment and a WITH query that help if PostgreSQL has turned column names to lower case.

    No single query finds both "TSH" and tsh there. The comment lists the renames that mend the table.
    PostgreSQL's error quotes the first line that uses the name, so the WITH query puts a hint on that line.
    """
    names = [name for name in names if re.fullmatch(r"(?!\d)[\w$]*[A-Z][\w$]*", name)]
    if not names:
        return "", ""
    lowered = (re.sub("[A-Z]", lambda letter: letter[0].lower(), name) for name in names)
    renames = (
        f"--   ALTER TABLE cases RENAME {quoted(low)} TO {quoted(name)};\n"
        for low, name in zip(lowered, names, strict=True)
    )
    uses = [f"{cell(name)} /* quote it in CREATE TABLE */" for name in names]
    return CAPITALS + "".join(renames), f"capitals AS ({select(uses)}\nFROM cases),\n"


class _Query:
    """Writes the results, and notes the working columns that they need."""

    def __init__(self, chart: Chart) -> None:
        self.chart = chart
        self.rules = chart.rules
        self.market = chart.model.market
        self.aliases = identifiers(chart.model.schema.names, taken=("unavailable", "volunteered"))
        self.layers = Layers(*LAYERS, "billed")
        self.cells = CellReader(self.layers)
        self.sources: dict[str, None] = {}
        """The columns of the table that are read."""

    def action(self) -> str:
        def at(node: int) -> str:
            return case([(when, "'ask'") for when, _ in self._requests(self.rules.wanted(node))], "'stop'")

        cases, otherwise = self.walk(at)
        return case([*((when, "'ask'") for when, _ in self._forced()), *cases], otherwise)

    def feature(self) -> str:
        cases, otherwise = self.walk(self._order)
        return case([*self._forced(), *cases], otherwise)

    def answer(self, place: int, node: int) -> str:
        return literal(self.chart.answers(node)[place].value)

    def walk(self, result: Callable[[int], str], node: int = 0) -> tuple[Cases, str]:
        """The WHEN clauses and the ELSE that give `result(node)` for the node at which a case stands.

        The longest branch continues the same CASE rather than nesting another, since SQLite limits nesting.
        """
        if self.rules.protocol.column[node] == LEAF:
            return [], result(node)
        waits = any_of(*self.rules.wanted(node).values())
        cases = [] if waits == NEVER else [(self._condition(waits), result(node))]
        ways = [(self._condition(test), self.walk(result, to)) for test, to in self.rules.branches(node)]
        *others, (_, (rest, otherwise)) = sorted(ways, key=lambda way: len(case(*way[1])))
        return [*cases, *((test, case(*walk)) for test, walk in others), *rest], otherwise

    def select(self, result: str, if_unreadable: str) -> str:
        """The subquery for one result. It gives `if_unreadable` for a row with a bad cell or stake."""
        stake = self.market.stake
        faults = [negated(Comparison(stake.column)), Comparison(stake.column, "<", (0.0,))] if stake else []
        unreadable = [*map(self._condition, faults), *self.cells.unreadable]
        checks = [(" OR ".join(unreadable), if_unreadable)] if unreadable else []
        return f"SELECT {case(checks, result)}{self.layers.source()}"

    # What to ask for

    def _forced(self) -> Cases:
        """The requests for free and mandatory items, which come before the protocol's own."""
        return self._requests(self.rules.free(), is_free=True) + self._requests(self.rules.mandatory())

    def _requests(self, wanted: dict[int, Condition], is_free: bool = False) -> Cases:
        """For each wanted item, the test that a case takes it, and its or a missing prerequisite's name."""
        cases = []
        for item, when in wanted.items():
            *firsts, _ = self.rules.requests(item)
            links = [(self._condition(needed), literal(self.market.names[link])) for needed, link in firsts]
            tests = [f"({self._condition(when)})", *([] if is_free else self._fits(self.rules.chain(item)))]
            cases.append((" AND ".join(tests), case(links, literal(self.market.names[item]))))
        return cases

    def _order(self, node: int) -> str:
        """The SQL for what to ask at a node: one name or, in rounds, several joined by semicolons."""
        wanted = self.rules.wanted(node)
        requests = self._requests(wanted)
        if not self.rules.in_rounds or len(wanted) < 2:
            return case(requests)
        takes = {item: when for item, (when, _) in zip(wanted, requests, strict=True)}
        fits = self._fits(takes)
        links = {link for item in wanted for link in self.rules.chain(item)}
        names = []
        for item in sorted(links):
            name = self.market.names[item]
            tests = []
            if item in takes:
                tests.append(" AND ".join([takes[item], *fits]))
            if fits or len(links) > len(wanted):  # the step's first request goes ahead in any event
                tests.append(f"{case(requests)} = {literal(name)}")
            names.append(case([(" OR ".join(tests), literal(f";{name}"))], "''"))
        return f"NULLIF(SUBSTR({' || '.join(names)}, 2), '')"

    def _fits(self, items: dict[int, Condition] | dict[int, str]) -> list[str]:
        """The SQL test that `items` fit under the cap, in a list that is empty if everything fits.

        A row may hold values that the protocol did not ask for, and their prices use up the cap too.
        """
        market = self.market
        cap = self.chart.model.cap
        if cap >= market.full_price:
            return []
        paid = {item: self._condition(self.rules.paid(item)) for item in range(len(market))}
        spent = [self._charge({item: paid[item]}, market.prices) for item in paid if market.prices[item]]
        spent += [self._charge({item: paid[item] for item in group}, market.fees) for group in market.groups]
        room = [literal(cap * (1 + market.rounding)), *spent]
        self.layers.define("billed", "room", "\n- ".join(room))
        new = {item: when if isinstance(when, str) else self._condition(when) for item, when in items.items()}
        price = [self._charge({item: f"({new[item]}) AND NOT ({paid[item]})"}, market.prices) for item in new]
        for group in market.groups:
            if new.keys() & set(group):
                before = {item: paid[item] for item in group}
                after = {item: f"{paid[item]} OR {new.get(item, FALSE)}" for item in group}
                price.append(f"({self._charge(after, market.fees)} - {self._charge(before, market.fees)})")
        return [f"{' + '.join(price)} <= CASE WHEN room > 0 THEN room ELSE 0 END"]

    def _charge(self, items: dict[int, str], amounts: Floats) -> str:
        """The largest amount among the items whose conditions hold."""
        ranked = sorted(items, key=lambda item: -amounts[item])
        return case([(items[item], literal(amounts[item])) for item in ranked], "0")

    # What is known

    def _condition(self, condition: Condition) -> str:
        return written(condition, self._atom, ("AND", "OR", "NOT "))

    def _atom(self, atom: Atom) -> str:
        model = self.chart.model
        alias = self.aliases[atom.column]
        if isinstance(atom, Volunteered):
            return self.layers.define("known", f"{alias}_brought", self._is_listed(atom.column, True))
        if isinstance(atom, Asked) and self.market.given[self.market.item_of[atom.column]]:
            return "1 = 1"
        column = model.schema.columns[atom.column]
        self.sources[column.pair or column.name] = None
        if not isinstance(atom, Asked):
            return self.cells.compare(atom, column, alias)
        signs = [self.cells.is_filled(column), self._is_listed(atom.column, False)]
        signs += [self._is_listed(atom.column, True)] if model.terms.volunteered else []
        return self.layers.define("known", f"{alias}_asked", f"({' OR '.join(signs)})")

    def _is_listed(self, column: int, is_volunteered: bool) -> str:
        """The SQL test that a row lists a column or its panel as volunteered, or else as unavailable."""
        model = self.chart.model
        source = (is_volunteered and model.terms.volunteered) or UNAVAILABLE
        self.sources[source] = None
        names = [model.schema.names[column], self.market.names[self.market.item_of[column]]]
        keeps_case = len(set(map(fold, model.schema.names))) < len(model.schema.names)
        return self.cells.lists(source, "volunteered" if is_volunteered else "unavailable", names, keeps_case)
