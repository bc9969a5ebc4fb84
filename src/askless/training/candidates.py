"""Which policies a fit tries. Each candidate says what it needs and what becomes of it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

from askless.core.errors import AsklessError, listing, option, warn
from askless.core.evidence import Evidence
from askless.core.interfaces import LearnsFromRows, Policy
from askless.core.objectives import only_answers_count
from askless.models.scenarios import CircuitScenarios
from askless.policies.rounds import Rounds
from askless.tasks.base import Task
from askless.tasks.classify import rule_of
from askless.tasks.several import Several
from askless.training import builders
from askless.training.distillation import follows_rule, has_interactions
from askless.training.final_predictors import Answers, answers_for_any, answers_for_order
from askless.training.models import Models
from askless.training.problem import Problem
from askless.training.settings import Settings, pick


class Entrant(NamedTuple):
    """A candidate as fitted to one set of rows."""

    policy: Policy
    answers: Answers


@dataclass(frozen=True)
class Candidate:
    """A recipe for a policy that a fit can try: how to `build` it, and which predictors `answer` for it."""

    name: str
    build: Callable[[Models], Policy]
    answer: Callable[[Models, Policy], Answers] = answers_for_any
    options: tuple[str, ...] = ()
    """The names of the policy-specific options that this candidate reads."""
    needs_network: bool = False
    """Whether the policy consults the masked network, which must then be trained in full."""
    plans_own_rounds: bool = False
    can_win: bool = True
    """False for a candidate that is scored only for comparison."""
    kept_as: Literal["", "fixed", "cascade", "reserve"] = ""
    """The role in which the model keeps this candidate even if it never wins.

    "fixed" and "cascade" are the two baselines, and a "reserve" stays among the plans.
    """

    def fit(self, models: Models) -> Entrant:
        policy = self.build(models)
        problem = models.problem
        if problem.terms.max_rounds and not self.plans_own_rounds:
            scenarios = CircuitScenarios(models.circuit, problem.settings.seed)
            policy = Rounds(policy, scenarios, problem.terms.max_rounds)
        return Entrant(policy, self.answer(models, policy))


def _by_stages(models: Models, _: Policy) -> Answers:
    return answers_for_order(models)


def _by_fixed_order(models: Models, policy: Policy) -> Answers:
    """Answer by the models of the stages, unless the order is by permutation importance and so differs."""
    is_staged = models.problem.settings.options.selection == "forward"
    return answers_for_order(models) if is_staged else answers_for_any(models, policy)


def _by_gaussians(models: Models, _: Policy) -> Answers:
    """`precision` answers by the model whose errors it buys down."""
    assert models.gaussians is not None
    return Answers.of(models.gaussians, is_calibrated=False)


def _by_itself(models: Models, _: Policy) -> Answers:
    """No predictors, since a protocol's leaves hold its answers."""
    return Answers()


STATIC = Candidate("static", builders.static, _by_fixed_order, kept_as="fixed")
STAGED = Candidate("staged", builders.staged, _by_stages, kept_as="cascade")
PRECISION = Candidate("precision", builders.precision, _by_gaussians, kept_as="reserve")
INFORMATION = Candidate("information", builders.information, options=("lookahead",))
AACO = Candidate(
    "aaco",
    builders.aaco,
    options=("search", "subsets", "neighbours", "scenarios", "labels"),
    needs_network=True,
)
MEASURES = Candidate("measures", builders.measures, options=("flip_risk",))
PROTOCOL = Candidate("protocol", builders.protocol, _by_itself, ("max_leaves",), plans_own_rounds=True)
PLANNER = Candidate("learned", builders.planner, options=("training", "student"), needs_network=True)
RANDOM = Candidate("random", builders.random)
BY_NAME = {
    candidate.name: candidate
    for candidate in (PROTOCOL, PRECISION, AACO, MEASURES, INFORMATION, PLANNER, STAGED, STATIC, RANDOM)
}
POLICIES = ("auto", *BY_NAME)


def candidates_for(problem: Problem) -> list[Candidate]:
    """The candidates that can win, in the order in which they win ties, and then those for comparison."""
    contenders = _contenders(problem)
    others = [STATIC, STAGED] if problem.answers_by_blend else [STATIC]
    if problem.settings.policy == PROTOCOL.name:  # to show what its readability costs
        others.append(PRECISION if isinstance(problem.task, Several) else _adaptive(problem))
    return contenders + [replace(other, can_win=False) for other in others if other not in contenders]


def _contenders(problem: Problem) -> list[Candidate]:
    """The candidates that can win under the user's choice of policy."""
    policy = problem.settings.policy
    if not isinstance(policy, str):
        return [Candidate(problem.settings.policy_name, partial(_users_policy, policy))]
    if policy == "auto":
        return _automatic(problem)
    return _students(problem) if policy == PLANNER.name else [BY_NAME[policy]]


def _automatic(problem: Problem) -> list[Candidate]:
    """The candidates of the policy "auto". The simplest and quickest come first, and so win ties."""
    settings = problem.settings
    if settings.trees is not None:
        return [MEASURES]
    if problem.answers_by_gaussians:
        return [PRECISION] if settings.stops_by_precision else [STATIC, PRECISION]
    candidates = [STATIC, STAGED] if problem.answers_by_blend else [STATIC]
    if only_answers_count(problem.objective):
        # Few rows seldom show what stopping the clear cases early gains, but it is there.
        candidates.reverse()
    candidates += [PRECISION] if isinstance(problem.task, Several) else []
    adaptive = _adaptive(problem)
    # A default model must not carry the training rows.
    is_aaco = adaptive is AACO
    candidates.append(replace(AACO, build=partial(builders.aaco, keeps_rows=False)) if is_aaco else adaptive)
    # Only a protocol's search finds columns that say nothing until three of them are known, and
    # only its leaves keep the edges of a rule sharp.
    # But a protocol has too few distinct scores to calibrate a threshold or a conformal radius on.
    is_calibrated = settings.coverage or rule_of(problem.task).requirement
    rows = problem.learned[1]
    if not is_calibrated and (follows_rule(rows) or has_interactions(rows)):
        candidates.append(replace(PROTOCOL, build=partial(builders.protocol, is_taught=False)))
    return candidates


def _adaptive(problem: Problem) -> Candidate:
    """The candidate that lets each case take its own path: `information`, or AACO where that is unsuited."""
    return AACO if INFORMATION.name in problem.task.unsuited_policies else INFORMATION


def _students(problem: Problem) -> list[Candidate]:
    """The candidates of the policy "learned", one for each way of training that the options allow."""
    options = problem.settings.options
    teacher = _adaptive(problem) if options.teacher == "auto" else BY_NAME[options.teacher]

    def imitator(name: str, rounds: int) -> Candidate:
        build = partial(builders.imitator, teacher.build, rounds)
        return replace(
            PLANNER, name=name, build=build, options=(*PLANNER.options, "teacher", *teacher.options)
        )

    cloning = imitator("cloning", 1)
    dagger = imitator("dagger", 4)
    if options.student == "trees":  # trees imitate, and do not plan
        return [dagger if options.training == "dagger" else cloning]
    can_plan = len(problem.market) <= builders.MOST_PLANNED
    automatic = [dagger, PLANNER] if can_plan else [dagger]
    return {"auto": automatic, "cloning": [cloning], "dagger": [dagger], "planning": [PLANNER]}[
        options.training
    ]


def _users_policy(policy: Policy, models: Models) -> Policy:
    """The user's own policy, trained on these rows if it has `fitted_to`."""
    if not isinstance(policy, LearnsFromRows):
        return policy
    fitted = policy.fitted_to(Evidence.reveal(models.train.values), models.train.targets.copy())
    if not isinstance(fitted, Policy):
        raise AsklessError(
            f"{type(policy).__name__}.fitted_to returned a {type(fitted).__name__}; "
            "return the trained policy."
        )
    return fitted


def check_suitable(settings: Settings, task: type[Task]) -> None:
    """Refuse a policy that does not exist, and whatever does not suit the task."""
    pick("policy", settings.policy, POLICIES, Policy)
    for name in task.unsuited_policies.intersection((settings.policy_name, settings.options.teacher)):
        suited = [policy for policy in POLICIES if policy not in task.unsuited_policies]
        reason = "buys what sharpens a prediction, whether or not the best choice changes, so it cannot "
        reason = "needs one target" if task is Several else f"{reason}choose treatments, or teach that"
        raise AsklessError(f"The policy {name!r} {reason}. Use {listing(suited, len(suited))}.")
    if task is not Several and (
        settings.policy == PRECISION.name or settings.stops_by_precision or settings.target_weights
    ):
        raise AsklessError(
            f"The precision policy, {option('max_error')}, {option('min_items')} and "
            f"{option('target_weights')} "
            f"are for several targets, or {option('scales')}."
        )
    if settings.stops_by_precision and (
        settings.policy not in ("auto", PRECISION.name) or settings.max_rounds
    ):
        raise AsklessError(
            f"{option('max_error')} and {option('min_items')} are met one question at a time, by the policy "
            f"'precision'. Leave out {option('policy')} and {option('max_rounds')}."
        )
    for name, reason in task.refusals.items():
        if settings.for_task.get(name) is not None:
            raise AsklessError(reason)


def warn_of_idle_options(problem: Problem) -> None:
    """Name the options that were set, but that nothing in this fit reads."""
    settings = problem.settings
    if not settings.options.changed() and not settings.max_leaves:
        return  # nothing was set, so spare the search of the rows that `_contenders` makes
    read = {"answer", "selection", "circuit"}.union(*(one.options for one in _contenders(problem)))
    if settings.uses_frozen_model:
        read.add("recalibrate")
    if idle := [name for name in settings.options.changed() if name not in read]:
        warn(f"The policy {settings.policy_name} does not use {listing(idle)} here, so that has no effect.")
    if settings.max_leaves and "max_leaves" not in read:
        warn(f"Only a protocol has leaves, so {option('max_leaves')} has no effect.")
