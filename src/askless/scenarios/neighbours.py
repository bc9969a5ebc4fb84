"""Scenarios taken from the training rows that are nearest on the observed features."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from askless.core.arrays import Floats, Ints, Keys, counters, scramble
from askless.core.evidence import Evidence
from askless.core.kernels import kernel
from askless.core.protocols import Draws
from askless.core.sample import Sample


@dataclass(frozen=True, eq=False)
class Neighbours:
    """Nearest rows by squared distance over standardised numbers.

    A different category counts 2, as two unrelated standard scores do on average. A row's empty cell counts
    what a random row's would. Rows at equal distance are drawn at random, not in file order.
    """

    sample: Sample
    seed: int

    @cached_property
    def _standardised(self) -> tuple[Floats, Floats, Floats]:
        cells = np.ma.masked_invalid(self.sample.values)
        numeric = self.sample.n_codes == 0
        centres = np.where(numeric, cells.mean(axis=0).filled(0), 0.0)
        spreads = cells.std(axis=0).filled(0)
        scales = np.where(numeric & (spreads > 0), spreads, 1.0)
        return centres, scales, np.ascontiguousarray(((self.sample.values - centres) / scales).T, np.float32)

    def draw(self, evidence: Evidence, count: int) -> Draws:
        centres, scales, by_column = self._standardised
        cases = np.clip((evidence.values - centres) / scales, -1e6, 1e6).astype(np.float32, order="C")
        nearest = np.zeros((len(evidence), min(count, len(self.sample))), np.int64)
        lots = scramble(counters(len(self.sample)))
        _find_nearest(cases, by_column, self.sample.n_codes, evidence.keys(self.seed), lots, nearest)
        weights = np.full(nearest.shape, 1 / nearest.shape[1])
        return Draws(self.sample.values[nearest], self.sample.targets[nearest], weights)


@kernel
def _find_nearest(
    cases: Floats, by_column: Floats, n_codes: Ints, keys: Keys, lots: Keys, nearest: Ints
) -> None:
    distances = np.empty(by_column.shape[1], np.float32)
    best, best_lots = np.empty(nearest.shape[1], np.float32), np.zeros(nearest.shape[1], np.uint64)
    for case in range(len(cases)):
        distances[:] = 0
        for column in range(cases.shape[1]):
            if not np.isnan(cases[case, column]):
                _add_gaps(cases[case, column], by_column[column], n_codes[column] > 0, distances)
        best[:] = np.inf
        for row in range(len(distances)):
            distance, place = distances[row], len(best)
            if distance > best[-1]:
                continue
            lot = (lots[row] ^ keys[case]) * np.uint64(0x9E3779B97F4A7C15)
            while place and (distance, lot) < (best[place - 1], best_lots[place - 1]):
                place -= 1
                if place + 1 < len(best):
                    best[place + 1], best_lots[place + 1] = best[place], best_lots[place]
                    nearest[case, place + 1] = nearest[case, place]
            if place < len(best):
                best[place], best_lots[place], nearest[case, place] = distance, lot, row


@kernel
def _add_gaps(value: np.float32, cells: Floats, categorical: bool, distances: Floats) -> None:
    if categorical:
        for row in range(len(cells)):
            distances[row] += np.float32(1 if np.isnan(cells[row]) else 2 * (cells[row] != value))
    else:
        unknown = np.float32(1) + value * value
        for row in range(len(cells)):
            gap = cells[row] - value
            distances[row] += unknown if np.isnan(gap) else gap * gap
