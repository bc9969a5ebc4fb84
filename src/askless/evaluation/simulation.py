"""What `simulate` returns: the part of an assessment that is promised to users."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from askless.core.arrays import Floats
from askless.core.errors import AsklessError
from askless.evaluation.assessment import Assessment
from askless.evaluation.segments import segments
from askless.tables.table import as_table


@dataclass(frozen=True, eq=False, repr=False)
class Simulation:
    """What a model did with recorded rows when it had to buy each value, as it would live."""

    _assessment: Assessment

    def __len__(self) -> int:
        return len(self._assessment)

    def __repr__(self) -> str:
        estimates = self._assessment.estimates.items()
        shown = ", ".join(f"{metric.key}={found.value:.4g}" for metric, found in estimates)
        return f"Simulation(n={len(self)}, {shown})"

    @property
    def predictions(self) -> NDArray[Any]:
        """Each case's class, number or treatment."""
        return self._assessment.predictions

    @property
    def probabilities(self) -> Floats | None:
        """For classification, of shape (cases, classes)."""
        return self._assessment.probabilities

    @property
    def costs(self) -> Floats:
        """Each case's bill."""
        return self._assessment.costs

    @property
    def acquired(self) -> list[tuple[str, ...]]:
        """What each case bought, in order. Given columns are left out."""
        return self._assessment.acquired

    @property
    def unavailable(self) -> list[tuple[str, ...]]:
        """What each case asked for that came back empty, in order."""
        return self._assessment.unavailable

    @property
    def prediction_sets(self) -> list[tuple[Any, ...]] | None:
        """For a classifier with a coverage, the classes that hold the truth that often."""
        return self._assessment.prediction_sets

    @property
    def intervals(self) -> Floats | None:
        """For a regressor with a coverage, the range that holds the truth that often: (cases, 2)."""
        return self._assessment.intervals

    @property
    def metrics(self) -> dict[str, Any]:
        """What `askless evaluate --json` prints."""
        return self._assessment.metrics

    def compare(self) -> list[dict[str, Any]]:
        """Run the baselines, and return a record for each: its metrics, and this policy's paired `_gap`."""
        return self._assessment.compare()

    def by(self, column: Any) -> list[dict[str, Any]]:
        """Return a record of metrics for each category of `column`, one value per case, or each quartile."""
        cells = np.asarray(column, dtype=object if isinstance(column, list | tuple) else None)
        if cells.shape != (len(self),):
            raise AsklessError(
                f"The column has shape {cells.shape}; give one value for each of {len(self)} cases."
            )
        return self._assessment.breakdown(segments(as_table(cells[:, None], "The column"), "x0"))
