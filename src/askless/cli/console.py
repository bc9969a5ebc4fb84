"""Terminal output. Results go to standard output; progress and warnings to standard error."""

import re
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, TextIO

if TYPE_CHECKING:
    from rich.console import Console

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
PIPED_WIDTH = 120
COLUMN_GAP = 3
REFRESH_SECONDS = 0.5


def plain(text: object) -> str:
    """Spell out control characters, so that a user's text cannot steer the terminal."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], str(text))


def guarded(stream: TextIO) -> Callable[[str], object]:
    """A stream's `write`. On a terminal, it spells out all control characters but tabs and line ends."""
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

    console = _console()
    cells = [list(map(plain, row)) for row in rows]
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, heading in enumerate(_fitted(list(map(plain, headings)), cells, console.width)):
        grid.add_column(heading, justify="left" if index < texts else "right", overflow="fold")
    for index, row in enumerate(cells):
        grid.add_row(*row, style="bold" if index == bold else None)
    console.print(grid)


def _fitted(headings: list[str], rows: list[list[str]], room: int) -> list[str]:
    """If the table is too wide, break its headings between words, so that no figure need be broken."""
    widths = [max((len(row[index]) for row in rows), default=0) for index in range(len(headings))]
    pairs = list(zip(headings, widths, strict=True))
    if sum(max(len(heading), width) + COLUMN_GAP for heading, width in pairs) - COLUMN_GAP <= room:
        return headings
    return [textwrap.fill(heading, max(width, 1), break_long_words=False) for heading, width in pairs]


def threads(jobs: int | None) -> AbstractContextManager[None]:
    """Use as many threads as --jobs says. Without it, the command takes every core."""
    from askless.core import parallel

    return parallel.using(-1 if jobs is None else jobs)


@contextmanager
def working(jobs: int | None, cluster: str | None = None) -> Iterator[None]:
    """Run long work on `jobs` threads or a cluster, and show its progress on standard error."""
    from askless.core.parallel import on_cluster

    with on_cluster(cluster) if cluster else nullcontext(), threads(jobs), _showing_progress():
        yield


@contextmanager
def _showing_progress() -> Iterator[None]:
    """A terminal gets bars that vanish. A file or a pipe gets a few plain lines, and only from a long fit."""
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    from askless.cli.time_left import TimeLeft, every
    from askless.core import progress
    from askless.core.kernels import showing_compilation

    console = _console(errors=True)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn())
    is_log = not console.is_interactive
    bars = Progress(*columns, console=console, transient=True, disable=is_log, redirect_stdout=False)
    heading = bars.add_task("", total=None, visible=False)
    time_left = TimeLeft()

    @contextmanager
    def bar(label: str, total: int | None) -> Iterator[Callable[[], None]]:
        task = bars.add_task(plain(label), total=total if total and total > 2 else None)
        try:
            yield lambda: bars.advance(task)
        finally:
            bars.remove_task(task)

    @contextmanager
    def display(label: str, total: int | None) -> Iterator[Callable[[], None]]:
        with bar(label, total) as move_bar, time_left.loop(label, total or 1) as loop:

            def advance() -> None:
                loop.finished += 1
                move_bar()

            yield advance

    @contextmanager
    def compiling() -> Iterator[None]:
        with bar("Compiling inner loops, on first use only", None), time_left.paused():
            yield

    def refresh() -> None:
        if not is_log:
            status = time_left.status()
            bars.update(heading, description=plain(status), visible=bool(status))
        elif line := time_left.line_for_log():
            note(f"{line}.")

    with (
        bars,
        every(REFRESH_SECONDS, refresh),
        progress.shown_by(display),
        progress.stages_told_to(time_left.enter),
        showing_compilation(compiling),
    ):
        yield
