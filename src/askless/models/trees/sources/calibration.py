"""Read scikit-learn's `CalibratedClassifierCV` as a piecewise linear function for each class."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from askless.core.arrays import Floats
from askless.core.errors import AsklessError
from askless.models.trees.forest import Curves
from askless.models.trees.sources.native import Native

FAR_SCORES = np.array([-1e6, 1e6])


def read_calibrated(model: Any, read: Callable[[Any], Native]) -> Native:
    """Import a calibrated classifier. `read` imports the one tree ensemble inside it."""
    fitted, *more = model.calibrated_classifiers_
    if more or (inner := read(fitted.estimator)).curves:
        raise AsklessError(
            "askless cannot import a CalibratedClassifierCV that calibrates several models, or one twice. "
            "Fit it with ensemble=False, or around a FrozenEstimator."
        )
    method, of_margins, ends = _scores(fitted, inner.smallest_step)
    lines = _lines(fitted, ends)
    most = max(len(knots) for knots, _ in lines)
    padded = [np.pad(line, ((0, 0), (0, most - len(line[0]))), "edge") for line in lines]
    knots, heights = np.stack(padded, axis=1, dtype=float)
    if of_margins:
        knots = inner.margin_scale * knots
    if len(lines) == 1:  # of two classes, the first mirrors the second
        are_shares = method == fitted.method and not of_margins
        knots = np.vstack([are_shares - knots[:, ::-1], knots])
        heights = np.vstack([(method == "isotonic") - heights[:, ::-1], heights])
    curves = Curves(method, of_margins, knots, heights)
    return replace(
        inner, curves=curves, classes=tuple(model.classes_.tolist()), predict_frame=model.predict_proba
    )


def _scores(fitted: Any, smallest_step: float) -> tuple[str, bool, Floats]:
    """What the library calibrates: the `method` and `of_margins` of `Curves`, and where it clips a score."""
    import sklearn

    if tuple(map(int, sklearn.__version__.split(".")[:2])) < (1, 10):
        return fitted.method, hasattr(fitted.estimator, "decision_function"), FAR_SCORES
    logs = np.log([smallest_step, 1 - smallest_step])
    if fitted.method == "sigmoid":
        return "sigmoid_of_log_odds", False, logs - logs[::-1]
    return "temperature_of_logs" if fitted.method == "temperature" else fitted.method, False, logs


def _lines(fitted: Any, ends: Floats) -> list[tuple[Floats, Floats]]:
    """Return the knots and heights of each calibrator. A straight line needs only its two `ends`."""
    if fitted.method == "temperature":
        return [(ends, float(fitted.calibrators[0].beta_) * ends)] * len(fitted.classes)
    if fitted.method == "sigmoid":
        return [(ends, -(part.a_ * ends + part.b_)) for part in fitted.calibrators]
    return [(part.X_thresholds_, part.y_thresholds_) for part in fitted.calibrators]
