"""What a policy tends to do: its paths, its purchases, and how far its beliefs can be trusted."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from askless.core.anonymity import SMALLEST_GROUP
from askless.core.arrays import Floats, Ints
from askless.core.sampling import Estimate, Sampling
from askless.evaluation.assessment import Assessment
from askless.tasks.base import Statements
from askless.tasks.metrics import BASELINE_TITLES, EVERYTHING, REFERENCE

LONGEST_PATH = 8
ENOUGH_COVERED = 0.3


class CommonPath(NamedTuple):
    purchases: tuple[str, ...]
    goes_on: bool
    """Whether these are only the first purchases."""
    cases: Ints
    share: float


def commonest_paths(assessment: Assessment, count: int = 6) -> list[CommonPath]:
    """The commonest sequences of purchases.

    They are cut to their first purchases, as far as is needed for them to cover `ENOUGH_COVERED` of the
    cases.
    """
    weights = assessment.cases.sampling.row_weights(len(assessment))
    for depth in range(LONGEST_PATH, 0, -1):
        cases: dict[tuple[tuple[str, ...], bool], list[int]] = {}
        for case, names in enumerate(assessment.acquired):
            cases.setdefault((names[:depth], len(names) > depth), []).append(case)
        paths = (CommonPath(*start, np.array(own), weights[own].sum()) for start, own in cases.items())
        commonest = sorted(paths, key=lambda path: -path.share)[:count]
        if sum(path.share for path in commonest) >= ENOUGH_COVERED * weights.sum():
            break
    return [path._replace(share=path.share / weights.sum()) for path in commonest]


@dataclass(frozen=True, eq=False)
class Purchases:
    items: list[str]
    """Everything that was ever bought, the commonest first."""
    overall: Floats
    """The share of all cases that bought each."""
    segmented_by: str
    shares: dict[str, Floats]
    """Those shares within each class, or each quartile of a number. Only the largest segments are kept."""


def purchases(assessment: Assessment, most_segments: int = 10) -> Purchases:
    names = assessment.model.market.names
    bought = np.zeros((len(assessment), len(names)), dtype=bool)
    bought[np.nonzero(assessment.answered)[0], assessment.trace.requests[assessment.answered]] = True
    sampling = assessment.cases.sampling
    overall = sampling.mean(bought)
    order = np.argsort(-overall, kind="stable")[: np.count_nonzero(overall)]
    title, parts = assessment.model.task.segments(assessment.beliefs, assessment.cases.truth)
    largest = sorted(parts, key=lambda label: -parts[label].sum())[:most_segments]
    shares = {
        label: sampling[rows].mean(bought[rows])[order]
        for label, rows in parts.items()
        if label in largest and rows.sum() >= SMALLEST_GROUP
    }
    return Purchases([names[item] for item in order], overall[order], title, shares)


def decision_curves(assessment: Assessment) -> dict[str, dict[float, Estimate]]:
    """Per way to decide, the net benefit at each risk from which one would act, if the task has findings."""
    task = assessment.model.task
    cases = assessment.cases
    if not (own := task.net_benefits(assessment.beliefs, cases)):
        return {}
    names = [EVERYTHING, REFERENCE] if assessment.today.answers else [EVERYTHING]
    beliefs = {BASELINE_TITLES[name]: assessment.baseline(name).beliefs for name in names}
    beliefs["Act on all"] = np.ones_like(assessment.beliefs)
    others = {title: task.net_benefits(stated, cases) for title, stated in beliefs.items()}
    return {"Policy": own} | {title: curve for title, curve in others.items() if curve}


class Bin(NamedTuple):
    stated: float
    observed: Estimate
    cases: int


def calibration(assessment: Assessment) -> tuple[Statements, list[Bin]] | None:
    """What the model stated beside what happened, in bins of like statements, if the task can tell."""
    scored = assessment.cases.scored
    cases = assessment.cases[scored]
    beliefs = assessment.beliefs[scored]
    if cases.truth is None or (found := assessment.model.task.statements(beliefs, cases.truth)) is None:
        return None
    count = int(np.clip(np.sqrt(len(cases)) / 4, 4, 10))
    steps = np.linspace(0, 1, count + 1)[1:-1]
    index = np.searchsorted(steps if found.are_chances else np.quantile(found.stated, steps), found.stated)
    average = Sampling.estimate_share if found.are_chances else Sampling.estimate_mean
    bins = []
    for code in np.unique(index):
        rows = np.flatnonzero(index == code)
        sampling = cases.sampling[rows]
        stated = float(sampling.mean(found.stated[rows]))
        bins.append(Bin(stated, average(sampling, found.happened[rows]), len(rows)))
    return found, bins
