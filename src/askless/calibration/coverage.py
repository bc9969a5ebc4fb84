"""Split conformal calibration: find the radius at which sets or intervals have the requested coverage.

A row's *miss* is its nonconformity score, the radius needed to cover its true target. A *draw* is an
independent unit of the sample: a group if the rows have groups, and otherwise a row.
"""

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
"""The shares of unavailable answers for which a wider radius is calibrated."""
USUAL_SHARE = 0.2
"""The share of the rows that is normally kept back for calibration."""
MOST_SHARE = 0.5
"""The largest share of the rows that may be kept back."""
SPARE = 2.0
"""Keep back this many times the fewest draws needed. With the fewest, the radius is their largest miss."""


def share_for_coverage(recorded: Sample, coverage: float | None) -> float:
    """The share of the rows to keep back, or 0 if the usual share is enough or no allowed share is."""
    if coverage is None:
        return 0.0
    typical = _typical_weights(recorded)
    least = _draws_needed(coverage) * typical.max() / typical.sum()
    return float(SPARE * least) if USUAL_SHARE / SPARE < least <= MOST_SHARE else 0.0


def with_coverage(model: Model, kept_back: Sample, whole: Sample, coverage: float | None) -> Model:
    """Add conformal radii, calibrated on the `kept_back` rows, which took no part in the fit.

    `whole` is the table from which those rows were taken.
    """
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
    """The weighted conformal quantile of `misses`, or infinity if the rows hold too few draws."""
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
    """The fewest draws that can show a coverage: 9 for 0.9.

    A new draw is worse than all of n others once in n + 1 times.
    """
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
    # A cell is hidden if its lot is below the share. Adding 1 protects the cells known at the start.
    known_at_start = model.market.known_at_start(kept_back.records)
    lots = np.random.default_rng(model.history.seed).random(asked.shape) + known_at_start
    for share in (share for share in HIDDEN_SHARES if share > shares[0] and conformal.radius < math.inf):
        beliefs = model.predictor.predict(
            Evidence.reveal(np.where(lots < share, np.nan, kept_back.values), asked)
        )
        misses = model.task.regions.misses(beliefs, kept_back.targets)
        shares.append(share)
        radii.append(max(radii[-1], radius_for(misses, kept_back, whole, conformal.coverage)))
    return replace(conformal, gaps=tuple(shares), wider=tuple(radii[1:]))
