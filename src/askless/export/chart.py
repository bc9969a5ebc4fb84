"""Turn a model's protocol, a decision tree, into the flow chart that a new case follows.

The chart shows every purchase in its turn, including free and mandatory ones, each branch, and the answers.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from askless.core.arrays import Floats
from askless.core.errors import AsklessError, worded
from askless.export.conditions import (
    ALWAYS,
    NEVER,
    Asked,
    Atom,
    Comparison,
    Condition,
    Volunteered,
    all_of,
    atoms,
    substituted,
)
from askless.export.rules import Rules
from askless.fitted.model import Model
from askless.policies.protocols.tree import LEAF, UNAVAILABLE
from askless.tables.questions import Question, read_questions
from askless.tasks.base import Task
from askless.tasks.risk import RISK, risk_text, rounded

SMALLEST_SHARE = 0.005
"""A class with a smaller share than this is not listed beside an answer."""


@dataclass(frozen=True, eq=False)
class Order:
    """One purchase at one place in the chart."""

    item: int
    name: str
    columns: tuple[int, ...]
    when: Condition
    price: float


@dataclass(frozen=True)
class Answer:
    """One result that a case gets where it ends."""

    target: str
    heading: str
    """The name of its column in a query or a form."""
    value: str | float
    support: str
    """In words, the class shares, the error or the benefit."""


@dataclass(frozen=True, eq=False)
class Node:
    """A place in the chart. A case makes its purchases, and then takes the one branch whose condition holds.

    At a node without branches, the case gets the answers.
    """

    orders: tuple[Order, ...]
    branches: tuple[tuple[Condition, "Node"], ...]
    answers: tuple[Answer, ...]
    risk: str
    """In words, if the product is a risk. People are then told this in place of the answers."""
    share: float
    bill: float
    """The most that a case has cost by the end of the orders."""
    is_fallback: bool
    """Whether the branch that leads here is the one for "unavailable"."""

    def walk(self) -> Iterator["Node"]:
        yield self
        for _, child in self.branches:
            yield from child.walk()


@dataclass(frozen=True)
class _Path:
    """What is certain at a place in the chart. It spares the reader conditions that are settled there."""

    possible: dict[int, Floats]
    """For each column that may have been asked, sample values that cover every outcome still possible here.
    """
    orders: tuple[Order, ...] = ()
    settled: frozenset[int] = field(default_factory=frozenset)
    """The items that have been asked by now or never will be."""

    def holds(self, test: Comparison) -> Floats:
        """The possible values of the tested column that pass a test."""
        values = self.possible.get(test.column, np.array([np.nan]))
        return values[replace(test, column=0).holds(values[:, None])]

    def meaning(self, atom: Atom) -> Condition:
        """Simplify an atom to `ALWAYS` or `NEVER` if this path settles it. Otherwise return it unchanged."""
        if atom.column not in self.possible or isinstance(atom, Volunteered):
            return NEVER
        if isinstance(atom, Asked):
            is_certain = any(atom.column in order.columns and order.when == ALWAYS for order in self.orders)
            return ALWAYS if is_certain or not np.isnan(self.possible[atom.column]).any() else atom
        count = len(self.holds(atom))
        return NEVER if not count else ALWAYS if count == len(self.possible[atom.column]) else atom

    def taking(self, test: Condition, column: int) -> "_Path":
        """The path after the branch with this test on `column` is taken."""
        values = self.holds(test) if isinstance(test, Comparison) else np.array([np.nan])
        return replace(self, possible=self.possible | {column: values})


@dataclass(frozen=True)
class Presentation:
    """What the user says about the look of an export."""

    title: str = ""
    closing: str = ""
    hide_belief: bool = False
    """Whether a form keeps its result from the respondent."""
    model_name: str = ""


@dataclass(frozen=True, eq=False)
class Chart:
    """A protocol with its questions and its look, from which every export format is written."""

    model: Model
    questions: tuple[Question, ...]
    rules: Rules
    presentation: Presentation

    @classmethod
    def of(
        cls,
        model: Model,
        questions: dict[str, Question] | None = None,
        presentation: Presentation | None = None,
    ) -> "Chart":
        if model.protocol is None:
            remedy = worded(
                f"askless fit DATA --target {model.task.target!r} --policy protocol -o MODEL",
                "policy='protocol'",
            )
            raise AsklessError(
                f"Only a protocol can be exported this way, and this model uses the {model.plan.name} "
                f"policy. Fit one with: {remedy}"
            )
        in_rounds = model.protocol.orders_sets
        has_volunteered = bool(model.terms.volunteered)
        rules = Rules(model.schema, model.market, model.protocol.protocol, in_rounds, has_volunteered)
        asked = list((questions or read_questions(model.schema)).values())
        if stake := model.terms.stake:  # no case may lack it
            asked[stake.column] = replace(asked[stake.column], is_required=True)
        return cls(model, tuple(asked), rules, presentation or Presentation())

    @cached_property
    def root(self) -> Node:
        market = self.model.market
        given = np.flatnonzero(market.columns_of(market.given)).tolist()
        path = _Path({column: self._kinds(column) for column in given})
        for item, condition in self._free.items():
            path = self._getting(item, condition, path, is_free=True)
        for item, condition in self.rules.mandatory().items():
            path = self._getting(item, condition, path)
        return self._node(0, path, first_order=0)

    @cached_property
    def given(self) -> tuple[Order, ...]:
        """The given columns on which something depends. A form has to ask for these first."""
        market = self.model.market
        nodes = list(self.root.walk())
        conditions = [order.when for node in nodes for order in node.orders]
        conditions += [test for node in nodes for test, _ in node.branches]
        used = {int(market.item_of[atom.column]) for condition in conditions for atom in atoms(condition)}
        return tuple(self._order(item, ALWAYS, 0.0) for item in sorted(used) if market.given[item])

    def answers(self, node: int) -> tuple[Answer, ...]:
        """What a case gets if it ends at a node of the protocol."""
        task = self.model.task
        beliefs = self.rules.protocol.beliefs[[node]]
        stake = float(self.rules.protocol.stakes[node])
        task = task.for_fallbacks if self.rules.protocol.lacks_evidence[node] else task
        if parts := task.parts(beliefs):
            return tuple(self._answer(*part, f"prediction_{name}") for name, part in parts.items())
        answer = self._answer(task, beliefs, "prediction", self.rules.protocol.errors[node], stake)
        if (risks := task.risks(beliefs)) is None:
            return (answer,)
        return Answer(task.target, self.heading(RISK), float(rounded(risks)[0]), ""), answer

    def _answer(
        self, task: Task, beliefs: Floats, heading: str, error: float | None = None, stake: float = 1.0
    ) -> Answer:
        text = task.answer_text(task.named(task.choices(beliefs, stake)).tolist()[0])
        if task.has_classes:
            ranked = sorted(zip(beliefs[0].tolist(), task.labels, strict=True), key=lambda pair: -pair[0])
            likely = (f"{label}: {share:.0%}" for share, label in ranked[:3] if share >= SMALLEST_SHARE)
            support = ", ".join(likely)
        elif task.labels:
            support = f"{task.wording.worklist_column} {task.certainty(beliefs)[0]:g}"
        else:
            support = "" if error is None else f"typical error {float(f'{error:.3g}'):g}"
        return Answer(task.target, self.heading(heading), text if task.labels else float(text), support)

    def heading(self, result: str) -> str:
        """The column name of a result. It gets the prefix "askless_" if a feature already has that name."""
        return (
            f"askless_{result}" if result.casefold() in map(str.casefold, self.model.schema.names) else result
        )

    def _node(self, node: int, path: _Path, first_order: int, is_fallback: bool = False) -> Node:
        """Build the chart from a protocol's node down. The node owns the orders from `first_order` on."""
        protocol = self.rules.protocol
        for item, condition in self.rules.wanted(node).items():
            path = self._getting(item, condition, path)
        column = int(protocol.column[node])
        ways = [] if column == LEAF else self.rules.branches(node)
        ways = [(test, child) for test, child in ways if substituted(test, path.meaning) != NEVER]
        if len(ways) == 1:  # as when the column is forbidden
            return self._node(ways[0][1], path, first_order, is_fallback)
        fallback = protocol.children[node, UNAVAILABLE]
        branches = tuple(
            (test, self._node(child, path.taking(test, column), len(path.orders), child == fallback))
            for test, child in ways
        )
        share = float(protocol.shares[node])
        risk = risk_text(self.model.task, protocol.beliefs[node])
        orders = path.orders[first_order:]
        return Node(orders, branches, self.answers(node), risk, share, self._bill(path), is_fallback)

    def _getting(self, item: int, wanted: Condition, path: _Path, is_free: bool = False) -> _Path:
        """Extend a path by an item's prerequisites and the item, each followed by what it makes free."""
        if item in path.settled:
            return path
        for condition, link in self.rules.requests(item):
            when = substituted(all_of(wanted, condition), path.meaning)
            if when == NEVER or link in path.settled:
                continue
            order = self._order(link, when, 0.0)
            possible = path.possible | {column: self._kinds(column) for column in order.columns}
            price = self._bill(_Path(possible, (*path.orders, order))) - self._bill(path)
            path = _Path(possible, (*path.orders, replace(order, price=price)), path.settled)
            for other, is_now_free in () if is_free else self._free_after(link):
                path = self._getting(other, is_now_free, path, is_free=True)
        market = self.model.market
        is_final = not is_free or not market.prices_alone[list(self.rules.chain(item))].any()
        return replace(path, settled=path.settled | {item}) if is_final else path

    @cached_property
    def _free(self) -> dict[int, Condition]:
        """The items that can become free, with their conditions.

        A new case never has part of a panel, so only an item with no price of its own qualifies.
        """
        return {item: when for item, when in self.rules.free().items() if not self.model.market.prices[item]}

    def _free_after(self, bought: int) -> Iterator[tuple[int, Condition]]:
        """The items that may become free because `bought` pays their shared fee, with their conditions."""
        for item, condition in self._free.items():
            payers = {payer for link in self.rules.chain(item) for payer in self.rules.sharing_fee(link)}
            if bought != item and bought in payers:
                yield item, condition

    def _order(self, item: int, when: Condition, price: float) -> Order:
        return Order(item, self.model.market.names[item], tuple(self.rules.columns(item)), when, price)

    def _bill(self, path: _Path) -> float:
        """The most that the orders along a path can cost."""
        paid = np.zeros(len(self.model.market), dtype=bool)
        for order in path.orders:
            paid[order.item] = substituted(self.rules.paid(order.item), path.meaning) != NEVER
        return float(self.model.market.subset_prices(paid))

    def _kinds(self, column: int) -> Floats:
        """Sample values that cover every outcome of the tests on a column.

        They are all its categories, or the numbers on and beside each threshold, and NaN unless it is the
        stake.
        """
        if codes := self.model.schema.n_codes[column]:
            return np.append(np.arange(codes), np.nan)
        protocol = self.rules.protocol
        prerequisites = self.model.market.prerequisites
        limits = [value for _, rule in prerequisites if rule.column == column for value in rule.values]
        edges = np.array([0, *limits, *protocol.threshold[protocol.column == column]])
        numbers = np.concatenate([np.nextafter(edges, -np.inf), edges, np.nextafter(edges, np.inf)])
        stake = self.model.terms.stake
        return numbers if stake and stake.column == column else np.append(numbers, np.nan)
