"""What the terminal and the service share: checked answers in, a step out, and a record at the end."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from askless.core.errors import AsklessError
from askless.core.evidence import Evidence
from askless.fitted.model import Model
from askless.live import steps
from askless.live.answers import AnswerError, by_column, doubt, read_answers
from askless.live.interview_log import InterviewLog
from askless.tables.questions import Question


@dataclass(frozen=True)
class Interviewer:
    model: Model
    questions: dict[str, Question]
    hide_belief: bool = False
    log: InterviewLog | None = None

    def read(self, answers: Mapping[str, Any]) -> tuple[Evidence, dict[str, str]]:
        """Check the answers. Also return, by column, a remark on each that is unlike the training rows."""
        schema = self.model.schema
        evidence, remarks = read_answers(by_column(answers, self.model.market, schema), schema), {}
        for index in np.flatnonzero(evidence.observed[0]):
            value, name = float(evidence.values[0, index]), schema.names[index]
            question = self.questions[name]
            try:
                question.check(value)
            except AsklessError as error:
                raise AnswerError(str(error), name) from None
            if value not in question.options and (remark := doubt(value, question.column)):
                remarks[name] = remark
        return evidence, remarks

    def step(
        self, evidence: Evidence, finish: bool = False, identifier: str | None = None
    ) -> steps.Ask | steps.Stop:
        """Take one step, or with `finish` end the case now. A case that ends is logged."""
        step = steps.take_steps(self.model, evidence)[0]
        if finish:
            step = steps.finish(step)
        if self.log and isinstance(step, steps.Stop):
            self.log.add(evidence, step, identifier)
        return step
