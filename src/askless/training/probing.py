"""The third stage of a fit: quick models show which of the slow ones this table repays."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Literal, Self

import numpy as np

from askless.core.arrays import Floats
from askless.core.evidence import Evidence
from askless.core.objectives import LogLoss, SquaredError
from askless.core.parallel import thread_map
from askless.core.protocols import Predictor
from askless.core.sample import Sample, random_masks
from askless.models.blend import Blend, fit_blend
from askless.models.circuits.circuit import Circuit, CircuitPredictor
from askless.models.circuits.fitting import fit_circuit
from askless.models.gaussians import Gaussians, fit_gaussians
from askless.models.linear import Linear, fit_linear, suits_linear
from askless.models.networks.masked_network import MaskedNetwork, fit_masked_network
from askless.models.trees.masked_trees import MaskedTrees
from askless.models.trees.training import fit_forest
from askless.tasks.several import Several
from askless.training.settings import Problem
from askless.training.splits import doubt

QUICK_SHARE = 0.25
MOST_PROBED = 2000
STAGED = ("auto", "static", "protocol", "information", "lookahead")
"""The other policies act through the network, so they always get it in full."""


@dataclass(frozen=True, eq=False)
class QuickModels:
    """Models that take seconds at most. Each is fitted on its first call, as not every fit needs it."""

    train: Sample
    check: Sample | None
    """Other rows, for early stopping. Without them, each learner keeps back some of its own."""
    circuit: Callable[[], Circuit]
    linear: Callable[[], Linear]
    quick_network: Callable[[], MaskedNetwork]
    quick_trees: Callable[[], MaskedTrees]
    """They have seen only whole rows."""
    gaussians: Callable[[], Gaussians] | None
    """Only for several targets."""

    @classmethod
    def of(cls, problem: Problem, train: Sample, check: Sample | None, is_final: bool = True) -> Self:
        """Models that only serve to compare the candidates get a rougher circuit."""
        settings, task, gaussians = problem.settings, problem.task, None
        seed, effort, masks = settings.seed, settings.effort, random_masks(len(train.n_codes))

        def network() -> MaskedNetwork:
            masked = None if check is None else check.masked(masks, np.random.default_rng(seed))
            return fit_masked_network(train, seed, QUICK_SHARE * effort, masks, masked)

        circuit = partial(
            fit_circuit, train, seed, settings.options.circuit, effort if is_final else effort / 3
        )
        trees = cache(lambda: MaskedTrees(fit_forest(train, seed, effort / 2)))
        if isinstance(task, Several):
            gaussians = cache(partial(fit_gaussians, train, *task.sums(len(train.n_codes)), seed, effort))
        linear = cache(partial(fit_linear, train))
        return cls(train, check, cache(circuit), linear, cache(network), trees, gaussians)


@dataclass(frozen=True)
class Needs:
    """What is worth training in full. Without a probe, everything is."""

    network: bool = True
    """And with it the planner, which is taught by the network."""
    trees: bool = True
    ranker: Literal["linear", "network", "trees", "gaussians"] = "network"
    """The model that orders the features of the fixed subset. The Gaussians then do everything else too."""
    protocol: bool = True
    """One tree has no chance where a whole forest is clearly behind."""


def probe(problem: Problem, folds: list[QuickModels]) -> Needs:
    """See on the held-out rows what a network adds to a circuit and a linear model, and trees to those."""
    settings = problem.settings
    is_default = settings.predictor == settings.options.answer == "auto" and not settings.uses_frozen_model
    if is_default and settings.policy in ("auto", "static", "precision", "protocol") and _are_sums(problem):
        return Needs(network=False, trees=False, ranker="gaussians")
    is_staged = is_default and settings.policy in STAGED and not problem.task.targets_are_estimates
    if not is_staged or not suits_linear(problem.recorded):
        return Needs()

    def opinions(models: QuickModels) -> tuple[Sample, Floats]:
        assert models.check is not None
        fits: list[Callable[[], Predictor]] = [
            lambda: CircuitPredictor(models.circuit()),
            models.linear,
            models.quick_network,
            models.quick_trees,
        ]
        rows, rng = models.check[:MOST_PROBED], np.random.default_rng(settings.seed)
        shown = random_masks(len(rows.n_codes))(np.arange(len(rows)), rng)
        evidence = Evidence.reveal(rows.values, shown), Evidence.reveal(rows.values)
        experts = thread_map(lambda fit: fit(), fits)
        return rows, np.array([[expert.predict(seen) for expert in experts] for seen in evidence])

    parts, beliefs = zip(*thread_map(opinions, folds, "Trying quick models"), strict=True)
    rows, (masked, whole) = Sample.join(list(parts)), np.concatenate(beliefs, axis=2)

    def beats(better: Floats, worse: Floats, share: float, errors: float) -> bool:
        """Whether one blend saves a share of another's loss, and that by so many standard errors."""
        before, sampling = _blended_losses(worse, rows), rows.sampling
        gains = before - _blended_losses(better, rows)
        gain = float(sampling.mean(gains))
        noise = errors * doubt(len(folds)) * float(np.nan_to_num(sampling.error(gains)))
        return bool(gain > noise and gain - min(noise, 0.0) > share * sampling.mean(before))

    # The forest has seen only whole rows, so it is judged on those alone. It gets the benefit of the
    # doubt, as it gains most on rare classes, where the held-out rows say least.
    circuit, linear, network, forest = [0], [1], [2], [3]
    is_best = all(beats(whole[forest], whole[other], 0, errors=0) for other in (circuit, linear, network))
    are_cheap = len(folds) == 1 and rows.targets.shape[1] == 1  # one number, and no refitting
    trees = is_best or beats(whole, whole[:3], 0 if are_cheap else 0.03, errors=-1)
    if trees and all(beats(whole[forest], whole[other], 0.02, errors=1) for other in (linear, network)):
        return Needs(network=False, trees=True, ranker="trees")
    protocol = not any(
        beats(whole[other], whole[forest], 0.1, errors=3) for other in (circuit, linear, network)
    )
    if beats(masked[:3], masked[:2], 0.02, errors=2) or beats(whole[:3], whole[:2], 0.2, errors=2):
        return Needs(network=True, trees=trees, protocol=protocol)
    # Features are ranked on the training rows, which a network partly memorises if they are few.
    is_curved = beats(masked[network], masked[linear], 0.01, errors=2 if len(folds) > 1 else 0)
    return Needs(network=False, trees=trees, ranker="network" if is_curved else "linear", protocol=protocol)


def _are_sums(problem: Problem) -> bool:
    """Whether every target is a scale, or the Gaussians must answer as they say when to stop."""
    if not isinstance(problem.task, Several):
        return False
    return problem.settings.stops_by_precision or all(target.scale for target in problem.task.targets)


def _blended_losses(opinions: Floats, rows: Sample) -> Floats:
    blend = fit_blend(opinions, rows.targets, rows.classify, len(rows), rows.sampling.weights)
    beliefs = Blend((), *blend, rows.classify).combine(opinions)
    return (LogLoss() if rows.classify else SquaredError()).loss(beliefs, rows.targets)
