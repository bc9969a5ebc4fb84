"""The radius of the conformal sets or intervals."""

import math
from dataclasses import replace

import numpy as np

from askless.core.arrays import Bools
from askless.core.evidence import Evidence
from askless.core.sample import Sample
from askless.fitted.model import Model
from askless.tasks.conformal import Conformal

HIDDEN_SHARES = (0.2, 0.4, 0.6, 0.8, 1.0)


def with_coverage(model: Model, kept_back: Sample | None, coverage: float | None) -> Model:
    if coverage is None or kept_back is None or (form := model.task.regions) is None:
        return model
    trace, beliefs = model.replay(kept_back.values, "Calibrating the coverage", kept_back.volunteered)
    conformal = Conformal.fit(form.misses(beliefs, kept_back.targets), kept_back.sampling, coverage)
    return replace(model, conformal=_widened(conformal, model, kept_back, trace.asked))


def _widened(conformal: Conformal, model: Model, kept_back: Sample, asked: Bools) -> Conformal:
    """Add the radii for cases with more gaps than is usual, by hiding answers of the calibration rows."""
    assert model.task.regions is not None
    gaps = model.gaps(Evidence.reveal(kept_back.values, asked, kept_back.volunteered))
    shares, radii = [float(np.quantile(gaps, 0.95))], [conformal.radius]
    lots = np.random.default_rng(model.history.seed).random(asked.shape) + model.market.known_at_start(
        len(asked), kept_back.volunteered
    )
    for share in (share for share in HIDDEN_SHARES if share > shares[0] and conformal.radius < math.inf):
        beliefs = model.predictor.predict(
            Evidence.reveal(np.where(lots < share, np.nan, kept_back.values), asked)
        )
        misses = model.task.regions.misses(beliefs, kept_back.targets)
        shares.append(share)
        radii.append(max(radii[-1], Conformal.fit(misses, kept_back.sampling, conformal.coverage).radius))
    return replace(conformal, gaps=tuple(shares), wider=tuple(radii[1:]))
