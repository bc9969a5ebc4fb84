"""Choose the writer for a format, and write its file."""

from collections.abc import Callable
from pathlib import Path

from askless.core.errors import AsklessError, listing, option, suggest
from askless.core.files import PathLike, atomic_write, check_writable
from askless.export.chart import Chart, Presentation
from askless.export.html import write_html
from askless.export.lists import listed_items, write_list
from askless.export.sql import write_sql
from askless.export.surveyjs import write_surveyjs
from askless.export.text import write_text
from askless.export.xlsform import write_xlsform
from askless.fitted.model import Model
from askless.live.interviews import questions_for
from askless.tables.options import DETECT, ReadOptions

WRITERS: dict[str, Callable[[Chart], str | bytes]] = {
    "text": write_text,
    "html": write_html,
    "sql": write_sql,
    "xlsform": write_xlsform,
    "surveyjs": write_surveyjs,
}
BY_SUFFIX = {".txt": "text", ".html": "html", ".sql": "sql", ".xlsx": "xlsform", ".json": "surveyjs"}


def export(
    model: Model,
    path: PathLike | None = None,
    format: str | None = None,
    features: PathLike | None = None,
    options: ReadOptions = DETECT,
    presentation: Presentation | None = None,
    required: bool = False,
) -> str | None:
    """Write a model's protocol or list to `path`, or else return it. The suffix can stand for the format."""
    name = format or ("text" if path is None else BY_SUFFIX.get(Path(path).suffix.lower()))
    if name not in WRITERS:
        problem = f"{name!r} is no format.{suggest(name, WRITERS)}" if name else f"{path} implies no format."
        raise AsklessError(f"{problem} Give {option('format')} one of {listing(WRITERS)}.")
    questions = questions_for(model, features, options, required)
    is_list = name == "text" and listed_items(model) is not None
    content = (
        write_list(model, questions) if is_list else WRITERS[name](Chart.of(model, questions, presentation))
    )
    if path is None:
        if isinstance(content, bytes):
            raise AsklessError(
                "An XLSForm is a workbook, and cannot be printed. Name a file that ends in .xlsx."
            )
        return content
    check_writable(path, sparing=[features])
    with atomic_write(path) as file:
        file.write(content if isinstance(content, bytes) else content.encode())
    return None
