"""What monitoring found, as words, as JSON and as a page."""

from collections import Counter
from functools import partial
from itertools import compress
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from askless.core.errors import listing
from askless.core.files import PathLike, atomic_write
from askless.evaluation.expected_figures import expected_figures
from askless.evaluation.monitoring import FALSE_ALARMS, Alarm, Watch
from askless.tasks.metrics import Grid, counted
from askless.tasks.metrics import record as as_record

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DropOuts: TypeAlias = Counter[tuple[int, str]]
"""Counts of unfinished interviews, by the number of answers given and the question that was open."""
MOST_PLOTS = 12
MOST_NAMED = 12
STRETCHES = 20


def headline(watch: Watch) -> str:
    cases = counted(len(watch.tested), "case")
    if watch.open_places:
        cases += f", with {len(watch.open_places):,} more still open"
    return f"{counted(len(watch.causes), 'alarm')} in {cases}." if watch.alarms else f"No alarm in {cases}."


def consequences_heading(watch: Watch) -> str:
    return f"{counted(len(watch.consequences), 'further change')}, which may follow from the above"


def checked(watch: Watch) -> str:
    """Sentences that list what monitoring checked."""
    test = watch.tested
    asked = list(compress(test.model.schema.names, np.any(test.trace.asked, axis=0)))
    parts = ["the bill", "the predictions", "the first requests", "how often each feature is asked for"]
    parts += [f"the values and gaps of {listing(asked, MOST_NAMED)}"] if asked else []
    text = f"These were checked: {'; '.join(parts)}."
    if test.model.task.targets_are_estimates:
        return f"{text} The value of the treatments was not; `askless evaluate` estimates it."
    if not test.cases.scored.any():
        return f"{text} The log has no outcomes, so the quality of the answers was not."
    return f"{text} So was the quality of the answers." if watch.checks_quality else text


def tables(watch: Watch, dropped: DropOuts) -> list[Grid]:
    expected = expected_figures(watch.tested.model, watch.expectation)
    rows = [
        [
            metric.title,
            metric.brief(found),
            metric.show(expected[metric.key], found.value) if metric.key in expected else "not recorded",
        ]
        for metric, found in watch.tested.estimates.items()
    ]
    left = [[name, str(answered), f"{count:,}"] for (answered, name), count in dropped.most_common(10)]
    unfinished = Grid(
        f"{counted(dropped.total(), 'interview')} not finished", ["Left at", "Answers", "People"], left
    )
    return [Grid("", ["Measure", "Over the whole log", "Expected"], rows), *[unfinished] * bool(left)]


def record(watch: Watch, whens: list[str], dropped: DropOuts) -> dict[str, Any]:
    """The JSON output. `whens` names each case of the log, by its row and any time."""
    alarms = [
        {"kind": alarm.kind}
        | ({"feature": alarm.feature} if alarm.feature else {})
        | {"since": whens[alarm.since], "since_case": alarm.since + 1, "text": alarm.text}
        | {"is_consequence": alarm not in watch.causes}
        for alarm in watch.alarms
    ]
    left = [{"feature": name, "answered": answered, "n": n} for (answered, name), n in dropped.most_common()]
    figures = as_record(watch.tested.estimates) | {"expected_mean_cost": watch.expected_cost}
    return {"n": len(watch.tested), **figures, "alarms": alarms, "drop_outs": left}


def write_page(
    watch: Watch, path: PathLike, source: str, whens: list[str], dropped: DropOuts, caveat: str
) -> None:
    from askless.report.page import NARROW, as_svg, template

    plots = [
        as_svg(partial(_course, alarm), (NARROW, 2), f"alarm {place}", "Its course through the log")
        for place, alarm in enumerate(watch.causes[:MOST_PLOTS])
    ]
    page = template("monitor.html").render(
        watch=watch,
        source=source,
        headline=headline(watch),
        whens=whens,
        consequences_heading=consequences_heading(watch),
        checked=checked(watch),
        caveat=caveat,
        plots=plots,
        tables=tables(watch, dropped),
        false_alarms=f"{FALSE_ALARMS:.0%}",
    )
    with atomic_write(path) as file:
        file.write(page.encode())


def _course(alarm: Alarm, ax: "Axes") -> None:
    """Plot the quantity behind an alarm through the log, and shade the cases since it changed."""
    from askless.report.plots import BLUE, GREY, INK

    known = np.flatnonzero(~np.isnan(alarm.marks))
    stretches = np.array_split(known, min(STRETCHES, max(1, len(known) // 10)))
    ax.plot(
        [own.mean() + 1 for own in stretches],
        [alarm.marks[own].mean() for own in stretches],
        "o-",
        color=BLUE,
        ms=3,
    )
    ax.axhline(alarm.expected, color=INK, linewidth=1, linestyle="--")
    ax.axvspan(alarm.since + 1, len(alarm.marks), color=GREY, alpha=0.12, linewidth=0)
    ax.set(xlabel="Case in the log", xlim=(0, len(alarm.marks)))
    ax.spines[["top", "right"]].set_visible(False)
    if np.isin(alarm.marks[known], (0, 1)).all():
        ax.yaxis.set_major_formatter("{x:.0%}")
        ax.set_ylabel("Share of cases")
