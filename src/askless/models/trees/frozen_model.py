"""Predict from some features with a tree model that needs them all, without changing that model.

The unknown features are averaged out under a probabilistic circuit. Given any evidence, the moments of the
forest's margins (its sums before the link) are then exact: theorem 1 of MEASURES (Karanam and Natarajan).

An *atom* is a range of a column's values that no split or bin tells apart. A *box* is the set of rows that
reach a leaf. A *flat* circuit is a plain mixture, and its *units* are its components.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement, islice
from typing import NamedTuple

import numpy as np

from askless.core.arrays import Bools, Floats, Ints, scramble, uniforms
from askless.core.errors import AsklessError
from askless.core.evidence import Evidence
from askless.core.parallel import chunks
from askless.models.circuits.circuit import Circuit, Mixture
from askless.models.trees.atoms import (
    NONE,
    TINY,
    Atoms,
    OpenTrees,
    add_open_trees,
    box_steps,
    confine,
    cumulate,
    integrate,
    mixture_pass,
    panel_pass,
    variance_drops,
)
from askless.models.trees.forest import Forest

DRAWS = 256
ROUGH_CELLS = 25_000
MOST_WORK = 5e9
"""The multiply-adds beyond which a moment is refused: some seconds."""
BLOCK = 64
"""The components that go through the trees together."""
CHUNK_NUMBERS = 2**19
NEGLIGIBLE = 1e-14
"""Components this light change no sum in double precision."""
MOST_SPARE_COMPONENTS = 8
"""A panel's outcomes share one pass if together they use at most this many times the components of each."""
MOST_SWEPT_ENTRIES = 64
"""Up to this many numbers per open tree, testing every split on all draws is faster than walking."""


class Joint(NamedTuple):
    """P(atom) * E[trees | atom] for all atoms at once, as the atom's share of `by_bin` plus `within`."""

    mean: Floats
    """E[trees]: the margins without their base."""
    by_bin: Floats
    """(1 + outputs, bins): P(bin), then the part due to what the bin says about the circuit's units."""
    within: Floats
    """(outputs, atoms): the part due to the trees' own splits on the column."""


class Expectations:
    """A forest whose unknown inputs follow a circuit.

    Cells that were not asked are marginalised. Unavailable ones take the missing branch, or are marginalised
    too if the forest has none.
    """

    def __init__(self, forest: Forest, circuit: Circuit) -> None:
        self.forest = forest
        self.circuit = circuit
        self.atoms = Atoms(forest, circuit.bins)
        self.is_flat = isinstance(circuit, Mixture)

    def cases(self, evidence: Evidence) -> Iterator["Conditional"]:
        """Condition on each case in turn."""
        known = evidence.asked if self.forest.takes_missing else evidence.observed
        for values, unknown in zip(evidence.values, ~known, strict=True):
            yield Conditional(self, values, unknown)


@dataclass(frozen=True, eq=False)
class Conditional:
    """The distribution of the margins for one case. Results have one entry per output unless stated."""

    model: Expectations
    values: Floats
    unknown: Bools

    @cached_property
    def trees(self) -> OpenTrees:
        return self.model.atoms.open_trees(self.values, self.unknown)

    @property
    def settled(self) -> bool:
        """Whether no unknown value can change the margins."""
        return not self.trees.tested.any()

    def given(self, columns: Ints, values: Floats) -> "Conditional":
        """The same case, with more of it known."""
        row = self.values.copy()
        unknown = self.unknown.copy()
        row[columns] = values
        unknown[columns] = False
        return Conditional(self.model, row, unknown)

    def complete(self, seed: int, count: int) -> Floats:
        """Draw the unknown cells `count` times, from the case and `seed` alone: (count, columns)."""
        circuit = self.model.circuit
        row = self.values[None]
        key = Evidence.reveal(row, ~self.unknown).keys(seed)
        cells = circuit.sample(circuit.bins.encode(row), key, count)[0][:, self.unknown]
        levels = uniforms(scramble(~key), cells.size).reshape(cells.shape)
        rows = np.repeat(row, count, axis=0)
        rows[:, self.unknown] = circuit.bins.values_at(cells, levels)
        return rows

    def mean(self, keep: int | None = None) -> Floats:
        """E[margins]. A mixture is cut to about `keep` components."""
        if self.model.is_flat:
            return self.model.forest.base + self._flat(keep, mean_only=True).mean
        boxes, amounts = self._boxes
        mean: Floats = self.model.forest.base + np.einsum("b,bo->o", self._chances(boxes), amounts)
        return mean

    def means_given(self, columns: Ints, seen: Floats, keep: int | None = None) -> Floats:
        """`given(columns, values).mean(keep)` for each row of `seen`: (rows, outputs).

        The values must be ones that the circuit can draw.
        """
        if self.model.is_flat:
            circuit = self.model.circuit
            rows = np.tile(self.values, (len(seen), 1))
            rows[:, columns] = seen
            posteriors = circuit.posterior(circuit.region_logs(circuit.bins.encode(rows)))
            weights = thin_rows(np.where(posteriors > NEGLIGIBLE, posteriors, 0.0), keep)
            units = np.flatnonzero(weights.any(axis=0))
            if keep is None or len(units) <= MOST_SPARE_COMPONENTS * keep:
                return self._flat_means(columns, rows, units, np.ascontiguousarray(weights[:, units]))
        return np.array([self.given(columns, values).mean(keep) for values in seen])

    def margins(self, rows: Floats) -> Floats:
        """The forest's margins for rows that `complete` drew: (rows, outputs)."""
        forest = self.model.forest
        if len(self.trees.node) * forest.values.shape[1] > MOST_SWEPT_ENTRIES * len(forest.roots):
            return forest.margins(rows)
        margins = np.repeat(forest.base[:, None], len(rows), axis=1)
        add_open_trees(tuple(self.trees[:4]), forest.structure, forest.values, self._by_column(rows), margins)
        return np.ascontiguousarray(margins.T)

    def moment(self, order: int, central: bool = False) -> Floats:
        """E[margin^order], or with `central` E[(margin - mean)^order]. The work is `moment_work(order)`."""
        if (work := self.moment_work(order)) > MOST_WORK:
            raise AsklessError(
                f"The exact moment of order {order} would take 10^{math.log10(work):.0f} operations. "
                "Use a lower order, fewer trees or more evidence, or estimate it from samples."
            )
        boxes, amounts = self._boxes
        constant = (boxes == NONE).all(axis=1)
        shifts = self.model.forest.base + amounts[constant].sum(axis=0) - (self.mean() if central else 0.0)
        boxes = np.vstack([boxes[~constant], np.full(boxes.shape[1], NONE)])
        terms = np.vstack([amounts[~constant], shifts]).T
        return np.array([self._power(boxes[term != 0], term[term != 0], order) for term in terms])

    def moment_work(self, order: int) -> int:
        """About the multiply-adds of `moment(order)`: a pass of the circuit for each product of leaves."""
        boxes, amounts = self._boxes
        products = sum(math.comb(int(n) + order, order) for n in np.count_nonzero(amounts, axis=0))
        work = order * boxes.shape[1] * len(self._units) if self.model.is_flat else self.model.circuit.work
        return products * (work + 300 * order)

    def outlook(self, keep: int | None = None) -> tuple[Floats, Floats]:
        """E[margins], and per column the expected drop in their summed variance on seeing it.

        That drop is the variance, over the column's atoms, of E[margins | atom]: first moments suffice.
        """
        atoms = self.model.atoms
        joint = self._flat(keep) if self.model.is_flat else self._deep()
        drops = variance_drops(*joint, self.unknown, atoms.starts, atoms.bin, atoms.share)
        return self.model.forest.base + joint.mean, drops

    @cached_property
    def _logs(self) -> Floats:
        circuit = self.model.circuit
        return circuit.region_logs(circuit.bins.encode(self.values[None]))

    @cached_property
    def _posterior(self) -> Floats:
        return np.asarray(self.model.circuit.posterior(self._logs)[0])

    @cached_property
    def _units(self) -> Ints:
        """The units to sum over: all of a deep circuit's, or a mixture's components above `NEGLIGIBLE`."""
        return np.flatnonzero(self._posterior > (NEGLIGIBLE if self.model.is_flat else -1))

    @cached_property
    def _below(self) -> Floats:
        return self._cumulate(self._units)

    @cached_property
    def _boxes(self) -> tuple[Ints, Floats]:
        return self.model.atoms.boxes(self.trees)

    def _cumulate(self, units: Ints) -> Floats:
        atoms = self.model.atoms
        leaves = self.model.circuit.leaves
        return cumulate(leaves, units, self.trees.tested, atoms.starts, atoms.bin, atoms.share)

    def _flat(self, keep: int | None, mean_only: bool = False) -> Joint:
        """One pass down and up the trees, for a block of components at a time."""
        forest = self.model.forest
        atoms = self.model.atoms
        units, weights = thin(self._units, self._posterior[self._units], keep)
        trees = tuple(self.trees[:4])
        leaves = (forest.outputs, forest.values)
        joint = self._empty_joint()
        for part in chunks(len(units), BLOCK):
            below = self._cumulate(units[part])
            steps = np.zeros(below.shape)
            levels = np.tile(weights[part], (len(joint.by_bin), 1))
            for output, within in enumerate(joint.within):
                levels[1 + output], touched = mixture_pass(
                    trees, leaves, output, atoms.events, below, weights[part], steps
                )
                if not mean_only:
                    integrate(steps, below, touched, atoms.starts, within)
            joint.mean[:] += levels[1:].sum(axis=1)
            if not mean_only:
                joint.by_bin[:] += levels @ self.model.circuit.leaves[units[part]]
        return joint

    def _flat_means(self, columns: Ints, rows: Floats, units: Ints, weights: Floats) -> Floats:
        """One pass down the trees for all of `rows`, which differ from the case in `columns`."""
        forest = self.model.forest
        atoms = self.model.atoms
        panel = np.zeros(forest.n_columns, dtype=bool)
        panel[columns] = True
        others = self.trees.tested & ~panel
        below = cumulate(self.model.circuit.leaves, units, others, atoms.starts, atoms.bin, atoms.share)
        trees = tuple(self.trees[:4])
        by_column = self._by_column(rows)
        means = np.tile(forest.base, (len(rows), 1))
        panel_pass(
            trees, forest.structure, forest.values, atoms.events, below, panel, by_column, weights, means
        )
        return means

    def _by_column(self, rows: Floats) -> Floats:
        return np.ascontiguousarray(self.model.forest.prepare(rows).T)

    def _deep(self) -> Joint:
        """One pass up and down the circuit for each box."""
        circuit = self.model.circuit
        atoms = self.model.atoms
        below = self._below
        boxes, amounts = self._boxes
        joint = self._empty_joint()
        steps = np.zeros(below.shape)
        levels = np.zeros((len(joint.by_bin), *self._logs.shape[1:]))
        levels[0] = circuit.downward(self._logs, self._posterior[None, None])[0, 0]
        for part in self._parts(len(boxes)):
            logs = self._confined(boxes[part])
            roots = self._root_chances(logs)
            flows = np.ascontiguousarray(circuit.downward(logs, roots[:, None])[:, 0], dtype=float)
            for output, amount in enumerate(np.ascontiguousarray(amounts[part].T)):
                box_steps(boxes[part], amount, atoms.events, below, flows, circuit.unit_regions, steps)
                integrate(steps, below, self.trees.tested, atoms.starts, joint.within[output])
                levels[1 + output] += np.einsum("b,bru->ru", amount[amount != 0], flows[amount != 0])
                joint.mean[output] += (amount * roots.sum(axis=1)).sum()
        return joint._replace(by_bin=circuit.mix_leaves(levels[None])[0])

    def _empty_joint(self) -> Joint:
        model = self.model
        outputs = len(self.model.forest.base)
        by_bin = np.zeros((1 + outputs, len(model.circuit.bins)))
        return Joint(np.zeros(outputs), by_bin, np.zeros((outputs, len(model.atoms))))

    def _power(self, boxes: Ints, amounts: Floats, order: int) -> float:
        """E[(sum of amount * box)^order], over each multiset of boxes once."""
        multisets = combinations_with_replacement(range(len(boxes)), order)
        total = 0.0
        while len(chosen := np.fromiter(islice(multisets, 2**16), dtype=(np.int64, (order,)))):
            orderings = np.ones(len(chosen))
            repeats = np.ones(len(chosen))
            for place in range(1, order):
                repeats = np.where(chosen[:, place] == chosen[:, place - 1], repeats + 1, 1)
                orderings *= (place + 1) / repeats
            chances = self._chances(boxes[chosen].reshape(len(chosen), -1))
            total += float((orderings * amounts[chosen].prod(axis=1) * chances).sum())
        return total

    def _chances(self, boxes: Ints) -> Floats:
        """The probability of each box, given the case."""
        chances = np.empty(len(boxes))
        for part in self._parts(len(boxes)):
            if self.model.is_flat:
                factors = self._factors(boxes[part])[:, 0]
                chances[part] = np.einsum("bu,u->b", factors, self._posterior[self._units])
            else:
                chances[part] = self._root_chances(self._confined(boxes[part])).sum(axis=1)
        return chances

    def _factors(self, boxes: Ints) -> Floats:
        circuit = self.model.circuit
        return confine(boxes, self.model.atoms.events, self._below, circuit.unit_regions, circuit.regions)

    def _confined(self, boxes: Ints) -> Floats:
        """Per box, the log probability of the evidence and the box in each region, under each unit."""
        return self._logs + np.log(np.maximum(self._factors(boxes), TINY))

    def _root_chances(self, logs: Floats) -> Floats:
        """Turn the logs of `_confined` into the probability of each box and root, given the case."""
        circuit = self.model.circuit
        return np.exp(circuit.upward(logs) + circuit.log_priors - circuit.log_mass(self._logs))

    def _parts(self, boxes: int) -> list[slice]:
        return chunks(boxes, CHUNK_NUMBERS // (self.model.circuit.regions * len(self._units)))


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
    exact_work: float = 3e7
    """The spread is computed exactly if that takes at most this many multiply-adds, and else sampled."""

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
                is_linear = self.forest.is_linear
                beliefs[row] = case.mean() if is_linear else self.draws(case, self.answer_draws).mean(axis=0)
        return beliefs[index]

    def spread(self, evidence: Evidence) -> Floats:
        """The standard deviation of the prediction, or of the likeliest class's probability: (cases,)."""
        distinct, index = evidence.distinct()
        return np.array([self._spread(case) for case in self.expectations.cases(distinct)])[index]

    def draws(self, case: Conditional, count: int) -> Floats:
        """Predictions that the forest might make on seeing the whole case: (count, outputs)."""
        return self.forest.linked(case.margins(case.complete(self.seed, count)))

    def _spread(self, case: Conditional) -> float:
        if case.settled:
            return 0.0
        if self.forest.is_linear and case.moment_work(2) <= self.exact_work:
            variance = case.moment(2, central=True)[case.mean().argmax()]
            return float(np.sqrt(max(variance, 0.0)))
        draws = self.draws(case, self.answer_draws)
        return float(draws[:, draws.mean(axis=0).argmax()].std(ddof=1))


def thin(units: Ints, weights: Floats, keep: int | None) -> tuple[Ints, Floats]:
    """The components of one mixture that `thin_rows` keeps, with their new weights."""
    shares = thin_rows(weights[None], keep)[0]
    return units[shares > 0], shares[shares > 0]


def thin_rows(weights: Floats, keep: int | None) -> Floats:
    """Cut each row's mixture to at most `keep` components, and set the weight of the others to zero.

    The heaviest half stay as they are. Evenly spaced picks among the rest share the weight of the rest.
    """
    if keep is None:
        return weights
    rows = np.flatnonzero(np.count_nonzero(weights, axis=1) > keep)[:, None]
    light = np.argsort(-weights[rows[:, 0]], axis=1, kind="stable")[:, keep // 2 :]
    picks = keep - keep // 2
    totals = weights[rows, light].cumsum(axis=1)
    spacing = totals[:, -1:] / picks
    picked_so_far = np.floor(totals / spacing + 0.5)
    thinned = weights.copy()
    thinned[rows, light] = spacing * np.diff(picked_so_far, axis=1, prepend=0)
    return thinned
