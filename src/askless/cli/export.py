"""askless export"""

from pathlib import Path
from typing import Annotated

from typer import Option

from askless.cli import console
from askless.cli.options import ModelFile, Overrides, Reading, with_groups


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
) -> None:
    """Write a protocol as a rule, a flow chart, a query or a form, or a fixed or staged order as a list."""
    from askless.core.files import check_writable
    from askless.export import formats

    if output:
        check_writable(output, sparing=[model, overrides.costs, overrides.calibrate])
    text = formats.export(
        overrides.open(model, reading), output, format, features, reading.options().for_prices()
    )
    if text is None:
        console.note(f"Wrote {output}.")
    else:
        for line in text.splitlines():
            console.say(line)
