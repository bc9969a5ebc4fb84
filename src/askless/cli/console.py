"""Terminal output. Results go to standard output; progress and warnings to standard error."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, TextIO

if TYPE_CHECKING:
    from rich.console import Console

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
PIPED_WIDTH = 120


def plain(text: object) -> str:
    """Spell out control characters, so that a user's text cannot steer the terminal."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], str(text))


def guarded(stream: TextIO) -> Callable[[str], object]:
    """A stream's `write`. On a terminal, only tabs and line ends remain control characters."""
    if not stream.isatty():
        return stream.write
    return lambda text: stream.write(re.sub(r"[^\t\n]+", lambda run: plain(run[0]), text))


def _console(errors: bool = False) -> "Console":
    from rich.console import Console

    stream = sys.stderr if errors else sys.stdout
    if hasattr(stream, "reconfigure"):
        stream.reconfigure(errors="backslashreplace")
    width = None if stream.isatty() else PIPED_WIDTH
    return Console(stderr=errors, markup=False, emoji=False, highlight=False, width=width)


def say(text: str = "", style: str | None = None) -> None:
    """Print a line of the result."""
    console = _console()
    console.print(plain(text), style=style, soft_wrap=not console.is_terminal)


def note(text: str) -> None:
    """Print a remark that is not part of the result."""
    _console(errors=True).print(plain(text), soft_wrap=True)


def complain(kind: str, text: str) -> None:
    colour = "red" if kind == "Error" else "yellow"
    _console(errors=True).print(f"{kind}: {plain(text)}", style=colour, soft_wrap=True)


def show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    complain("Warning", str(message))


def table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], texts: int = 1, bold: int | None = None
) -> None:
    """Print a table whose first `texts` columns are words and the rest figures. Row `bold` stands out."""
    from rich import box
    from rich.table import Table

    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, heading in enumerate(headings):
        grid.add_column(plain(heading), justify="left" if index < texts else "right", overflow="fold")
    for index, row in enumerate(rows):
        grid.add_row(*map(plain, row), style="bold" if index == bold else None)
    _console().print(grid)


def threads(jobs: int | None) -> AbstractContextManager[None]:
    """Use as many threads as --jobs says. Without it, the command takes every core."""
    from askless.core import parallel

    return parallel.using(-1 if jobs is None else jobs)


@contextmanager
def working(jobs: int | None, cluster: str | None = None) -> Iterator[None]:
    """Run long work on `jobs` threads or a cluster, with progress bars if standard error is a terminal."""
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    from askless.core import progress
    from askless.core.kernels import showing_compilation
    from askless.core.parallel import on_cluster

    console = _console(errors=True)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn())
    hidden = not console.is_terminal
    bars = Progress(*columns, console=console, transient=True, disable=hidden, redirect_stdout=False)

    @contextmanager
    def display(label: str, total: int | None) -> Iterator[Callable[[], None]]:
        task = bars.add_task(plain(label), total=total if total and total > 2 else None)
        try:
            yield lambda: bars.advance(task)
        finally:
            bars.remove_task(task)

    place = on_cluster(cluster) if cluster else nullcontext()
    compiling = showing_compilation(lambda: display("Compiling inner loops, on first use only", None))
    with place, threads(jobs), bars, progress.shown_by(display), compiling:
        yield
