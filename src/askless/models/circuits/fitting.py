"""Fit a circuit to training rows, with no settings to tune."""

from collections import Counter
from dataclasses import replace

import numpy as np

from askless.core.arrays import Bools, Floats, Ints
from askless.core.errors import AsklessError
from askless.core.objectives import LogLoss, SquaredError
from askless.core.parallel import thread_map
from askless.core.sample import Sample
from askless.models.circuits.binning import fit_bins
from askless.models.circuits.bins import UNSEEN, Bins
from askless.models.circuits.circuit import Circuit
from askless.models.circuits.einsum import EinsumNetwork, random_regions, spatial_regions
from askless.models.circuits.einsum_em import EinsumTrainer
from askless.models.circuits.em import bin_marginals, run_em
from askless.models.circuits.mixture import Mixture
from askless.models.circuits.mixture_runs import MixtureRuns, Recipe, average
from askless.models.circuits.strata import find_strata, stratum_means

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
"""On tables of more columns, neighbourhoods join the race. On narrower ones they gain nothing."""
RUNS = 12
"""At effort 1, like the two limits that follow."""
MOST_LEAF_NUMBERS = 20_000_000
RACE_ROWS = 10_000
RACE_MASKS = 6_000
EINSUM_UPDATES = 80


def fit_circuit(
    sample: Sample,
    seed: int,
    kind: str = "mixture",
    effort: float = 1.0,
    supervised: bool = True,
    image_shape: tuple[int, int] | None = None,
    groups: Ints | None = None,
) -> Circuit:
    """Fit a joint distribution of the columns and the target.

    Parameters
    ----------
    kind : "mixture" or "einsum"
    effort : float
        Scales the work: the runs averaged in a mixture, the repetitions of an Einsum network.
    supervised : bool
        If False the targets shape nothing, and the circuit always expects their mean.
    image_shape : (height, width), optional
        Says that the columns are an image, row by row. An Einsum network then has patches as its regions.
    groups : int array of shape (rows,), optional
        Marks related rows. Recipes are then judged on whole groups, or those that memorise would win.
    """
    columns = sample.values.shape[1]
    if kind not in ("mixture", "einsum"):
        raise AsklessError(f"The kind of circuit is {kind!r}; use 'mixture' or 'einsum'.")
    if not 0 < effort < np.inf:
        raise AsklessError(f"The effort is {effort}; use a number above zero.")
    if not sample.values.size:
        raise AsklessError("A circuit needs at least one training row and one feature.")
    if image_shape and (min(image_shape) < 1 or np.prod(image_shape) != columns):
        raise AsklessError(f"An image of shape {image_shape} does not have {columns} pixels; correct it.")

    rng = np.random.default_rng(seed)
    raced = min(len(sample), max(1000, int(RACE_ROWS * min(1, effort))))
    order, held = rng.permutation(len(sample)), raced // 4
    if groups is not None:
        if len(groups) != len(sample):
            raise ValueError(f"There are {len(sample)} rows, but groups for {len(groups)}.")
        judges = _quarter_of_groups(groups[order[:raced]], rng)
        order[:raced], held = order[np.argsort(~judges, kind="stable")], int(judges.sum())
    strata = find_strata(sample) if supervised else np.zeros(len(sample), dtype=np.int64)
    most = int(np.clip(min(0.75 * len(sample) ** (1 / 3), 3200 / columns), 3, 16))
    bins = fit_bins(sample.values, sample.n_codes, strata, most)
    cells, strata, targets = bins.encode(sample.values)[order], strata[order], sample.targets[order]
    if not supervised:
        targets = np.broadcast_to(targets.mean(axis=0), targets.shape)
    if kind == "einsum":
        return _fit_einsum(bins, cells, strata, targets, effort, image_shape, rng)

    def prepare(rows: slice) -> MixtureRuns:
        return MixtureRuns(bins, cells[rows], strata[rows], targets[rows], sample.n_codes == 0)

    picks = [RECIPES[0]]
    if held >= 5:
        picks = _race(prepare(slice(held, raced)), cells[:held], targets[:held], sample.classify, effort, rng)
    # Beyond the size of a race, keep the rows per component that won it.
    growth = max(1.0, len(sample) / RACE_ROWS) ** 0.5
    picks = [replace(recipe, density=recipe.density * growth) for recipe in picks]
    return _fit_picks(prepare(slice(None)), picks, effort, rng)


def _quarter_of_groups(groups: Ints, rng: np.random.Generator) -> Bools:
    """Mark whole groups that make up about a quarter of the rows, and never over three fifths."""
    distinct, sizes = np.unique(groups, return_counts=True)
    order = rng.permutation(np.flatnonzero(sizes <= len(groups) / 3))
    return np.isin(groups, distinct[order[sizes[order].cumsum() - sizes[order] < len(groups) / 4]])


def _race(
    runs: MixtureRuns, cells: Ints, targets: Floats, classify: bool, effort: float, rng: np.random.Generator
) -> list[Recipe]:
    """Try each recipe, then pick the runs, each time the one that most helps the average on held-out rows."""
    count = max(1, round(RUNS * effort))
    rows = np.arange(RACE_MASKS) % len(cells)
    masked, targets = _mask(cells[rows], runs.relevance, rng), targets[rows]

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
    picks: list[int] = []
    for _ in range(count):
        mass = masses + masses[picks].sum(axis=0)
        blends = (masses * beliefs + (masses[picks] * beliefs[picks]).sum(axis=0)) / mass
        losses = objective.loss(blends, targets) if len(runs.sizes) > 1 else -np.log(mass[..., 0])
        means = losses.mean(axis=1)
        # Neighbourhoods take all the runs or none: mixed with EM's, they guide a policy less well.
        if not picks and recipes[-1] is dense and _about_the_best(means):
            return [dense] * count
        picks.append(int(means[: len(RECIPES)].argmin()))
    return [recipes[pick] for pick in picks]


def _about_the_best(losses: Floats) -> bool:
    """Whether the last recipe has nearly all that any gains over the first, the simplest.

    Neighbourhoods win such a tie, as they are quicker to fit and gain more from the rows beyond a race's.
    """
    return bool(losses[-1] - losses.min() <= 0.05 * (losses[0] - losses.min()))


def _mask(cells: Ints, relevance: Floats, rng: np.random.Generator) -> Ints:
    """Keep a few cells of each row, mostly relevant ones, as a policy would."""
    waits = rng.exponential(size=cells.shape) / (relevance + 0.02)
    last = rng.integers(min(cells.shape[1], 20), size=len(cells))
    return np.where(waits <= np.sort(waits)[np.arange(len(cells)), last, None], cells, UNSEEN)


def _fit_picks(runs: MixtureRuns, picks: list[Recipe], effort: float, rng: np.random.Generator) -> Mixture:
    numbers = np.cumsum([runs.components(recipe).sum() * len(runs.bins) for recipe in picks])
    picks = picks[: max(1, int((numbers <= MOST_LEAF_NUMBERS * effort).sum()))]
    # With one component per stratum nothing is random, so one run stands for all.
    repeats = Counter((recipe, index if recipe.density else 0) for index, recipe in enumerate(picks))
    tasks = zip((recipe for recipe, _ in repeats), rng.spawn(len(repeats)), strict=True)
    mixtures = thread_map(lambda task: runs.run(*task), tasks, "Fitting a circuit")
    return average(mixtures, np.array(list(repeats.values()), dtype=float))


def _fit_einsum(
    bins: Bins,
    cells: Ints,
    strata: Ints,
    targets: Floats,
    effort: float,
    image_shape: tuple[int, int] | None,
    rng: np.random.Generator,
) -> EinsumNetwork:
    count, depth = int(strata.max()) + 1, int(np.clip(np.log2(bins.columns) // 2, 1, 3))
    width = int(np.clip(np.sqrt(len(cells)) / 6, 2, 20))
    repetitions = max(round(4 * effort), -(-count // width))
    regions = [
        spatial_regions(image_shape, depth, rng) if image_shape else random_regions(bins.columns, depth, rng)
        for _ in range(repetitions)
    ]
    root_strata = np.arange(repetitions * width) % count
    means = stratum_means(targets, strata)[root_strata]
    pseudo_counts = bin_marginals(bins, cells) * np.where(bins.sizes > 3, bins.sizes, 1)[bins.column_of]
    trainer = EinsumTrainer(bins, np.column_stack(regions), cells, strata, root_strata, means, pseudo_counts)
    batch = 2000
    epochs = int(np.clip(EINSUM_UPDATES * batch / len(cells), 2, 20))
    return trainer.network(run_em(trainer.start(depth, rng), trainer.recount, len(cells), epochs, batch))
