"""Which training rows are held out."""

import numpy as np

from askless.core.arrays import Bools, Ints
from askless.core.errors import AsklessError, warn
from askless.core.sample import Sample

FEW_ROWS = 2500
"""Below this every row is held out once, in turn, and the model is then fitted on all of them."""
FOLDS = 4
MOST_HELD_OUT = 5000
FEW_GROUPS = 10


def check_enough(count: int, what: str, needed: int) -> None:
    if count < needed:
        found = f"n_samples={count}" if what == "rows" else count  # scikit-learn's checks expect its term
        raise AsklessError(f"There are too few {what} ({found}); at least {needed} are needed.")


def groups_of(groups: Ints | None, rows: Ints | Bools | slice) -> Ints | None:
    return None if groups is None else groups[rows]


def warn_of_few_groups(groups: Ints) -> None:
    sizes = np.unique(groups, return_counts=True)[1]
    if (effective := sizes.sum() ** 2 / np.square(sizes).sum()) < FEW_GROUPS:
        warn(
            f"Of the {len(sizes):,} groups, the largest holds {sizes.max() / sizes.sum():.0%} of the rows, "
            f"and together they count as about {effective:.0f}. So scores and spending on new groups may "
            "differ much from the held-out ones. Add groups, or thin out any that dominates."
        )


def deal(sample: Sample, groups: Ints | None, hands: int, seed: int) -> Ints:
    """Deal the rows into `hands` of about equal size and class shares, keeping each group together."""
    rng = np.random.default_rng(seed)
    units = np.arange(len(sample)) if groups is None else np.unique(groups, return_inverse=True)[1]
    count = units.max() + 1
    check_enough(count, "rows" if groups is None else "groups", hands)
    strata = np.zeros(count, int)
    if sample.classify:
        strata[units] = sample.targets.argmax(axis=1)
    hand = np.empty(count, int)
    hand[np.lexsort((rng.random(count), strata))] = np.arange(count) % hands
    return hand[units]


def split(sample: Sample, groups: Ints | None, seed: int) -> list[tuple[Ints, Ints]]:
    """Return the training and held-out rows of each fold, in random order: one fold if rows are plenty."""
    few = len(sample) < FEW_ROWS or (groups is not None and len(np.unique(groups)) < FEW_ROWS / 10)
    hands = FOLDS if few else max(5, len(sample) // MOST_HELD_OUT)
    if groups is not None and not few:
        hands = min(hands, len(np.unique(groups)) // 50)
    hand = deal(sample, groups, hands, seed)
    order = np.random.default_rng(seed + 1).permutation(len(sample))
    return [(order[hand[order] != fold], order[hand[order] == fold]) for fold in range(hands if few else 1)]
