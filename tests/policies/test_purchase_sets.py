import numpy as np
import pytest

from askless.core.evidence import Evidence
from askless.core.loop import STOP
from askless.core.schema import Column, Price, Schema
from askless.policies.purchase_sets import Worlds, by_mean_priority, by_vote, grow
from askless.tables.price_lists import build_market

MARKET = build_market(Schema(tuple(map(Column, "abc"))), [Price("a", 1), Price("b", 2), Price("c", 3)])
WORLDS = Worlds(np.repeat(np.arange(3.0), 3).reshape(1, 3, 3), np.full((1, 3), 1 / 3))


def ask(evidence, offer):
    """Two results of `a` call for a little of `b`, and the third for a lot of `c`."""
    return np.where(evidence.values[:, :1] < 2, [0.0, 1.0, -1.0], [0.0, -1.0, 9.0])


def after_a(rule, known, cap=np.inf):
    start = np.array([[True, False, False]])
    return grow(known, MARKET.offer(known, 0.0, cap), start, WORLDS, ask, rule, most=2)


@pytest.mark.parametrize(
    ("rule", "items", "prices"), [(by_vote, [1, STOP], [2, 0]), (by_mean_priority, [2, 1], [3, 2])]
)
def test_a_vote_counts_worlds_and_a_mean_weighs_their_wishes(rule, items, prices):
    added = after_a(rule, Evidence.blank(1, 3))
    assert added.items.tolist() == [items]
    assert added.prices.tolist() == [prices]
    assert not added.unanimous.any()


def test_the_cap_holds_for_the_whole_set():
    assert after_a(by_mean_priority, Evidence.blank(1, 3), cap=5).items.tolist() == [[2, STOP]]
    assert after_a(by_mean_priority, Evidence.blank(1, 3), cap=3).items.tolist() == [[1, STOP]]


def test_what_a_case_brought_along_is_not_billed_in_the_imagined_worlds():
    brought = np.array([[False, False, True]])
    known = Evidence.reveal(np.ones((1, 3)), brought, brought)
    offer = MARKET.offer(known, 0.0, 3)
    start = np.array([[True, False, False]])
    added = grow(known, offer, start, WORLDS, lambda _, terms: terms.available * 1.0, by_vote, most=1)
    assert added.items.tolist() == [[1]]
    assert added.unanimous.all()
