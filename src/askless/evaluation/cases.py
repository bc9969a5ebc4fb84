"""Recorded cases to test on, and what was right for each."""

from dataclasses import dataclass, field, replace

import numpy as np

from askless.core.arrays import Bools, Floats, Ints
from askless.core.errors import AsklessError, listing, warn
from askless.fitted.task import Task
from askless.tables.categories import MISSING_CODE
from askless.tables.table import Table
from askless.tables.targets import match_labels, read_labels
from askless.training.causal import Counterfactuals


@dataclass(frozen=True, eq=False)
class Cases:
    rows: Floats
    truth: Floats | None = None
    """Targets per case and output: NaN where there is none, and all zero for a class that the model lacks."""
    groups: Ints | None = None
    """Cases of one group are not independent, which widens every interval."""
    respelled: dict[str, str] = field(default_factory=dict)
    unseen: dict[str, int] = field(default_factory=dict)
    counterfactuals: Counterfactuals | None = None
    """For treatments, where `truth` holds their doubly robust scores."""

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, cases: Ints | Bools) -> "Cases":
        parts = {name: getattr(self, name) for name in ("rows", "truth", "groups", "counterfactuals")}
        return replace(self, **{name: part[cases] for name, part in parts.items() if part is not None})

    @property
    def scored(self) -> Bools:
        """The cases that have a target."""
        return np.zeros(len(self), dtype=bool) if self.truth is None else ~np.isnan(self.truth[:, 0])


def with_targets(cases: Cases, table: Table, name: str, task: Task) -> Cases:
    """Read the target column of the cases' table, and report whatever is not plainly a known answer."""
    if task.kind == "classify":
        cases = _with_classes(cases, table, name, task)
    else:
        cases = replace(cases, truth=table.numbers(name)[:, None])
    if not cases.scored.any():
        warn(f"No row of {table.source} has a value for {name!r}, so there are only costs and predictions.")
        return replace(cases, truth=None)
    if absent := np.count_nonzero(~cases.scored):
        warn(f"{absent:,} of {len(cases):,} rows have no {name!r}. They count towards the costs only.")
    return cases


def _with_classes(cases: Cases, table: Table, name: str, task: Task) -> Cases:
    match = match_labels(read_labels(table, name), task.labels)
    known = match.index >= 0
    if match.unseen and not known.any():
        raise AsklessError(
            f"Column {name!r} of {table.source} holds {listing(match.unseen)}, but the model's classes are "
            f"{listing(task.labels)}. Write the labels as in training."
        )
    if match.respelled:
        pairs = ", ".join(f"{label!r} as {own!r}" for label, own in list(match.respelled.items())[:6])
        warn(f"Labels of {name!r} are spelled differently than in training. Read {pairs}.")
    if match.unseen:
        warn(
            f"{sum(match.unseen.values()):,} rows have a label that training never saw "
            f"({listing(match.unseen)}). They count as mistakes in accuracy and coverage, and are left out "
            "of the other scores."
        )
    truth = np.zeros((len(cases), len(task.labels)))
    truth[known, match.index[known]] = 1
    truth[match.index == MISSING_CODE] = np.nan
    return replace(cases, truth=truth, respelled=match.respelled, unseen=match.unseen)
