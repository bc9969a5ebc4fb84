"""The exact expected drop in uncertainty from each item, under a probabilistic circuit.

The circuit is a joint model of the binned columns and the target. A *panel* is an item of several columns.
"""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np

from askless.core.arrays import Bools, Floats, Ints, Keys
from askless.core.evidence import Evidence
from askless.core.kernels import kernel
from askless.core.market import Market
from askless.core.objectives import Objective, class_weights, total_uncertainty
from askless.core.parallel import chunks
from askless.models.circuits.bins import UNSEEN
from askless.models.circuits.circuit import CHUNK_NUMBERS, Circuit


@dataclass(frozen=True, eq=False)
class CircuitGains:
    """Under log loss a gain is the mutual information; under squared error, the drop in variance."""

    circuit: Circuit
    objective: Objective
    keep: int | None = 512
    """In a mixture of more components, those of posterior weight under 1 / keep are thinned. None: exact."""
    seed: int = 0
    panel_outcomes: int = 128
    """A panel with more outcomes than this is scored on this many samples."""
    negligible_gain: float = 1e-12
    """Relative to the uncertainty, a smaller gain is rounding."""
    only_answers_count: bool = False
    """If so, nothing gains once no results of the remaining columns could change the answer."""

    @property
    def work(self) -> int:
        """The multiply-adds of one step, at most, without panels. A logarithm counts as 20."""
        circuit = self.circuit
        units = len(circuit.priors)
        used = min(1.0, (self.keep or units) / units) if circuit.regions == 1 else 1.0
        return int(circuit.work * used + 20 * (units + len(circuit.bins) * circuit.means.shape[1]))

    def of_items(self, evidence: Evidence, market: Market) -> Floats:
        """The expected drop in uncertainty from each item: (cases, items)."""
        cells = self.circuit.bins.encode(evidence.values)
        binned = Evidence(np.where(cells == UNSEEN, np.nan, cells), evidence.unavailable)
        keys, first, index = np.unique(binned.keys(self.seed), return_index=True, return_inverse=True)
        cells = cells[first]
        unasked = ~evidence.asked[first]
        of_columns, is_open = self._column_gains(cells, unasked & ~market.columns_of(market.forbidden))
        gains = market.per_item(of_columns * unasked, np.maximum)
        for item in np.flatnonzero(np.bincount(market.item_of) > 1):
            wanted = unasked & (market.item_of == item)
            several = np.flatnonzero((wanted.sum(axis=1) > 1) & is_open)
            patterns, pattern_of = np.unique(wanted[several], axis=0, return_inverse=True)
            for number, pattern in enumerate(patterns):
                cases = several[pattern_of == number]
                gains[cases, item] = self._panel_gains(cells[cases], keys[cases], np.flatnonzero(pattern))
        return np.asarray((gains * is_open[:, None])[index])

    def _column_gains(self, cells: Ints, unasked: Bools) -> tuple[Floats, Bools]:
        """The gain of each column, and per case whether anything is left to gain."""
        circuit = self.circuit
        gains = np.empty(cells.shape)
        is_open = np.ones(len(cells), dtype=bool)
        size = (len(circuit.bins) + circuit.regions * len(circuit.priors)) * (1 + circuit.means.shape[1])
        for part in chunks(len(cells), CHUNK_NUMBERS // size):
            joint = circuit.joint(cells[part], self.keep)
            after = circuit.bins.totals(self._weighted_uncertainty(joint))
            # Starting from each column's own totals cancels the rounding of its leaves.
            gains[part] = self._drop(self._weighted_uncertainty(circuit.bins.totals(joint)), after)
            if self.only_answers_count:
                weights = class_weights(self.objective, circuit.means.shape[1])
                is_open[part] = _may_change(joint, weights, circuit.bins.starts, unasked[part])
        return gains, is_open

    def _weighted_uncertainty(self, joint: Floats) -> Floats:
        return total_uncertainty(self.objective, joint[:, 0], joint[:, 1:])

    def _panel_gains(self, cells: Ints, keys: Keys, columns: Ints) -> Floats:
        """Per case, the expected drop in uncertainty from seeing all of `columns` together."""
        circuit = self.circuit
        gains = np.empty(len(cells))
        for part in chunks(len(cells), CHUNK_NUMBERS // (self.panel_outcomes * cells.shape[1])):
            outcomes, chances = self._outcomes(cells[part], keys[part], columns)
            beliefs = circuit.expect(outcomes.reshape(-1, cells.shape[1])).reshape(*chances.shape, -1)
            before = self.objective.uncertainty((beliefs * chances[..., None]).sum(axis=1))
            gains[part] = self._drop(before, (chances * self.objective.uncertainty(beliefs)).sum(axis=1))
        return gains

    def _outcomes(self, cells: Ints, keys: Keys, columns: Ints) -> tuple[Ints, Floats]:
        """The cells after seeing `columns` (cases, outcomes, columns), and each outcome's chance."""
        circuit = self.circuit
        sizes = circuit.bins.sizes[columns].tolist()
        if (count := math.prod(sizes)) <= self.panel_outcomes:
            outcomes = np.repeat(cells[:, None], count, axis=1)
            outcomes[..., columns] = circuit.bins.starts[columns] + list(product(*map(range, sizes)))
            logs = circuit.log_probability(outcomes.reshape(-1, cells.shape[1])).reshape(-1, count)
            chances = np.exp(logs - logs.max(axis=1, keepdims=True))
            return outcomes, chances / chances.sum(axis=1, keepdims=True)
        outcomes = np.repeat(cells[:, None], self.panel_outcomes, axis=1)
        outcomes[..., columns] = circuit.sample(cells, keys, self.panel_outcomes)[..., columns]
        return outcomes, np.full(outcomes.shape[:2], 1 / self.panel_outcomes)

    def _drop(self, before: Floats, after: Floats) -> Floats:
        """`before - after`, or 0 where the difference is negative or mere rounding."""
        return np.where(before - after > self.negligible_gain * np.abs(before), before - after, 0.0)


@kernel
def _may_change(joint: Floats, weights: Floats, starts: Ints, unasked: Bools) -> Bools:
    """Per case, whether some class would win if each unasked column came out as it best can for that class.

    The columns' likelihood ratios are multiplied, as if they were independent given the class.
    """
    may_change = np.zeros(len(joint), np.bool_)
    for case in range(len(joint)):
        masses = joint[case, 1:]
        beliefs = np.zeros(len(masses))
        for kind in range(len(masses)):
            # Any column that is not known sums to the belief.
            column = unasked[case].argmax()
            beliefs[kind] = masses[kind, starts[column] : starts[column + 1]].sum() + 1e-300
        best = (beliefs * weights).argmax()
        for rival in range(len(masses)):
            odds = beliefs[rival] * weights[rival] / (beliefs[best] * weights[best])
            for column in range(unasked.shape[1]):
                if rival == best or may_change[case] or not unasked[case, column]:
                    continue
                most = 0.0
                for cell in range(starts[column], starts[column + 1]):
                    most = max(most, masses[rival, cell] / (masses[best, cell] + 1e-300))
                odds *= most * beliefs[best] / beliefs[rival]
                may_change[case] = odds >= 1
    return may_change
