import asyncio
import pickle

import pytest

from askless import AsklessError, AsklessWarning
from askless.fitted.spending import Spending
from askless.live.case import AcquisitionInterrupted, acquire, acquire_async, evidence_from
from tests.live import clinic

CASE = {
    "age": 50,
    clinic.MARKUP: "head",
    "marker": 0.1,
    "sodium": 0.2,
    "potassium": -0.1,
    "scan": 0,
    "pain": 3,
}


@pytest.fixture(scope="module")
def model():
    """Buys everything."""
    return clinic.fitted("random").adjusted(Spending(max_cost=100))


class Lab:
    def __init__(self, **results):
        self.orders, self.results = [], results

    def __call__(self, feature):
        self.orders.append(feature)
        result = self.results.pop(feature, CASE.get(feature, CASE))
        if isinstance(result, BaseException):
            raise result
        return result


def test_each_purchase_is_fetched_once_and_known_answers_never(model):
    lab, known = Lab(), {"age": 50, "pain": None}
    stop = acquire(model, lab, known)
    assert sorted(lab.orders) == sorted([clinic.MARKUP, "marker", "salts", "scan"])
    assert (stop.cost, known) == (5.0, {"age": 50, "pain": None})


def test_an_unavailable_panel_is_free(model):
    assert acquire(model, Lab(salts=None)).cost == acquire(model, Lab()).cost - 1.5


@pytest.mark.parametrize("failure", [ConnectionError("down"), KeyboardInterrupt()])
def test_a_failure_keeps_what_was_paid_for(model, failure):
    whole, lab = Lab(), Lab()
    expected = acquire(model, whole)
    lab.results[whole.orders[3]] = failure
    with pytest.raises(
        AcquisitionInterrupted if isinstance(failure, Exception) else KeyboardInterrupt
    ) as caught:
        acquire(model, lab)
    assert failure in (caught.value, caught.value.__cause__)
    assert acquire(model, lab, pickle.loads(pickle.dumps(caught.value)).answers) == expected
    assert lab.orders == whole.orders[:4] + whole.orders[3:]


def test_a_value_that_cannot_be_read_is_handed_back_with_the_rest_of_its_panel(model):
    with pytest.raises(AcquisitionInterrupted, match="'sodium' is 'high'") as caught:
        acquire(model, Lab(salts={"Sodium": "high", "potassium": 1.5}))
    error = caught.value
    assert (error.feature, error.unread, error.answers["potassium"]) == ("salts", {"sodium": "high"}, 1.5)
    acquire(model, lab := Lab(), error.answers | {"sodium": 2})
    assert "salts" not in lab.orders


@pytest.mark.parametrize(("result", "words"), [(4.0, "panel"), ({"sodium": 1, "potasium": 2}, "potasium")])
def test_a_panel_of_the_wrong_shape_is_not_taken_as_unavailable(model, result, words):
    with pytest.raises(AcquisitionInterrupted, match=words) as caught:
        acquire(model, Lab(salts=result))
    assert caught.value.unread == {"salts": result}


def test_a_cancelled_task_stays_cancelled_and_keeps_its_answers(model):
    async def scenario():
        async def fetch(feature):
            if feature != "age":
                limit.reschedule(0)
                await asyncio.Event().wait()
            return 50

        async with asyncio.timeout(None) as limit:
            await acquire_async(model, fetch)

    with pytest.raises(TimeoutError) as caught:
        asyncio.run(scenario())
    assert caught.value.__cause__.answers == {"age": 50}


def test_mistakes_are_refused_before_anything_is_bought(model):
    async def fetch(_):
        return 1

    with pytest.raises(AsklessError, match="acquire_async"):
        acquire(model, fetch)
    with pytest.raises(AsklessError, match="Did you mean 'age'"):
        acquire(model, lab := Lab(), {"agge": 3})
    assert not lab.orders


def test_an_unknown_category_is_not_read_silently(model):
    with pytest.warns(AsklessWarning, match="counts as 'other'"):
        evidence_from(model, {clinic.MARKUP: "haed"})
