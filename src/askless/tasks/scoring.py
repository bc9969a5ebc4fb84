"""The measures that a model can be fitted for and judged by, and which of them suits which problem."""

from typing import Any

from askless.core.arrays import Floats
from askless.core.errors import AsklessError, listing, option, suggest
from askless.tasks.decision_rule import Rule

ACCURACY = "accuracy"
BALANCED_ACCURACY = "balanced_accuracy"
LOG_LOSS = "log_loss"
AUROC = "auroc"
RMSE = "rmse"
FOR_CLASSES = (ACCURACY, BALANCED_ACCURACY, LOG_LOSS, AUROC)
SCORINGS = (*FOR_CLASSES, RMSE)
OF_RISKS = (LOG_LOSS, AUROC)
"""The scorings that judge the predicted probabilities rather than the answers."""
RARE_CLASS = 0.2
"""A class is rare under this share of the rows. Accuracy would then hide how well it is found."""


def read_scoring(name: Any) -> str | None:
    """The scoring that a user named, in any letter case."""
    if name is None:
        return None
    if isinstance(name, str) and name.lower() in SCORINGS:
        return name.lower()
    hint = suggest(name, SCORINGS) if isinstance(name, str) else ""
    raise AsklessError(f"The scoring is {name!r}; use one of {listing(SCORINGS)}.{hint}")


def has_rare_class(sizes: Floats) -> bool:
    """Whether there are two classes, of these sizes, and one of them is rare."""
    return len(sizes) == 2 and bool(0 < sizes.min() < RARE_CLASS * sizes.sum())


def for_classes(
    asked: str | None, labels: tuple[str, ...], shares: Floats, rule: Rule, has_error_costs: bool
) -> str | None:
    """The scoring of a classifier. There is none if error costs or an operating point decide."""
    if has_error_costs:
        refuse_beside(asked, "error_costs", "the least sum of prices and error costs")
        return None
    if rule.requirement:
        refuse_beside(asked, rule.requirement.measure, "the fewest mistakes at that operating point")
        return None
    if asked is None:
        # A referral is weighed against a wrong answer, so it needs a model that is fitted for answers.
        return AUROC if has_rare_class(shares) and rule.refer_cost is None else ACCURACY
    if asked not in FOR_CLASSES:
        raise AsklessError(
            f"The scoring {asked!r} is for a number, but the target has classes. Use one of "
            f"{listing(FOR_CLASSES)}, or set the task to regress."
        )
    if asked == AUROC and len(labels) > 2 and not rule.positive:
        raise AsklessError(
            f"AUROC ranks the cases by one risk, but there are {len(labels)} classes. Name one or more of "
            f"{listing(labels)} with {option('positive')}, or use the scoring {LOG_LOSS!r}."
        )
    return asked


def for_a_number(asked: str | None) -> str:
    if asked not in (None, RMSE):
        raise AsklessError(
            f"The scoring {asked!r} is for classes, but the target is a number. Use {RMSE!r}, or set the "
            "task to classify."
        )
    return RMSE


def check_for_several(asked: str | None, are_numbers: bool) -> None:
    """Refuse a scoring for several targets, unless it is the RMSE and all the targets are numbers."""
    if asked is not None and not (asked == RMSE and are_numbers):
        raise AsklessError(
            f"Several targets are judged together, by their errors in standard deviations, and not by "
            f"{asked!r}. Leave out {option('scoring')}, or fit one target at a time."
        )


def refuse_beside(asked: str | None, parameter: str, aim: str) -> None:
    """Refuse a scoring where another parameter already says what the fit aims at."""
    if asked is not None:
        raise AsklessError(
            f"With {option(parameter)} the fit aims at {aim}, and not at {asked!r}. Leave out "
            f"{option('scoring')} or {option(parameter)}."
        )
