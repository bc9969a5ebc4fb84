"""History that is selective: what was never recorded, and what it might have been."""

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
"""A kind of case is blind only if it would have had this many values at the rate of the others."""
PROPOSALS = 12
LEAST_CHANCE = 0.01


@dataclass(frozen=True, eq=False)
class Completer:
    """Draws the empty cells given the rest of the row and its outcome.

    That is right if what was recorded alone decided what else was ordered.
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
        """A `judge` is a better model of the classes given whole rows, and picks among several draws.

        Cells that are `unavailable` stay empty.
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
        """Importance resampling, which puts the judge's chance of the true class in the circuit's place."""
        rows = draws.reshape(-1, draws.shape[2])
        unlabelled = np.pad(rows, ((0, 0), (0, 1)), constant_values=np.nan)
        beliefs = (
            judge.predict(Evidence.reveal(rows)),
            CircuitPredictor(self.scenarios.circuit).predict(Evidence.reveal(unlabelled)),
        )
        theirs, ours = (
            np.einsum("rdc,rc->rd", own.reshape(*draws.shape[:2], -1), np.nan_to_num(targets)) + LEAST_CHANCE
            for own in beliefs
        )
        return np.asarray(
            (np.log(theirs / ours) + np.random.default_rng(seed).gumbel(size=ours.shape)).argmax(1)
        )


def _outcomes(targets: Floats, has_classes: bool) -> Floats:
    if has_classes:
        return np.where(targets.sum(axis=1) == 1, targets.argmax(axis=1), np.nan)[:, None]
    return targets[:, :8]


class BlindSpot(NamedTuple):
    """Unless `rule` holds, a feature was almost never recorded. Without a rule, it never was."""

    column: int
    rule: Prerequisite | None

    def condition(self, schema: Schema) -> str:
        """As a price list writes a prerequisite."""
        if self.rule is None:
            return ""
        column = schema.columns[self.rule.column]
        value = self.rule.values[0]
        return (
            f"{column.name}{self.rule.relation}{column.show(value) if column.levels else write_number(value)}"
        )

    def price(self, schema: Schema) -> Price:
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
    """For each feature on sale, the largest kind of case, told by one other feature, that lacks it."""
    values = values[:: 1 + len(values) // MOST_ROWS]
    recorded = ~np.isnan(values)
    on_sale = market.columns_of(market.for_sale)
    counts = recorded.sum(axis=0)
    best = dict[int, tuple[float, Prerequisite]]()
    never = on_sale & (counts < min(10, ALMOST_NEVER * len(values)))
    gappy = np.flatnonzero(on_sale & ~never & (counts < len(values) - FEWEST_OWED))
    has = recorded[:, gappy].astype(np.float32)
    for by in np.flatnonzero(~never & ~market.columns_of(market.forbidden)).tolist() if len(gappy) else ():
        cells = values[recorded[:, by], by]
        if schema.columns[by].levels:
            rules = [Prerequisite(by, "!=", (code,)) for code in np.unique(cells).tolist()]
        else:
            cuts = np.unique(np.quantile(cells, np.arange(1, 40) / 40, method="inverted_cdf")).tolist()
            rules = [Prerequisite(by, relation, (cut,)) for cut in cuts for relation in (">", "<")]
        allowed = np.array([rule.holds(values) for rule in rules]).reshape(len(rules), len(values))
        barred = recorded[:, by] & ~allowed
        sizes = barred.sum(axis=1)[:, None]
        inside = barred @ has
        outside = allowed @ has
        owed = sizes * outside / np.maximum(allowed.sum(axis=1), 1)[:, None]
        is_blind = (inside <= ALMOST_NEVER * sizes) & (owed >= FEWEST_OWED + 10 * inside)
        # The deciding feature is the more often recorded, so the rules cannot go round in a circle.
        is_blind &= (outside >= 0.9 * counts[gappy]) & (counts[by] > counts[gappy])
        is_blind &= market.item_of[by] != market.item_of[gappy]
        for rule, place in zip(*np.nonzero(is_blind), strict=True):
            merit = float(sizes[rule, 0] - inside[rule, place] / ALMOST_NEVER)
            if merit > best.get(column := int(gappy[place]), (-1.0,))[0]:
                best[column] = merit, rules[rule]
    spots = [BlindSpot(column, None) for column in np.flatnonzero(never).tolist()]
    return spots + [BlindSpot(column, rule) for column, (_, rule) in sorted(best.items())]
