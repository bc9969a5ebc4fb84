"""The paper's ablations of AACO (appendix A.3). The oracles cheat, so only their clones can be deployed."""

from dataclasses import dataclass, replace

import numpy as np

from askless.core.evidence import Evidence
from askless.core.interfaces import Draws, Policy, Predictor, Scores
from askless.core.loop import STOP, replay
from askless.core.sample import Sample
from askless.models.networks.masked_network import fit_masked_network
from askless.models.trees.masked_trees import MaskedTrees
from askless.models.trees.training import fit_forest

MOST_ACTIONS_FOR_TREES = 64
"""Boosting grows a tree per action and round, so beyond this the student is a network."""


class GreedySearch:
    """Equation 4: the empty subset and single features alone."""

    batch = 16

    def size(self, items):
        return items + 1

    def explore(self, judge):
        cases, items = judge.offer.available.shape
        return judge(np.tile(np.eye(items + 1, items, -1, dtype=bool), (cases, 1, 1)))


@dataclass(frozen=True)
class NeverStopping:
    """Buys the policy's favourite until the cap, of which the policy is not told."""

    policy: Policy

    def score(self, evidence, offer):
        priority, gain = self.policy.score(evidence, replace(offer, budget=np.full(len(evidence), np.inf)))
        return Scores(1 + priority - priority.min(axis=1, keepdims=True), gain)


@dataclass(frozen=True)
class Truth:
    """The cheat: the only scenario is the case's own whole row and label, given as a sample of one."""

    case: Sample

    def draw(self, evidence, count):
        values, targets = (
            np.tile(part, (len(evidence), 1, 1)) for part in (self.case.values, self.case.targets)
        )
        return Draws(values, targets, np.ones((len(evidence), 1)))


@dataclass(frozen=True)
class Imitation:
    """A student that classifies states by the teacher's action: a column or, last, stopping."""

    predictor: Predictor
    student: Predictor

    def score(self, evidence, offer):
        states = _states(self.predictor, evidence, offer.cost_weight)
        votes = self.student.predict(Evidence.reveal(states, ~np.isnan(states)))
        buying = votes[:, :-1] * offer.available
        going_on = buying.sum(axis=1, keepdims=True) > votes[:, -1:]
        return Scores(np.where(going_on, buying, -1.0), np.full(buying.shape, np.nan))


def _states(predictor, evidence, weights):
    beliefs = predictor.predict(evidence)
    return np.column_stack([evidence.values, beliefs, beliefs.max(axis=1), np.log(weights)])


def demonstrate(teacher, market, row, weights):
    """Every step of one row's episodes: the cells seen, the cost weight and the action."""
    seen = np.full((len(weights), len(row)), np.nan)
    steps = []

    def watch(active, moves):
        steps.append((seen[active], weights[active], moves.item))
        buying = moves.item != STOP
        seen[active[buying], moves.item[buying]] = row[moves.item[buying]]

    replay(teacher, market, Evidence.reveal(np.tile(row, (len(weights), 1))), weights, watch=watch)
    return steps


def clone(teacher_of, setting, rows, weights):
    """Behavioural cloning. `teacher_of(case)` may look at the case, which `School` rules out."""
    market = setting.market
    practice = setting.practice[:rows]
    steps = [
        step
        for index, row in enumerate(practice.values)
        for step in demonstrate(teacher_of(practice[index : index + 1]), market, row, np.array(weights))
    ]
    seen, levels, actions = map(np.concatenate, zip(*steps, strict=True))
    states = _states(setting.trees, Evidence.reveal(seen, ~np.isnan(seen)), levels)
    lessons = Sample(states, np.eye(len(market) + 1)[actions], np.zeros(states.shape[1], int), True)
    if len(market) < MOST_ACTIONS_FOR_TREES:
        return Imitation(setting.trees, MaskedTrees(fit_forest(lessons, 0, setting.effort)))
    student = fit_masked_network(
        lessons, 0, setting.effort / 4, masks=lambda rows, _: ~np.isnan(states[rows])
    )
    return Imitation(setting.trees, student)
