"""Several targets from one set of purchases: numbers, classes and the scores of scales."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from askless.core.arrays import Bools, Floats, Ints
from askless.core.errors import AsklessError, listing, option, suggest, warn
from askless.core.evidence import Evidence
from askless.core.objectives import SquaredError
from askless.core.sample import Sample
from askless.core.sampling import Sampling
from askless.core.schema import Schema, fold_name
from askless.models.gaussians import NORMAL_95, fit_gaussians
from askless.tables.categories import bands, guess_task
from askless.tables.table import Table
from askless.tasks import metrics, scoring
from askless.tasks.base import Columns, Records, Task, Tested, Wording
from askless.tasks.classify import Classify
from askless.tasks.decision_rule import RULE_PARAMETERS
from askless.tasks.metrics import COVERAGE, FIXED, Cases, Grid, Metric, Run, Scored
from askless.tasks.regress import Regress
from askless.tasks.scales import Scale, read_key

ERROR = Metric(
    "mean_error_sd",
    "Error in SDs",
    sentence="Its typical error, averaged over the targets, is {} standard deviations",
    unit="standard deviations of error",
)
OVERCONFIDENCE = 0.03
"""By how much the share of misses may exceed what the beliefs themselves imply."""
CORRELATION = Metric("correlation", "Correlation", True, bounds=(-1, 1), has_interval=False)


@dataclass(frozen=True, eq=False)
class Target:
    """One of several targets.

    The predictor's outputs for it are standardised, as (value - centre) / unit. The unit is chosen so that
    their variance equals `weight`.
    """

    task: Task
    weight: float = 1.0
    scale: Scale | None = None
    centre: Floats = field(default_factory=lambda: np.zeros(1))
    unit: float = 1.0

    @property
    def name(self) -> str:
        return self.task.target

    def own(self, outputs: Floats) -> Floats:
        """Convert standardised outputs back to the target's own number or class probabilities."""
        beliefs = outputs * self.unit + self.centre
        if not self.task.has_classes:
            return np.asarray(beliefs)
        return np.asarray((beliefs := beliefs.clip(1e-3, 1)) / beliefs.sum(axis=-1, keepdims=True))


@dataclass(frozen=True, eq=False, kw_only=True)
class Several(Task):
    """Predict several targets at once, by their squared error on a common, standardised scale.

    The records, and the truth of a test, have an extra first column. It is NaN for a row without any target,
    and otherwise zero.
    """

    targets: tuple[Target, ...]
    """The targets that have a column of their own, followed by the scales."""

    name = "several"
    wording = Wording("Error in SDs", calibration="")
    stored = "targets"
    unsuited_policies = frozenset({"measures"})
    refusals: ClassVar = dict.fromkeys(
        ("trees", "error_costs", "stake", "coverage", *RULE_PARAMETERS),
        "Imported trees, error costs, a coverage and an operating point are for one target. Leave them out.",
    )

    @classmethod
    def create(
        cls, columns: Columns, parameters: Mapping[str, Any], original_labels: Any
    ) -> tuple[Self, Floats]:
        table = columns["target"]
        kinds: dict[str, type[Task]] = {"classify": Classify, "regress": Regress}
        targets = []
        for name in table.names:
            is_named = fold_name(name) in map(fold_name, parameters.get("categorical") or ())
            told = "classify" if is_named else parameters.get("task") or guess_task(table, name)
            is_text = table.plain_numbers(name) is None and guess_task(table, name) == "classify"
            kind = kinds["classify" if is_text else told]
            targets.append(Target(kind.create({"target": table.only([name])}, {"lacks_ok": True}, None)[0]))
        task = cls("", SquaredError(), targets=tuple(targets))
        return task, task._records(table, needs_one=parameters.get("scales") is None)

    def with_features(self, schema: Schema, recorded: Sample, parameters: Mapping[str, Any]) -> Self:
        key = parameters.get("scales")
        targets = list(self.targets)
        for name, signs in ({} if key is None else read_key(key, parameters["read_options"])).items():
            targets.append(
                Target(Regress(name, SquaredError()), 1, Scale.of(name, signs, schema, recorded.values))
            )
        names = [target.name for target in targets]
        if len(set(map(fold_name, names))) < len(names):
            raise AsklessError(f"Two of the targets and scales {listing(names)} have one name. Rename one.")
        weights = _read_weights(parameters.get("target_weights"), names)
        task = replace(self, targets=tuple(targets))
        for place, (target, truth) in enumerate(task._split(task._whole(recorded))):
            sampling = recorded.sampling[known := ~np.isnan(truth[:, 0])]
            if known.sum() < 2 or not np.ptp(truth[known], axis=0).any():
                raise AsklessError(f"{target.name!r} is the same in every row that has it. Leave it out.")
            centre = sampling.mean(truth[known])
            unit = math.sqrt(sampling.mean((truth[known] - centre) ** 2).sum() / weights[place])
            targets[place] = replace(target, weight=weights[place], centre=centre, unit=unit)
        items = [column for target in targets if target.scale for column in target.scale.columns]
        if skipping := np.count_nonzero(np.isnan(recorded.values[:, items]).any(axis=1)):
            warn(
                f"{skipping:,} rows skip some item of a scale. A skipped item counts as the mean of the "
                "row's other items of that scale; with over half skipped, the row has no score for it."
            )
        title = ", ".join(names) if len(names) <= 3 else f"{len(names)} targets"
        return replace(self, target=title, targets=tuple(targets))

    def with_scoring(self, asked: str | None, recorded: Sample) -> Self:
        scoring.check_for_several(asked, are_numbers=not any(own.task.labels for own in self.targets))
        return self

    def read(self, columns: Columns) -> Records:
        has_scales = any(target.scale for target in self.targets)
        return Records(self._records(columns["target"], needs_one=not has_scales), {}, {})

    def _records(self, table: Table, needs_one: bool) -> Floats:
        parts: list[Floats] = [np.zeros((len(table), 1))]
        for target in (target for target in self.targets if not target.scale):
            if table.has(target.name):
                parts.append(target.task.read({"target": table.only([target.name])}).values)
            else:
                parts.append(np.full((len(table), len(target.task.labels) or 1), np.nan))
        records = np.hstack(parts)
        records[np.isnan(records[:, 1:]).all(axis=1) & needs_one, 0] = np.nan
        return records

    @property
    def columns(self) -> Mapping[str, str | None]:
        return {"target": None}

    def target_columns(self, table: Table) -> Table:
        wanted = [target.name for target in self.targets if not target.scale]
        if absent := [name for name in wanted if not table.has(name)]:
            warn(f"{table.source} has no column {listing(absent)}, so that is not scored.")
        return table.only(name for name in wanted if name not in absent)

    def parameters(self) -> dict[str, Any]:
        weights = {target.name: target.weight for target in self.targets}
        return {"target_weights": weights if len(set(weights.values())) > 1 else None}

    def key(self, schema: Schema) -> dict[str, dict[str, int]] | None:
        """The key of its scales, as a fit takes it."""
        return {
            target.name: dict(
                zip(np.array(schema.names)[own.columns].tolist(), own.signs.tolist(), strict=True)
            )
            for target in self.targets
            if (own := target.scale)
        } or None

    def outcomes(self, records: Floats) -> Floats:
        return np.nan_to_num(records)

    # Between the targets' own units and the common ones

    @cached_property
    def _owners(self) -> list[Target]:
        """The target that each output belongs to. A number has one output, and classes have one each."""
        return [target for target in self.targets for _ in target.task.labels or [0]]

    def _split(self, outputs: Floats) -> Iterator[tuple[Target, Floats]]:
        """Pair each target with its columns of `outputs`."""
        ends = np.cumsum([0, *(len(target.task.labels) or 1 for target in self.targets)])
        return zip(self.targets, (outputs[..., start:end] for start, end in pairwise(ends)), strict=True)

    def _whole(self, recorded: Sample) -> Floats:
        """Every target in its own units."""
        scores = [target.scale.scores(recorded.values) for target in self.targets if target.scale]
        return np.column_stack([recorded.targets[:, 1:], *scores])

    def sums(self, columns: int) -> tuple[Floats, Floats]:
        """The outputs of the scales as loadings (columns, outputs) and offsets; zero for the others."""
        loadings = np.zeros((columns, len(self._owners)))
        offsets = np.zeros(len(self._owners))
        for output, target in enumerate(self._owners):
            if target.scale:
                loadings[target.scale.columns, output] = target.scale.signs / target.unit
                offsets[output] = (target.scale.offset - target.centre[0]) / target.unit
        return loadings, offsets

    @property
    def spreads(self) -> Floats:
        """Per output, one standard deviation of its target; infinite for a class."""
        return np.array([math.inf if own.task.labels else math.sqrt(own.weight) for own in self._owners])

    def learn_targets(self, recorded: Sample, seed: int) -> tuple[Self, Sample]:
        return self, self._learned(recorded, np.arange(len(recorded)), seed)

    def fold_targets(
        self, recorded: Sample, train: Ints, held: Ints, seed: int
    ) -> tuple[Sample, Sample, Floats]:
        rows = self._learned(recorded, train, seed)
        return rows[train], rows[held], rows.targets[held]

    def _learned(self, recorded: Sample, train: Ints, seed: int) -> Sample:
        """A target that a row lacks is drawn given its features, by a model of the `train` rows."""
        parts = []
        rng = np.random.default_rng(seed)
        for target, truth in self._split(self._whole(recorded)):
            outputs = (truth - target.centre) / target.unit
            if (lacking := np.isnan(outputs[:, 0])).any():
                known = train[~lacking[train]]
                width = outputs.shape[1]
                rows = replace(recorded, targets=outputs)[
                    known if len(known) > 1 else np.flatnonzero(~lacking)
                ]
                model = fit_gaussians(rows, np.zeros((len(rows.n_codes), width)), np.zeros(width), seed, 0.1)
                means, variances, _ = model.moments(Evidence.reveal(recorded.values[lacking]))
                outputs[lacking] = rng.normal(means, np.sqrt(variances))
            parts.append(outputs)
        return replace(recorded, targets=np.hstack(parts))

    def cases(self, recorded: Sample, seed: int) -> Cases:
        truth = self._whole(recorded)
        is_scored = ~np.isnan(recorded.targets[:, 0]) & ~np.isnan(truth).all(axis=1)
        return Cases(
            recorded.values, np.column_stack([np.where(is_scored, 0, np.nan), truth]), recorded.sampling
        )

    # Answers

    def choices(self, beliefs: Floats, stakes: Floats | float = 1.0) -> Floats:
        """(cases, targets): a number, or the index of a class."""
        choices = [one.task.choices(one.own(part)) for one, part in self._split(beliefs)]
        return np.stack(choices, axis=-1).astype(float)

    def named(self, choices: NDArray[Any]) -> NDArray[Any]:
        answers = choices.astype(object) if any(target.task.labels for target in self.targets) else choices
        for place, target in enumerate(self.targets):
            if target.task.labels:
                answers[:, place] = target.task.named(choices[:, place].astype(int))
        return answers

    def standard_errors(self, errors: Floats) -> dict[str, Floats]:
        return {one.name: part[:, 0] * one.unit for one, part in self._split(errors) if not one.task.labels}

    def parts(self, beliefs: Floats) -> dict[str, tuple[Task, Floats]]:
        return {target.name: (target.task, target.own(part)) for target, part in self._split(beliefs)}

    def subjects(self, belief: Floats, choice: Any) -> dict[str, Floats]:
        subjects: dict[str, Floats] = {}
        for (target, own), (_, outputs) in zip(
            self._split(belief), self._split(np.eye(len(belief))), strict=True
        ):
            stated = target.own(own)
            for subject, weights in target.task.subjects(stated, target.task.choices(stated)).items():
                subjects[subject] = outputs @ weights
        return subjects

    @property
    def answer_headings(self) -> tuple[str, ...]:
        headings = []
        for target in self.targets:
            headings.append(f"prediction_{target.name}")
            if not target.task.labels:
                headings.append(f"error_{target.name}")
        return tuple(headings)

    def answer_text(self, answer: Any, digits: int = 10) -> str:
        return ", ".join(f"{t.name} {t.task.answer_text(answer[t.name], digits)}" for t in self.targets)

    def read_answers(self, column: Table, threshold: float | None) -> tuple[Floats, NDArray[Any]]:
        raise AsklessError(f"{option('reference')} is for a model of one target. Leave it out.")

    # Metrics

    def _each(self, run: Run, truth: Floats) -> Iterator[tuple[Target, Run, Floats]]:
        """For each target: the target, its part of the run and its truth, both in its own units."""
        for (target, part), (_, own) in zip(self._split(run.beliefs), self._split(truth[:, 1:]), strict=True):
            beliefs = target.own(part)
            yield target, replace(run, beliefs=beliefs, choices=target.task.choices(beliefs)), own

    def score(self, run: Run, truth: Floats, cases: Cases) -> Scored:
        """The weighted mean of the targets' errors, in standard deviations.

        For a number, the error is the RMSE. For classes, it is the root of the Brier score over that of
        guessing.
        """
        is_scored = ~np.isnan(truth[:, 0])
        total = np.zeros(len(truth))
        weight = 0.0
        for target, target_run, target_truth in self._each(run, truth):
            losses = ((target_run.beliefs - target_truth) ** 2).sum(axis=1) / target.unit**2 / target.weight
            if (root := math.sqrt(cases.sampling.estimate_mean(losses).value)) >= 0:
                influence = (
                    np.nan_to_num(losses - root**2)
                    / (2 * root or 1)
                    * is_scored.sum()
                    / np.isfinite(losses).sum()
                )
                total = total + target.weight * (root + influence)
                weight = weight + target.weight
        return {ERROR: np.where(is_scored, total / (weight or np.nan), np.nan)}

    def _per_target(self, run: Run, cases: Cases, errors: Floats | None) -> dict[str, dict[Metric, Any]]:
        found = {}
        stated = {} if errors is None else self.standard_errors(errors)
        for target, target_run, target_truth in (
            self._each(run, cases.truth) if cases.truth is not None else ()
        ):
            if not (known := ~np.isnan(target_truth[:, 0])).any():
                continue
            scores = target.task.score(target_run[known], target_truth[known], known_cases := cases[known])
            if target.name in stated:
                misses = np.abs(target_run.beliefs - target_truth)[known, 0]
                scores[CORRELATION] = _correlation(
                    target_run.beliefs[known, 0], target_truth[known, 0], known_cases.sampling
                )
                scores[COVERAGE] = (
                    misses <= NORMAL_95 * stated[target.name][known] + 1e-6 * target.unit
                ) * 1.0
            found[target.name] = {
                metric: metric.estimate(each, known_cases.sampling) for metric, each in scores.items()
            }
        return found

    def figures(self, tested: Tested) -> dict[str, Any]:
        found = self._per_target(tested.run, tested.cases, tested.errors)
        return {"targets": {name: metrics.record(own) for name, own in found.items()}} if found else {}

    def tables(self, tested: Tested) -> list[Grid]:
        if not (ours := self._per_target(tested.run, tested.cases, tested.errors)):
            return []
        fixed = self._per_target(tested.baseline(FIXED), tested.cases, None)
        rows = []
        for name, own in ours.items():
            main = next(iter(own))
            more = (
                metric.show(own[metric].value) if metric in own else "" for metric in (CORRELATION, COVERAGE)
            )
            theirs = main.show(fixed[name][main].value, own[main].value)
            rows.append([name, main.title, main.brief(own[main]), theirs, *more])
        headings = [
            "Target",
            "Measure",
            "Policy",
            "Fixed subset",
            "Correlation",
            "Within 1.96 standard errors",
        ]
        return [Grid("Each target, in its own units", headings, rows)]

    def misses(self, tested: Tested) -> Iterator[tuple[str, Floats, float]]:
        if tested.cases.truth is None or tested.errors is None:
            return
        stated = self.standard_errors(tested.errors)
        for target, target_run, target_truth in self._each(tested.run, tested.cases.truth):
            if target.scale or (lacking := np.isnan(target_truth[:, 0])).all():  # a log has only some items
                continue
            if target.task.labels:
                what = "wrong"
                is_miss = target_run.beliefs.argmax(axis=1) != target_truth.argmax(axis=1)
                expected = 1 - target_run.beliefs[~lacking].max(axis=1).mean()
            else:
                what = "off by over 1.96 standard errors"
                expected = 0.05
                is_miss = np.abs(target_run.beliefs - target_truth)[:, 0] > NORMAL_95 * stated[target.name]
            marks = np.where(lacking, np.nan, is_miss)
            yield f"The share of {target.name!r} that is {what}", marks, expected + OVERCONFIDENCE

    def segments(self, beliefs: Floats, truth: Floats | None) -> tuple[str, dict[str, Bools]]:
        first = self.targets[0]
        choices = self.choices(beliefs)[:, 0]
        by_class = {label: choices == index for index, label in enumerate(first.task.labels)}
        groups = {label: cases for label, cases in by_class.items() if cases.any()}
        return f"Predicted {first.name}", groups or bands(choices, digits=3)

    def goal(self) -> str:
        kinds = (
            f"{t.name!r} ({t.scale.description if t.scale else 'classes' if t.task.labels else 'a number'})"
            for t in self.targets
        )
        return f"predict {', '.join(kinds)}"

    def loss_text(self, loss: float, without_purchases: float) -> str:
        return f"{math.sqrt(max(loss, 0) / sum(target.weight for target in self.targets)):.3f}"


def _correlation(stated: Floats, truth: Floats, sampling: Sampling) -> Floats:
    """Per case, the product of the two standard scores. Their mean is Pearson's correlation."""
    one, other = (values - sampling.mean(values) for values in (stated, truth))
    return np.asarray(one * other / (math.sqrt(sampling.mean(one**2) * sampling.mean(other**2)) or np.nan))


def _read_weights(given: Mapping[str, Any] | None, names: list[str]) -> list[float]:
    weights = dict.fromkeys(map(fold_name, names), 1.0)
    for name, weight in (given or {}).items():
        if fold_name(name) not in weights:
            raise AsklessError(
                f"{option('target_weights')} names {name!r}, which is no target.{suggest(name, names)}"
            )
        try:
            weights[fold_name(name)] = float(weight)
        except (TypeError, ValueError):
            weights[fold_name(name)] = math.nan
        if not 0 < weights[fold_name(name)] < math.inf:
            raise AsklessError(f"The weight of the target {name!r} is {weight!r}; use a number above zero.")
    return list(weights.values())
