"""Replays of many rows, in chunks of bounded memory that run side by side."""

from functools import partial

import numpy as np

from askless.core.arrays import Floats
from askless.core.loop import Trace, replay
from askless.core.market import Market
from askless.core.parallel import chunks, spread, thread_count
from askless.core.protocols import Policy, work_of

CELLS_PER_CHUNK = 2**18
WORK_PER_CHUNK = 2e9


def chunk_size(policy: Policy, columns: int) -> int:
    """How many cases to step together: enough to hide Python's overhead, few enough to show progress."""
    return int(max(16, min(CELLS_PER_CHUNK / columns, WORK_PER_CHUNK / work_of(policy), 2048)))


def roll_out(
    policy: Policy,
    market: Market,
    rows: Floats,
    cost_weight: Floats | float,
    max_cost: Floats | float = np.inf,
    label: str = "",
) -> Trace:
    """Replay every row, with its own cost weight and cap if those are arrays."""
    weights, caps = np.broadcast_to(cost_weight, len(rows)), np.broadcast_to(max_cost, len(rows))
    parts = chunks(len(rows), min(chunk_size(policy, rows.shape[1]), -(-len(rows) // thread_count())))
    pieces = [(rows[part], weights[part], caps[part]) for part in parts]
    return Trace.join(list(spread(partial(_replay_piece, policy, market), pieces, label, len(pieces))))


def _replay_piece(policy: Policy, market: Market, piece: tuple[Floats, Floats, Floats]) -> Trace:
    return replay(policy, market, *piece)
