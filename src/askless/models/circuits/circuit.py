"""What every smooth, decomposable circuit can answer exactly.

A circuit's columns are split into *regions*, once per repetition. Each *unit* holds one leaf per column;
within a region its leaves multiply. Layers above combine the regions into *roots*, and the circuit is a
mixture of its roots, each of which knows the mean of the target. A flat mixture has one region and no
layers, so its units are its roots. Unit u belongs to repetition `u // (units // repetitions)`.

Queries take *cells*, from `bins.encode(values)`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from askless.core.arrays import Bools, Floats, Ints, Keys, scramble, uniforms
from askless.core.evidence import Evidence
from askless.core.kernels import kernel, softmax
from askless.core.parallel import chunks
from askless.models.circuits.bins import UNSEEN, Bins

CHUNK_NUMBERS = 2**18
"""The size of a query's working arrays, so that they stay in the processor's cache."""


@dataclass(frozen=True, eq=False)
class Circuit(ABC):
    """A joint distribution of the columns, with the mean of the target under each of its roots.

    As written here it has no layers. A deep circuit overrides the members from `region_of` to `_descend`.
    """

    bins: Bins
    leaves: Floats
    """float32 (units, bins): the probability of each bin of a column. All are above zero."""
    priors: Floats
    """(units,): the weight of each root."""
    means: Floats
    """(units, outputs): the mean of the target under each root."""

    def __post_init__(self) -> None:
        units = len(self.priors)
        shapes = (self.leaves.shape, self.priors.shape, self.means.shape[:-1])
        if not units or shapes != ((units, len(self.bins)), (units,), (units,)):
            raise ValueError("The leaves, priors and means of a circuit do not match.")

    @property
    def region_of(self) -> Ints:
        """(columns, repetitions): the region of each column."""
        return np.zeros((self.bins.columns, 1), dtype=np.int64)

    @property
    def regions(self) -> int:
        """The number of regions in one repetition."""
        return 1

    @property
    @abstractmethod
    def work(self) -> int:
        """The multiply-adds of `joint` for one case."""

    def upward(self, region_logs: Floats) -> Floats:
        """From the log value of each unit in each region (cases, regions, units), that of each root."""
        return region_logs[:, 0]

    def downward(self, region_logs: Floats, root_flows: Floats) -> Floats:
        """Pass amounts (cases, kinds, units) from the roots to the regions: (cases, kinds, regions, units).

        Each sum splits what it gets by its children's share of its value. So the posterior over the roots
        becomes the posterior probability that each unit's leaves generate the region.
        """
        return root_flows[:, :, None]

    def _descend(self, region_logs: Floats, roots: Ints, keys: Keys) -> Ints:
        """Given roots (cases, draws), draw the unit that generates each region: (cases, draws, regions)."""
        return roots[..., None]

    @cached_property
    def log_leaves(self) -> Floats:
        """(bins, units)."""
        return np.log(np.ascontiguousarray(self.leaves.T))

    @cached_property
    def log_priors(self) -> Floats:
        return np.log(self.priors)

    @cached_property
    def unit_regions(self) -> Ints:
        """(columns, units): the region in which each unit holds each column."""
        return np.repeat(self.region_of, len(self.priors) // self.region_of.shape[1], axis=1)

    def region_logs(self, cells: Ints) -> Floats:
        """The log probability of each region's known cells under each unit: (cases, regions, units)."""
        return _region_logs(np.ascontiguousarray(cells), self.log_leaves, self.region_of, self.regions)

    def log_probability(self, cells: Ints) -> Floats:
        """The log of the marginal probability that the known values fall in their bins: (cases,)."""
        logs = np.empty(len(cells))
        for part in self._parts(cells):
            logs[part] = self.log_mass(self.region_logs(cells[part]))
        return logs

    def log_mass(self, region_logs: Floats) -> Floats:
        """The log value of the whole circuit: (cases,)."""
        scores = self.upward(region_logs) + self.log_priors
        top = scores.max(axis=1, keepdims=True)
        return np.asarray(np.log(np.exp(scores - top).sum(axis=1)) + top[:, 0])

    def posterior(self, region_logs: Floats) -> Floats:
        """The probability of each root: (cases, units)."""
        return softmax(self.upward(region_logs) + self.log_priors)

    def expect(self, cells: Ints) -> Floats:
        """The mean of the target, given the known cells: (cases, outputs)."""
        beliefs = np.empty((len(cells), self.means.shape[1]))
        for part in self._parts(cells):
            posterior = self.posterior(self.region_logs(cells[part]))
            beliefs[part] = np.einsum("cu,ou->co", posterior, self._moments[1:])
        return beliefs

    def joint(self, cells: Ints, keep: int | None = None) -> Floats:
        """For all unknown columns at once, the probability of each bin and what it would lead us to expect.

        The result has shape (cases, 1 + outputs, bins): P(bin | cells), then E[target | cells, bin] times
        that. Entries of known columns mean nothing. A circuit may save time by using about `keep` roots.
        """
        logs = self.region_logs(cells)
        return self.mix_leaves(self.downward(logs, self.posterior(logs)[:, None] * self._moments))

    def entanglement(self, cells: Ints) -> Floats:
        """Return the mutual information of each unknown column and its unit, in nats: (cases, columns).

        This bounds what the column can say about all other columns and the target together.
        """
        logs = self.region_logs(cells)
        flows = self.downward(logs, self.posterior(logs)[:, None])
        chances = self.joint(cells)[:, 0]
        within = [
            np.einsum("cu,u->c", flows[:, 0, regions, np.arange(len(regions))].copy(), entropies)
            for regions, entropies in zip(self.unit_regions, self._leaf_entropies, strict=True)
        ]
        news: Floats = self.bins.totals(-chances * np.log(chances)) - np.transpose(within)
        return news

    def mix_leaves(self, flows: Floats) -> Floats:
        """Weight the leaves by `downward`'s flows: (cases, kinds, bins)."""
        return _mix_leaves(np.ascontiguousarray(flows), self.leaves, self.region_of, self.bins.starts)

    def sample(self, cells: Ints, keys: Keys, count: int) -> Ints:
        """Complete the cells `count` times, with randomness from `keys` alone: (cases, count, columns)."""
        drawn = np.empty((len(cells), count, self.bins.columns), dtype=np.int32)
        for part in self._parts(cells, count * self.bins.columns):
            logs = self.region_logs(cells[part])
            root_keys = scramble(keys[part])
            # Evenly spaced levels cover the roots better than independent ones.
            spaced = (np.arange(count) + uniforms(root_keys, 1)) / count
            totals = self.posterior(logs).cumsum(axis=1)
            roots = np.array([np.searchsorted(t[:-1], s) for t, s in zip(totals, spaced, strict=True)])
            units = self._descend(logs, roots, scramble(root_keys + np.uint64(1)))
            levels = uniforms(scramble(root_keys + np.uint64(2)), drawn[0].size).reshape(drawn[part].shape)
            drawn[part] = _draw_bins(units, levels, self.leaves, self.region_of, self.bins.starts)
        return np.where(cells[:, None] == UNSEEN, drawn, cells[:, None])

    @cached_property
    def _moments(self) -> Floats:
        """(1 + outputs, units): a row of ones, and then the mean target of each root."""
        return np.vstack([np.ones(len(self.means)), np.ascontiguousarray(self.means.T)])

    @cached_property
    def _leaf_entropies(self) -> Floats:
        return self.bins.totals(-self.leaves * self.log_leaves.T).T.astype(np.float64, order="C")

    def _parts(self, cells: Ints, extra: int = 0) -> list[slice]:
        size = CHUNK_NUMBERS // (self.regions * len(self.priors) + extra)
        return chunks(len(cells), size)


@dataclass(frozen=True, eq=False)
class Mixture(Circuit):
    """The flat circuit: its units are components, within each of which the columns are independent."""

    @property
    def work(self) -> int:
        return int(np.count_nonzero(self._moments[int(self._has_shares) :])) * len(self.bins)

    def joint(self, cells: Ints, keep: int | None = None) -> Floats:
        floor = 1 / keep if keep and keep < len(self.priors) else 0.0
        posterior = self.posterior(self.region_logs(cells))
        return _joint(posterior, floor, self.leaves, self.means, self._has_shares)

    @cached_property
    def _has_shares(self) -> bool:
        """Whether the outputs sum to 1, so that their sum gives each bin's probability for free."""
        return bool(np.abs(self.means.sum(axis=1) - 1).max() < 1e-12)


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
        """As `core.interfaces.predict_masked`, but each row is binned only once."""
        columns = rows.shape[2]
        shape = (*rows.shape[:2], masks.shape[1])
        cells = self.circuit.bins.encode(rows.reshape(-1, columns)).reshape(rows.shape)
        beliefs = np.empty((int(np.prod(shape)), self.circuit.means.shape[1]))
        for part in chunks(len(beliefs), CHUNK_NUMBERS // columns):
            case, draw, subset = np.unravel_index(np.arange(part.start, part.stop), shape)
            beliefs[part] = self.circuit.expect(np.where(masks[case, subset], cells[case, draw], UNSEEN))
        return beliefs.reshape(*shape, beliefs.shape[1])


@kernel
def _region_logs(cells: Ints, log_leaves: Floats, region_of: Ints, regions: int) -> Floats:
    width = log_leaves.shape[1] // region_of.shape[1]
    logs = np.zeros((len(cells), regions, log_leaves.shape[1]))
    for case in range(len(cells)):
        for column in range(cells.shape[1]):
            if cells[case, column] == UNSEEN:
                continue
            for repetition in range(region_of.shape[1]):
                first = repetition * width
                source = log_leaves[cells[case, column], first : first + width]
                total = logs[case, region_of[column, repetition], first : first + width]
                for unit in range(width):
                    total[unit] += source[unit]
    return logs


@kernel
def _mix_leaves(flows: Floats, leaves: Floats, region_of: Ints, starts: Ints) -> Floats:
    width = len(leaves) // region_of.shape[1]
    mixed = np.zeros((flows.shape[0], flows.shape[1], leaves.shape[1]))
    for case in range(flows.shape[0]):
        for kind in range(flows.shape[1]):
            for unit in range(len(leaves)):
                repetition = unit // width
                for column in range(len(region_of)):
                    flow = flows[case, kind, region_of[column, repetition], unit]
                    for cell in range(starts[column], starts[column + 1]):
                        mixed[case, kind, cell] += flow * leaves[unit, cell]
    return mixed


@kernel
def _draw_bins(units: Ints, levels: Floats, leaves: Floats, region_of: Ints, starts: Ints) -> Ints:
    """Draw each column's bin from the leaf of its chosen unit, at the uniform quantiles `levels`."""
    width = len(leaves) // region_of.shape[1]
    cells = np.empty(levels.shape, dtype=np.int32)
    for case in range(levels.shape[0]):
        for draw in range(levels.shape[1]):
            repetition = units[case, draw, 0] // width
            for column in range(levels.shape[2]):
                leaf = leaves[units[case, draw, region_of[column, repetition]]]
                cell = starts[column]
                left = levels[case, draw, column]
                while cell < starts[column + 1] - 1 and left >= leaf[cell]:
                    left -= leaf[cell]
                    cell += 1
                cells[case, draw, column] = cell
    return cells


@kernel
def _joint(posterior: Floats, floor: float, leaves: Floats, means: Floats, has_shares: bool) -> Floats:
    """Compute `Circuit.joint` for a flat mixture. Components lighter than `floor` are subsampled.

    With `has_shares` the outputs sum to 1, so the bins' probabilities are the sum of the other rows.
    """
    joint = np.zeros((len(posterior), 1 + means.shape[1], leaves.shape[1]))
    units = np.zeros((joint.shape[1], len(leaves) + 4), np.uint32)
    amounts = np.zeros(units.shape)
    counts = np.zeros(len(units), np.int64)
    for case in range(len(posterior)):
        pooled = 0.0
        for unit in range(len(leaves)):
            weight = posterior[case, unit]
            if weight < floor:
                # Systematic sampling: keep one light component per `floor` of accumulated weight.
                pooled += weight
                if pooled < floor / 2:
                    continue
                weight = floor
                pooled = pooled - floor
            for row in range(has_shares, len(units)):
                amount = weight * means[unit, row - 1] if row else weight
                if amount != 0:
                    units[row, counts[row]] = unit
                    amounts[row, counts[row]] = amount
                    counts[row] += 1
        for row in range(has_shares, len(units)):
            _add_leaves(leaves, units[row], amounts[row], counts[row], joint[case, row])
            counts[row] = 0
            for cell in range(leaves.shape[1] * has_shares):
                joint[case, 0, cell] += joint[case, row, cell]
    return joint


@kernel
def _add_leaves(leaves: Floats, units: Ints, amounts: Floats, count: int, total: Floats) -> None:
    """Add the leaves of the first `count` of `units` to `total`, each times its amount.

    Four leaves per pass save most of the loads and stores of `total`.
    """
    for spare in range(count, count + 3):
        amounts[spare] = 0
    for k in range(0, count, 4):
        a = units[k]
        b = units[k + 1]
        c = units[k + 2]
        d = units[k + 3]
        p = amounts[k]
        q = amounts[k + 1]
        r = amounts[k + 2]
        s = amounts[k + 3]
        for cell in range(len(total)):
            total[cell] += (
                p * leaves[a, cell] + q * leaves[b, cell] + r * leaves[c, cell] + s * leaves[d, cell]
            )
