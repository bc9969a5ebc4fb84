"""What a policy tends to do: its paths, its purchases, and how far its beliefs can be trusted."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from askless.core.arrays import Bools, Floats, Ints
from askless.evaluation.assessment import Assessment
from askless.evaluation.intervals import Estimate, mean_of, share_of
from askless.evaluation.segments import bands

LONGEST_PATH = 8
ENOUGH_COVERED = 0.3


class Path(NamedTuple):
    purchases: tuple[str, ...]
    goes_on: bool
    """Whether these are only the first purchases."""
    cases: Ints


def commonest_paths(assessment: Assessment, count: int = 6) -> list[Path]:
    """Whole paths if the commonest cover a fair share of the cases; else their longest starts that do."""
    for depth in range(LONGEST_PATH, 0, -1):
        starts = [(names[:depth], len(names) > depth) for names in assessment.acquired]
        commonest = Counter(starts).most_common(count)
        if sum(cases for _, cases in commonest) >= ENOUGH_COVERED * len(starts):
            break
    return [Path(*start, np.flatnonzero([own == start for own in starts])) for start, _ in commonest]


@dataclass(frozen=True, eq=False)
class Purchases:
    items: list[str]
    """Everything that was ever bought, the commonest first."""
    overall: Floats
    """The share of all cases that bought each."""
    segmented_by: str
    shares: dict[str, Floats]
    """The same per class, or per quartile of a number; the largest segments only."""


def purchases(assessment: Assessment, most_segments: int = 10) -> Purchases:
    names = assessment.model.market.names
    bought = np.zeros((len(assessment), len(names)), dtype=bool)
    bought[np.nonzero(assessment.answered)[0], assessment.trace.requests[assessment.answered]] = True
    overall = bought.mean(axis=0)
    order = np.argsort(-overall, kind="stable")[: np.count_nonzero(overall)]
    title, parts = _outcomes(assessment)
    largest = sorted(parts, key=lambda label: -parts[label].sum())[:most_segments]
    shares = {
        label: bought[rows].mean(axis=0)[order]
        for label, rows in parts.items()
        if label in largest and rows.any()
    }
    return Purchases([names[item] for item in order], overall[order], title, shares)


def _outcomes(assessment: Assessment) -> tuple[str, dict[str, Bools]]:
    task, truth = assessment.model.task, assessment.cases.truth
    if truth is not None and task.kind == "classify":
        return f"True {task.target}", dict(zip(task.labels, truth.T == 1, strict=True))
    if truth is not None and task.kind == "regress":
        return f"True {task.target}", bands(truth[:, 0], digits=3)
    answers = task.objective.answer(assessment.beliefs)
    if task.labels:
        return "Answer", {label: answers == index for index, label in enumerate(task.labels)}
    return "Answer", bands(answers, digits=3)


class Bin(NamedTuple):
    stated: float
    observed: Estimate
    cases: int


def calibration(assessment: Assessment) -> list[Bin]:
    """What the model stated beside what happened, in bins of like statements; none without targets.

    The statement is a number, the chance of the second of two classes, or that of the likeliest of more.
    """
    kind, scored = assessment.model.task.kind, assessment.cases.scored
    cases, beliefs = assessment.cases[scored], assessment.beliefs[scored]
    if cases.truth is None or kind not in ("classify", "regress"):
        return []
    output = beliefs.argmax(axis=1) if beliefs.shape[1] > 2 else beliefs.shape[1] - 1
    stated, happened = (array[np.arange(len(cases)), output] for array in (beliefs, cases.truth))
    steps = np.linspace(0, 1, int(np.clip(np.sqrt(len(cases)) / 4, 4, 10)) + 1)[1:-1]
    index = np.searchsorted(steps if kind == "classify" else np.quantile(stated, steps), stated)
    average = share_of if kind == "classify" else mean_of
    return [
        Bin(float(stated[rows].mean()), average(happened[rows], cases[rows].groups), len(rows))
        for rows in (np.flatnonzero(index == code) for code in np.unique(index))
    ]
