"""Read a long table, which has a row per test result, as visits with a column per test."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from askless.core import limits
from askless.core.arrays import Bools, Floats, Ints
from askless.core.errors import AsklessError, listing, warn
from askless.core.history import FACTS, Visits
from askless.core.schema import Column, Schema, fold_name
from askless.fitted.visit_model import VisitModel
from askless.tables.columns import infer_schema
from askless.tables.encoding import encode, read_rows
from askless.tables.long import LongLayout, filled_cells, numbered, one_row_each, results_by_test
from askless.tables.table import Table
from askless.tables.times import Times, read_times

FEWEST_RESULTS = 30
MOST_TESTS = 100
UNKNOWN = -1


@dataclass(frozen=True, eq=False)
class LongTable:
    """A long table, with the visit of each row. The rows of one patient and time are a visit."""

    table: Table
    layout: LongLayout

    @cached_property
    def times(self) -> Times:
        assert self.layout.time is not None
        return read_times(self.table, self.layout.time)

    @cached_property
    def patient_of(self) -> Ints:
        return numbered(self.table, self.layout.id)[1]

    @cached_property
    def visit_of(self) -> Ints:
        moments, moment_of = np.unique(self.times.values, return_inverse=True)
        return np.unique(self.patient_of * len(moments) + moment_of, return_inverse=True)[1]

    @cached_property
    def first_rows(self) -> Ints:
        return np.unique(self.visit_of, return_index=True)[1]

    def per_visit(self, table: Table) -> Table:
        """Reduce a table with a row per result to one row per visit."""
        return one_row_each(self.visit_of, table, table.names, "visit")

    def find_tests(self) -> Schema:
        """The tests that there is something to learn about: the commonest of those with numbers."""
        columns: list[tuple[int, Column]] = []
        set_aside = {}
        for _, results in results_by_test(self.table, self.layout):
            name = results.names[0]
            if (count := int(filled_cells(results, name).sum())) < FEWEST_RESULTS:
                set_aside[name] = f"fewer than {FEWEST_RESULTS} results"
                continue
            found = infer_schema(results, keep=[name]).columns
            if len(found) == 1 and found[0].levels is None and not found[0].question:
                columns.append((count, replace(found[0], missing=tuple(sorted(results.markers(name))))))
            else:
                set_aside[name] = "not a number"
        columns.sort(key=lambda pair: (-pair[0], pair[1].name))
        set_aside |= {
            column.name: f"not among the {MOST_TESTS} commonest" for _, column in columns[MOST_TESTS:]
        }
        if not columns:
            raise AsklessError(
                f"No test of {self.table.source} has {FEWEST_RESULTS} results that are numbers."
            )
        if set_aside:
            reasons = (f"{name} ({reason})" for name, reason in set_aside.items())
            warn(f"Some tests are left out of the model, and will always be run: {listing(reasons)}.")
        return Schema(tuple(column for _, column in columns[:MOST_TESTS]), set_aside)

    def read(self, tests: Schema, given: Schema, is_live: bool = False) -> "Results":
        """Arrange the results by visit and test.

        In a live table, a row with an empty value is an order to decide on. In a past table, it is a result
        that cannot be had.
        """
        test_of = np.full(len(self.table), UNKNOWN)
        values = np.full(len(self.table), np.nan)
        places = {fold_name(name): place for place, name in enumerate(tests.names)}
        for rows, results in results_by_test(self.table, self.layout):
            if (place := places.get(fold_name(results.names[0]))) is not None:
                test_of[rows] = place
                column = tests.columns[place]
                values[rows] = encode(replace(results, names=(column.name,)), Schema((column,))).values[:, 0]
        shape = len(self.first_rows), len(places)
        limits.CELLS.check(
            shape[0] * shape[1] * (1 + len(FACTS)), f"{self.table.source}, with its histories,"
        )
        words, codes = self.table.words(self.layout.value)
        is_order = np.array([not word.strip() for word in words], dtype=bool)[codes] & is_live
        has_value = ~np.isnan(values)
        results_of_visits = np.full(shape, np.nan)
        # Two results of one test at one time count as their mean, so that the order of the rows is no matter.
        totals, counts = np.zeros((2, *shape))
        np.add.at(totals, (self.visit_of[has_value], test_of[has_value]), values[has_value])
        np.add.at(counts, (self.visit_of[has_value], test_of[has_value]), 1)
        np.divide(totals, counts, out=results_of_visits, where=counts > 0)
        ordered = counts > 0
        is_known_order = is_order & (test_of != UNKNOWN)
        ordered[self.visit_of[is_known_order], test_of[is_known_order]] = True
        first = self.first_rows
        visits = Visits(
            self.patient_of[first], self.times.values[first], results_of_visits, ordered, self._given(given)
        )
        return Results(self, visits, test_of, values, is_order)

    def _given(self, given: Schema) -> Floats:
        if not given.columns:
            return np.zeros((len(self.first_rows), 0))
        names = [self.table.find(name, "The model") for name in given.sources]
        return read_rows(self.per_visit(self.table.only(names)), given)


@dataclass(frozen=True, eq=False)
class Results:
    """The visits of a long table. The arrays have an entry for each of its rows."""

    source: LongTable
    visits: Visits
    test_of: Ints
    """`UNKNOWN` for a test that the model lacks."""
    values: Floats
    is_order: Bools

    def of_rows(self, per_visit_and_test: np.ndarray, otherwise: object) -> np.ndarray:
        """Look up each row's entry. A row of a test that the model lacks gets `otherwise`."""
        entries = per_visit_and_test[self.source.visit_of, self.test_of]
        entries[self.test_of == UNKNOWN] = otherwise
        return entries


def read_for(model: VisitModel, table: Table, is_live: bool = False) -> Results:
    """Read a table as the model's training table was read."""
    layout = LongLayout(*(table.find(name, "The model") for name in model.layout.names))
    source = LongTable(table, layout)
    if not len(table):
        raise AsklessError(f"{table.source} has no rows. Give at least one.")
    if source.times.is_dated != model.is_dated:
        kinds = ("dates", "numbers") if model.is_dated else ("numbers", "dates")
        raise AsklessError(
            f"In training, {layout.time!r} held {kinds[0]}, but {table.source} has {kinds[1]}. "
            "Write it alike."
        )
    results = source.read(model.tests, model.given, is_live)
    known = {fold_name(name) for name in (*model.tests.names, *model.tests.set_aside)}
    if new := [name for name in numbered(table, layout.test, True)[0] if fold_name(name) not in known]:
        warn(f"Training had no test {listing(new)}, so that is always run. Check the spelling.")
    return results
