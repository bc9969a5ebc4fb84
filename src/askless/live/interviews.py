"""The interview logic of the terminal and the server: check answers, take a step, and log finished cases."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from askless.core.errors import AsklessError, option
from askless.core.evidence import Evidence
from askless.core.files import PathLike
from askless.fitted.model import Model
from askless.live.case import AnswerError, by_column, check_stake, read_case, unusual_values
from askless.live.exploration import is_explored
from askless.live.log import Interview, InterviewLog
from askless.live.steps import Ask, Stop, take_steps
from askless.tables.options import ReadOptions
from askless.tables.questions import Question, read_questions, requiring

NO_ANSWERS = "no answer was given"


def questions_for(
    model: Model, path: PathLike | None, options: ReadOptions, all_required: bool = False
) -> dict[str, Question]:
    """The questions as a feature table words them. A stake is always required, and is never negative."""
    questions = read_questions(model.schema, path, options)
    if stake := model.terms.stake:
        own = questions[stake.name]
        questions[stake.name] = replace(own, minimum=max(own.minimum, 0.0), is_required=True)
    return requiring(questions, questions if all_required else ())


@dataclass(frozen=True)
class Survey:
    """The designer's own words around the questions, and where a respondent goes afterwards."""

    title: str = ""
    intro: str = ""
    closing: str = ""
    return_to: str = ""
    id_parameter: str = ""

    def __post_init__(self) -> None:
        if self.return_to and not self.return_to.lower().startswith(("http://", "https://")):
            raise AsklessError(f"{option('return_to')} is {self.return_to!r}; start it with https://.")


@dataclass(frozen=True)
class Interviewer:
    """Runs interviews for one model. It keeps no case's state, so each call brings all the answers so far."""

    model: Model
    questions: dict[str, Question]
    hide_belief: bool = False
    log: InterviewLog | None = None
    explore: float = 0.0
    survey: Survey = Survey()

    def read(self, answers: Mapping[str, Any]) -> tuple[Evidence, dict[str, str]]:
        """Check the answers. Also return, by column, a remark on each that is unlike the training rows."""
        evidence = read_case(self.model, answers)
        names = self.model.schema.names
        self._refuse_gaps([names[index] for index in np.flatnonzero(evidence.unavailable[0])])
        for index in np.flatnonzero(evidence.observed[0]):
            try:
                self.questions[names[index]].check(float(evidence.values[0, index]))
            except AsklessError as error:
                raise AnswerError(str(error), names[index]) from None
        return evidence, {
            names[index]: remark
            for _, index, remark in unusual_values(evidence, self.model.schema)
            if evidence.values[0, index] not in self.questions[names[index]].options
        }

    def _refuse_gaps(self, names: Iterable[str]) -> None:
        """Raise an error if any of these unanswered questions is required."""
        for name in names:
            if self.questions[name].is_required:
                raise AnswerError(f"{name!r} needs an answer.", name)

    def step(
        self,
        answers: Mapping[str, Any],
        finish: bool = False,
        identifier: str | None = None,
        attempt: str | None = None,
    ) -> tuple[Ask | Stop, dict[str, str]]:
        """Take one step, or with `finish` end the case now. A case that ends is logged."""
        model = self.model
        explored = is_explored(identifier, self.explore)
        evidence, remarks = self.read(answers)
        if finish:
            check_stake(model, evidence)
            if any(question.is_required for question in self.questions.values()):
                self._refuse_gaps(getattr(take_steps(model, evidence, explored)[0], "columns", ()))
        step = take_steps(model, evidence, explored, finish)[0]
        if isinstance(step, Stop) and not evidence.observed.any() and (finish or evidence.asked.any()):
            step = _unanswered(model, step)
        if self.log and isinstance(step, Stop):
            known = by_column(answers, model.market, model.schema)
            columns = {model.schema.find(str(name), ""): value for name, value in known.items()}
            given = {index: value for index, value in columns.items() if index is not None}
            order = [model.market.names[item] for item in dict.fromkeys(model.market.item_of[list(given)])]
            typed = {
                model.schema.names[index]: text for index, text in given.items() if isinstance(text, str)
            }
            self.log.add(
                evidence, step, Interview(identifier, attempt, order, self.explore * explored, typed)
            )
        elif self.log and identifier and isinstance(step, Ask):
            self.log.add_step(identifier, int(evidence.asked.sum()), step)
        return step, remarks


def _unanswered(model: Model, stop: Stop) -> Stop:
    """The result of a case that answered nothing.

    A numeric prediction is withheld. A class is kept, since it may be the cautious one.
    """
    stop = replace(stop, reason=NO_ANSWERS)
    if model.task.labels:
        return stop
    return replace(stop, prediction=None, probabilities=None, errors=None, spread=None, interval=None)
