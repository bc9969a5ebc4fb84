"""Whether a model carries the rows that it was fitted on."""

from askless.core.errors import warn
from askless.core.sample import Sample
from askless.fitted.model import Model

ADVICE = "Share it only as you would share the data."


def holds_rows(model: Model) -> bool:
    return next(model.parts(Sample), None) is not None


def warn_if_rows_are_held(model: Model) -> Model:
    if holds_rows(model):
        warn(f"The model holds training rows, which its policy or predictor consults at every step. {ADVICE}")
    return model
