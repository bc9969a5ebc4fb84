"""Scenarios drawn from a circuit."""

from dataclasses import dataclass

import numpy as np

from askless.circuits.circuit import Circuit
from askless.core.arrays import uniforms
from askless.core.evidence import Evidence
from askless.core.protocols import Draws


@dataclass(frozen=True, eq=False)
class CircuitScenarios:
    """Exact conditional samples of the unseen values, each with the target's mean given the whole row."""

    circuit: Circuit
    seed: int = 0

    def draw(self, evidence: Evidence, count: int) -> Draws:
        circuit, keys = self.circuit, evidence.keys(self.seed)
        columns = circuit.bins.columns
        cells = circuit.sample(circuit.bins.encode(evidence.values), keys, count)
        values = circuit.bins.values_at(cells, uniforms(keys, count * columns).reshape(cells.shape))
        targets = circuit.expect(cells.reshape(-1, columns))
        return Draws(
            np.where(evidence.asked[:, None], evidence.values[:, None], values),
            targets.reshape(len(evidence), count, circuit.means.shape[1]),
            np.full((len(evidence), count), 1 / count),
        )
