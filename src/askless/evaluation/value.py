"""What logged rows can and cannot say about a way of choosing treatments."""

from dataclasses import replace

import numpy as np

from askless.core.arrays import Floats, Ints
from askless.core.errors import AsklessError, listing, warn
from askless.core.sample import Sample
from askless.core.sampling import effective_size
from askless.evaluation.cases import Cases
from askless.fitted.model import Model
from askless.tables.targets import match_labels, read_labels
from askless.training.causal import FEW_EFFECTIVE, Counterfactuals, Log, study
from askless.training.treatments import Records

FEW_EVENTS = 30


def with_records(cases: Cases, records: Records, model: Model) -> Cases:
    """Read the logged treatments and outcomes of the cases, and report the rows that cannot be scored."""
    labels, table = model.task.labels, records.treatment
    name, column = records.outcome.names[0], table.names[0]
    outcome, match = records.outcome.numbers(name), match_labels(read_labels(table, column), labels)
    if match.unseen and not (match.index >= 0).any():
        raise AsklessError(
            f"Column {column!r} of {table.source} holds {listing(match.unseen)}, but the model's treatments "
            f"are {listing(labels)}. Write them as in training."
        )
    usable = np.flatnonzero((match.index >= 0) & ~np.isnan(outcome))
    if not len(usable):
        warn(
            f"No row of {table.source} has both {name!r} and {column!r}, so there are only costs and choices."
        )
        return cases
    if absent := len(cases) - len(usable):
        strangers = f", or one that training never saw ({listing(match.unseen)})" * bool(match.unseen)
        warn(
            f"{absent:,} of {len(cases):,} rows have no {name!r} or no {column!r}{strangers}. "
            "They count towards the costs only."
        )
    sample = Sample(cases.rows[usable], outcome[usable, None], model.schema.n_codes, False)
    log = records.log(match.index, usable, labels)
    cases = replace(cases, respelled=match.respelled)
    return with_log(cases, usable, sample, log, len(labels), model.history.seed)


def with_log(cases: Cases, usable: Ints, sample: Sample, log: Log, treatments: int, seed: int) -> Cases:
    """Score every treatment for the `usable` cases, of which `sample` holds the outcomes.

    The models are cross-fitted on these very rows. Those of training would flatter the policy that they
    taught, and would be wrong if treatments were given otherwise here.
    """
    groups = None if cases.groups is None else cases.groups[usable]
    found = study(sample, log, treatments, groups, seed).counterfactuals

    def spread(array: np.ndarray) -> np.ndarray:
        whole = np.full((len(cases), *array.shape[1:]), False if array.dtype == bool else np.nan)
        whole[usable] = array
        return whole

    found = Counterfactuals(*map(spread, vars(found).values()))
    return replace(cases, truth=found.doubly_robust, counterfactuals=found)


def weights_followed(cases: Cases, choices: Ints) -> Floats:
    """Per scored case, its weight if the log gave it the treatment now chosen, and else zero."""
    assert cases.counterfactuals is not None
    weights: Floats = cases.counterfactuals.weights[np.arange(len(cases)), choices][cases.scored]
    return weights


def doubts(cases: Cases, choices: Ints, labels: tuple[str, ...]) -> list[str]:
    """Why the estimated value of these choices deserves a second look."""
    if cases.counterfactuals is None:
        return []
    found, weights = cases.counterfactuals[cases.scored], weights_followed(cases, choices)
    lines = found.doubts()
    if untried := [labels[a] for a in np.unique(choices[cases.scored]) if not found.weights[:, a].any()]:
        lines.append(f"No row here was given {listing(untried)}, so the value of choosing it is a guess.")
    if (size := effective_size(weights)) < max(FEW_EFFECTIVE, 0.1 * np.count_nonzero(weights)):
        lines.append(
            f"The effective sample is small: the {np.count_nonzero(weights):,} rows that got the chosen "
            f"treatment weigh as much as {size:,.0f} equal ones. The interval may be too narrow."
        )
    outcomes = found.outcome[weights > 0]
    usual = np.unique(outcomes, return_counts=True)[1].max(initial=0)
    if (events := len(outcomes) - usual) < min(FEW_EVENTS, usual):
        lines.append(
            f"The outcome is rare: it occurs in {events} of the {len(outcomes):,} rows that got the "
            "chosen treatment. That is too few to rank policies, and the interval may be too narrow."
        )
    return lines
