"""askless export: write a model in a form that can be used without Python."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from askless.cli import console
from askless.cli.options import ModelFile, Overrides, Reading, Required, with_groups


@with_groups
def export(
    model: ModelFile,
    overrides: Overrides,
    reading: Reading,
    format: Annotated[
        str | None,
        Option(
            metavar="NAME", help="text, html, sql, xlsform or surveyjs. By default, as FILE's suffix says."
        ),
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="By default, print.")
    ] = None,
    features: Annotated[Path | None, Option(metavar="FILE", help="Wording, units and answer labels.")] = None,
    title: Annotated[str, Option(metavar="TEXT", help="The title of the rule, chart or form.")] = "",
    closing: Annotated[str, Option(metavar="TEXT", help="Shown on the last page of a form.")] = "",
    hide_belief: Annotated[bool, Option("--hide-belief", help="A form does not show its result.")] = False,
    required: Required = False,
) -> None:
    """Write a protocol or an order for use without Python.

    A protocol becomes a rule, a flow chart, a query or a form. A fixed or staged order becomes a list.
    """
    from askless.core.files import check_writable
    from askless.export import formats
    from askless.export.chart import Presentation

    if output:
        check_writable(output, sparing=[model, overrides.costs, overrides.calibrate])
    fitted = overrides.open(model, reading)
    presentation = Presentation(title, closing, hide_belief, model.name)
    text = formats.export(
        fitted, output, format, features, reading.options().for_prices(), presentation, required
    )
    if text is None:
        console.note(f"Wrote {output}.")
    elif sys.stdout.isatty():
        for line in text.removesuffix("\n").split("\n"):
            console.say(line)
    else:
        _redirect(text)


def _redirect(text: str) -> None:
    """A file or a pipe gets the bytes that --output would write, whatever the system's code page."""
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    sys.stdout.write(text)
