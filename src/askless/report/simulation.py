"""The public result of `simulate`. It wraps the internal `Assessment`, whose interface may change."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from askless.core.arrays import Floats, Ints
from askless.core.errors import AsklessError
from askless.core.sampling import Estimate
from askless.evaluation.assessment import Assessment
from askless.evaluation.ledger import ledger
from askless.tables.categories import segments
from askless.tables.table import as_table
from askless.tasks.conformal import Intervals, Sets


@dataclass(frozen=True, eq=False, repr=False)
class Simulation:
    """What a model did with recorded rows when it had to buy each value, as it would live.

    If empty cells change the bill, `metrics`, `compare` and `by` estimate live use, where those cells are
    bought. The attributes with one entry per case still rest on what is on record, unless `as_live` is set.
    """

    _assessment: Assessment

    def __len__(self) -> int:
        return len(self._assessment)

    def __repr__(self) -> str:
        estimates = self._assessment.estimates.items()
        shown = ", ".join(f"{metric.key}={found.value:.4g}" for metric, found in estimates)
        return f"Simulation(n={len(self)}, {shown})"

    def _repr_html_(self) -> str:
        from askless.report.notebook import show_simulation

        return show_simulation(self._assessment)

    @property
    def _cases(self) -> Assessment:
        return self._assessment.case_by_case

    @property
    def predictions(self) -> NDArray[Any]:
        """Each case's class, number or treatment; with several targets, a row of them."""
        return self._cases.model.task.named(self._cases.run.choices)

    @property
    def probabilities(self) -> Floats | None:
        """For classification, of shape (cases, classes)."""
        return self._cases.beliefs if self._cases.model.task.has_classes else None

    @property
    def risks(self) -> Floats | None:
        """Under the scorings "auroc" and "log_loss", each case's risk, as `Stop` has it."""
        return self._cases.model.task.risks(self._cases.beliefs)

    @property
    def errors(self) -> dict[str, Floats] | None:
        """With several targets: for each that is a number, each case's standard error."""
        errors = self._cases.errors
        return None if errors is None else self._cases.model.task.standard_errors(errors)

    @property
    def costs(self) -> Floats:
        """Each case's bill."""
        return self._cases.trace.cost

    @property
    def rounds(self) -> Ints:
        """How many orders each case took. Without `max_rounds`, each request is one."""
        return self._cases.trace.rounds

    @property
    def acquired(self) -> list[tuple[str, ...]]:
        """What each case bought, in order. Given and volunteered columns are left out."""
        return self._cases.acquired

    @property
    def unavailable(self) -> list[tuple[str, ...]]:
        """What each case asked for that came back empty, in order."""
        return self._cases.unavailable

    @property
    def prediction_sets(self) -> list[tuple[Any, ...]] | None:
        """For a classifier with a coverage, the classes that hold the truth that often."""
        task = self._cases.model.task
        regions = self._cases.regions
        if regions is None or not isinstance(task.regions, Sets):
            return None
        return [task.regions.members(region, task.originals) for region in regions]

    @property
    def intervals(self) -> Floats | None:
        """For a regressor with a coverage, the range that holds the truth that often: (cases, 2)."""
        form = self._cases.model.task.regions
        return self._cases.regions if isinstance(form, Intervals) else None

    @property
    def metrics(self) -> dict[str, Any]:
        """What `askless evaluate --json` prints."""
        return self._assessment.metrics

    def compare(self) -> list[dict[str, Any]]:
        """Run the baselines: a fixed subset and random purchases at about the same cost, and all features.

        A `practice` or a `reference` that `simulate` was given follows them. Last comes "staged", if the
        model has it: one order for all cases, in which each stops on its own, at about the same cost.

        Returns
        -------
        list of dict
            Per `baseline`, its metrics, and for each metric this policy's paired `_gap`.
        """
        return self._assessment.compare()

    def ledger(self) -> list[dict[str, Any]]:
        """Run the policy again without each of the purchases that cost most in all.

        Returns
        -------
        list of dict
            Per `purchase`: the share of the cases that `bought` it, its `total_cost`, the share of the
            answers that are `changed` without it, the `cost_change` per case, and the `loss`, which is the
            change in the metric by which the policy is judged. Whatever cannot be measured is None.
        """
        return [
            {"purchase": own.name, "bought": own.share, "total_cost": own.total, "changed": own.changed}
            | {"cost_change": own.cost_change}
            | (own.loss or Estimate(math.nan, math.nan, math.nan)).record("loss")
            for own in ledger(self._assessment)
        ]

    def by(self, column: Any) -> list[dict[str, Any]]:
        """Break the metrics down by a column.

        Parameters
        ----------
        column : array-like of shape (cases,)
            Categories, or numbers, which are cut into quartiles.

        Returns
        -------
        list of dict
            Per segment, its `value`, its `n` and its metrics. If answers can be findings, also their
            `finding_share`, and the `finding_ratio` of that to the highest segment's.
        """
        cells = np.asarray(column, dtype=object if isinstance(column, list | tuple) else None)
        if cells.shape != (len(self),):
            raise AsklessError(
                f"The column has shape {cells.shape}; give one value for each of {len(self)} cases."
            )
        return self._assessment.breakdown(segments(as_table(cells[:, None], "The column"), "x0"))
