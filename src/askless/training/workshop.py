"""The parts that policies share, each fitted once on one set of rows, when first needed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from threading import RLock
from typing import Any, TypeVar

import numpy as np

from askless.core.arrays import Bools, Floats, Ints
from askless.core.errors import AsklessError
from askless.core.evidence import Evidence
from askless.core.market import Market
from askless.core.objectives import Objective, Regret
from askless.core.parallel import thread_map
from askless.core.protocols import Policy, Predictor, work_of
from askless.core.rollouts import roll_out
from askless.core.sample import MaskSource, Sample, random_masks, visited_masks
from askless.models.circuits.circuit import Circuit
from askless.models.circuits.fitting import fit_circuit
from askless.models.predictors.circuit import CircuitPredictor
from askless.models.predictors.frozen import FrozenModel
from askless.models.predictors.masked_network import MaskedNetwork, fit_masked_network
from askless.models.predictors.masked_trees import fit_masked_trees
from askless.models.predictors.per_subset import PerSubset
from askless.models.trees.forest import Forest
from askless.models.trees.training import fit_forest
from askless.policies.static import Selector
from askless.training.practice import with_drawn_rows
from askless.training.settings import Settings
from askless.training.splits import deal, groups_of

Part = TypeVar("Part")
MOST_VISITS = 60_000
VISIT_WORK = {"train": 3e10, "check": 4e9}
SMALL_TABLE = 6000


@dataclass(frozen=True, eq=False)
class Brief:
    """What all the workshops of one fit have in common."""

    settings: Settings
    market: Market
    objective: Objective
    max_cost: float
    imported: Forest | None = None


@dataclass(frozen=True, eq=False)
class Workshop:
    brief: Brief
    train: Sample
    check: Sample | None = None
    """Other rows, for early stopping. Without them, each part keeps back some of its own."""
    groups: Ints | None = None
    """Per training row."""
    _parts: dict[str, Any] = field(default_factory=dict, init=False)
    _locks: dict[str, RLock] = field(default_factory=dict, init=False)

    @property
    def seed(self) -> int:
        return self.brief.settings.seed

    @property
    def effort(self) -> float:
        return self.brief.settings.effort

    def once(self, name: str, make: Callable[[], Part]) -> Part:
        """Make a part, unless this or another thread has done so."""
        with self._locks.setdefault(name, RLock()):
            if name not in self._parts:
                self._parts[name] = make()
        part: Part = self._parts[name]
        return part

    def network(self) -> MaskedNetwork:
        return self.once(
            "network",
            lambda: fit_masked_network(self.train, self.seed, self.effort, check=self._masked_check()),
        )

    def circuit(self) -> Circuit:
        kind = self.brief.settings.options.circuit
        return self.once(
            "circuit", lambda: fit_circuit(self.train, self.seed, kind, self.effort, groups=self.groups)
        )

    def forest(self) -> Forest:
        return self.brief.imported or self.once(
            "forest", lambda: fit_forest(self.train, self.seed, self.effort)
        )

    def predictor(self, kind: str | Predictor) -> Predictor:
        """A predictor for any subset of the features."""
        makers: dict[str, Callable[[], Predictor]] = {
            "auto": self.refined_network,
            "network": self.network,
            "trees": lambda: fit_masked_trees(self.train, self.seed, effort=self.effort),
            "per-subset": lambda: PerSubset(self.train, self.seed),
            "circuit": lambda: CircuitPredictor(self.circuit()),
            "frozen": lambda: FrozenModel(self.forest(), self.circuit(), self.seed),
        }
        if isinstance(self.brief.objective, Regret):
            # Benefits come mostly from trees, whose edges a network would blur.
            makers["auto"] = lambda: fit_masked_trees(self.train, self.seed, effort=self.effort / 4)
        return self.once(f"{kind} predictor", makers[kind]) if isinstance(kind, str) else self._checked(kind)

    def quick_predictor(self) -> Predictor:
        """The user's choice of predictor if it can be called by the million; otherwise the network."""
        settings = self.brief.settings
        plain = settings.predictor == "per-subset" or settings.uses_frozen_model
        return self.predictor("network" if plain else settings.predictor)

    def selector(self) -> Selector:
        market, predictor, objective = self.brief.market, self.quick_predictor(), self.brief.objective
        rows = int(np.clip(self.effort * 60_000 / len(market), 400 * min(1, self.effort) + 100, 4000))
        return Selector(
            self.train[:rows], predictor, objective.smoothed() if self.train.classify else objective, market
        )

    def practice(self) -> Sample:
        """The rows on which the network is refined, and students are taught."""
        if isinstance(
            self.brief.objective, Regret
        ):  # benefits are a model's labels, which another would blur
            return self.train
        return self.once(
            "practice",
            lambda: with_drawn_rows(self.train, self.check, self.circuit(), self.seed, self.effort),
        )

    def refined_network(self) -> MaskedNetwork:
        def refine() -> MaskedNetwork:
            start, rows = self.network(), self.practice()
            if rows is self.train:
                return start
            return fit_masked_network(rows, self.seed, self.effort / 2, None, self._masked_check(), start)

        return self.once("refined network", refine)

    def experts(self, visitors: Sequence[tuple[Policy, Floats]]) -> tuple[Predictor, ...]:
        """The predictors that answer. Unless the user chose one, they are refitted on what policies leave.

        `visitors` are the policies, each with the cost weights at which it is used.
        """
        settings = self.brief.settings
        if settings.uses_frozen_model:
            return (self.predictor("frozen"),)
        for kind in (settings.options.answer, settings.predictor):
            if kind != "auto":
                return (self.predictor(kind),)
        masks = visited_masks(self._visits("train", visitors))
        check = self._masked_check(visited_masks(self._visits("check", visitors)) if self.check else None)
        refits: list[Callable[[], Predictor]] = [
            lambda: fit_masked_trees(self.train, self.seed, masks, self.effort / 2),
            lambda: fit_masked_network(
                self.train, self.seed, self.effort, masks, check, self.refined_network()
            ),
        ]
        return (*thread_map(lambda fit: fit(), refits, "Refitting the predictors"), self.predictor("circuit"))

    def final_experts(
        self, visitors: Sequence[tuple[Policy, Floats]], judged: tuple[Predictor, ...]
    ) -> tuple[Predictor, ...]:
        """After the race, a small table's trees learn from the held-out rows too. No purchase changes."""
        if len(judged) == 1 or self.check is None or len(self.train) > SMALL_TABLE:
            return judged
        rows = Sample.join([self.train, self.check])
        masks = visited_masks(np.hstack([self._visits(part, visitors) for part in ("train", "check")]))
        return (fit_masked_trees(rows, self.seed, masks, self.effort / 2), *judged[1:])

    def _visits(self, part: str, visitors: Sequence[tuple[Policy, Floats]]) -> Bools:
        """Where each policy leaves the "train" or "check" rows: (policies, rows, columns)."""
        rng, brief, values = np.random.default_rng(self.seed), self.brief, getattr(self, part).values

        def visit(policy: Policy, weights: Floats) -> Bools:
            # A costly policy visits the first rows alone, and the others borrow their masks.
            rows = values[: int(np.clip(self.effort * VISIT_WORK[part] / work_of(policy), 100, MOST_VISITS))]
            # Uncapped, the lightest weights buy so much that random masks serve as well.
            usual = weights[1:] if brief.max_cost < np.inf else weights[1 : 2 + len(weights) * 3 // 4]
            trace = roll_out(policy, brief.market, rows, rng.choice(usual, len(rows)), brief.max_cost)
            asked: Bools = trace.asked[np.arange(len(values)) % len(rows)]
            return asked

        return self.once(f"{part} visits", lambda: np.stack([visit(*visitor) for visitor in visitors]))

    def _masked_check(self, masks: MaskSource | None = None) -> Sample | None:
        if self.check is None:
            return None
        masks = masks or random_masks(self.check.values.shape[1])
        return self.check.masked(masks, np.random.default_rng(self.seed))

    def _checked(self, predictor: Predictor) -> Predictor:
        rows = self.train[:2]
        beliefs = predictor.predict(Evidence.reveal(rows.values, np.arange(rows.values.shape[1]) == 0))
        if np.shape(beliefs) != rows.targets.shape or not np.isfinite(beliefs).all():
            raise AsklessError(
                f"{type(predictor).__name__}.predict must return finite numbers of shape (cases, "
                f"{rows.targets.shape[1]}); for {len(rows)} cases it returned shape {np.shape(beliefs)}."
            )
        return predictor

    def halves(self) -> list["Workshop"]:
        """Two workshops, each on half of the rows or groups."""
        by_row = np.arange(len(self.train)) % 2
        hand = by_row if self.groups is None else deal(self.train, self.groups, 2, self.seed)
        return [
            replace(self, train=self.train[rows], groups=groups_of(self.groups, rows))
            for rows in (hand == 0, hand == 1)
        ]
