"""Visits over time, and what is known at each from the results that came back before it.

A visit is an ordinary case. Its row has a cell for a fresh result of each test, which can be bought, and then
its history, which is given: the `FACTS` of each test, the time since the first visit, and any other columns.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from askless.core.arrays import Bools, Floats, Ints

FACTS = ("last", "age", "change", "mean", "lowest", "highest", "count")
"""The summaries of a test's earlier results. "age" is the time since the last result."""
LAST, AGE, CHANGE, MEAN, LOWEST, HIGHEST, COUNT = range(len(FACTS))


@dataclass(frozen=True, eq=False)
class Visits:
    """The visits of all patients, sorted by patient and then by time."""

    patient: Ints
    times: Floats
    results: Floats
    """(visits, tests): what each test shows if it is run."""
    ordered: Bools
    """(visits, tests): the tests that can be had."""
    given: Floats
    """(visits, columns): whatever else is known for free."""

    def __len__(self) -> int:
        return len(self.patient)

    def __getitem__(self, visits: Bools) -> "Visits":
        return Visits(*(getattr(self, field.name)[visits] for field in fields(self)))

    @cached_property
    def first_of_patient(self) -> Ints:
        """For each visit, the index of that patient's first."""
        return np.searchsorted(self.patient, self.patient)

    @property
    def is_last(self) -> Bools:
        return np.append(np.diff(self.patient) != 0, True)

    @cached_property
    def turns(self) -> list[Ints]:
        """Every patient's first visit, then every second one, and so on."""
        places = np.arange(len(self)) - self.first_of_patient
        return np.split(np.argsort(places, kind="stable"), np.bincount(places).cumsum()[:-1])


def history_names(tests: Sequence[str]) -> list[str]:
    """Name the history columns: each fact of each test, and then the time since the first visit."""
    return [*(f"{test} [{fact}]" for fact in FACTS for test in tests), "[time since the first visit]"]


def facts_of(rows: Floats, tests: int) -> Floats:
    """Copy the history facts out of the rows, with shape (visits, facts, tests)."""
    return rows[:, tests : tests * (1 + len(FACTS))].reshape(len(rows), len(FACTS), tests).copy()


def fact_columns(test: int, tests: int) -> Ints:
    """Where a row has the facts of one test."""
    return tests * (1 + np.arange(len(FACTS))) + test


def settled(rows: Floats, tests: int) -> Floats:
    """The rows as they stand once their fresh results have joined their history."""
    fresh = rows[:, :tests]
    before = facts_of(rows, tests)
    after = np.empty_like(before)
    after[:, LAST] = fresh
    after[:, AGE] = 0
    after[:, CHANGE] = fresh - before[:, LAST]
    after[:, COUNT] = np.nan_to_num(before[:, COUNT]) + 1
    mean = np.nan_to_num(before[:, MEAN])
    after[:, MEAN] = mean + (fresh - mean) / after[:, COUNT]
    after[:, LOWEST] = np.fmin(before[:, LOWEST], fresh)
    after[:, HIGHEST] = np.fmax(before[:, HIGHEST], fresh)
    facts = np.where(np.isnan(fresh)[:, None], before, after).reshape(len(rows), -1)
    return np.hstack([np.full(fresh.shape, np.nan), facts, rows[:, tests * (1 + len(FACTS)) :]])


def closed_loop(visits: Visits, choose: Callable[[Ints, Floats], Bools]) -> Floats:
    """Go through the visits in time, and return their rows. A result that is not chosen is never seen.

    `choose` gets the indices of some visits and their rows without any fresh result, and says which tests
    are run.
    """
    tests = visits.results.shape[1]
    elapsed = visits.times - visits.times[visits.first_of_patient]
    unknown = np.full((len(visits), tests * (1 + len(FACTS))), np.nan)
    rows = np.hstack([unknown, elapsed[:, None], visits.given])
    for turn, now in enumerate(visits.turns):
        if turn:
            facts = facts_of(settled(rows[now - 1], tests), tests)
            facts[:, AGE] += (visits.times[now] - visits.times[now - 1])[:, None]
            rows[now, tests : unknown.shape[1]] = facts.reshape(len(now), -1)
        rows[now, :tests] = np.where(choose(now, rows[now]), visits.results[now], np.nan)
    return rows
