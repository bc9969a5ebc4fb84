"""Scenarios whose targets are what a predictor expects of them."""

from dataclasses import dataclass

import numpy as np

from askless.core.evidence import Evidence
from askless.core.protocols import Draws, Predictor, Scenarios


@dataclass(frozen=True, eq=False)
class Relabelled:
    """A neighbour's label fits its own values, not the case's. The belief about the completed case fits both.

    It is also less noisy than a label, so a search over many subsets is fooled less.
    """

    scenarios: Scenarios
    predictor: Predictor

    def draw(self, evidence: Evidence, count: int) -> Draws:
        draws = self.scenarios.draw(evidence, count)
        completed = np.where(evidence.asked[:, None], evidence.values[:, None], draws.values)
        rows = completed.reshape(-1, completed.shape[2])
        beliefs = self.predictor.predict(Evidence.reveal(rows, ~np.isnan(rows)))
        return draws._replace(targets=beliefs.reshape(draws.targets.shape))
