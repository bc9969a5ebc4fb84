"""The radius of the conformal sets or intervals."""

import math
from dataclasses import replace

import numpy as np

from askless.core.arrays import Bools, Floats
from askless.core.errors import warn
from askless.core.evidence import Evidence
from askless.core.sample import Sample
from askless.fitted.model import Model
from askless.tasks.conformal import Conformal

HIDDEN_SHARES = (0.2, 0.4, 0.6, 0.8, 1.0)
USUAL_SHARE = 0.2
MOST_SHARE = 0.5
"""The usual and the largest share of the rows that is kept back for calibration."""
SPARE = 2.0
"""With just the draws that a coverage needs, the radius is their largest miss. Twice as many narrow it."""


def share_for_coverage(recorded: Sample, coverage: float | None) -> float:
    """The share of the rows to keep back, if the usual one holds too few draws and a larger one enough."""
    if coverage is None:
        return 0.0
    typical = _typical_weights(recorded)
    least = _draws_needed(coverage) * typical.max() / typical.sum()
    return float(SPARE * least) if USUAL_SHARE / SPARE < least <= MOST_SHARE else 0.0


def with_coverage(model: Model, kept_back: Sample, whole: Sample, coverage: float | None) -> Model:
    """Calibrate on rows that chose nothing else. `whole` is the table that they were taken from."""
    if coverage is None or (form := model.task.regions) is None:
        return model
    trace, beliefs = model.replay(kept_back.records, "Calibrating the coverage")
    radius = radius_for(form.misses(beliefs, kept_back.targets), kept_back, whole, coverage)
    if math.isinf(radius):
        unit = "rows" if kept_back.sampling.groups is None else "groups"
        warn(
            f"{len(_typical_weights(kept_back)):,} calibration {unit} are too few, or too unevenly weighted, "
            f"for a coverage of {coverage:g}, so no answer is ruled out. It needs at least "
            f"{math.ceil(_draws_needed(coverage) / MOST_SHARE):,} {unit} in the table. "
            "Add some, or ask for less."
        )
    conformal = Conformal(coverage, radius, len(kept_back))
    return replace(model, conformal=_widened(conformal, model, kept_back, whole, trace.asked))


def radius_for(misses: Floats, rows: Sample, whole: Sample, coverage: float) -> float:
    """The largest miss that must be covered. A group is one draw, however many rows it has."""
    if round(_typical_weights(rows).sum() / _typical_weights(whole).max(), 9) < _draws_needed(coverage):
        return math.inf
    order = np.argsort(misses)
    covered = rows.sampling.row_weights(len(rows))[order].cumsum()
    # The new draw may hold the worst misses of all, and weigh as much as any in the table.
    needed = coverage * (covered[-1] + whole.sampling.draw_weights(len(whole)).max())
    # If one large group asks for more than there is, the largest miss still covers enough whole groups.
    rank = min(int(np.searchsorted(covered, round(needed, 9))), len(misses) - 1)
    return float(misses[order[rank]])


def _draws_needed(coverage: float) -> float:
    """A new draw is worse than all of n others once in n + 1 times."""
    return round(coverage / (1 - coverage), 9)


def _typical_weights(rows: Sample) -> Floats:
    """Per draw, the mean weight of its rows."""
    return np.asarray(rows.sampling.draw_weights(len(rows)) / np.bincount(rows.sampling.units(len(rows))))


def _widened(conformal: Conformal, model: Model, kept_back: Sample, whole: Sample, asked: Bools) -> Conformal:
    """Add the radii for cases with more gaps than is usual, by hiding answers of the calibration rows."""
    assert model.task.regions is not None
    gaps = model.gaps(kept_back.records.only(asked))
    shares = [float(np.quantile(gaps, 0.95))]
    radii = [conformal.radius]
    lots = np.random.default_rng(model.history.seed).random(asked.shape) + model.market.known_at_start(
        kept_back.records
    )
    for share in (share for share in HIDDEN_SHARES if share > shares[0] and conformal.radius < math.inf):
        beliefs = model.predictor.predict(
            Evidence.reveal(np.where(lots < share, np.nan, kept_back.values), asked)
        )
        misses = model.task.regions.misses(beliefs, kept_back.targets)
        shares.append(share)
        radii.append(max(radii[-1], radius_for(misses, kept_back, whole, conformal.coverage)))
    return replace(conformal, gaps=tuple(shares), wider=tuple(radii[1:]))
