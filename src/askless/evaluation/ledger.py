"""For each purchase: what it costs, and what would happen without it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from askless.core import progress
from askless.core.arrays import Floats, Ints
from askless.core.loop import STOP
from askless.core.sampling import Estimate
from askless.core.schema import Price
from askless.evaluation.assessment import Assessment
from askless.evaluation.baselines import as_run
from askless.fitted.model import Model
from askless.fitted.sweeps import affordable_rows
from askless.tasks.metrics import Cases, Run, paired

MOST_ENTRIES = 15


class Entry(NamedTuple):
    name: str
    share: float
    """The share of the cases that pay for the purchase."""
    total: float
    """What it costs over all the cases. A shared fee counts towards the first purchase that needs it."""
    changed: float | None
    """The share of the cases that get another answer without it, if the answers are classes or treatments."""
    cost_change: float | None
    """How much more a case costs without the purchase. It is None for a mandatory one, as is `loss`."""
    loss: Estimate | None
    """The deciding metric without it, less that with it."""


def ledger(assessment: Assessment) -> list[Entry]:
    """An entry for each of the purchases that cost most in all.

    The effect of a purchase is measured by forbidding it, so the policy may buy something else instead.
    """
    model = assessment.model
    sampling = assessment.cases.sampling
    charges = _charges(assessment)
    totals = sampling.mean(charges) * len(assessment)
    items = [item for item in np.argsort(-totals, kind="stable")[:MOST_ENTRIES].tolist() if totals[item] > 0]
    picks = np.random.default_rng(model.history.seed).permutation(len(assessment))
    picks = np.sort(picks[: 2 * affordable_rows(model.policy)])
    entries = []
    with progress.task("Trying without each purchase", len(items)) as advance:
        for item in items:
            share = float(sampling.mean(charges[:, item] > 0))
            entry = Entry(model.market.names[item], share, float(totals[item]), None, None, None)
            is_required = model.market.required[item]
            entries.append(entry if is_required else _with_effects(entry, assessment, item, picks))
            advance()
    return entries


def _charges(assessment: Assessment) -> Floats:
    """What each item added to each case's bill: (cases, items)."""
    market = assessment.model.market
    trace = assessment.trace
    billed = market.paid(assessment.cases.reveal(trace.asked))
    paid = np.zeros_like(billed)
    charges = np.zeros(billed.shape)
    for requests in trace.requests.T:
        cases = np.flatnonzero(requests != STOP)
        cases = cases[billed[cases, requests[cases]]]
        items = requests[cases]
        charges[cases, items] = market.next_prices(paid[cases])[np.arange(len(cases)), items]
        paid[cases, items] = True
    return charges


def _with_effects(entry: Entry, assessment: Assessment, item: int, picks: Ints) -> Entry:
    """Add to an entry what changes when the cases `picks` are rerun without its item."""
    model = assessment.model
    cases = assessment.cases[picks]
    before = assessment.run[picks]
    reached = np.flatnonzero((assessment.trace.requests[picks] == item).any(axis=1))
    after = _rerun(_without(model, item), cases, before, reached)
    changed = float(cases.sampling.mean(after.choices != before.choices)) if model.task.labels else None
    loss = None
    if (metric := assessment.deciding_metric) and cases.truth is not None:
        without, with_it = (model.task.score(run, cases.truth, cases)[metric] for run in (after, before))
        loss = paired(without, with_it, cases.sampling)
    cost_change = float(cases.sampling.mean(after.cost - before.cost))
    return entry._replace(changed=changed, cost_change=cost_change, loss=loss)


def _without(model: Model, item: int) -> Model:
    column = model.schema.names[int((model.market.item_of == item).argmax())]
    kept_out = (*model.terms.kept_out, Price(column, forbidden=True))
    return replace(model, terms=replace(model.terms, kept_out=kept_out))


def _rerun(model: Model, cases: Cases, before: Run, reached: Ints) -> Run:
    """A copy of the run `before`, in which the cases at the indices `reached` are rerun with `model`."""
    if not len(reached):
        return before
    trace, beliefs = model.replay(cases[reached].records, "")
    again = as_run(model, cases[reached].reveal(trace.asked), beliefs)
    order = np.arange(len(cases))
    order[reached] = len(cases) + np.arange(len(reached))
    return Run.join([before, again])[order]
