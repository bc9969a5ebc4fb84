"""Fit a circuit to training rows, with no settings to tune.

A mixture is the average of several *runs*, each a small mixture fitted under one `Recipe` of settings. The
recipes are picked by their loss on masked held-out rows.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from askless.core.arrays import Floats, Ints
from askless.core.objectives import LogLoss, SquaredError
from askless.core.parallel import thread_map
from askless.core.sample import Sample
from askless.models.circuits.bins import UNSEEN, find_strata, fit_bins
from askless.models.circuits.circuit import Circuit, Mixture
from askless.models.circuits.einsum import Halving, fit_einsum, random_regions
from askless.models.circuits.em import BinnedRows
from askless.models.circuits.mixture_runs import MixtureRuns, Recipe

RECIPES = (
    Recipe(0.0),
    Recipe(0.2),
    Recipe(0.5, 0.0, 1.3),
    Recipe(0.2, 0.5),
    Recipe(0.5, 0.5, 1.5),
    Recipe(0.5, 1.0, 1.5),
    Recipe(1.5, 0.5),
)
NEIGHBOURHOODS = Recipe(5.0, 0.7, overlap=8)
WIDE = 95
"""On tables of more columns, neighbourhoods are tried too. On narrower ones they gain nothing."""
RUNS = 12
"""The number of runs in a mixture at effort 1. The next two limits are also those at effort 1."""
MOST_LEAF_NUMBERS = 20_000_000
TRIAL_ROWS = 10_000
TRIAL_MASKS = 6_000
COMPONENT_CHARGE = 1e-5
"""The share of the loss that each component must save, as each slows every step."""


def fit_circuit(
    sample: Sample,
    seed: int,
    kind: str = "mixture",
    effort: float = 1.0,
    halve: Halving = random_regions,
    recipes: Sequence[Recipe] = (),
) -> Circuit:
    """Fit a joint distribution of the columns and the target, as a "mixture" or an "einsum" network.

    `effort` scales the runs averaged in a mixture, or the repetitions of a network, which `halve` lays out.
    `recipes` are those of `pick_recipes`, if similar rows have given them already.
    """
    rng = np.random.default_rng(seed)
    rows = _binned(sample)[rng.permutation(len(sample))]
    if kind == "einsum":
        return fit_einsum(rows, effort, halve, rng)
    recipes = (recipes or pick_recipes(sample, seed, effort))[: max(1, round(RUNS * effort))]
    # On more rows than were tried, keep the rows per component that did best.
    growth = max(1.0, len(sample) / TRIAL_ROWS) ** 0.5
    picks = [replace(recipe, density=recipe.density * growth) for recipe in recipes]
    return _fit_picks(MixtureRuns(rows, sample.n_codes == 0), picks, effort, rng)


def pick_recipes(sample: Sample, seed: int, effort: float) -> list[Recipe]:
    """The recipe of each run of a mixture, the most useful first."""
    rng = np.random.default_rng(seed + 1)
    rows = _binned(sample)
    tried = min(len(sample), max(1000, int(TRIAL_ROWS * min(1, effort))))
    # Groups are held out whole, or the recipes that memorise would be picked.
    train, check = sample.sampling.hold_out(rows.strata, tried // 4, rng)
    if len(check) < 5:
        return [RECIPES[0]]
    runs = MixtureRuns(rows[train[: tried - tried // 4]], sample.n_codes == 0)
    return _best_recipes(runs, rows[check], sample.classify, effort, rng)


def _binned(sample: Sample) -> BinnedRows:
    strata = find_strata(sample)
    wanted = min(0.75 * len(sample) ** (1 / 3), 3200 / sample.values.shape[1])
    bins = fit_bins(sample, strata, most=int(np.clip(wanted, 3, 16)))
    weights = sample.sampling.row_weights(len(sample))
    return BinnedRows(bins, bins.encode(sample.values), strata, sample.targets, weights)


def _best_recipes(
    runs: MixtureRuns, check: BinnedRows, classify: bool, effort: float, rng: np.random.Generator
) -> list[Recipe]:
    """Try each recipe, then pick the runs, each time the one that most helps the average on held-out rows."""
    count = max(1, round(RUNS * effort))
    check = check[np.arange(min(TRIAL_MASKS, 20 * len(check))) % len(check)]
    masked = _mask(check.cells, runs.relevance, rng)

    def attempt(task: tuple[Recipe, np.random.Generator]) -> tuple[Floats, Floats]:
        mixture = runs.run(*task)
        return mixture.log_probability(masked), mixture.expect(masked)

    # Overlap smooths as averaging does, so one run of neighbourhoods may take all the room.
    dense = replace(NEIGHBOURHOODS, most_components=MOST_LEAF_NUMBERS * effort / len(runs.bins))
    recipes = (*RECIPES, dense) if runs.bins.columns > WIDE else RECIPES
    results = thread_map(attempt, zip(recipes, rng.spawn(len(recipes)), strict=True))
    logs, beliefs = (np.array(arrays) for arrays in zip(*results, strict=True))
    masses = np.exp(np.maximum(logs - logs.max(axis=0), -200))[..., None]
    objective = LogLoss() if classify else SquaredError()
    charges = COMPONENT_CHARGE * np.array([runs.components(recipe).sum() for recipe in RECIPES])
    picks: list[int] = []
    for _ in range(count):
        mass = masses + masses[picks].sum(axis=0)
        blends = (masses * beliefs + (masses[picks] * beliefs[picks]).sum(axis=0)) / mass
        losses = objective.loss(blends, check.targets) if len(runs.sizes) > 1 else -np.log(mass[..., 0])
        means = np.average(losses, 1, check.weights)
        # Neighbourhoods take all the runs or none: mixed with EM's, they guide a policy less well.
        if not picks and recipes[-1] is dense and _about_the_best(means):
            return [dense] * count
        picks.append(int((means[: len(RECIPES)] + charges * abs(means.min())).argmin()))
    return [recipes[pick] for pick in picks]


def _about_the_best(losses: Floats) -> bool:
    """Whether the last recipe achieves 95% of the best recipe's gain over the first, the simplest.

    The last recipe is that of neighbourhoods. It wins such a near tie, because neighbourhoods are quicker to
    fit and gain more from further rows.
    """
    return bool(losses[-1] - losses.min() <= 0.05 * (losses[0] - losses.min()))


def _mask(cells: Ints, relevance: Floats, rng: np.random.Generator) -> Ints:
    """Keep a few cells of each row, mostly relevant ones, as a policy would."""
    waits = rng.exponential(size=cells.shape) / (relevance + 0.02)
    last = rng.integers(min(cells.shape[1], 20), size=len(cells))
    longest = np.sort(waits)[np.arange(len(cells)), last, None]
    return np.where(waits <= longest, cells, UNSEEN)


def _fit_picks(runs: MixtureRuns, picks: list[Recipe], effort: float, rng: np.random.Generator) -> Mixture:
    """Fit as many of the picked recipes as the size limit allows, and average them into one mixture."""
    numbers = np.cumsum([runs.components(recipe).sum() * len(runs.bins) for recipe in picks])
    picks = picks[: max(1, int((numbers <= MOST_LEAF_NUMBERS * effort).sum()))]
    # With one component per stratum nothing is random, so one run stands for all.
    repeats = Counter((recipe, index if recipe.density else 0) for index, recipe in enumerate(picks))
    tasks = zip((recipe for recipe, _ in repeats), rng.spawn(len(repeats)), strict=True)
    mixtures = thread_map(lambda task: runs.run(*task), tasks, "Fitting a circuit")
    priors = np.concatenate([run.priors * n for run, n in zip(mixtures, repeats.values(), strict=True)])
    leaves = np.vstack([run.leaves for run in mixtures])
    means = np.vstack([run.means for run in mixtures])
    return Mixture(runs.bins, leaves, priors / priors.sum(), means)
