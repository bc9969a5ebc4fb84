"""Compare the base models on the held-out rows, to learn how much each is worth."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from askless.core.arrays import Floats
from askless.core.evidence import Evidence
from askless.core.objectives import LogLoss, SquaredError
from askless.core.parallel import thread_map
from askless.core.sample import Sample, random_masks
from askless.models.blend import Blend, fit_blend
from askless.training.candidates import Candidate
from askless.training.folds import Fold, error_factor
from askless.training.models import Findings, Models
from askless.training.problem import Problem

MOST_ROWS = 2000
# The network is trained in full only if a quick one saves this share of the loss, on partly observed
# rows or on whole ones.
LEAST_PARTIAL_SAVING = 0.02
LEAST_WHOLE_SAVING = 0.2


def compare_models(problem: Problem, folds: list[Fold], candidates: list[Candidate]) -> list[Fold]:
    """Return the folds with `Findings` added: how to blend the base models, and whether the network helps."""
    if not problem.answers_by_blend:
        return folds
    train_side_by_side([fold.models for fold in folds], "Fitting the base models")
    parts = [fold.held[: MOST_ROWS // len(folds)] for fold in folds]
    pairs = list(zip(folds, parts, strict=True))
    partial, whole = zip(*thread_map(lambda pair: _opinions(pair[0].models, pair[1]), pairs), strict=True)
    on_partial = np.hstack(partial)
    on_whole = np.hstack(whole)
    rows = Sample.join(parts)

    def network_saves(opinions: Floats, share: float) -> bool:
        """Whether the last expert, the network, lowers the blend's loss by `share` and by more than noise."""
        before = _blended_losses(opinions[:-1], rows)
        savings = before - _blended_losses(opinions, rows)
        noise = 2 * error_factor(len(folds)) * np.nan_to_num(rows.sampling.error(savings))
        return bool(rows.sampling.mean(savings) > max(noise, share * rows.sampling.mean(before)))

    repays = network_saves(on_partial, LEAST_PARTIAL_SAVING) or network_saves(
        on_whole[:-1], LEAST_WHOLE_SAVING
    )
    is_needed = any(candidate.needs_network for candidate in candidates)
    findings = Findings(repays, is_needed, _blend(on_partial, rows), _blend(on_whole, rows))
    return [replace(fold, models=fold.models.knowing(findings)) for fold in folds]


def train_side_by_side(all_models: list[Models], label: str) -> None:
    """Train the models that do not depend on each other, on as many threads as there are."""
    parts: list[Callable[[Models], object]] = [
        lambda models: models.stages,
        lambda models: models.quick_network,
        lambda models: models.simple_experts,
    ]
    thread_map(lambda job: job[0](job[1]), [(part, models) for part in parts for models in all_models], label)


def _opinions(models: Models, rows: Sample) -> tuple[Floats, Floats]:
    """Each expert's beliefs (experts, rows, outputs), first with random cells hidden and then on whole rows.

    The network comes last, except that on whole rows the model of the last stage follows it.
    """
    rng = np.random.default_rng(models.problem.settings.seed)
    partial = Evidence.reveal(rows.values, random_masks(len(rows.n_codes))(np.arange(len(rows)), rng))
    whole = Evidence.reveal(rows.values)
    general = (*models.simple_experts, models.quick_network)
    return (
        np.array([expert.predict(partial) for expert in general]),
        np.array([expert.predict(whole) for expert in (*general, models.stages.experts[-1])]),
    )


def _blend(opinions: Floats, rows: Sample) -> tuple[Floats, Floats]:
    return fit_blend(opinions, rows.targets, rows.classify, len(rows), rows.sampling.weights)


def _blended_losses(opinions: Floats, rows: Sample) -> Floats:
    beliefs = Blend((), *_blend(opinions, rows), rows.classify).combine(opinions)
    return (LogLoss() if rows.classify else SquaredError()).loss(beliefs, rows.targets)
