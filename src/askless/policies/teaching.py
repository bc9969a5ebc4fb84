"""Train the students of `learned`. Training rows are a perfect simulator: any purchase can be replayed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from askless.core import progress
from askless.core.arrays import Bools, Floats, Ints, uniforms
from askless.core.evidence import Evidence
from askless.core.logarithms import softmax
from askless.core.loop import STOP, Reason, step
from askless.core.market import Market, Offer
from askless.core.objectives import Objective
from askless.core.parallel import chunks, spread, thread_map
from askless.core.protocols import Policy, Scores
from askless.core.rollouts import roll_out
from askless.core.sample import Sample
from askless.models.networks.network import Network, Trainer
from askless.models.trees.training import fit_forest
from askless.policies.learned import Clone, Planner, Senses

WIDTH = 128
BATCH = 256
RATE = 4e-3
PLANNING_ROUNDS = 24
TRIED_PER_STATE = 6
STATES_PER_EPISODE = 5
STATES_PER_CHUNK = 1250


class States(NamedTuple):
    """Moments of episodes: the whole row, the cells asked so far, the cost weight and the cap."""

    rows: Floats
    asked: Bools
    weights: Floats
    caps: Floats

    def take(self, index: Ints | slice) -> "States":
        return States(self.rows[index], self.asked[index], self.weights[index], self.caps[index])

    def evidence(self) -> Evidence:
        return Evidence.reveal(self.rows, self.asked)


class Lesson(NamedTuple):
    """What a student sees, and per output what it should give; NaN where nothing is known."""

    values: Floats
    summary: Floats
    targets: Floats

    @classmethod
    def join(cls, parts: list["Lesson"]) -> "Lesson":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True, eq=False)
class School:
    sample: Sample
    market: Market
    senses: Senses
    max_cost: float
    seed: int

    def clone(self, teacher: Policy, states: int, rounds: int, trees: bool) -> Clone:
        """Behavioural cloning of the teacher's own episodes; further rounds are DAgger, on the student's."""
        rng = np.random.default_rng(self.seed)
        driver, lessons = teacher, list[Lesson]()
        trainer = self._trainer(self.sample.values.shape[1] + 1, rng)
        for _ in range(rounds):
            visited = self._visit(driver, states // rounds, rng)
            parts = [visited.take(part) for part in chunks(len(visited.rows), 256)]
            lessons += spread(
                partial(_ask_teacher, teacher, self.market, self.senses),
                parts,
                "Asking the teacher",
                len(parts),
            )
            lesson = Lesson.join(lessons)
            if trees:
                n_codes = np.concatenate([self.sample.n_codes, np.zeros(self.senses.size, int)])
                choices = Sample(np.hstack(lesson[:2]), np.nan_to_num(lesson.targets), n_codes, True)
                driver = student = Clone(self.senses, fit_forest(choices, self.seed))
            else:
                for rate in np.linspace(RATE, RATE / 10, max(4, 16 // rounds)):
                    self._study(trainer, lesson, _choice_slope, rate, rng)
                driver = student = Clone(self.senses, trainer.network())
        return student

    def plan(self, objective: Objective, worth: float, states: int) -> Planner:
        """Policy improvement: replay single purchases, and value what follows by the averaged student.

        `worth` is the loss that all features remove.
        """
        rng = np.random.default_rng(self.seed)
        trainer = self._trainer(self.sample.values.shape[1], rng)
        planner, lessons = Planner(self.senses, trainer.network(), worth / 5), list[Lesson]()
        with progress.task("Learning to plan", PLANNING_ROUNDS) as advance:
            for stage in range(PLANNING_ROUNDS):
                explorer = _Explorer(planner, 0.15 if stage else 0.8, self.seed + stage)
                visited = self._visit(explorer, states // PLANNING_ROUNDS, rng)
                lessons = [*lessons[-2:], self._replay_purchases(planner, objective, visited, rng)]
                lesson = Lesson.join(lessons)
                self._study(trainer, lesson, _gain_slope, RATE * (1.05 - stage / PLANNING_ROUNDS), rng)
                planner = replace(planner, student=trainer.network())
                advance()
        return planner

    def _trainer(self, outputs: int, rng: np.random.Generator) -> Trainer:
        start = Network.random(self.senses.encoder.size + self.senses.size, WIDTH, outputs, rng)
        return Trainer(replace(start, softness=1.0), decay=0.05, memory=60)

    def _visit(self, driver: Policy, count: int, rng: np.random.Generator) -> States:
        """Run episodes at random spending levels, and pick about `count` of their moments."""
        episodes, senses = max(1, count // STATES_PER_EPISODE), self.senses
        rows = self.sample.values[rng.integers(len(self.sample), size=episodes)]
        weights = np.exp(rng.uniform(np.log(senses.lightest), np.log(senses.heaviest), episodes))
        # Some episodes have other caps, as the cap can be changed after the fit.
        others = senses.typical_price * np.exp(
            rng.uniform(0, np.log(min(len(self.market), 40) + 1), episodes)
        )
        caps = np.where(rng.random(episodes) < 0.15, others, self.max_cost)
        requests = roll_out(driver, self.market, rows, weights, caps).requests
        moments = (requests != STOP).sum(axis=1) + 1
        episode, age = np.nonzero(np.arange(requests.shape[1] + 1) < moments[:, None])
        chances = moments[episode] ** -0.5  # or long episodes would crowd out the short
        picked = rng.choice(len(age), min(count, len(age)), replace=False, p=chances / chances.sum())
        episode, age = episode[picked], age[picked]
        bought = np.zeros((len(age), len(self.market) + 1), dtype=bool)
        past = np.where(np.arange(requests.shape[1]) < age[:, None], requests[episode], STOP)
        np.put_along_axis(bought, past, True, axis=1)
        asked = self.market.columns_of(bought[:, :-1] | self.market.given)
        return States(rows[episode], asked, weights[episode], caps[episode])

    def _replay_purchases(
        self, planner: Planner, objective: Objective, states: States, rng: np.random.Generator
    ) -> Lesson:
        lots = rng.random((len(states.rows), len(self.market)))
        parts = thread_map(
            lambda part: self._try_purchases(planner, objective, states.take(part), lots[part]),
            chunks(len(lots), STATES_PER_CHUNK),
        )
        return Lesson.join(parts)

    def _try_purchases(self, planner: Planner, objective: Objective, states: States, lots: Floats) -> Lesson:
        market, predictor = self.market, self.senses.predictor
        evidence = states.evidence()
        offer, beliefs = market.offer(evidence, states.weights, states.caps), predictor.predict(evidence)
        case, item = _worth_trying(
            planner.score_given(beliefs, evidence, offer).priority, offer.available, lots
        )

        tried = market.with_prerequisites(item[:, None] == np.arange(len(market)), offer.available[case])
        after = Evidence.reveal(states.rows[case], states.asked[case] | market.columns_of(tried))
        later, new_beliefs = (
            market.offer(after, states.weights[case], states.caps[case]),
            predictor.predict(after),
        )
        future = np.where(later.available, planner.score_given(new_beliefs, after, later).priority, 0).max(
            axis=1
        )
        # Judging by the new belief rather than the label has the same mean and far less noise.
        gain = objective.loss(beliefs[case], new_beliefs) - objective.loss(new_beliefs, new_beliefs)
        refund = states.weights[case] * offer.prices[case, item] * ~later.paid[np.arange(len(item)), item]

        targets = np.full(offer.prices.shape, np.nan)
        targets[case, item] = (gain + refund + np.maximum(future, 0)) / planner.scale
        return Lesson(evidence.values, self.senses.summarise(beliefs, offer), targets[:, market.item_of])

    def _study(
        self,
        trainer: Trainer,
        lesson: Lesson,
        slope: Callable[[Floats, Floats], Floats],
        rate: float,
        rng: np.random.Generator,
    ) -> None:
        order = rng.permutation(len(lesson.values))
        for part in chunks(len(order), min(BATCH, max(16, len(order) // 16))):
            values, summary, targets = (array[order[part]] for array in lesson)
            trainer.update(self.senses.encoder.encode(values, summary), partial(slope, targets), rate)


def _ask_teacher(teacher: Policy, market: Market, senses: Senses, states: States) -> Lesson:
    evidence = states.evidence()
    moves = step(teacher, market, evidence, states.weights, states.caps)
    chosen = np.column_stack([market.item_of == moves.item[:, None], moves.item == STOP])
    allowed = np.column_stack([market.columns_of(moves.offer.available), np.ones(len(chosen), bool)])
    targets = np.where(allowed, chosen / chosen.sum(axis=1, keepdims=True), np.nan)
    summary = senses.summarise(senses.predictor.predict(evidence), moves.offer)
    free_choice = ~np.isin(moves.reason, [Reason.FREE, Reason.MANDATORY])
    return Lesson(evidence.values[free_choice], summary[free_choice], targets[free_choice])


def _gain_slope(targets: Floats, outputs: Floats) -> Floats:
    return np.where(np.isnan(targets), 0, outputs - targets)


def _choice_slope(targets: Floats, outputs: Floats) -> Floats:
    return _gain_slope(targets, softmax(np.where(np.isnan(targets), -np.inf, outputs)))


def _worth_trying(priority: Floats, available: Bools, lots: Floats) -> tuple[Ints, Ints]:
    """Per case, the student's favourites and as many items with the lowest `lots`, which it overwrites."""
    favourites = np.argsort(np.where(available, -priority, np.inf), axis=1)[:, : TRIED_PER_STATE // 2]
    np.put_along_axis(lots, favourites, -1, axis=1)
    picks = np.argsort(np.where(available, lots, 2), axis=1)[:, :TRIED_PER_STATE]
    case, place = np.nonzero(np.take_along_axis(available, picks, axis=1))
    return case, picks[case, place]


@dataclass(frozen=True, eq=False)
class _Explorer:
    """Follows a policy, but now and then buys at random."""

    policy: Policy
    chance: float
    seed: int

    def score(self, evidence: Evidence, offer: Offer) -> Scores:
        priority, gain = self.policy.score(evidence, offer)
        # Each episode has its own cost weight, which sets apart those that start alike.
        keys = evidence.keys(self.seed) + offer.cost_weight.view(np.uint64)
        straying = uniforms(keys, 1)[:, 0] < self.chance
        priority[straying] = uniforms(~keys[straying], priority.shape[1])
        return Scores(priority, gain)
