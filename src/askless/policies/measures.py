"""MEASURES (Karanam and Natarajan): buy what is expected to settle a tree ensemble's output the most."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from itertools import product

import numpy as np

from askless.core.arrays import Floats, Ints, as_keys
from askless.core.errors import AsklessError
from askless.core.evidence import Evidence
from askless.core.interfaces import Scores, gain_per_price
from askless.core.kernels import softmax
from askless.core.market import Market, Offer
from askless.core.objectives import LogLoss, Objective
from askless.models.circuits.circuit import Circuit, Mixture
from askless.models.trees.forest import Forest
from askless.models.trees.frozen_model import Conditional, FrozenModel
from askless.policies.recent_results import Memory


@dataclass(frozen=True, eq=False)
class Measures:
    """The largest exact drop in the expected variance of the forest's margins, per unit of price.

    Parameters
    ----------
    forest, circuit, seed
        As for `FrozenModel`, which gives the answers that go with this policy.
    flip_risk : float, optional
        Stop once the chance that seeing everything would change the answer is below this.
    objective : Objective
        Turns class probabilities into that answer.
    components : int, optional
        How many of a mixture's components take part in a step. By default, as many as fit into
        `step_work` multiply-adds, and at least `fewest_components`.
    panel_outcomes : int
        A panel with more joint outcomes than this is scored on this many draws.
    flip_draws : (int, int)
        The fewest and the most draws from which the flip risk is estimated.
    """

    forest: Forest
    circuit: Circuit
    seed: int
    flip_risk: float | None = None
    objective: Objective = field(default_factory=LogLoss)
    components: int | None = None
    step_work: int = 4_000_000
    fewest_components: int = 16
    panel_outcomes: int = 48
    flip_draws: tuple[int, int] = (256, 8192)

    def __post_init__(self) -> None:
        if self.flip_risk is not None and not 0 < self.flip_risk < 1:
            raise AsklessError(
                f"The flip risk is {self.flip_risk}; use a chance between 0 and 1, such as 0.05."
            )
        if self.flip_risk is not None and not self.forest.classify:
            raise AsklessError("A flip risk needs classes, but the model predicts a number. Leave it out.")

    @cached_property
    def model(self) -> FrozenModel:
        return FrozenModel(self.forest, self.circuit, self.seed)

    @cached_property
    def kept(self) -> int:
        """The number of components that a step uses at most, if the circuit is a mixture."""
        wanted = self.components or max(self.fewest_components, self.step_work // self._unit_work // 8 * 8)
        return min(wanted, len(self.circuit.priors))

    @property
    def work(self) -> int:
        """The multiply-adds of one step for a case of which nothing is known, panels aside."""
        nodes = len(self.forest.column)
        units = len(self.circuit.priors)
        is_flat = isinstance(self.circuit, Mixture)
        scoring = self.kept * self._unit_work if is_flat else (nodes // 2 + 1) * self.circuit.work
        sampling = self._flip_draws * (8 * len(self.forest.roots) + len(self.circuit.bins))
        return scoring + sampling + units * self.forest.n_columns

    @cached_property
    def _unit_work(self) -> int:
        """The multiply-adds that one component of the mixture adds to a step."""
        atoms = len(self.model.expectations.atoms)
        return 6 * self.forest.values.size + atoms * (2 + len(self.forest.base))

    @property
    def _flip_draws(self) -> int:
        return int(np.clip(math.ceil(8 / self.flip_risk), *self.flip_draws)) if self.flip_risk else 0

    @cached_property
    def _least_gain(self) -> float:
        """Smaller drops than this are rounding."""
        return 1e-12 * (float(np.ptp(np.append(self.forest.values, 0.0))) ** 2 or 1.0)

    def stops_by_threshold(self, packs_budget: bool) -> bool:
        """No gain depends on the cost weight, so one run of a case serves every weight."""
        return True

    @cached_property
    def _recent(self) -> Memory:
        return Memory()

    def score(self, evidence: Evidence, offer: Offer) -> Scores:
        market = offer.market
        distinct, index = evidence.distinct()
        gains = np.zeros((len(distinct), len(market)))
        # Only panels make a step dear enough to remember.
        recent = self._recent.under(market) if market.has_panels else {}
        cases = self.model.expectations.cases(distinct)
        for row, (key, case) in enumerate(zip(distinct.keys().tolist(), cases, strict=True)):
            if key not in recent:
                is_over = case.settled or self._is_decided(case)
                recent[key] = np.zeros(len(market)) if is_over else self._gains(case, market)
            gains[row] = recent[key]
        return gain_per_price(gains[index], offer)

    def _is_decided(self, case: Conditional) -> bool:
        """Whether so few random completions of the case change its answer that the flip risk is met."""
        if self.flip_risk is None:
            return False
        draws = self.model.draws(case, self._flip_draws)
        flips = np.count_nonzero(self.objective.answer(draws) != self.objective.answer(draws.mean(axis=0)))
        return bool(flips < self.flip_risk * len(draws))

    def _gains(self, case: Conditional, market: Market) -> Floats:
        """Per item, the expected drop in the variance of the margins for one case."""
        _, drops = case.outlook(self.kept)
        # A column that a tree can still ask for is never worth nothing: it may matter along with another.
        drops = np.where(drops > self._least_gain, drops, self._least_gain * case.trees.tested)
        gains: Floats = market.per_item(drops, np.maximum)
        sizes = np.bincount(market.item_of[case.unknown], minlength=len(market))
        draws = cache(partial(case.complete, self.seed, self.panel_outcomes))  # all large panels share them
        for panel in np.flatnonzero((sizes > 1) & ~market.forbidden):
            columns = np.flatnonzero(case.unknown & (market.item_of == panel))
            together = self._panel_drop(case, columns, draws)
            gains[panel] = max(gains[panel], together * (together > self._least_gain))
        return gains

    def _panel_drop(self, case: Conditional, columns: Ints, draws: Callable[[], Floats]) -> float:
        """The variance of E[margins | the panel's values], summed over the outputs."""
        atoms = case.model.atoms
        choices = [range(atoms.starts[column], atoms.starts[column + 1] - 1) for column in columns]
        if math.prod(map(len, choices)) <= self.panel_outcomes:
            outcomes = np.array(list(product(*choices)))
            rows = np.tile(case.values, (len(outcomes), 1))
            rows[:, columns] = seen = atoms.value[outcomes]
            logs = self.circuit.log_probability(self.circuit.bins.encode(rows))
            chances = softmax(logs + np.log(atoms.share[outcomes]).sum(axis=1))
        else:
            drawn = draws()[:, columns]
            _, first, counts = np.unique(as_keys(drawn), return_index=True, return_counts=True)
            seen = drawn[first]
            chances = counts / self.panel_outcomes
        means = case.means_given(columns, seen, self.kept)
        deviations = means - np.einsum("s,so->o", chances, means)
        return float(np.einsum("s,so,so->", chances, deviations, deviations))
