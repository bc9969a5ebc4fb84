"""What is scored, how it is scored, and how the figures are written.

A metric gives one score per case, whose mean is its value; NaN leaves a case out. For a metric that is no
mean, such as AUROC, the scores are its value plus each case's influence on it. So one formula gives every
interval, and the difference of two runs' scores gives a paired one.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from askless.core.arrays import Bools, Floats, Ints, Rows, rows_of
from askless.core.evidence import Evidence
from askless.core.sampling import Estimate, Sampling

FIXED = "fixed_subset"
RANDOM = "random"
EVERYTHING = "all_features"
SINGLE = "single_treatment"
STAGED = "staged"
PRACTICE = "current_practice"
REFERENCE = "reference"
BASELINE_TITLES = {
    STAGED: "Staged order",
    FIXED: "Fixed subset",
    RANDOM: "Random",
    EVERYTHING: "All features",
    SINGLE: "One for all",
    PRACTICE: "Current practice",
    REFERENCE: "Reference",
}
UNBOUNDED = (-math.inf, math.inf)
UNDEFINED = "n/a"
NEGLIGIBLE = 1e-12


@dataclass(frozen=True, eq=False)
class Cases:
    """Recorded cases to test on, and what was right for each."""

    rows: Floats
    truth: Floats | None = None
    """Targets per case and output: NaN where there is none, and all zero for a class that the model lacks."""
    sampling: Sampling = field(default_factory=Sampling)
    respelled: dict[str, str] = field(default_factory=dict)
    """For each label that is spelled differently than in training, the label that it was taken for."""
    unseen: dict[str, int] = field(default_factory=dict)
    """How often each label occurred that training never saw."""
    volunteered: Bools | None = None
    """The cells that each case brings along for free."""
    unavailable: Bools | None = None
    """The empty cells that could not be had live either. The others were merely not asked."""

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, cases: Rows) -> Self:
        return replace(
            self,
            rows=self.rows[cases],
            truth=rows_of(self.truth, cases),
            sampling=self.sampling[cases],
            volunteered=rows_of(self.volunteered, cases),
            unavailable=rows_of(self.unavailable, cases),
        )

    @property
    def records(self) -> Evidence:
        """All that each case would show if it were asked."""
        return Evidence(self.rows, np.isnan(self.rows), self.volunteered)

    def reveal(self, asked: Bools) -> Evidence:
        return Evidence.reveal(self.rows, asked, self.volunteered)

    @property
    def scored(self) -> Bools:
        """The cases that have a target."""
        return np.zeros(len(self), dtype=bool) if self.truth is None else ~np.isnan(self.truth[:, 0])


@dataclass(frozen=True, eq=False)
class Run:
    """The result of a policy or a baseline on some cases: each case's bill, final belief and answer."""

    cost: Floats
    features: Ints
    """How many columns were bought and came back with a value."""
    beliefs: Floats
    choices: NDArray[Any]
    """As `Task.choices` gives them. A baseline or a fold may have a threshold of its own."""

    def __getitem__(self, cases: Rows) -> "Run":
        return Run(*(array[cases] for array in vars(self).values()))

    @classmethod
    def join(cls, runs: list["Run"]) -> "Run":
        return cls(*map(np.concatenate, zip(*(vars(run).values() for run in runs), strict=True)))


@dataclass(frozen=True)
class Grid:
    """A table of texts. The first column names the rows."""

    caption: str
    headings: list[str]
    rows: list[list[str]]


@dataclass(frozen=True)
class Metric:
    """A measure of quality or of cost, with the rules for estimating and writing it."""

    key: str
    title: str
    higher_is_better: bool = False
    is_share: bool = False
    bounds: tuple[float, float] = (0, math.inf)
    has_interval: bool = True
    sentence: str = ""
    """How the report states the value, which takes the place of {}."""
    unit: str = ""
    """What follows a difference in the report. For a share, it names the failures in a thousand."""
    meaning: str = ""
    """Words that follow the value, such as "of positives are found".

    A metric that has them is a key figure: it opens the report and is given per subgroup.
    """

    @property
    def name(self) -> str:
        """The title as it stands within a sentence."""
        return self.title if self.title.isupper() else self.title[0].lower() + self.title[1:]

    def estimate(self, scores: Floats, sampling: Sampling) -> Estimate:
        found = sampling.estimate_share(scores) if self.is_share else sampling.estimate_mean(scores)
        if not self.has_interval:
            return Estimate(found.value, math.nan, math.nan)
        return Estimate(*np.clip(found, *self.bounds).tolist())

    def show(self, value: float, scale: float | None = None, sign: str = "") -> str:
        """Write a value. A `scale` lines its decimals up with those of the values beside it."""
        if not math.isfinite(value):
            return UNDEFINED
        if self.is_share:
            text = f"{value:{sign}z.1%}"
        elif self in (MEAN_COST, MEAN_FEATURES) and 0.1 <= abs(scale or value or 1) < 1000:
            text = f"{value:{sign}z,.2f}"
        else:
            text = number(value, 0.5 if self.bounds[1] == 1 else scale, sign=sign)
        if sign and not text.strip("+-0.%") and abs(value) > NEGLIGIBLE * abs(scale or 1):
            # A verdict hangs on the side of zero that a difference is on, so rounding must not hide it.
            return number(value * (100 if self.is_share else 1), digits=1, sign=sign) + "%" * self.is_share
        return text

    def span(self, found: Estimate, scale: float | None = None, sign: str = "") -> str:
        """Write a 95% interval, such as "91.0% to 95.2%"."""
        if math.isnan(found.low):
            return UNDEFINED
        return " to ".join(self.show(end, scale or found.value, sign) for end in (found.low, found.high))

    def brief(self, found: Estimate, scale: float | None = None) -> str:
        """Write a value with its interval, such as "93.1% (91.0 to 95.2)"."""
        span = "" if math.isnan(found.low) else f" ({self.span(found, scale).replace('%', '')})"
        return self.show(found.value, scale) + span

    def verdict(self, gap: Estimate) -> str:
        """Whether a difference is "better", "worse", "the same" or "within noise", going by its interval."""
        if not gap.sign:
            return "the same" if gap.low == gap.high == 0 else "within noise"
        return "better" if (gap.sign > 0) == self.higher_is_better else "worse"


Scored: TypeAlias = dict[Metric, Floats]
"""Per metric, the score of each case."""
MEAN_COST = Metric("mean_cost", "Mean cost")
MEAN_FEATURES = Metric("mean_features", "Features")
TOTAL_COST = Metric("mean_total_cost", "Total cost", bounds=UNBOUNDED)
COVERAGE = Metric("coverage", "Coverage", higher_is_better=True, is_share=True)


def paired(ours: Floats, theirs: Floats, sampling: Sampling) -> Estimate:
    """The difference of two means. They may be over different cases, as two runs' PPVs are."""
    weights = sampling.row_weights(len(ours))
    either = ~(np.isnan(ours) & np.isnan(theirs))

    def influences(scores: Floats) -> Floats:
        own = ~np.isnan(scores)
        if not weights[own].any() or (own == either).all():
            return scores
        mean = sampling[own].mean(scores[own])
        excess = np.where(own, scores - mean, 0) * weights[either].sum() / weights[own].sum()
        return np.where(either, mean + excess, np.nan)

    return sampling.estimate_mean(influences(ours) - influences(theirs))


def record(found: dict[Metric, Estimate], suffix: str = "") -> dict[str, float | None]:
    """Estimates as the flat keys of the JSON output."""
    return {
        key: value for metric, one in found.items() for key, value in one.record(metric.key + suffix).items()
    }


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
    return f"{cost:,.0f}" if float(cost).is_integer() else MEAN_COST.show(cost)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
