"""How class probabilities become an answer: at an operating point, and with referral."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from askless.core.arrays import Bools, Floats, Ints
from askless.core.errors import AsklessError, listing, option, suggest
from askless.core.objectives import ErrorCosts, LogLoss, Objective
from askless.core.sampling import Sampling
from askless.tables.categories import matcher, spelling_for
from askless.tables.cells import PLAIN, cell_text

REFER = "refer"
SENSITIVITY = "sensitivity"
SPECIFICITY = "specificity"
RULE_PARAMETERS = ("positive", SENSITIVITY, SPECIFICITY, "refer_cost")
RULE_NEEDS_CLASSES = "A positive class, a sensitivity, a specificity and referral need classes"
CONFIDENCE = 0.9


@dataclass(frozen=True)
class Requirement:
    """A sensitivity or a specificity (the `measure`) that must be at least `share`."""

    measure: str
    share: float
    confidence: float = CONFIDENCE
    """The chance, over the rows that set the threshold, that the share holds in the population."""
    cases: int = 0
    """How many cases set the threshold: positive ones for a sensitivity, negative ones for a specificity."""
    is_promised: bool = False
    """False if those cases were too few, or if the spending or the prices have changed since."""
    other_share: float = math.nan
    """The other of the two measures, on the rows that set the threshold."""

    @property
    def cases_needed(self) -> int:
        """The fewest cases for which even their most extreme score gives a threshold that is safe enough."""
        return math.ceil(math.log(1 - self.confidence) / math.log(self.share))


@dataclass(frozen=True)
class Rule:
    """How class probabilities become an answer. By default, it is the class with the least expected loss."""

    positive: tuple[int, ...] = ()
    """The classes that count as a finding."""
    threshold: float | None = None
    """The answer is a positive class exactly if the positive classes' probabilities add up to this or more.
    """
    requirement: Requirement | None = None
    refer_cost: float | None = None
    """A case is referred if its answer is expected to cost more than this in mistakes."""
    mistake_cost: float | None = None
    """What a mistake costs where there are no error costs."""
    fallback_threshold: float | None = None
    """It replaces `threshold` for a case that lacks evidence, so that the requirement holds there too."""

    @property
    def for_fallbacks(self) -> "Rule":
        return self if self.fallback_threshold is None else replace(self, threshold=self.fallback_threshold)

    def is_positive(self, classes: int) -> Bools:
        return np.isin(np.arange(classes), self.positive)

    def chances(self, beliefs: Floats) -> Floats:
        """Each case's chance of a finding."""
        return np.asarray(beliefs[..., list(self.positive)].sum(axis=-1))

    def finds(self, beliefs: Floats) -> Bools:
        """Whether each case reaches the threshold."""
        assert self.threshold is not None
        return self.chances(beliefs) >= self.threshold

    def is_owed(self, truth: Floats) -> Bools:
        """The cases that the requirement is about: the positive ones, or for a specificity the others."""
        assert self.requirement is not None
        return np.asarray((self.chances(truth) > 0) == (self.requirement.measure == SENSITIVITY))

    def signed(self, chances: Floats) -> Floats:
        """Probabilities of a finding, negated for a specificity, so that higher favours the requirement."""
        assert self.requirement is not None
        return chances if self.requirement.measure == SENSITIVITY else -chances

    def sureness(self, beliefs: Floats) -> Floats:
        """Per case, a score that rises with the probability of the side that the requirement is about."""
        return self.signed(self.chances(beliefs))

    def classes(self, beliefs: Floats, objective: Objective) -> Ints:
        """The class that each case gets unless it is referred."""
        if self.threshold is None:
            return objective.answer(beliefs)
        allowed = self.finds(beliefs)[..., None] == self.is_positive(beliefs.shape[-1])
        return np.asarray(np.where(allowed, self._risks(beliefs, objective), np.inf).argmin(axis=-1))

    def choices(self, beliefs: Floats, objective: Objective, stakes: Floats | float = 1.0) -> Ints:
        """Each case's class, or the number of classes if it is referred."""
        classes = self.classes(beliefs, objective)
        if self.refer_cost is None or not (self.mistake_cost or isinstance(objective, ErrorCosts)):
            return classes
        risks = np.take_along_axis(self._risks(beliefs, objective), classes[..., None], axis=-1)[..., 0]
        return np.where(risks * stakes > self.refer_cost, beliefs.shape[-1], classes)

    def _risks(self, beliefs: Floats, objective: Objective) -> Floats:
        """What each answer is expected to cost."""
        if isinstance(objective, ErrorCosts):
            return np.asarray(np.einsum("...t,ta->...a", beliefs, objective.table))
        if isinstance(objective, LogLoss) and objective.weights is not None:
            beliefs = beliefs * objective.weights
        return np.asarray((beliefs.sum(axis=-1, keepdims=True) - beliefs) * (self.mistake_cost or 1.0))

    def tail_losses(self, beliefs: Floats, truth: Floats, sampling: Sampling) -> Floats:
        """Per row, a loss whose mean approximates the other kind of error at the required operating point.

        For a sensitivity of 0.95 the mean is the share of negative cases that score as high as a positive
        one, averaged over the 5% of positive cases that score lowest. The threshold will lie among those.
        """
        assert self.requirement is not None
        is_owed = self.is_owed(truth)
        if is_owed.all() or not is_owed.any():
            return np.ones(len(truth))
        scores = self.sureness(beliefs)
        weights = sampling.row_weights(len(truth))
        order = np.argsort(scores[~is_owed])
        below = np.append(0, weights[~is_owed][order].cumsum())
        error_rates = 1 - below[np.searchsorted(scores[~is_owed][order], scores[is_owed])] / below[-1]
        rate_at_threshold = np.quantile(
            error_rates, self.requirement.share, method="inverted_cdf", weights=weights[is_owed]
        )
        excess = np.maximum(error_rates - rate_at_threshold, 0) / (1 - self.requirement.share)
        mean_excess = np.average(excess, weights=weights[is_owed])
        losses = np.full(len(truth), rate_at_threshold + mean_excess)
        losses[is_owed] += (excess - mean_excess) * weights.sum() / weights[is_owed].sum()
        return losses

    def parameters(self, originals: tuple[Any, ...]) -> dict[str, Any]:
        """The parameters with which a fit would make this rule again."""
        found = {
            "positive": [originals[index] for index in self.positive] or None,
            "refer_cost": self.refer_cost,
        }
        return found | ({self.requirement.measure: self.requirement.share} if self.requirement else {})


def read_rule(parameters: Mapping[str, Any], labels: tuple[str, ...], originals: tuple[Any, ...]) -> Rule:
    """Check what a fit was asked for. The fit sets the threshold later."""
    positive = find_positive(parameters.get("positive"), labels, originals)
    refer_cost = parameters.get("refer_cost")
    asked = {
        name: share for name in (SENSITIVITY, SPECIFICITY) if (share := parameters.get(name)) is not None
    }
    if len(asked) > 1:
        raise AsklessError("One threshold cannot promise both a sensitivity and a specificity; give one.")
    requirement = None
    for name, share in asked.items():
        if not isinstance(share, Real) or not 0 < float(share) < 1:
            raise AsklessError(f"The {name} is {share!r}; use a share between 0 and 1, such as 0.95.")
        if not positive:
            raise AsklessError(
                f"A {name} needs to know what counts as a finding. Name one or more of {listing(labels)} "
                f"with {option('positive')}."
            )
        requirement = Requirement(name, float(share))
    if refer_cost is None:
        return Rule(positive, requirement=requirement)
    if not isinstance(refer_cost, Real) or not 0 <= float(refer_cost) < math.inf:
        raise AsklessError(f"The refer cost is {refer_cost!r}; use a number, zero or more.")
    if REFER in map(str.casefold, labels):
        raise AsklessError(f"A class is called {REFER!r}, like a referral. Rename that class.")
    return Rule(positive, requirement=requirement, refer_cost=float(refer_cost))


def find_positive(names: Any, labels: tuple[str, ...], originals: tuple[Any, ...]) -> tuple[int, ...]:
    """The indices of one class or several, as the user wrote them."""
    if names is None:
        return ()
    found = set()
    for name in names if isinstance(names, Iterable) and not isinstance(names, str) else [names]:
        if (place := matcher(spelling_for([name], labels, originals)).code(PLAIN.spell(cell_text(name)))) < 0:
            hint = suggest(str(name), labels) or f" The classes are {listing(labels)}."
            raise AsklessError(f"{option('positive')} names {name!r}, which is not a class.{hint}")
        found.add(place)
    if len(found) == len(labels):
        raise AsklessError(f"{option('positive')} names every class. Leave out those that are no finding.")
    return tuple(sorted(found))
