"""Buy what is expected to say most about the target, per unit of price, under a circuit."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np

from askless.core.arrays import Floats, Ints, Keys
from askless.core.evidence import Evidence
from askless.core.market import Market, Offer
from askless.core.objectives import Objective
from askless.core.parallel import chunks
from askless.core.protocols import Scores, gain_per_price
from askless.models.circuits.bins import UNSEEN
from askless.models.circuits.circuit import CHUNK_NUMBERS, Circuit

PANEL_OUTCOMES = 128
"""A panel with more outcomes than this is scored on this many samples."""
NEGLIGIBLE_GAIN = 1e-12
"""Relative to the uncertainty, a smaller gain is rounding."""


@dataclass(frozen=True, eq=False)
class Information:
    """The greedy policy of the exact expected drop in `objective.uncertainty`.

    Under log loss that is the mutual information with the label; under squared error, the drop in variance.
    """

    circuit: Circuit
    objective: Objective
    keep: int | None = 512
    """In a mixture of more components, those of posterior weight under 1 / keep are thinned. None: exact."""
    seed: int = 0

    def stops_by_threshold(self, capped: bool) -> bool:
        return True

    @property
    def work(self) -> int:
        """The multiply-adds of one step, at most, without panels. A logarithm counts as 20."""
        circuit = self.circuit
        units = len(circuit.priors)
        used = min(1.0, (self.keep or units) / units) if circuit.regions == 1 else 1.0
        return int(circuit.work * used + 20 * (units + len(circuit.bins) * circuit.means.shape[1]))

    def score(self, evidence: Evidence, offer: Offer) -> Scores:
        return gain_per_price(self.gains(evidence, offer.market), offer)

    def gains(self, evidence: Evidence, market: Market) -> Floats:
        """The expected drop in uncertainty from each item: (cases, items)."""
        cells = self.circuit.bins.encode(evidence.values)
        binned = Evidence(np.where(cells == UNSEEN, np.nan, cells), evidence.unavailable)
        keys, first, index = np.unique(binned.keys(self.seed), return_index=True, return_inverse=True)
        cells, unasked = cells[first], ~evidence.asked[first]
        gains = market.per_item(self._column_gains(cells) * unasked, np.maximum)
        for item in np.flatnonzero(np.bincount(market.item_of) > 1):
            wanted = unasked & (market.item_of == item)
            several = np.flatnonzero(wanted.sum(axis=1) > 1)
            patterns, pattern_of = np.unique(wanted[several], axis=0, return_inverse=True)
            for number, pattern in enumerate(patterns):
                cases = several[pattern_of == number]
                gains[cases, item] = self._panel_gains(cells[cases], keys[cases], np.flatnonzero(pattern))
        return gains[index]

    def _column_gains(self, cells: Ints) -> Floats:
        circuit, gains = self.circuit, np.empty(cells.shape)
        size = (len(circuit.bins) + circuit.regions * len(circuit.priors)) * (1 + circuit.means.shape[1])
        for part in chunks(len(cells), CHUNK_NUMBERS // size):
            joint = circuit.joint(cells[part], self.keep)
            after = circuit.bins.totals(self._weighted_uncertainty(joint))
            # Starting from each column's own totals cancels the rounding of its leaves.
            gains[part] = _drop(self._weighted_uncertainty(circuit.bins.totals(joint)), after)
        return gains

    def _weighted_uncertainty(self, joint: Floats) -> Floats:
        chances = joint[:, 0]
        return chances * self.objective.uncertainty((joint[:, 1:] / chances[:, None]).swapaxes(1, 2))

    def _panel_gains(self, cells: Ints, keys: Keys, columns: Ints) -> Floats:
        circuit, gains = self.circuit, np.empty(len(cells))
        for part in chunks(len(cells), CHUNK_NUMBERS // (PANEL_OUTCOMES * cells.shape[1])):
            outcomes, chances = _panel_outcomes(circuit, cells[part], keys[part], columns)
            beliefs = circuit.expect(outcomes.reshape(-1, cells.shape[1])).reshape(*chances.shape, -1)
            before = self.objective.uncertainty((beliefs * chances[..., None]).sum(axis=1))
            gains[part] = _drop(before, (chances * self.objective.uncertainty(beliefs)).sum(axis=1))
        return gains


def _panel_outcomes(circuit: Circuit, cells: Ints, keys: Keys, columns: Ints) -> tuple[Ints, Floats]:
    """The cells after seeing `columns` (cases, outcomes, columns), and their chances (cases, outcomes)."""
    sizes = circuit.bins.sizes[columns].tolist()
    if (count := math.prod(sizes)) <= PANEL_OUTCOMES:
        outcomes = np.repeat(cells[:, None], count, axis=1)
        outcomes[..., columns] = circuit.bins.starts[columns] + list(product(*map(range, sizes)))
        logs = circuit.log_probability(outcomes.reshape(-1, cells.shape[1])).reshape(-1, count)
        chances = np.exp(logs - logs.max(axis=1, keepdims=True))
        return outcomes, chances / chances.sum(axis=1, keepdims=True)
    outcomes = np.repeat(cells[:, None], PANEL_OUTCOMES, axis=1)
    outcomes[..., columns] = circuit.sample(cells, keys, PANEL_OUTCOMES)[..., columns]
    return outcomes, np.full(outcomes.shape[:2], 1 / PANEL_OUTCOMES)


def _drop(before: Floats, after: Floats) -> Floats:
    return np.where(before - after > NEGLIGIBLE_GAIN * np.abs(before), before - after, 0.0)
