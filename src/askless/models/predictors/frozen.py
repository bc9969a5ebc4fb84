"""A model that needs every feature, made to answer from some of them without being changed."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from askless.core.arrays import Floats
from askless.core.evidence import Evidence
from askless.models.circuits.circuit import Circuit
from askless.models.trees.expectations import Conditional, Expectations
from askless.models.trees.forest import Forest

DRAWS = 256
ROUGH_CELLS = 25_000
CHEAP_WORK = 3e7
"""The multiply-adds up to which the spread is exact."""


@dataclass(frozen=True, eq=False)
class FrozenModel:
    """The forest's expected prediction, over what the circuit says of the cells that were not asked.

    Unavailable cells take the forest's missing branch. Once the forest can ask for nothing more about a case,
    the answer is the forest's own.
    """

    forest: Forest
    circuit: Circuit
    seed: int
    answer_draws: int = DRAWS

    @cached_property
    def expectations(self) -> Expectations:
        return Expectations(self.forest, self.circuit)

    def rough(self, effort: float) -> "FrozenModel":
        """The same model, but quick enough on a wide table to answer at every point of a spending curve."""
        draws = np.clip(effort * ROUGH_CELLS / self.forest.n_columns, 16, self.answer_draws)
        return replace(self, answer_draws=int(draws))

    def predict(self, evidence: Evidence) -> Floats:
        """Return E[prediction | evidence]: (cases, outputs). It is sampled unless there is no link."""
        distinct, index = evidence.distinct()
        beliefs = self.forest.predict(distinct.values)
        for row, case in enumerate(self.expectations.cases(distinct)):
            if not case.settled:
                is_linear = self.forest.link == "identity"
                beliefs[row] = case.mean() if is_linear else self.draws(case, self.answer_draws).mean(axis=0)
        return beliefs[index]

    def spread(self, evidence: Evidence) -> Floats:
        """The standard deviation of the prediction, or of the likeliest class's probability: (cases,)."""
        distinct, index = evidence.distinct()
        return np.array([self._spread(case) for case in self.expectations.cases(distinct)])[index]

    def draws(self, case: Conditional, count: int) -> Floats:
        """Predictions that the forest might make on seeing the whole case: (count, outputs)."""
        return self.forest.predict(case.complete(self.seed, count))

    def _spread(self, case: Conditional) -> float:
        if case.settled:
            return 0.0
        if self.forest.link == "identity" and case.moment_work(2) <= CHEAP_WORK:
            return float(np.sqrt(max(case.moment(2, central=True)[case.mean().argmax()], 0.0)))
        draws = self.draws(case, self.answer_draws)
        return float(draws[:, draws.mean(axis=0).argmax()].std(ddof=1))
