"""The parts of a chart in words, for the text and the page alike."""

import math
from collections.abc import Iterator

from askless.export.chart import Answer, Chart, Node, Order
from askless.export.conditions import ALWAYS, Asked, Atom, Comparison, Condition, Logic, written
from askless.fitted.model import CandidateScore, Model
from askless.tables.cells import tidy, write_number
from askless.tables.questions import Question
from askless.tasks.classify import rule_of
from askless.tasks.decision_rule import SENSITIVITY, SPECIFICITY
from askless.tasks.metrics import counted
from askless.tasks.scoring import ACCURACY, AUROC, BALANCED_ACCURACY

ANSWER_DIGITS = 4
SCORE_TITLES = {AUROC: "AUROC", BALANCED_ACCURACY: "Balanced accuracy"}
"""The scorings whose value a fit records beside the loss."""


def choices(question: Question) -> dict[float, str]:
    """All the answers that a form offers, or none if it takes any number."""
    column = question.column
    if column.levels is not None and not question.is_yes_or_no:
        return question.options | {float(len(column.levels)): column.show(len(column.levels))}
    return question.options if Question.plain(column).options else {}


def hint(question: Question) -> str:
    """The help, the unit, and the labels of numbers that are typed."""
    labels = [] if choices(question) else [f"{write_number(v)}: {t}" for v, t in question.options.items()]
    return " · ".join(filter(None, [question.help, question.unit, *labels]))


def amount(cost: float) -> str:
    return f"{round(cost, 8):,.8g}"


def share_text(share: float) -> str:
    return f"{share:.0%}" if share >= 0.1 else f"{float(f'{100 * share:.2g}'):g}%"


def promises(model: Model) -> Iterator[str]:
    """Sentences on the constraints that the model was fitted under, such as a least sensitivity."""
    rule = rule_of(model.task)
    terms = model.terms
    if terms.max_rounds:
        yield f"At most {counted(terms.max_rounds, 'round')} a case."
    if terms.stake:
        yield f"The cost of a mistake is in proportion to {terms.stake.name}, which every case must have."
    if terms.max_error:
        yield f"A case goes on until each score's standard error is at most {terms.max_error:g} of its SD."
    if met := rule.requirement:
        other = SPECIFICITY if met.measure == SENSITIVITY else SENSITIVITY
        finding = " or ".join(model.task.labels[index] for index in rule.positive)
        threshold = f"{100 * (rule.threshold or 0):.3g}%"
        yield f"The answer is {finding} if the chance of that is at least {threshold}."
        fallback = threshold if rule.fallback_threshold is None else f"{100 * rule.fallback_threshold:.3g}%"
        if fallback != threshold:
            yield f"Where a test is unavailable, {fallback} is enough."
        promise = f"holds with {met.confidence:.0%} confidence" if met.is_promised else "is not promised"
        kind = "positive" if met.measure == SENSITIVITY else "negative"
        basis = f"{met.cases:,} {kind} cases that were kept back"
        yield f"A {met.measure} of {met.share:g} {promise}, from {basis}."
        if not math.isnan(met.other_share):
            yield f"The {other} there was {met.other_share:.3f}."
    if rule.refer_cost is not None:
        worth = (
            f" The spending values an average mistake at {rule.mistake_cost:,.3g}."
            if rule.mistake_cost
            else ""
        )
        yield f"A case is referred if its answer risks more than {rule.refer_cost:g} in mistakes.{worth}"


def tells_accuracy(model: Model) -> bool:
    """Whether the accuracy recorded in the fit is a fair summary of the model.

    It is not under another scoring, or with a required sensitivity or specificity, which is set afterwards.
    """
    is_aimed_at = model.task.scoring in (None, ACCURACY) and not rule_of(model.task).requirement
    return is_aimed_at and model.history.scores[0].accuracy is not None


def score_title(model: Model) -> str:
    """The title of the scoring's own value among the fit's figures. It is empty if they have none."""
    return "" if model.history.scores[0].score is None else SCORE_TITLES[str(model.task.scoring)]


def held_out_figure(model: Model, score: CandidateScore) -> tuple[str, str]:
    """The title and the value of the scoring if the fit recorded that, and otherwise of the loss."""
    if score.score is not None:
        return score_title(model), f"{score.score:.3f}"
    return model.task.loss_name, model.task.loss_text(score.loss, model.baseline.losses[0])


class OrderWords:
    """Purchases and conditions, in the wording of the questions."""

    def __init__(self, questions: tuple[Question, ...]) -> None:
        self.questions = questions

    def purchase(self, order: Order) -> str:
        """The name of a purchase, with its question's wording or with the members of its panel."""
        questions = [self.questions[column] for column in order.columns]
        names = [q.text if q.text == q.column.name else f'{q.column.name} "{q.text}"' for q in questions]
        is_column = [question.column.name for question in questions] == [order.name]
        return names[0] if is_column else f"{tidy(order.name)} [{', '.join(names)}]"

    def order(self, order: Order) -> str:
        request = f"{self.purchase(order)} ({f'cost {amount(order.price)}' if order.price else 'free'})"
        return f"Get {request}" if order.when == ALWAYS else f"Get {request} if {self.test(order.when)}"

    def test(self, condition: Condition) -> str:
        match condition:
            case Logic("not", (Comparison(column, ""),)):
                return f"{self.questions[column].column.name} is unavailable"
        return written(condition, self._atom, ("and", "or", "not "))

    def _atom(self, atom: Atom) -> str:
        """One test in words, such as "age > 50 years" or "smoker is yes", with labels for coded values."""
        question = self.questions[atom.column]
        name = question.column.name
        offered = choices(question)
        if isinstance(atom, Comparison) and atom.relation == "!=" and question.is_yes_or_no:
            others = tuple(value for value in offered if value not in atom.values)
            atom = Comparison(atom.column, "=", others) if others else atom
        if not isinstance(atom, Comparison) or not atom.relation:
            return f"{name} has been asked" if isinstance(atom, Asked) else f"{name} is available"
        marked = {value: text for text, value in question.column.marks} | offered
        labels = [marked.get(value) or write_number(value) for value in atom.values]
        if atom.relation in ("=", "!="):
            verb = {"=": ("is", "is one of"), "!=": ("is not", "is none of")}[atom.relation][len(labels) > 1]
            return f"{name} {verb} {', '.join(labels)}"
        if (
            atom.relation in ("<=", ">")
            and len(offered) == 2
            and min(offered) <= atom.values[0] < max(offered)
        ):
            return f"{name} is {offered[min(offered) if atom.relation == '<=' else max(offered)]}"
        number = write_number(atom.values[0])
        after = question.unit if labels[0] == number else f"({labels[0]})"
        return f"{name} {atom.relation} {number} {after}".rstrip()


class Words(OrderWords):
    """The wording of a whole chart: its title, its terms and its answers."""

    def __init__(self, chart: Chart) -> None:
        super().__init__(chart.questions)
        self.chart = chart

    def title(self) -> str:
        task = self.chart.model.task
        targets = ", ".join(task.parts(self.chart.rules.protocol.beliefs) or [task.target])
        return self.chart.presentation.title or f"Protocol for {targets}"

    def terms(self) -> list[str]:
        """Sentences that hold for the whole chart."""
        model = self.chart.model
        sentences = []
        if self.chart.given:
            sentences.append(f"Known at the start: {'; '.join(map(self.purchase, self.chart.given))}.")
        if model.usual_cost is not None:
            sentences.append(f"The mean cost is about {amount(float(f'{model.usual_cost:.3g}'))}.")
        has_idle_test = any(node.branches and len(_outcomes(node)) == 1 for node in self.chart.root.walk())
        if has_idle_test and not model.task.gives_risk:
            sentences.append("A test whose results all lead to one answer is there to show how sure that is.")
        source = f"It was learned from {model.history.rows:,} past cases."
        dearest = max(node.bill for node in self.chart.root.walk())
        return [*sentences, f"No case costs more than {amount(dearest)}.", *promises(model), source]

    def quality(self) -> str:
        """A sentence on the protocol's held-out quality in the fit.

        It is empty if the spending has changed since, or if a required sensitivity or specificity is
        reported.
        """
        model = self.chart.model
        if model.expectation is None or rule_of(model.task).requirement:
            return ""
        score = model.history.scores[0]
        figure = (
            " ".join(held_out_figure(model, score))
            if score.accuracy is None or not tells_accuracy(model)
            else f"{score.accuracy:.1%} right"
        )
        return f"On held-out training cases: {figure}. Check that on new ones."

    def ending(self, node: Node) -> str:
        """What a case that ends here is told."""
        return node.risk or f"Answer {self.answer(node)}"

    def answer(self, node: Node) -> str:
        if node.risk:
            return node.risk
        if len(node.answers) == 1:
            return shown(node.answers[0])
        return ", ".join(f"{answer.target} {shown(answer)}" for answer in node.answers)

    def figures(self, node: Node) -> list[str]:
        """A leaf's share of the training cases, the support of its answers, and its bill."""
        supports = (answer.support for answer in node.answers if answer.support and not node.risk)
        return [f"{share_text(node.share)} of cases", *supports, f"cost {amount(node.bill)}"]


def _outcomes(node: Node) -> set[tuple[str | float, ...]]:
    """The answers that a case can get from here, if its tests are available."""
    below = [_outcomes(child) for _, child in node.branches if not child.is_fallback]
    return set.union(*below) if below else {tuple(answer.value for answer in node.answers)}


def shown(answer: Answer) -> str:
    """An answer for people: a class as it is, and a number rounded."""
    if isinstance(answer.value, str):
        return answer.value
    return f"{answer.value:,.0f}" if abs(answer.value) >= 1000 else f"{answer.value:.{ANSWER_DIGITS}g}"
