"""The kernels behind `Expectations`. Each works on one case, with the circuit's units innermost.

`below[atom, unit]` is the probability of the earlier atoms of the same column, so that a run of atoms has its
probability as one difference. Likewise `steps[atom, unit]` holds a function of the atom as its differences,
so that adding to it on a run takes two entries.
"""

from typing import Any

import numpy as np

from askless.core.arrays import Bools, Floats, Ints
from askless.core.kernels import kernel
from askless.models.trees.atoms import NONE

TINY = 1e-150


@kernel
def cumulate(leaves: Floats, units: Ints, columns: Bools, starts: Ints, bins: Ints, shares: Floats) -> Floats:
    """Return `below`, filled in for some columns."""
    below = np.empty((len(bins), len(units)))
    for column in range(len(columns)):
        if not columns[column]:
            continue
        first, last = starts[column], starts[column + 1] - 1
        for unit in range(len(units)):
            below[first, unit] = 0.0
        for atom in range(first, last):
            for unit in range(len(units)):
                below[atom + 1, unit] = below[atom, unit] + shares[atom] * leaves[units[unit], bins[atom]]
    return below


@kernel
def mixture_pass(
    trees: tuple[Any, ...],
    leaves: tuple[Any, ...],
    output: int,
    events: tuple[Any, ...],
    below: Floats,
    weights: Floats,
    steps: Floats,
) -> tuple[Floats, Bools]:
    """Return weight * E[output] per component, and the columns where `steps` say how an atom changes it.

    Knowing an atom turns the chances at each split on its column into certainties. The change is the chance
    of reaching the split (passed down) times the gap between its children's means (passed up).
    """
    starts, nodes, children, event_of = trees
    outputs, values = leaves
    event_column, run_starts, runs, column_starts = events
    units, room = len(weights), 1
    for tree in range(len(outputs)):
        room = max(room, starts[tree + 1] - starts[tree])
    reach, chance, mean = np.empty((room, units)), np.empty((room, units)), np.empty((room, units))
    total, touched = np.zeros(units), np.zeros(len(column_starts) - 1, dtype=np.bool_)
    for tree in range(len(outputs)):
        offset, first, size = output - outputs[tree], starts[tree], starts[tree + 1] - starts[tree]
        if not 0 <= offset < values.shape[1]:
            continue
        for unit in range(units):
            reach[0, unit] = weights[unit]
        for entry in range(size):
            if children[first + entry] == NONE:
                for unit in range(units):
                    mean[entry, unit] = values[nodes[first + entry], offset]
                continue
            left = children[first + entry] - first
            for child in range(left, left + 2):
                event = event_of[first + child]
                for unit in range(units):
                    chance[child, unit] = TINY
                for run in range(run_starts[event], run_starts[event + 1]):
                    low, high = runs[run, 0], runs[run, 1]
                    for unit in range(units):
                        chance[child, unit] += max(below[high, unit] - below[low, unit], 0.0)
            for unit in range(units):
                # From here on, `reach` is the chance of reaching the split given any atom that can.
                scale = 1 / (chance[left, unit] + chance[left + 1, unit])
                chance[left, unit] *= scale
                chance[left + 1, unit] *= scale
                reach[left, unit] = reach[entry, unit] * chance[left, unit]
                reach[left + 1, unit] = reach[entry, unit] * chance[left + 1, unit]
                reach[entry, unit] *= scale
        for entry in range(size - 1, -1, -1):
            if children[first + entry] == NONE:
                continue
            left = children[first + entry] - first
            touched[event_column[event_of[first + left]]] = True
            for unit in range(units):
                mean[entry, unit] = (
                    chance[left, unit] * mean[left, unit] + chance[left + 1, unit] * mean[left + 1, unit]
                )
            for child in range(left, left + 2):
                event = event_of[first + child]
                for run in range(run_starts[event], run_starts[event + 1]):
                    low, high = runs[run, 0], runs[run, 1]
                    for unit in range(units):
                        change = reach[entry, unit] * (mean[child, unit] - mean[entry, unit])
                        steps[low, unit] += change
                        steps[high, unit] -= change
        for unit in range(units):
            total[unit] += weights[unit] * mean[0, unit]
    return total, touched


@kernel
def integrate(steps: Floats, below: Floats, columns: Bools, starts: Ints, within: Floats) -> None:
    """Add to `within[atom]` its probability times the steps so far, over all units, and clear the steps."""
    running = np.empty(below.shape[1])
    for column in range(len(columns)):
        if not columns[column]:
            continue
        running[:] = 0.0
        last = starts[column + 1] - 1
        for atom in range(starts[column], last):
            total = 0.0
            for unit in range(len(running)):
                running[unit] += steps[atom, unit]
                steps[atom, unit] = 0.0
                total += running[unit] * (below[atom + 1, unit] - below[atom, unit])
            within[atom] += total
        steps[last] = 0.0


@kernel
def variance_drops(
    mean: Floats, by_bin: Floats, within: Floats, unknown: Bools, starts: Ints, bins: Ints, shares: Floats
) -> Floats:
    """Per unknown column, the variance over its atoms of E[trees | atom], summed over the outputs."""
    drops = np.zeros(len(unknown))
    for column in range(len(unknown)):
        if not unknown[column]:
            continue
        for atom in range(starts[column], starts[column + 1] - 1):
            chance, squares = shares[atom] * by_bin[0, bins[atom]], 0.0
            for output in range(len(mean)):
                news = (
                    shares[atom] * by_bin[1 + output, bins[atom]]
                    + within[output, atom]
                    - mean[output] * chance
                )
                squares += news * news
            drops[column] += squares / max(chance, 1e-12)
    return drops


@kernel
def confine(boxes: Ints, events: tuple[Any, ...], below: Floats, region_of: Ints, regions: int) -> Floats:
    """Each unit's probability of each box's events within each region: (boxes, regions, units).

    A box may hold several events on one column. `region_of` has shape (columns, units).
    """
    event_column, run_starts, runs, starts = events
    factors = np.ones((len(boxes), regions, below.shape[1]))
    mass, cover = np.empty(below.shape[1]), np.zeros(len(below), dtype=np.int64)
    for box in range(len(boxes)):
        for place in range(boxes.shape[1]):
            if boxes[box, place] == NONE:
                continue
            column, sharing, is_first = event_column[boxes[box, place]], 0, True
            for other in range(boxes.shape[1]):
                if boxes[box, other] != NONE and event_column[boxes[box, other]] == column:
                    sharing += 1
                    is_first &= other >= place
            if not is_first:
                continue
            for other in range(place, boxes.shape[1]):
                event = boxes[box, other]
                if event != NONE and event_column[event] == column:
                    for run in range(run_starts[event], run_starts[event + 1]):
                        cover[runs[run, 0]] += 1
                        cover[runs[run, 1]] -= 1
            mass[:] = 0.0
            depth, low = 0, 0
            for atom in range(starts[column], starts[column + 1]):
                if cover[atom]:
                    if depth == sharing:  # a run that lies in all the column's events ends here
                        for unit in range(len(mass)):
                            mass[unit] += below[atom, unit] - below[low, unit]
                    depth, low, cover[atom] = depth + cover[atom], atom, 0
            for unit in range(len(mass)):
                factors[box, region_of[column, unit], unit] *= mass[unit]
    return factors


@kernel
def box_steps(
    boxes: Ints,
    amounts: Floats,
    events: tuple[Any, ...],
    below: Floats,
    flows: Floats,
    region_of: Ints,
    steps: Floats,
) -> None:
    """Add to `steps` how each box gathers its flow, on each of its columns, onto the atoms of its event."""
    event_column, run_starts, runs, starts = events
    for box in range(len(boxes)):
        for event in boxes[box]:
            if event == NONE or amounts[box] == 0:
                continue
            column = event_column[event]
            for unit in range(below.shape[1]):
                flow, mass = amounts[box] * flows[box, region_of[column, unit], unit], TINY
                for run in range(run_starts[event], run_starts[event + 1]):
                    mass += max(below[runs[run, 1], unit] - below[runs[run, 0], unit], 0.0)
                steps[starts[column], unit] -= flow
                for run in range(run_starts[event], run_starts[event + 1]):
                    steps[runs[run, 0], unit] += flow / mass
                    steps[runs[run, 1], unit] -= flow / mass
