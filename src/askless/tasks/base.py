"""What a task decides: its targets, its objective, its metrics and its wording.

The rest of askless asks the task, and never which task it is.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Protocol, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from askless.core.arrays import Bools, Floats, Ints
from askless.core.errors import AsklessError, listing, option, warn
from askless.core.objectives import Objective
from askless.core.sample import Sample
from askless.core.sampling import Estimate, Sampling
from askless.core.schema import Schema
from askless.tables.categories import LabelMatch, bands, find_classes, match_labels, read_labels, spelling_for
from askless.tables.cells import fold, tidy
from askless.tables.table import Table
from askless.tasks.conformal import Regions
from askless.tasks.metrics import Cases, Grid, Run, Scored
from askless.tasks.scoring import OF_RISKS

Columns: TypeAlias = Mapping[str, Table]
"""By role, such as "target", the table of the one column that has it."""


class Records(NamedTuple):
    """The truth of each row, such as its target, as numbers. An unusable row has NaN in its first column."""

    values: Floats
    respelled: dict[str, str]
    """The label that each differently spelled one was taken for."""
    unseen: dict[str, int]
    """How often each label occurred that counts as a mistake, as training never saw it."""


class Statements(NamedTuple):
    """The data of a calibration plot: each case's prediction, its outcome, and the two axis titles."""

    stated: Floats
    happened: Floats
    are_chances: bool
    titles: tuple[str, str]


class Wording(NamedTuple):
    """The words and column names that differ between tasks."""

    loss: str = "Loss"
    verb: str = "predict"
    """What is done to the target, in the report's title."""
    calibration: str = "Are its answers biased?"
    """The report's heading above the calibration plot."""
    step_field: str = ""
    """The field of a step that has the belief per label."""
    case_column: str = ""
    """The prefix of the columns with the belief per label in the file of cases, such as "probability"."""
    worklist_column: str = ""
    """The name of the worklist column that holds `Task.certainty`."""


class Tested(Protocol):
    """A policy's run over recorded cases."""

    @property
    def cases(self) -> Cases: ...

    @property
    def run(self) -> Run: ...

    @property
    def errors(self) -> Floats | None:
        """The standard error of each output, if the model states any."""

    def baseline(self, name: str) -> Run:
        """`EVERYTHING`, or one of the task's own baselines."""


@dataclass(frozen=True, eq=False)
class Task(ABC):
    """The base class of all tasks. A new task implements the abstract methods, and may override the others.

    A belief is a predictor's output for one case, such as its class probabilities or its predicted number. A
    choice is the answer that follows from a belief, as a number or as the index of a label. A finding is an
    answer in one of the positive classes.
    """

    target: str
    """The name of the target or outcome column."""
    objective: Objective
    labels: tuple[str, ...] = ()
    """The possible answers as text, in the order of a belief's outputs; none for a number."""
    originals: tuple[int | float | str, ...] = ()
    """The labels as the user gave them: numbers, Booleans or text."""
    scoring: str | None = field(default=None, kw_only=True)
    """What the model is fitted for and judged by, as `tasks.scoring` names it.

    It is None where something else decides, such as error costs, and in files of formats 1 and 2.
    """

    name: ClassVar[str]
    """The task's name in the model file, on the command line and in the HTTP API."""
    wording: ClassVar[Wording] = Wording()
    stored: ClassVar[str] = ""
    """The names of the subclass's own fields that the model file stores, separated by spaces."""
    optional_roles: ClassVar[Mapping[str, str]] = {}
    """The columns that scoring can do without, each with what then happens."""
    has_classes: ClassVar[bool] = False
    """Whether targets are one-hot classes, and so beliefs are probabilities."""
    targets_are_estimates: ClassVar[bool] = False
    """Whether targets come from a model, as the truth is never seen."""
    unsuited_policies: ClassVar[frozenset[str]] = frozenset()
    refusals: ClassVar[Mapping[str, str]] = {}
    """The parameters that do not suit the task, each with the reason."""
    regions: ClassVar[Regions | None] = None
    """The form of a conformal guarantee, if the task can have one."""

    # Targets

    @classmethod
    @abstractmethod
    def create(
        cls, columns: Columns, parameters: Mapping[str, Any], original_labels: Any
    ) -> tuple[Self, Floats]:
        """Read the training columns into a task and the values of its `Records`.

        `parameters` are those of the fit, by their names in Python. `original_labels` holds the
        labels as Python gave them, or is None.
        """

    @abstractmethod
    def read(self, columns: Columns) -> Records:
        """Read the same columns of test cases, and report what is not plainly a known answer."""

    @property
    def columns(self) -> Mapping[str, str | None]:
        """By role, the name that the column had in training."""
        return {"target": self.target}

    def target_columns(self, table: Table) -> Table | None:
        """With several targets, the columns of a table that hold them. It is None for a single target."""
        return None

    def with_features(self, schema: Schema, recorded: Sample, parameters: Mapping[str, Any]) -> Self:
        """The task once the training features have been read."""
        return self

    def with_scoring(self, asked: str | None, recorded: Sample) -> Self:
        """The task with the scoring that the user asked for, or else the default for these training rows."""
        if asked is not None:
            raise AsklessError(
                f"The task is to {self.goal()}. That has its own measure; leave out {option('scoring')}."
            )
        return self

    def parameters(self) -> dict[str, Any]:
        """The parameters with which a fit would create this task again."""
        return {}

    def outcomes(self, records: Floats) -> Floats:
        """The columns of the records that hold outcomes, against which features are checked for leakage."""
        return records

    def learn_targets(self, recorded: Sample, seed: int) -> tuple[Self, Sample]:
        """Turn all training records into the targets that predictors learn. The task may learn too."""
        return self, recorded

    def fold_targets(
        self, recorded: Sample, train: Ints, held: Ints, seed: int
    ) -> tuple[Sample, Sample, Floats]:
        """Return the training rows and held-out rows of a fold, and the truth that scores the latter."""
        return recorded[train], recorded[held], recorded.targets[held]

    def cases(self, recorded: Sample, seed: int) -> Cases:
        """Turn records into the truth that scores a test."""
        return Cases(recorded.values, recorded.targets, recorded.sampling)

    # Answers

    def choices(self, beliefs: Floats, stakes: Floats | float = 1.0) -> NDArray[Any]:
        """The answer under each belief: a number, or an index into `answer_labels`.

        `stakes` are relative to the mean one. They decide whether a referral is worth its price.
        """
        return self.objective.answer(beliefs)

    def findings(self, choices: NDArray[Any]) -> Bools | None:
        """Which of the answers report a finding, if the task has findings."""
        return None

    def subjects(self, belief: Floats, choice: Any) -> dict[str, Floats]:
        """What the reasons for one case's answer speak of, each as a weighted sum of the belief's outputs."""
        return {f"the predicted {self.target}": np.ones(len(belief))}

    @property
    def for_fallbacks(self) -> Self:
        """The task that answers a case for which a wanted feature is unavailable. It is usually this task."""
        return self

    @property
    def answer_labels(self) -> tuple[str, ...]:
        """The labels, followed by any other possible answer, such as "refer"."""
        return self.labels

    def answers(self, beliefs: Floats) -> NDArray[Any]:
        """The answer under each belief, in the user's own terms."""
        return self.named(self.choices(beliefs))

    def named(self, choices: NDArray[Any]) -> NDArray[Any]:
        """Choices in the user's own terms."""
        if others := self.answer_labels[len(self.labels) :]:
            return np.asarray(np.array([*self.originals, *others], dtype=object)[choices])
        return np.array(self.originals)[choices] if self.labels else choices

    @property
    def gives_risk(self) -> bool:
        """Whether users mainly want a probability rather than a class, so that outputs show it first."""
        return self.scoring in OF_RISKS

    @property
    def risk_classes(self) -> tuple[int, ...]:
        """The classes whose probabilities add up to a case's risk. With none, each class is shown alone."""
        return ()

    def risks(self, beliefs: Floats) -> Floats | None:
        """Each case's summed probability of the `risk_classes`, or None if there are no such classes."""
        return beliefs[..., list(self.risk_classes)].sum(axis=-1) if self.risk_classes else None

    def parts(self, beliefs: Floats) -> "dict[str, tuple[Task, Floats]]":
        """With several targets: by name, the task of each and its share of the beliefs."""
        return {}

    def standard_errors(self, errors: Floats) -> dict[str, Floats]:
        """With several targets, each numeric target's standard errors by name, from those of the outputs."""
        return {}

    def answer_columns(
        self, choices: NDArray[Any], beliefs: Floats, errors: Floats | None
    ) -> dict[str, NDArray[Any]]:
        """The answers as files hold them: by heading, texts or numbers."""
        if not (parts := self.parts(beliefs)):
            if self.labels:
                return {"prediction": np.array(self.answer_labels, dtype=object)[choices]}
            return {"prediction": np.array([float(f"{number:.10g}") for number in choices.tolist()])}
        columns = {}
        stated = {} if errors is None else self.standard_errors(errors)
        for name, (task, own) in parts.items():
            columns[f"prediction_{name}"] = task.answer_columns(task.choices(own), own, None)["prediction"]
            if name in stated:
                columns[f"error_{name}"] = np.array(
                    [float(f"{error:.4g}") for error in stated[name].tolist()]
                )
        return columns

    @property
    def answer_headings(self) -> tuple[str, ...]:
        """The headings of the columns that `answer_columns` returns."""
        return ("prediction",)

    def answer_text(self, answer: Any, digits: int = 10) -> str:
        """Write an answer as the training file did."""
        if not self.labels:
            return f"{answer:.{digits}g}"
        return self.labels[self.originals.index(answer)] if answer in self.originals else str(answer)

    def with_rule(self, positive: Any = None, threshold: float | None = None) -> Self:
        """The task with these positive classes, and this threshold unless it has a rule of its own."""
        if positive is not None or threshold is not None:
            raise AsklessError(
                f"This model has no classes. Leave out {option('positive')} and {option('threshold')}."
            )
        return self

    def plain(self, threshold: float | None) -> Self:
        """A copy that answers as an outside model would: by the likeliest class, or at a threshold."""
        return self.with_rule(None, threshold)

    def read_answers(self, column: Table, threshold: float | None) -> tuple[Floats, NDArray[Any]]:
        """Read another model's predictions as beliefs, which are NaN if it states none, and choices."""
        if not self.labels:
            return numbers_of(column)[:, None], numbers_of(column)
        index = match_labels(read_labels(column, column.names[0]), self.answer_labels).index
        if (index < 0).any():
            raise AsklessError(
                f"{column.cite(column.names[0], int(index.argmin()))}, but the model's answers are "
                f"{listing(self.answer_labels)}. Write them as in training."
            )
        return np.full((len(index), len(self.labels)), np.nan), index

    def referral_fees(self, choices: NDArray[Any]) -> Floats:
        """What each case pays for its answer, beside the bill for its features."""
        return np.zeros(len(choices))

    def certainty(self, beliefs: Floats, choices: Ints | None = None) -> list[float]:
        """Per case, one figure for how clear the answer is, if `wording` has a column for it."""
        return []

    def unpromised(self) -> Self:
        """A copy without the promises of the fit, for use once the spending or the prices have changed."""
        return self

    @property
    def prices_mistakes(self) -> bool:
        """Whether the loss is money, like the prices."""
        return False

    # Metrics

    def purchase_objective(self, recorded: Sample) -> Objective:
        """The loss that policies try to reduce: a stand-in for the scoring that is computed case by case."""
        return self.objective

    def loss(self, beliefs: Floats, truth: Floats) -> Floats:
        """The loss that a fit reports."""
        return self.objective.loss(beliefs, truth)

    def selection_loss(self, beliefs: Floats, truth: Floats, sampling: Sampling) -> Floats:
        """Per row, the loss by whose mean the candidates are compared."""
        return self.loss(beliefs, truth)

    def selection_score(self, beliefs: Floats, truth: Floats, sampling: Sampling) -> float | None:
        """The value of the scoring, if that is neither the accuracy nor the loss."""
        return None

    def hits(self, beliefs: Floats, truth: Floats) -> Floats | None:
        """1 for each right answer and 0 for each wrong one, where answers can be simply right."""
        return None

    @abstractmethod
    def score(self, run: Run, truth: Floats, cases: Cases) -> Scored:
        """The task's metrics. Runs are judged by the first."""

    def matched(self, run: Run, policy: Run, cases: Cases) -> Run:
        """A baseline's run, with its threshold moved to match the policy's sensitivity or specificity.

        The run is unchanged if the model requires neither.
        """
        return run

    def alike(self, theirs: Ints, ours: Ints) -> dict[str, tuple[Bools, Bools]]:
        """For each answer of another model, two masks: the cases that get it in `theirs` and in `ours`."""
        return {
            self.answer_labels[choice]: (theirs == choice, ours == choice) for choice in np.unique(theirs)
        }

    def net_benefits(self, beliefs: Floats, cases: Cases) -> dict[float, Estimate]:
        """The decision curve: per risk from which one would act, what acting on the beliefs gains."""
        return {}

    def members(self, truth: Floats) -> dict[str, Bools]:
        """The cases of each true class, if there are classes."""
        return {}

    def baselines(self, count: int) -> dict[str, Run]:
        """The task's own baselines on `count` cases, which buy nothing."""
        return {}

    def figures(self, tested: Tested) -> dict[str, Any]:
        """Further keys of the JSON output."""
        return {}

    def segments(self, beliefs: Floats, truth: Floats | None) -> tuple[str, dict[str, Bools]]:
        """A title, and the kinds of case whose purchases the report sets side by side."""
        answers = self.choices(beliefs)
        by_label = {label: answers == index for index, label in enumerate(self.answer_labels)}
        return "Answer", by_label or bands(answers, digits=3)

    def statements(self, beliefs: Floats, truth: Floats) -> Statements | None:
        """What a calibration plot compares."""
        return None

    def bad_case(self, beliefs: Floats, truth: Floats) -> tuple[str, int] | None:
        """A title and a case, as the report's example of a bad answer."""
        return None

    # Wording

    @abstractmethod
    def goal(self) -> str:
        """What the model does, as it follows "Task:"."""

    @property
    def loss_name(self) -> str:
        return self.wording.loss

    def loss_text(self, loss: float, without_purchases: float) -> str:
        return f"{loss:,.0f}" if loss >= 100 else f"{loss:#.3g}"

    def fit_notes(self, buys_nothing: bool) -> list[str]:
        """Lines under the held-out figures of a fit. `buys_nothing` is whether the fit itself chose that."""
        return []

    def truth_text(self, truth: Floats) -> str | None:
        """What was right for one case, if that can be known."""
        return None

    def tables(self, tested: Tested) -> list[Grid]:
        """The task's own tables for a test."""
        return []

    def error_costs(self) -> Grid | None:
        """The table of what the user said that mistakes or treatments cost, for the report."""
        return None

    def explanation(self, beliefs: Floats) -> str:
        """Why the answers under these beliefs are not those that a reader would expect, if so."""
        return ""

    def misses(self, tested: Tested) -> Iterator[tuple[str, Floats, float]]:
        """The error rates that monitoring should watch instead of the fit's loss.

        Each is a description, a value per case (1 for a miss, 0 for none, NaN if unknown) and the expected
        share of misses.
        """
        return iter(())

    def caveats(self, tested: Tested) -> list[str]:
        """Why the figures of a test deserve a second look."""
        return []

    def remarks(self, tested: Tested, figures: Mapping[str, Any]) -> list[str]:
        """Lines under the figures of a test."""
        return []

    def conclusion(self, tested: Tested) -> tuple[str, str] | None:
        """A question of the task's own that a test settles, and the answer."""
        return None


def numbers_of(column: Table) -> Floats:
    return column.numbers(column.names[0])


def check_present(present: Bools, name: str, lacks_ok: bool = False) -> None:
    """Report the training rows in which a column has no value. One of several targets may be lacking."""
    if not present.any():
        raise AsklessError(f"No row has a value for {name!r}. Check that it is the right column.")
    if not present.all() and not lacks_ok:
        warn(f"{np.count_nonzero(~present)} of {len(present)} rows have no {name!r} and are left out.")


def find_labels(column: Table, original_labels: Any) -> tuple[tuple[str, ...], tuple[Any, ...], Ints]:
    """A column's distinct labels as text and as given, and each row's index among them; negative if none."""
    texts = read_labels(column, column.names[0])
    labels = find_classes(texts)
    index = match_labels(texts, labels).index
    if original_labels is None:
        are_whole = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label) for label in labels)
        if not are_whole:
            return labels, labels, index
        # A statistics file says what its codes stand for.
        named = column.labels.get(column.names[0], {})
        names = tuple(tidy(named.get(float(label), label)) for label in labels)
        return names if len(set(map(fold, names))) == len(names) else labels, tuple(map(int, labels)), index
    codes, first_rows = np.unique(index, return_index=True)
    cells = np.asarray(original_labels).ravel()[first_rows[codes >= 0]].tolist()
    plain = (cell.item() if isinstance(cell, np.generic) else cell for cell in cells)
    originals = tuple(cell if isinstance(cell, bool | int | float | str) else str(cell) for cell in plain)
    return labels, originals, index


def match_known(column: Table, labels: tuple[str, ...], originals: tuple[Any, ...], noun: str) -> LabelMatch:
    """Find each row's label among those of training, and refuse a column that has only others."""
    texts = read_labels(column, column.names[0])
    match = match_labels(texts, spelling_for(filter(None, texts), labels, originals))
    if match.unseen and not (match.index >= 0).any():
        raise AsklessError(
            f"Column {column.names[0]!r} of {column.source} holds {listing(match.unseen)}, but the model's "
            f"{noun} are {listing(labels)}. Write them as in training."
        )
    return match
