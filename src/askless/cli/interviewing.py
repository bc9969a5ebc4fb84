"""The options that `ask` and `serve` share."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from askless.cli.options import Reading
from askless.core.errors import warn

if TYPE_CHECKING:
    from askless.fitted.model import Model
    from askless.live.interviews import Interviewer


@dataclass(frozen=True)
class Interviewing:
    """How questions are put, and what becomes of the answers."""

    features: Annotated[
        Path | None, Option(metavar="FILE", help="A feature table: wording, units and answer labels.")
    ] = None
    hide_belief: Annotated[
        bool, Option("--hide-belief", help="Never show respondents what the model believes.")
    ] = False
    log: Annotated[
        Path | None, Option(metavar="FILE", help="Append each finished interview to this CSV.")
    ] = None

    def interviewer(self, model: "Model", reading: Reading) -> "Interviewer":
        from askless.live.interview_log import InterviewLog
        from askless.live.interviews import Interviewer
        from askless.tables.questions import read_questions

        questions = read_questions(model.schema, self.features, reading.for_side_files())
        if self.hide_belief and not self.log:
            warn("With --hide-belief and no --log, nobody will see the results. Add --log FILE.")
        log = InterviewLog(self.log, model) if self.log else None
        return Interviewer(model, questions, self.hide_belief, log)
