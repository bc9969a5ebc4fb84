"""A circuit as a predictor."""

from dataclasses import dataclass

import numpy as np

from askless.core.arrays import Bools, Floats
from askless.core.evidence import Evidence
from askless.core.parallel import chunks
from askless.models.circuits.bins import UNSEEN
from askless.models.circuits.circuit import CHUNK_NUMBERS, Circuit


@dataclass(frozen=True, eq=False)
class CircuitPredictor:
    """The exact mean of the target under a circuit, with everything unseen summed out."""

    circuit: Circuit

    @property
    def work(self) -> int:
        """Multiply-adds per case, for a typical dozen observed columns. An exponential counts as 20."""
        return len(self.circuit.priors) * (32 + len(self.circuit.means.T)) * self.circuit.regions + 20_000

    def predict(self, evidence: Evidence) -> Floats:
        return self.circuit.expect(self.circuit.bins.encode(evidence.values))

    def predict_masked(self, rows: Floats, masks: Bools) -> Floats:
        """As `core.protocols.predict_masked`, but each row is binned only once."""
        columns, shape = rows.shape[2], (*rows.shape[:2], masks.shape[1])
        cells = self.circuit.bins.encode(rows.reshape(-1, columns)).reshape(rows.shape)
        beliefs = np.empty((int(np.prod(shape)), self.circuit.means.shape[1]))
        for part in chunks(len(beliefs), CHUNK_NUMBERS // columns):
            case, draw, subset = np.unravel_index(np.arange(part.start, part.stop), shape)
            beliefs[part] = self.circuit.expect(np.where(masks[case, subset], cells[case, draw], UNSEEN))
        return beliefs.reshape(*shape, beliefs.shape[1])
