"""The models that candidates are built on, fitted to one set of rows. Each is trained when first needed."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np

from askless.core.arrays import Bools, Floats, Ints
from askless.core.errors import AsklessError
from askless.core.evidence import Evidence
from askless.core.interfaces import Predictor
from askless.core.objectives import class_weights
from askless.core.sample import MaskSource, Sample, random_masks
from askless.core.sampling import Sampling
from askless.fitted.sweeps import MOST_FIXED_PURCHASES
from askless.models.blend import Blend
from askless.models.circuits.circuit import Circuit, CircuitPredictor
from askless.models.circuits.fitting import fit_circuit
from askless.models.gaussians import Gaussians, fit_gaussians
from askless.models.linear import fit_linear, suits_linear
from askless.models.networks.masked_network import MaskedNetwork, fit_masked_network
from askless.models.scenarios import CircuitScenarios
from askless.models.trees.forest import Forest
from askless.models.trees.frozen_model import FrozenModel
from askless.models.trees.masked_trees import fit_masked_trees
from askless.models.trees.training import fit_forest, fit_per_subset
from askless.policies.baselines import ExactRanker, FeatureRanker, Static
from askless.tasks.several import Several
from askless.training.ordering import Order, find_order
from askless.training.problem import Problem
from askless.training.stages import Stages, fit_stages

Value = TypeVar("Value")
FOLD_EFFORT = 1 / 3
"""The share of the effort that models get if they only serve to compare the candidates."""
QUICK_SHARE = 0.25
"""The share of the effort for the quick network, which shows whether a full one is worth training."""
MOST_CHECK_ROWS = 3000
MOST_REAL_ROWS = 20_000
MOST_COLUMNS = 100
"""Up to this many columns and `MOST_REAL_ROWS` rows, the network also learns from synthetic rows."""
MOST_DRAWN = 40_000


class lazy(Generic[Value]):
    """`functools.cached_property` without its lock, under which the folds would wait for each other."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute

    def __get__(self, owner: object, _: type) -> Value:
        value = vars(owner)[self._compute.__name__] = self._compute(owner)
        return value


@dataclass(frozen=True, eq=False)
class Findings:
    """What the folds showed about the base models. By default all weigh the same and the network is full."""

    network_repays: bool = False
    """Whether even the quick network adds much to the other models."""
    network_is_needed: bool = True
    """Whether some candidate consults the network, so that even the folds train it in full."""
    partial_blend: tuple[Floats, Floats] | None = None
    """The weights and the offset of the blend `Models.general`, fitted on rows with cells hidden."""
    whole_blend: tuple[Floats, Floats] | None = None
    """The weights and the offset of the blend `Models.complete`, fitted on whole rows."""


@dataclass(eq=False)
class Models:
    """Every model that a candidate may need, for the rows `train`."""

    problem: Problem
    train: Sample
    """The training rows, in random order."""
    is_final: bool
    """False if the models only serve to compare the candidates, and so get less effort."""
    findings: Findings = Findings()

    @property
    def effort(self) -> float:
        return self.problem.settings.effort * (1 if self.is_final else FOLD_EFFORT)

    @property
    def has_full_network(self) -> bool:
        return self.findings.network_is_needed or (self.findings.network_repays and self.is_final)

    def knowing(self, findings: Findings) -> "Models":
        """A copy with these findings.

        The copy shares the models trained so far, which must not depend on them.
        """
        twin = copy.copy(self)
        twin.findings = findings
        return twin

    def final_on(self, rows: Sample) -> "Models":
        """The models of all `rows`. A quick network that added little here is not trained again."""
        final = Models(self.problem, rows, is_final=True, findings=self.findings)
        if self.problem.answers_by_blend and not self.findings.network_repays:
            final.quick_network = self.quick_network
        return final

    # Models of any evidence

    @lazy
    def circuit(self) -> Circuit:
        """The probabilistic circuit: a joint model of the columns and the target."""
        settings = self.problem.settings
        kind = settings.options.circuit
        recipes = self.problem.circuit_recipes if kind == "mixture" else ()
        return fit_circuit(self.train, settings.seed, kind, self.effort, recipes=recipes)

    @lazy
    def gaussians(self) -> Gaussians | None:
        """A Gaussian mixture of the columns and the targets, or None unless there are several targets."""
        task = self.problem.task
        settings = self.problem.settings
        if not isinstance(task, Several):
            return None
        return fit_gaussians(self.train, *task.sums(len(self.train.n_codes)), settings.seed, settings.effort)

    @lazy
    def adder(self) -> Gaussians | None:
        """If the target is a sum, a model that counts the known columns exactly and estimates the others."""
        settings = self.problem.settings
        found = self.problem.target_as_sum
        return found and fit_gaussians(self.train, *found, settings.seed, settings.effort)

    @lazy
    def simple_experts(self) -> tuple[Predictor, ...]:
        """The circuit and, where suitable, a linear model.

        Both handle any subset of known cells as they are.
        """
        linear = [fit_linear(self.train)] if suits_linear(self.train) else []
        return (CircuitPredictor(self.circuit), *linear)

    @lazy
    def quick_network(self) -> MaskedNetwork:
        return self.fit_network(self.learning, QUICK_SHARE)

    @lazy
    def network(self) -> MaskedNetwork:
        """The masked network: trained in full if the findings call for that, and otherwise the quick one."""
        if not self.has_full_network:
            return self.quick_network
        network = self.fit_network(self.learning)
        return network if self.practice is self.learning else self.fit_network(self.practice, 0.5, network)

    @lazy
    def general(self) -> Predictor:
        """The blend that predicts from any subset of the columns."""
        return self._blend((*self.simple_experts, self.quick_network), self.findings.partial_blend)

    @lazy
    def complete(self) -> Predictor:
        """The blend that predicts from whole rows."""
        network = self._network_of_whole_rows if self.has_full_network else self.quick_network
        experts = (*self.simple_experts, network, self.stages.experts[-1])
        return self._blend(experts, self.findings.whole_blend)

    def _blend(self, experts: tuple[Predictor, ...], blend: tuple[Floats, Floats] | None) -> Predictor:
        evenly = np.full(len(experts), 1 / len(experts)), np.zeros(self.train.targets.shape[1])
        weights, offset = blend or evenly
        return Blend.of(experts, weights, offset, self.train.classify)

    # Models of one order

    @lazy
    def _buyable(self) -> Sample:
        """The training rows as a case would show them that asks for everything."""
        return self.problem.obtainable(self.problem.as_live(self.train))

    @lazy
    def order(self) -> Order:
        """The order of the items by forward selection, long enough to pass the user's budget."""
        problem = self.problem
        rows = self._buyable
        if rows.classify:
            # A class that the scoring stresses counts for more in what is bought.
            stress = rows.targets @ class_weights(problem.objective.smoothed(), rows.targets.shape[1])
            weights = rows.sampling.row_weights(len(rows)) * stress
            rows = replace(rows, sampling=replace(rows.sampling, weights=weights / weights.mean()))
        reach = max(problem.budgets, default=0) / (problem.market.typical_price or 1)
        length = int(max(MOST_FIXED_PURCHASES, 1.5 * reach))
        cap = problem.terms.max_cost
        seed = problem.settings.seed
        return find_order(rows, problem.market, cap, length, self.effort, seed)

    @lazy
    def stages(self) -> Stages:
        """A model for each prefix of `order`."""
        problem = self.problem
        rows = self._buyable
        seed = problem.settings.seed
        stages = fit_stages(rows, self.order, problem.market, problem.budgets, self.effort, seed)
        if self.adder and stages.patterns[-1].all():
            return replace(stages, experts=(*stages.experts[:-1], self.adder))
        return stages

    @lazy
    def ranker(self) -> FeatureRanker:
        """Orders the items by what they do for `predictor`."""
        problem = self.problem
        effort = self.problem.settings.effort
        rows = int(np.clip(effort * 60_000 / len(problem.market), 400 * min(1, effort) + 100, 4000))
        objective = problem.objective if problem.task.targets_are_estimates else problem.objective.smoothed()
        if isinstance(self.predictor, Gaussians):
            return ExactRanker(self.train[:rows], self.predictor, objective, problem.market)
        return FeatureRanker(self.train[:rows], self.predictor, objective, problem.market)

    @lazy
    def fixed_order(self) -> Static:
        """The `static` policy. It follows the stages, or is ranked for the one predictor that answers."""
        problem = self.problem
        settings = self.problem.settings
        if settings.options.selection == "permutation":
            return self.ranker.by_importance(settings.seed)
        if problem.answers_by_blend:
            return self.stages.as_static(problem.objective, problem.market)
        fixed = self.ranker.forward_selection(problem.terms.max_cost)
        if isinstance(self.ranker, ExactRanker) and problem.budgets:
            first = self.ranker.exchanged(fixed, min(problem.budgets))
            return self.ranker.forward_selection(problem.terms.max_cost, first)
        return fixed

    # What the user chose

    @lazy
    def forest(self) -> Forest:
        """The tree ensemble that `measures` serves."""
        settings = self.problem.settings
        return self.problem.imported or fit_forest(self.train, settings.seed, settings.effort)

    @lazy
    def predictor(self) -> Predictor:
        """The predictor that searches and students consult: the user's choice, if that is quick enough."""
        problem = self.problem
        settings = self.problem.settings
        if problem.answers_by_gaussians and self.gaussians:
            return self.gaussians
        if settings.predictor not in ("auto", "per-subset"):
            return self._fit_predictor(settings.predictor)
        if problem.task.targets_are_estimates:
            # Estimated targets come mostly from trees, whose edges a network would blur.
            return fit_masked_trees(self.train, settings.seed, effort=settings.effort / 4)
        return self.network

    def predictor_of_kind(self, kind: str | Predictor) -> Predictor:
        is_at_hand = kind == self.problem.settings.predictor and kind != "per-subset"
        return self.predictor if is_at_hand else self._fit_predictor(kind)

    @lazy
    def sole_answerer(self) -> Predictor | None:
        """The one model that gives every answer, if the settings name one."""
        settings = self.problem.settings
        if settings.uses_frozen_model:
            return FrozenModel(self.forest, self.circuit, settings.seed)
        for kind in (settings.options.answer, settings.predictor):
            if kind != "auto":
                return self.predictor_of_kind(kind)
        return self.gaussians if self.problem.answers_by_gaussians else None

    def _fit_predictor(self, kind: str | Predictor) -> Predictor:
        if not isinstance(kind, str):
            return _checked(kind, self.train[:2])
        settings = self.problem.settings
        makers: dict[str, Callable[[], Predictor]] = {
            "network": lambda: self.fit_network(self.learning),
            "trees": lambda: fit_masked_trees(self.train, settings.seed, effort=settings.effort),
            "per-subset": lambda: fit_per_subset(self.train, settings.seed),
            "circuit": lambda: CircuitPredictor(self.circuit),
        }
        return makers[kind]()

    # How networks are trained

    @lazy
    def network_rows(self) -> tuple[Ints, Ints]:
        """The rows that networks learn from, and the tenth on which they stop early."""
        rows = self.train
        rng = np.random.default_rng(self.problem.settings.seed)
        count = int(np.clip(len(rows) // 10, 1, MOST_CHECK_ROWS))
        learning, check = rows.sampling.hold_out(rows.classes, count, rng)
        # A lone row or group leaves nothing to check on but itself.
        return learning, check if len(check) else learning

    @lazy
    def learning(self) -> Sample:
        """The training rows without those on which networks stop early."""
        return self.train[self.network_rows[0]]

    def fit_network(
        self,
        rows: Sample,
        share: float = 1.0,
        start: MaskedNetwork | None = None,
        masks: tuple[MaskSource, MaskSource] | None = None,
    ) -> MaskedNetwork:
        """Spend a `share` of the effort. `masks` are for `rows` and the check rows; random by default."""
        settings = self.problem.settings
        for_rows, for_check = masks or (random_masks(len(rows.n_codes)),) * 2
        check = self.train[self.network_rows[1]].masked(for_check, np.random.default_rng(settings.seed))
        return fit_masked_network(rows, settings.seed, share * settings.effort, for_rows, check, start)

    @lazy
    def _network_of_whole_rows(self) -> MaskedNetwork:
        def whole(rows: Ints, _: np.random.Generator) -> Bools:
            return np.ones((len(rows), len(self.train.n_codes)), dtype=bool)

        return self.fit_network(self.learning, 0.5, masks=(whole, whole))

    @lazy
    def practice(self) -> Sample:
        """The network's rows, repeated, followed by about three times as many drawn ones.

        A masked network must average over the features that it cannot see, and a few thousand rows show it
        too few combinations.
        """
        problem = self.problem
        rows = self.learning
        is_large = len(rows) > MOST_REAL_ROWS or len(rows.n_codes) > MOST_COLUMNS
        # Nothing is known of what a drawn row would bring along, and estimated targets are smooth already.
        is_unsuited = rows.volunteered is not None or problem.task.targets_are_estimates
        if is_large or is_unsuited or not problem.answers_by_blend:
            return rows
        drawn = self.drawn_rows(min(int(MOST_DRAWN * min(problem.settings.effort, 1)), 10 * len(rows)))
        real = rows[np.tile(np.arange(len(rows)), max(1, round(len(drawn) / 3 / len(rows))))]
        weights = np.append(real.sampling.row_weights(len(real)), np.ones(len(drawn)))
        return replace(
            drawn,
            values=np.vstack([real.values, drawn.values]),
            targets=np.vstack([real.targets, drawn.targets]),
            sampling=Sampling(None if rows.sampling.weights is None else weights),
        )

    def drawn_rows(self, count: int) -> Sample:
        """Rows from the circuit, with the beliefs of the best model of whole rows as their targets."""
        problem = self.problem
        real = self.train
        blank = Evidence.blank(1, len(real.n_codes))
        values = CircuitScenarios(self.circuit, problem.settings.seed).draw(blank, count).values[0]
        if problem.imported is not None:
            targets = problem.imported.predict(values)
        else:
            teacher = self.complete if problem.answers_by_blend else self.predictor
            targets = teacher.predict(Evidence.reveal(values))
        # Drawn rows take the gaps of real ones, so that a policy still meets unavailable cells.
        values[np.isnan(real.values)[np.arange(count) % len(real)]] = np.nan
        return Sample(values, targets, real.n_codes, real.classify)


def _checked(predictor: Predictor, rows: Sample) -> Predictor:
    """Return the user's predictor, after checking on `rows` that its beliefs are finite and well shaped."""
    beliefs = predictor.predict(Evidence.reveal(rows.values, np.arange(rows.values.shape[1]) == 0))
    if np.shape(beliefs) != rows.targets.shape or not np.isfinite(beliefs).all():
        raise AsklessError(
            f"{type(predictor).__name__}.predict must return finite numbers of shape (cases, "
            f"{rows.targets.shape[1]}); for {len(rows)} cases it returned shape {np.shape(beliefs)}."
        )
    return predictor
