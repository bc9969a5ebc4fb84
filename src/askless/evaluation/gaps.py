"""Gaps in recorded rows: impute the empty cells, and find the kinds of case that never had a feature."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from askless.core.arrays import Bools, Floats, Ints, counters
from askless.core.errors import listing
from askless.core.evidence import Evidence
from askless.core.interfaces import Predictor
from askless.core.market import Market, Prerequisite
from askless.core.parallel import chunks
from askless.core.sample import Sample
from askless.core.schema import Price, Schema
from askless.models.circuits.circuit import CircuitPredictor
from askless.models.circuits.fitting import fit_circuit
from askless.models.scenarios import CircuitScenarios
from askless.tables.cells import write_number

MOST_ROWS = 5000
EFFORT = 0.3
ALMOST_NEVER = 0.02
FEWEST_OWED = 20
"""A blind spot needs this many values to be expected in it, at the rate of the other cases."""
PROPOSALS = 12
"""How many completions of a row are drawn, for a better model to pick one."""
LEAST_CHANCE = 0.01


@dataclass(frozen=True, eq=False)
class Completer:
    """Draws the empty cells from a joint model (a circuit), given the rest of the row and its outcome.

    This assumes that values are missing at random: only what was recorded decided what else was ordered.
    """

    scenarios: CircuitScenarios
    fillable: Bools
    has_classes: bool

    @classmethod
    def of(cls, rows: Sample, market: Market, seed: int) -> "Completer":
        rows = rows[np.random.default_rng(seed).permutation(len(rows))[: 4 * MOST_ROWS]]
        outcomes = _outcomes(rows.targets, rows.classify)
        n_codes = np.append(rows.n_codes, [rows.classify * (rows.targets.shape[1] + 1)] * outcomes.shape[1])
        joint = Sample(
            np.hstack([rows.values, outcomes]),
            np.nan_to_num(rows.targets),
            n_codes,
            rows.classify,
            rows.sampling,
        )
        scenarios = CircuitScenarios(fit_circuit(joint, seed, effort=EFFORT), seed)
        return cls(scenarios, market.columns_of(market.for_sale), rows.classify)

    def complete(
        self,
        values: Floats,
        targets: Floats,
        judge: Predictor | None = None,
        unavailable: Bools | None = None,
    ) -> Floats:
        """Return `values` with one draw for each empty cell that is for sale and not `unavailable`.

        A `judge` is a better model of the classes given whole rows, and picks among several draws.
        """
        joint = np.hstack([values, _outcomes(targets, self.has_classes)])
        drawn = []
        judge = judge if self.has_classes else None
        for part in chunks(len(values), 256):
            known = Evidence.reveal(joint[part], ~np.isnan(joint[part]))
            keys = known.keys(self.scenarios.seed) + counters(len(values))[part]  # equal rows must differ
            draws = self.scenarios.draw_by(keys, known, PROPOSALS if judge else 1).values[
                ..., : values.shape[1]
            ]
            draws = np.where(self.fillable, draws, values[part, None])
            picks = self._picks(draws, targets[part], judge, int(keys[0])) if judge else 0
            drawn.append(draws[np.arange(len(draws)), picks])
        completed = np.vstack(drawn)
        return completed if unavailable is None else np.where(unavailable, np.nan, completed)

    def _picks(self, draws: Floats, targets: Floats, judge: Predictor, seed: int) -> Ints:
        """Pick one draw per row by importance resampling.

        A draw's weight is the judge's probability of the true class, divided by the circuit's.
        """
        rows = draws.reshape(-1, draws.shape[2])
        unlabelled = np.pad(rows, ((0, 0), (0, 1)), constant_values=np.nan)
        beliefs = (
            judge.predict(Evidence.reveal(rows)),
            CircuitPredictor(self.scenarios.circuit).predict(Evidence.reveal(unlabelled)),
        )
        by_judge, by_circuit = (
            np.einsum("rdc,rc->rd", own.reshape(*draws.shape[:2], -1), np.nan_to_num(targets)) + LEAST_CHANCE
            for own in beliefs
        )
        return np.asarray(
            (
                np.log(by_judge / by_circuit) + np.random.default_rng(seed).gumbel(size=by_circuit.shape)
            ).argmax(1)
        )


def _outcomes(targets: Floats, has_classes: bool) -> Floats:
    """The targets as columns of the joint model: one class index, or at most the first eight numbers."""
    if has_classes:
        return np.where(targets.sum(axis=1) == 1, targets.argmax(axis=1), np.nan)[:, None]
    return targets[:, :8]


class BlindSpot(NamedTuple):
    """Unless `rule` holds, a feature was almost never recorded. Without a rule, it never was."""

    column: int
    rule: Prerequisite | None

    def condition(self, schema: Schema) -> str:
        """The rule as a price list writes a prerequisite, such as "age>50"."""
        if self.rule is None:
            return ""
        column = schema.columns[self.rule.column]
        value = self.rule.values[0]
        return (
            f"{column.name}{self.rule.relation}{column.show(value) if column.levels else write_number(value)}"
        )

    def price(self, schema: Schema) -> Price:
        """A line of a price list that keeps the policy from buying the feature in its blind spot."""
        requires = (self.condition(schema),) if self.rule else ()
        return Price(schema.names[self.column], requires=requires, forbidden=self.rule is None)


def blind_spot_texts(spots: list[BlindSpot], schema: Schema) -> list[str]:
    """One sentence for all the features that lack under the same condition."""
    by_condition = defaultdict(list)
    for spot in spots:
        by_condition[spot.condition(schema)].append(schema.names[spot.column])
    return [
        f"{listing(names)} {'was' if len(names) == 1 else 'were'} almost never recorded"
        + (f" unless {condition}" if condition else "")
        for condition, names in by_condition.items()
    ]


def blind_spots(values: Floats, schema: Schema, market: Market) -> list[BlindSpot]:
    """Find the features for sale that were almost never recorded, for all cases or for one kind of case.

    A kind of case is defined by one other feature, as in "no mammogram unless age > 50". Each feature gets at
    most one blind spot, with a preference for large and empty ones.
    """
    values = values[:: 1 + len(values) // MOST_ROWS]
    recorded = ~np.isnan(values)
    on_sale = market.columns_of(market.for_sale)
    counts = recorded.sum(axis=0)
    best = dict[int, tuple[float, Prerequisite]]()
    never = on_sale & (counts < min(10, ALMOST_NEVER * len(values)))
    gappy = np.flatnonzero(on_sale & ~never & (counts < len(values) - FEWEST_OWED))
    has_value = recorded[:, gappy].astype(np.float32)
    for deciding in (
        np.flatnonzero(~never & ~market.columns_of(market.forbidden)).tolist() if len(gappy) else ()
    ):
        cells = values[recorded[:, deciding], deciding]
        if schema.columns[deciding].levels:
            rules = [Prerequisite(deciding, "!=", (code,)) for code in np.unique(cells).tolist()]
        else:
            cuts = np.unique(np.quantile(cells, np.arange(1, 40) / 40, method="inverted_cdf")).tolist()
            rules = [Prerequisite(deciding, relation, (cut,)) for cut in cuts for relation in (">", "<")]
        allowed = np.array([rule.holds(values) for rule in rules]).reshape(len(rules), len(values))
        barred = recorded[:, deciding] & ~allowed
        sizes = barred.sum(axis=1)[:, None]
        recorded_if_barred = barred @ has_value
        recorded_if_allowed = allowed @ has_value
        expected_if_barred = sizes * recorded_if_allowed / np.maximum(allowed.sum(axis=1), 1)[:, None]
        is_blind = (recorded_if_barred <= ALMOST_NEVER * sizes) & (
            expected_if_barred >= FEWEST_OWED + 10 * recorded_if_barred
        )
        # The deciding feature is the more often recorded, so the rules cannot go round in a circle.
        is_blind &= (recorded_if_allowed >= 0.9 * counts[gappy]) & (counts[deciding] > counts[gappy])
        is_blind &= market.item_of[deciding] != market.item_of[gappy]
        for rule, place in zip(*np.nonzero(is_blind), strict=True):
            merit = float(sizes[rule, 0] - recorded_if_barred[rule, place] / ALMOST_NEVER)
            if merit > best.get(column := int(gappy[place]), (-1.0,))[0]:
                best[column] = merit, rules[rule]
    spots = [BlindSpot(column, None) for column in np.flatnonzero(never).tolist()]
    return spots + [BlindSpot(column, rule) for column, (_, rule) in sorted(best.items())]
