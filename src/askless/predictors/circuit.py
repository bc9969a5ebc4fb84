"""A circuit as a predictor."""

from dataclasses import dataclass

from askless.circuits.circuit import Circuit
from askless.core.arrays import Floats
from askless.core.evidence import Evidence


@dataclass(frozen=True, eq=False)
class CircuitPredictor:
    """The exact mean of the target under a circuit, with everything unseen summed out."""

    circuit: Circuit

    def predict(self, evidence: Evidence) -> Floats:
        return self.circuit.expect(self.circuit.bins.encode(evidence.values))
