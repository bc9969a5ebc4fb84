"""Completing the record of a few live cases, so that a log also shows what the policy never asks."""

import hashlib
from dataclasses import replace

import numpy as np

from askless.core.arrays import uniforms
from askless.core.errors import AsklessError, option
from askless.core.evidence import Evidence
from askless.core.loop import STOP, Moves, Reason
from askless.fitted.model import Model
from askless.live.batches import orderable


def check_share(share: float) -> None:
    if not 0 <= share <= 1:
        raise AsklessError(f"{option('explore')} is {share:g}; use a share from 0 to 1, such as 0.05.")


def is_explored(identifier: str | None, share: float) -> bool:
    """Whether a case is among the `share` whose records are completed.

    A hash of the identifier decides, so every run and every server agrees.
    """
    if not share or not (text := (identifier or "").strip()):
        return False
    digest = hashlib.sha256(text.encode(errors="replace")).digest()
    return int.from_bytes(digest[:8]) < share * 2**64


def with_the_rest(model: Model, evidence: Evidence, moves: Moves) -> Moves:
    """Extend the moves so that a case whose policy has stopped orders everything else that is allowed.

    A model that works in rounds adds those items to the policy's own order at once. Under a cap the items are
    taken in a random order, so that each has a chance.
    """
    market = model.market
    order = moves.order.copy()
    is_due = (moves.item == STOP) | bool(model.terms.max_rounds)
    random_ranks = uniforms(evidence.keys(model.history.seed), len(market)) + 1
    while True:
        ordered = market.columns_of(order) & ~evidence.asked
        allowed = orderable(model, evidence, ordered) & is_due[:, None] & ~order
        if not allowed.any():
            break
        is_drawn = random_ranks == (random_ranks * allowed).max(axis=1, keepdims=True)
        order |= allowed & (is_drawn | (model.cap == np.inf))
    goes_on = (moves.item == STOP) & order.any(axis=1)
    item = np.where(goes_on, order.argmax(axis=1), moves.item)
    return replace(moves, item=item, order=order, reason=np.where(goes_on, Reason.EXPLORING, moves.reason))
