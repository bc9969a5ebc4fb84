"""What the unseen values and the target might be: by a circuit, or by the nearest training rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from askless.core.arrays import Floats, Ints, Keys, counters, scramble, uniforms
from askless.core.evidence import Evidence
from askless.core.interfaces import Draws, Predictor, Scenarios
from askless.core.kernels import kernel
from askless.core.sample import Sample
from askless.models.circuits.circuit import Circuit


@dataclass(frozen=True, eq=False)
class CircuitScenarios:
    """Exact conditional samples of the unseen values, each with the target's mean given the whole row."""

    circuit: Circuit
    seed: int = 0

    def draw(self, evidence: Evidence, count: int) -> Draws:
        return self.draw_by(evidence.keys(self.seed), evidence, count)

    def draw_by(self, keys: Keys, evidence: Evidence, count: int) -> Draws:
        """Like `draw`, but seeded by `keys`, one hash per case."""
        circuit = self.circuit
        columns = self.circuit.bins.columns
        cells = circuit.sample(circuit.bins.encode(evidence.values), keys, count)
        values = circuit.bins.values_at(cells, uniforms(keys, count * columns).reshape(cells.shape))
        targets = circuit.expect(cells.reshape(-1, columns))
        return Draws(
            np.where(evidence.asked[:, None], evidence.values[:, None], values),
            targets.reshape(len(evidence), count, circuit.means.shape[1]),
            np.full((len(evidence), count), 1 / count),
        )


@dataclass(frozen=True, eq=False)
class Relabelled:
    """Scenarios whose targets are replaced by the predictor's belief about each completed case.

    A neighbour's label fits that neighbour's values, and not those that the case has shown. The belief fits
    both. It is also less noisy than a label, so a search over many subsets overfits less.
    """

    scenarios: Scenarios
    predictor: Predictor

    def draw(self, evidence: Evidence, count: int) -> Draws:
        draws = self.scenarios.draw(evidence, count)
        completed = np.where(evidence.asked[:, None], evidence.values[:, None], draws.values)
        rows = completed.reshape(-1, completed.shape[2])
        beliefs = self.predictor.predict(Evidence.reveal(rows, ~np.isnan(rows)))
        return draws._replace(targets=beliefs.reshape(draws.targets.shape))


@dataclass(frozen=True, eq=False)
class Neighbours:
    """Scenarios from the nearest training rows, by squared distance over standardised numbers.

    An empty cell in a row adds the distance that a random row would. Ties are broken at random, not in file
    order. Each row that is drawn counts by its weight.
    """

    sample: Sample
    seed: int
    category_gap: float = 2.0
    """What a different category counts: as much as two unrelated standard scores do on average."""

    @cached_property
    def _standardised(self) -> tuple[Floats, Floats, Floats]:
        cells = np.ma.masked_invalid(self.sample.values)
        numeric = self.sample.n_codes == 0
        centres = np.where(numeric, cells.mean(axis=0).filled(0), 0.0)
        spreads = cells.std(axis=0).filled(0)
        scales = np.where(numeric & (spreads > 0), spreads, 1.0)
        scores = (self.sample.values - centres) / scales
        return centres, scales, np.ascontiguousarray(scores.T, np.float32)

    def draw(self, evidence: Evidence, count: int) -> Draws:
        centres, scales, by_column = self._standardised
        cases = np.clip((evidence.values - centres) / scales, -1e6, 1e6).astype(np.float32, order="C")
        nearest = np.zeros((len(evidence), min(count, len(self.sample))), np.int64)
        lots = scramble(counters(len(self.sample)))
        gaps = np.where(self.sample.n_codes > 0, self.category_gap, np.nan).astype(np.float32)
        _find_nearest(cases, by_column, gaps, evidence.keys(self.seed), lots, nearest)
        weights = self.sample.sampling.row_weights(len(self.sample))[nearest]
        shares = weights / weights.sum(axis=1, keepdims=True)
        return Draws(self.sample.values[nearest], self.sample.targets[nearest], shares)


@kernel
def _find_nearest(
    cases: Floats, by_column: Floats, gaps: Floats, keys: Keys, lots: Keys, nearest: Ints
) -> None:
    """Fill `nearest` (cases, count) with the indices of each case's nearest rows, by insertion sort.

    `gaps` is the distance between different categories in each column, or NaN for a numeric column. A hash of
    the case's key and the row's entry in `lots` breaks ties.
    """
    distances = np.empty(by_column.shape[1], np.float32)
    best = np.empty(nearest.shape[1], np.float32)
    best_lots = np.zeros(nearest.shape[1], np.uint64)
    for case in range(len(cases)):
        distances[:] = 0
        for column in range(cases.shape[1]):
            if not np.isnan(cases[case, column]):
                _add_gaps(cases[case, column], by_column[column], gaps[column], distances)
        best[:] = np.inf
        for row in range(len(distances)):
            distance = distances[row]
            place = len(best)
            if distance > best[-1]:
                continue
            lot = (lots[row] ^ keys[case]) * np.uint64(0x9E3779B97F4A7C15)
            while place and (distance, lot) < (best[place - 1], best_lots[place - 1]):
                place -= 1
                if place + 1 < len(best):
                    best[place + 1] = best[place]
                    best_lots[place + 1] = best_lots[place]
                    nearest[case, place + 1] = nearest[case, place]
            if place < len(best):
                best[place] = distance
                best_lots[place] = lot
                nearest[case, place] = row


@kernel
def _add_gaps(value: np.float32, cells: Floats, category_gap: np.float32, distances: Floats) -> None:
    """Add to each row's distance the part due to one column, in which the case has `value`."""
    if not np.isnan(category_gap):
        for row in range(len(cells)):
            distances[row] += category_gap * np.float32(0.5 if np.isnan(cells[row]) else cells[row] != value)
    else:
        unknown = np.float32(1) + value * value
        for row in range(len(cells)):
            gap = cells[row] - value
            distances[row] += unknown if np.isnan(gap) else gap * gap
