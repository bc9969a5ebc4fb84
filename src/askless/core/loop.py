"""The one batched step that every use of askless runs, and its replay on recorded rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from functools import partial

import numpy as np

from askless.core.arrays import Bools, Floats, Ints, Rows
from askless.core.errors import AsklessError
from askless.core.evidence import Evidence
from askless.core.interfaces import Policy, orders_sets, work_of
from askless.core.market import Market, Offer
from askless.core.parallel import chunks, spread, thread_count

STOP = -1
CELLS_PER_CHUNK = 2**18
WORK_PER_CHUNK = 2e9


class Reason(IntEnum):
    """Why a case buys what it does, or stops."""

    BEST_VALUE = 0
    PREREQUISITE = 1
    MANDATORY = 2
    FREE = 3
    NOT_WORTH_IT = 4
    CAP_REACHED = 5
    NOTHING_LEFT = 6
    EXPLORING = 7


@dataclass(frozen=True, eq=False)
class Moves:
    """One step for each case of a batch."""

    item: Ints
    """What to buy, or `STOP`."""
    reason: Ints
    price: Floats
    priority: Floats
    """Per case and item; minus infinity where the item is unavailable or the policy was not consulted."""
    gain: Floats
    offer: Offer
    order: Bools
    """Per case and item, all that is to be requested now: `item`, or in rounds the set that it opens."""


def step(
    policy: Policy, market: Market, evidence: Evidence, cost_weight: Floats | float, max_cost: Floats | float
) -> Moves:
    """Decide what each case buys next: what is free or mandatory first, then what the policy wants."""
    # Policies assume the mean stake, so a case with twice the stake gets half the cost weight.
    offer = market.offer(evidence, cost_weight / market.stakes(evidence.values), max_cost)
    in_rounds = orders_sets(policy)
    free = offer.available & (market.given if in_rounds else offer.prices == 0)
    is_free = np.any(free, axis=1)
    forced = np.where(is_free[:, None], free, offer.available & market.mandatory & (not in_rounds))
    is_forced = np.any(forced, axis=1)
    has_options = np.any(offer.available, axis=1)

    priority, gain = _consult(policy, evidence, offer, has_options & ~is_forced)
    best = priority.max(axis=1, keepdims=True)
    favourite = (priority >= best * (1 - market.tie)).argmax(axis=1)
    chosen = np.where(best[:, 0] > 0, favourite, STOP)
    wanted = np.where(is_forced, forced.argmax(axis=1), chosen)
    item = _first_needed(market, evidence, wanted)

    # The first that applies is the reason.
    causes = {
        Reason.PREREQUISITE: item != wanted,
        Reason.FREE: is_free,
        Reason.MANDATORY: is_forced,
        Reason.BEST_VALUE: item != STOP,
        Reason.NOT_WORTH_IT: has_options,
        Reason.CAP_REACHED: offer.capped,
    }
    reason = np.full(len(item), int(Reason.NOTHING_LEFT))
    for cause, applies in reversed(causes.items()):
        reason[applies] = cause
    price = np.where(item == STOP, 0.0, offer.prices[np.arange(len(item)), item])
    order = item[:, None] == np.arange(len(market))
    if in_rounds:
        round_items = forced | (priority > 0)
        # The whole round fits under the cap, unless the case has bought something outside the plan.
        order |= round_items & (market.subset_prices(round_items, offer.paid) <= offer.budget)[:, None]
    return Moves(item, reason, price, priority, gain, offer, order)


def _consult(policy: Policy, evidence: Evidence, offer: Offer, cases: Bools) -> tuple[Floats, Floats]:
    """Return the policy's priorities and gains for the marked `cases`.

    The priority is minus infinity for other cases, for unavailable items and for undefined scores.
    """
    priority = np.full(offer.prices.shape, -np.inf)
    gain = np.full(offer.prices.shape, np.nan)
    if cases.any():
        everyone = cases.all()
        scores = policy.score(evidence, offer) if everyone else policy.score(evidence[cases], offer[cases])
        expected = (int(cases.sum()), len(offer.market))
        if any(np.shape(part) != expected for part in scores):
            raise AsklessError(f"{type(policy).__name__}.score must return Scores of shape {expected}.")
        priority[cases], gain[cases] = scores
        priority[~offer.available | np.isnan(priority)] = -np.inf
    return priority, gain


def _first_needed(market: Market, evidence: Evidence, wanted: Ints) -> Ints:
    """Replace each wanted item by the first link of its chain of prerequisites that is still to ask."""
    item = wanted.copy()
    for dependent, condition in reversed(market.prerequisites):
        item[(item == dependent) & ~evidence.asked[:, condition.column]] = market.item_of[condition.column]
    return item


@dataclass(frozen=True, eq=False)
class Trace:
    """What a replay did with each row."""

    asked: Bools
    """Per row and column, whether the cell was known or requested when the case stopped."""
    cost: Floats
    requests: Ints
    """Per row, the items requested in order, padded with `STOP`."""
    rounds: Ints
    """Per row, how many orders those took."""

    def __getitem__(self, rows: Rows) -> "Trace":
        return Trace(self.asked[rows], self.cost[rows], self.requests[rows], self.rounds[rows])

    def items_among(self, places: Bools, items: int) -> Bools:
        """Return a mask (rows, items) of the items at the marked `places` of `requests`."""
        requested = np.zeros((len(self.requests), items + 1), dtype=bool)  # STOP indexes the last column
        np.put_along_axis(requested, np.where(places, self.requests, STOP), True, axis=1)
        return requested[:, :STOP]

    @classmethod
    def join(cls, traces: list["Trace"]) -> "Trace":
        """Stack the traces of consecutive chunks."""
        width = max(trace.requests.shape[1] for trace in traces)
        requests = [
            np.pad(trace.requests, ((0, 0), (0, width - trace.requests.shape[1])), constant_values=STOP)
            for trace in traces
        ]
        asked = np.concatenate([t.asked for t in traces])
        cost = np.concatenate([t.cost for t in traces])
        return cls(asked, cost, np.concatenate(requests), np.concatenate([t.rounds for t in traces]))


def replay(
    policy: Policy,
    market: Market,
    records: Evidence,
    cost_weight: Floats | float,
    max_cost: Floats | float = np.inf,
    watch: Callable[[Ints, Moves], None] | None = None,
) -> Trace:
    """Run each case to its stop, revealing only what it brought along and what the policy buys.

    `records` has all that each case would show if asked. `watch` is shown each step, with the indices of the
    cases that took it.
    """
    asked = market.known_at_start(records)
    weights = np.broadcast_to(cost_weight, len(records))
    caps = np.broadcast_to(max_cost, len(records))
    active = np.arange(len(records))
    counts = np.zeros(len(records), dtype=int)
    rounds = np.zeros(len(records), dtype=int)
    requests = np.full((len(records), len(market)), STOP, dtype=np.int32)
    while len(active):
        evidence = records[active].only(asked[active])
        moves = step(policy, market, evidence, weights[active], caps[active])
        if watch:
            watch(active, moves)
        case, item = np.nonzero(moves.order)
        item = item[np.lexsort((-moves.priority[case, item], case))]
        # `case` is sorted, so this numbers each case's new requests from 0.
        place_in_order = np.arange(len(case)) - case.searchsorted(case)
        requests[active[case], counts[active[case]] + place_in_order] = item
        counts[active] += np.bincount(case, minlength=len(active))
        asked[active] |= market.columns_of(moves.order)
        active = active[moves.item != STOP]
        rounds[active] += 1
    bills = market.bill(records.only(asked))
    return Trace(asked, bills, requests[:, : counts.max(initial=0)].copy(), rounds)


def chunk_size(policy: Policy, columns: int) -> int:
    """How many cases to step together: enough to hide Python's overhead, few enough to show progress."""
    return int(max(16, min(CELLS_PER_CHUNK / columns, WORK_PER_CHUNK / work_of(policy), 2048)))


def roll_out(
    policy: Policy,
    market: Market,
    records: Evidence,
    cost_weight: Floats | float,
    max_cost: Floats | float = np.inf,
) -> Trace:
    """Like `replay`, in chunks of bounded memory that run side by side."""
    weights = np.broadcast_to(cost_weight, len(records))
    caps = np.broadcast_to(max_cost, len(records))
    size = min(chunk_size(policy, len(market.item_of)), math.ceil(len(records) / thread_count()))
    pieces = [(records[part], weights[part], caps[part]) for part in chunks(len(records), size)]
    return Trace.join(list(spread(partial(_replay_piece, policy, market), pieces)))


def _replay_piece(policy: Policy, market: Market, piece: tuple[Evidence, Floats, Floats]) -> Trace:
    return replay(policy, market, *piece)
