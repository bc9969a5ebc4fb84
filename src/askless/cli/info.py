"""askless info"""

from askless.cli import console
from askless.cli.options import ModelFile


def info(model: ModelFile) -> None:
    """Describe a model file."""
    from askless.cli import summary
    from askless.fitted.storage import holds_training_rows, load_model

    fitted = load_model(model)
    summary.show_columns(fitted.task, fitted.schema, fitted.market, fitted.history.rows, most=None)
    summary.show_race(fitted)
    summary.show_levels(fitted)
    console.say()
    if holds_training_rows(fitted):
        console.say("This file holds training rows. Share it only as you would share the data.")
    else:
        console.say("This file holds no training rows, only summaries such as categories and quantiles.")
