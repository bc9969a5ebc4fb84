"""The interview in the terminal."""

import math
import sys
from enum import Enum
from itertools import compress
from typing import Any

from askless.cli import console
from askless.core.errors import AsklessError, listing
from askless.live.interviews import NO_ANSWERS, Interviewer
from askless.live.log import new_attempt
from askless.live.steps import Ask, Stop, risk_in_words
from askless.tables.cells import fold
from askless.tables.encoding import encode_value
from askless.tables.questions import Question, cell_for, usual_range
from askless.tables.volunteered import SEPARATOR, named_cells

MOST_LISTED = 30
_OTHER = "(other)"


class Command(Enum):
    SKIP = "skip"
    BACK = "back"
    FINISH = "finish"


class Dialogue:
    def __init__(self, interviewer: Interviewer, identifier: str | None = None) -> None:
        self._interviewer = interviewer
        self._model = interviewer.model
        self._identifier = identifier
        self._attempt = new_attempt()
        self._answers: dict[str, Any] = {}
        self._trail: list[tuple[Ask, str]] = []
        """Each answered column, with the request that it belonged to."""

    def run(self) -> None:
        survey = self._interviewer.survey
        for text, style in ((survey.title, "bold"), (survey.intro, "")):
            if text:
                console.say(text, style)
        console.say("Type an answer, or: skip (or just Enter), back, finish.")
        if self._model.terms.volunteered:
            self._take_volunteered(self._model.terms.volunteered)
        step = self._step()
        while isinstance(step, Ask):
            name = next(name for name in step.columns if name not in self._answers)
            self._show(step, self._interviewer.questions[name])
            reply = self._listen(self._interviewer.questions[name])
            if reply is Command.FINISH:
                step = self._step(finish=True)
            elif reply is Command.BACK:
                step = self._back(step)
            else:
                self._answers[name] = None if reply is Command.SKIP else reply
                self._trail.append((step, name))
                if name == step.columns[-1]:  # a panel is one purchase, so it is answered whole
                    step = self._step()
        self._conclude(step)

    def _take_volunteered(self, key: str) -> None:
        """Ask which features are known already, store their names under `key`, and ask for their values."""
        model = self._model
        names = None
        console.say()
        console.say("What is known already? Name it, with ';' between, or press Enter.", "bold")
        while names is None:
            text = _input() or ""
            try:
                cells = named_cells(text.split(SEPARATOR), model.schema, model.market, "That")
                names = self._answers[key] = list(compress(model.schema.names, cells))
            except AsklessError as error:
                console.say(f"   {error}", "red")
        for question in (self._interviewer.questions[name] for name in names):
            console.say(question.text, "bold")
            console.say(f"   {_offer(question)}")
            if not isinstance(reply := self._listen(question), Command):
                self._answers[question.column.name] = reply

    def _step(self, finish: bool = False) -> Ask | Stop:
        try:
            return self._interviewer.step(self._answers, finish, self._identifier, self._attempt)[0]
        except OSError as error:
            raise AsklessError(f"Cannot write the log: {error.strerror}. Answers: {self._answers}") from error

    def _back(self, step: Ask) -> Ask:
        if not self._trail:
            console.say("This is the first question.")
            return step
        step, name = self._trail.pop()
        del self._answers[name]
        return step

    def _show(self, step: Ask, question: Question) -> None:
        column = question.column
        facts = [f"cost so far {step.cost:.10g}", f"price {step.price:.10g}"]
        if step.features != (column.name,):
            facts[-1] += f" for all of {', '.join(step.features)}"
        console.say()
        unit = f" ({question.unit})" if question.unit else ""
        box_of = f"{column.wording or column.question}: " if column.question else ""
        console.say(f"{len(self._trail) + 1}. {box_of}{question.text}{unit}", "bold")
        if not self._interviewer.hide_belief:
            risk = risk_in_words(self._model.task, step)
            facts = [risk, *facts] if risk else [*facts, f"best guess {self._belief(step)}"]
            console.say("   " + "; ".join(facts), "dim")
        if question.help:
            console.say(f"   {question.help}")
        console.say(f"   {_offer(question)}")

    def _listen(self, question: Question) -> str | Command:
        """Read lines until one is a command or a valid answer. The end of the input finishes the case."""
        while (text := _input()) is not None:
            try:
                reply = self._understand(text, question)
                if question.is_required and reply in (Command.SKIP, Command.FINISH):
                    raise AsklessError("This question needs an answer.")
                return reply
            except AsklessError as error:
                console.say(f"   {error}".replace(repr(question.column.name), repr(question.text), 1), "red")
        return Command.FINISH

    def _understand(self, text: str, question: Question) -> str | Command:
        """Read a typed line as an answer or a command.

        If a question has an answer such as "back", that word is the answer, and "/back" is the command.
        """
        column = question.column
        word = fold(text)
        labelled = [value for value, label in question.options.items() if fold(label) == word]
        is_value = word in (fold(column.show(value)) for value in question.options)
        if not labelled and not is_value and word.removeprefix("/") in [command.value for command in Command]:
            return Command(word.removeprefix("/"))
        value = labelled[0] if labelled and not is_value else encode_value(text, column)
        if math.isnan(value):
            return Command.SKIP
        if column.levels is not None and value == len(column.levels) and word not in ("other", _OTHER):
            known = listing(column.levels, MOST_LISTED)
            raise AsklessError(f"{text[:60]!r} is not a known answer. Type one of {known}, or 'other'.")
        answer = cell_for(value, column, text)
        remarks = self._interviewer.read({column.name: answer})[1]
        if remarks and column.levels is None and not self._interviewer.hide_belief:
            console.say(f"   {remarks[column.name]} If that is a slip, type back.", "yellow")
        return answer

    def _belief(self, step: Ask | Stop) -> str:
        text = self._model.task.answer_text(step.prediction, digits=6)
        if (
            step.probabilities
            and not isinstance(step.prediction, dict)
            and step.prediction in step.probabilities
        ):
            return f"{text} ({step.probabilities[step.prediction]:.1%})"
        return text if step.spread is None else f"{text} ± {step.spread:.3g}"

    def _conclude(self, stop: Stop) -> None:
        task = self._model.task
        conformal = self._model.conformal
        closing = self._interviewer.survey.closing
        console.say()
        if stop.reason == NO_ANSWERS and (stop.prediction is None or self._interviewer.hide_belief):
            console.say("Nothing was answered, so there is no result.", "bold")
            return
        if self._interviewer.hide_belief:
            console.say(closing or "That is all. Thank you.", "bold")
            return
        for name, answer in stop.prediction.items() if isinstance(stop.prediction, dict) else ():
            if name in (errors := stop.errors or {}):
                console.say(f"{name}: {answer:.6g} ± {errors[name]:.3g}", "bold")
            else:
                console.say(f"{name}: {answer} ({(stop.probabilities or {})[name][answer]:.1%})", "bold")
        if not isinstance(stop.prediction, dict):
            console.say(risk_in_words(task, stop) or f"{task.target}: {self._belief(stop)}", "bold")
        if conformal and stop.prediction_set:
            members = ", ".join(task.answer_text(member) for member in stop.prediction_set)
            console.say(f"Set with {100 * conformal.coverage:g}% coverage: {members}")
        if conformal and stop.interval and math.isinf(stop.interval[0]):
            console.say("No interval: too few answers, or too few calibration rows, to promise one.")
        elif conformal and stop.interval:
            low, high = stop.interval
            console.say(f"Interval with {100 * conformal.coverage:g}% coverage: {low:.6g} to {high:.6g}")
        for treatment, benefit in (stop.benefits or {}).items():
            console.say(f"Relative benefit of {task.answer_text(treatment)}: {benefit:+.4g}")
        for place, influence in enumerate(stop.because):
            console.say(f"{'     ' if place else 'Why: '}{influence.text}")
        console.say(f"Cost: {stop.cost:.10g}. Stopped: {stop.reason}.")
        if closing:
            console.say(closing)


def _input() -> str | None:
    try:
        text = input("> ").strip()
    except EOFError:
        console.say()
        return None
    except UnicodeError:
        raise AsklessError(f"The input is not {sys.stdin.encoding} text. Convert it first.") from None
    if not sys.stdin.isatty():
        console.say(text)
    return text


def _offer(question: Question) -> str:
    """A line that says what can be typed: the possible answers, or the usual range of a number."""
    column = question.column
    if not question.options:
        return f"A number, usually {usual_range(column)}"
    shown = [
        label if label == column.show(value) else f"{column.show(value)} = {label}"
        for value, label in question.options.items()
    ]
    rest = f" | and {len(shown) - MOST_LISTED} more" * (len(shown) > MOST_LISTED)
    return " | ".join(shown[:MOST_LISTED]) + rest
