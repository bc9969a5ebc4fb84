"""How numbers and names are written."""

import math

from askless.evaluation.intervals import Estimate
from askless.evaluation.metrics import MEAN_COST, MEAN_FEATURES, Metric

UNDEFINED = "n/a"


def number(value: float, scale: float | None = None, digits: int = 3, sign: str = "") -> str:
    """Write `value` with the decimals that give `scale`, by default itself, that many digits."""
    if not math.isfinite(value):
        return UNDEFINED
    size = abs(scale if scale and math.isfinite(scale) else value) or 1.0
    places = max(0, digits - 1 - math.floor(math.log10(size)))
    if places > 8 or size >= 1e12:
        return f"{value:{sign}.{digits}g}"
    return f"{value:{sign}z,.{places}f}"


def amount(cost: float) -> str:
    """A price or a bill, without needless zeros."""
    return f"{cost:,.0f}" if float(cost).is_integer() else show(MEAN_COST, cost)


def show(metric: Metric, value: float, scale: float | None = None, sign: str = "") -> str:
    """A metric's value. A `scale` lines its decimals up with those of the values beside it."""
    if metric.is_share:
        return f"{value:{sign}z.1%}" if math.isfinite(value) else UNDEFINED
    if metric in (MEAN_COST, MEAN_FEATURES) and 0.1 <= abs(scale or value or 1) < 1000:
        return f"{value:{sign}z,.2f}"
    return number(value, 0.5 if metric.bounds[1] == 1 else scale, sign=sign)


def span(metric: Metric, found: Estimate, scale: float | None = None, sign: str = "") -> str:
    """A 95% interval."""
    if math.isnan(found.low):
        return UNDEFINED
    return " to ".join(show(metric, end, scale or found.value, sign) for end in (found.low, found.high))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def printable(text: str) -> str:
    """Spell out control characters, which could reorder a line or break a drawing."""
    return "".join(
        sign if sign.isprintable() else " " if sign.isspace() else ascii(sign)[1:-1] for sign in text
    )
