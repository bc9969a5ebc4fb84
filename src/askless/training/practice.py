"""More rows to practise on, where real ones are few: drawn from the circuit, labelled by a full model."""

from dataclasses import replace

import numpy as np

from askless.core.arrays import Bools, Ints
from askless.core.evidence import Evidence
from askless.core.sample import Sample
from askless.models.circuits.circuit import Circuit
from askless.models.predictors.blend import blend_on
from askless.models.predictors.circuit import CircuitPredictor
from askless.models.predictors.masked_network import fit_masked_network
from askless.models.scenarios import CircuitScenarios

MOST_REAL_ROWS = 20_000
MOST_COLUMNS = 100
MOST_DRAWN = 40_000


def with_drawn_rows(
    train: Sample, check: Sample | None, circuit: Circuit, seed: int, effort: float
) -> Sample:
    """Return the training rows, repeated, followed by about three times as many drawn ones.

    A masked network must average over the features that it cannot see, and a few thousand rows show it
    too few combinations. Without rows to `check` on, nothing could tell whether drawn rows mislead it.
    """
    columns = train.values.shape[1]
    if check is None or len(train) > MOST_REAL_ROWS or columns > MOST_COLUMNS:
        return train

    def whole(rows: Ints, _: np.random.Generator) -> Bools:
        return np.ones((len(rows), columns), dtype=bool)

    experts = (fit_masked_network(train, seed, effort / 2, whole, check), CircuitPredictor(circuit))
    count = min(int(MOST_DRAWN * min(effort, 1)), 10 * len(train))
    values = CircuitScenarios(circuit, seed).draw(Evidence.blank(1, columns), count).values[0]
    # Drawn rows take the gaps of real ones, so that a policy still meets unavailable cells.
    values[np.isnan(train.values)[np.arange(count) % len(train)]] = np.nan
    targets = blend_on(experts, check).predict(Evidence.reveal(values))
    real = train[np.tile(np.arange(len(train)), max(1, round(count / 3 / len(train))))]
    return Sample.join([real, replace(train, values=values, targets=targets)])
