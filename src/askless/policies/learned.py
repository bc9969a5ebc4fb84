"""A small parametric policy that serves every spending level and holds no training rows, and its training.

The *student* is the network or forest that is trained. An *episode* is one row's run of purchases. Training
rows are a perfect simulator, since any purchase can be replayed.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from askless.core import progress
from askless.core.arrays import Bools, Floats, Ints, uniforms
from askless.core.evidence import Evidence
from askless.core.interfaces import Policy, Predictor, Scores, work_of
from askless.core.kernels import softmax
from askless.core.loop import STOP, Reason, roll_out, step
from askless.core.market import Market, Offer
from askless.core.objectives import Objective
from askless.core.parallel import chunks, spread, thread_map
from askless.core.sample import Sample
from askless.models.networks.network import Encoder, Network, Trainer
from askless.models.trees.forest import Forest
from askless.models.trees.training import fit_forest

WIDTH = 128
"""The width of the student network's hidden layers."""
BATCH = 256
RATE = 4e-3
"""The learning rate at the start of training."""
PLANNING_ROUNDS = 24
TRIED_PER_STATE = 6
"""How many purchases the planner replays from each visited state."""
STATES_PER_EPISODE = 5
STATES_PER_CHUNK = 1250


@dataclass(frozen=True, eq=False)
class StudentInputs:
    """What a student sees besides the evidence: the current belief, the cost weight and the budget left."""

    encoder: Encoder
    predictor: Predictor
    centre: Floats
    """The mean belief. Beliefs are standardised by this and `spread`."""
    spread: float
    lightest: float
    """The lowest cost weight that was trained on; `heaviest` is the highest."""
    heaviest: float
    typical_price: float

    @property
    def size(self) -> int:
        return len(self.centre) + 3

    def summarise(self, beliefs: Floats, offer: Offer) -> Floats:
        """Per case: the scaled beliefs, their maximum, the log cost weight, and how tight the cap is."""
        scaled = (beliefs - self.centre) / self.spread
        weight = np.clip(offer.cost_weight, self.lightest, self.heaviest)
        level = np.log(weight / self.lightest) / np.log(self.heaviest / self.lightest)
        tightness = 3 / (1 + offer.budget / self.typical_price)
        return np.column_stack([scaled, scaled.max(axis=1), 4 * level - 2, tightness])


@dataclass(frozen=True, eq=False)
class Imitator:
    """Copies the choices of a teacher policy.

    The student has an output per column, and a last one to stop.
    """

    inputs: StudentInputs
    student: Network | Forest

    tied_to_prices = True

    @property
    def work(self) -> float:
        return work_of(self.inputs.predictor) + work_of(self.student, unknown=200_000)

    def score(self, evidence: Evidence, offer: Offer) -> Scores:
        summary = self.inputs.summarise(self.inputs.predictor.predict(evidence), offer)
        if isinstance(self.student, Forest):
            votes = np.log(self.student.predict(np.hstack([evidence.values, summary])) + 1e-12)
        else:
            votes = self.student.run(self.inputs.encoder, evidence.values, summary)
        # Whether to go on is the vote of all purchases together against stopping.
        items = np.where(offer.available, offer.market.per_item(votes[:, :-1], np.logaddexp), -np.inf)
        shares = np.exp(items - items.max(axis=1, keepdims=True))
        margin = items.max(axis=1) + np.log(shares.sum(axis=1)) - votes[:, -1]
        # Above the trained range of cost weights nothing is worth buying, whatever the student says.
        going = (margin > 0) & (offer.cost_weight <= self.inputs.heaviest)
        priority = np.where(going[:, None], shares, shares - 2)
        return Scores(priority, np.full(priority.shape, np.nan))


@dataclass(frozen=True, eq=False)
class Planner:
    """Estimates, per column, the gain of buying it and going on well, net of the later prices."""

    inputs: StudentInputs
    student: Network
    scale: float
    """The loss that one unit of the student's output stands for."""
    opening_priority: float = 1e-3
    """The least that a first purchase gets, as a share of `scale`."""

    tied_to_prices = True

    @property
    def work(self) -> float:
        return work_of(self.inputs.predictor) + self.student.work

    def score(self, evidence: Evidence, offer: Offer) -> Scores:
        priority, gains = self.score_given(self.inputs.predictor.predict(evidence), evidence, offer)
        # All cases start alike, so if the first purchase had to pay, the mean cost would leap from nothing
        # to a whole plan. Making it at any weight that was trained on fills the gap.
        opening = ~np.any(offer.paid & offer.market.for_sale & (offer.market.prices > 0), axis=1)
        best = np.where(offer.available, priority, -np.inf).max(axis=1)
        lifted = opening & (best <= 0) & (offer.cost_weight <= self.inputs.heaviest)
        priority[lifted] += self.opening_priority * self.scale - best[lifted, None]
        return Scores(priority, gains)

    def score_given(self, beliefs: Floats, evidence: Evidence, offer: Offer) -> Scores:
        """Score the items from beliefs that are already computed, without forcing a first purchase."""
        summary = self.inputs.summarise(beliefs, offer)
        outputs = self.student.run(self.inputs.encoder, evidence.values, summary)
        gains = self.scale * offer.market.per_item(outputs, np.maximum)
        return Scores(gains - offer.cost_weight[:, None] * offer.prices, gains)


class States(NamedTuple):
    """Moments of episodes: the whole row, the cells asked so far, and the terms."""

    records: Evidence
    asked: Bools
    weights: Floats
    caps: Floats

    def take(self, index: Ints | slice) -> "States":
        return States(self.records[index], self.asked[index], self.weights[index], self.caps[index])

    def evidence(self) -> Evidence:
        return self.records.only(self.asked)


class Examples(NamedTuple):
    """What a student sees, and per output what it should give; NaN where nothing is known."""

    values: Floats
    summary: Floats
    targets: Floats

    @classmethod
    def join(cls, parts: list["Examples"]) -> "Examples":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True, eq=False)
class StudentTrainer:
    """Trains a student on the rows of `sample`, by imitating a teacher or by planning."""

    sample: Sample
    market: Market
    inputs: StudentInputs
    max_cost: float
    seed: int

    def imitate(self, teacher: Policy, states: int, rounds: int, trees: bool) -> Imitator:
        """Behavioural cloning of the teacher's own episodes; further rounds are DAgger, on the student's."""
        rng = np.random.default_rng(self.seed)
        driver = teacher
        batches = list[Examples]()
        trainer = self._trainer(self.sample.values.shape[1] + 1, rng)
        for _ in range(rounds):
            visited = self._visit(driver, states // rounds, rng)
            parts = [visited.take(part) for part in chunks(len(visited.records), 256)]
            ask = partial(_ask_teacher, teacher, self.market, self.inputs)
            batches += spread(ask, parts, "Asking the teacher", len(parts))
            examples = Examples.join(batches)
            if trees:
                n_codes = np.concatenate([self.sample.n_codes, np.zeros(self.inputs.size, int)])
                choices = Sample(np.hstack(examples[:2]), np.nan_to_num(examples.targets), n_codes, True)
                driver = student = Imitator(self.inputs, fit_forest(choices, self.seed))
            else:
                for rate in np.linspace(RATE, RATE / 10, max(4, 16 // rounds)):
                    self._run_epoch(trainer, examples, _choice_slope, rate, rng)
                driver = student = Imitator(self.inputs, trainer.network())
        return student

    def plan(self, objective: Objective, worth: float, states: int) -> Planner:
        """Policy improvement: replay single purchases, and value what follows by the averaged student.

        `worth` is the loss that all features remove.
        """
        rng = np.random.default_rng(self.seed)
        trainer = self._trainer(self.sample.values.shape[1], rng)
        planner = Planner(self.inputs, trainer.network(), worth / 5)
        batches = list[Examples]()
        with progress.task("Learning to plan", PLANNING_ROUNDS) as advance:
            for stage in range(PLANNING_ROUNDS):
                explorer = _Explorer(planner, 0.15 if stage else 0.8, self.seed + stage)
                visited = self._visit(explorer, states // PLANNING_ROUNDS, rng)
                batches = [*batches[-2:], self._replay_purchases(planner, objective, visited, rng)]
                examples = Examples.join(batches)
                self._run_epoch(trainer, examples, _gain_slope, RATE * (1.05 - stage / PLANNING_ROUNDS), rng)
                planner = replace(planner, student=trainer.network())
                advance()
        return planner

    def _trainer(self, outputs: int, rng: np.random.Generator) -> Trainer:
        start = Network.random(self.inputs.encoder.size + self.inputs.size, WIDTH, outputs, rng)
        return Trainer(replace(start, softness=1.0), decay=0.05, memory=60)

    def _visit(self, driver: Policy, count: int, rng: np.random.Generator) -> States:
        """Run episodes at random spending levels, and pick about `count` of their moments."""
        episodes = max(1, count // STATES_PER_EPISODE)
        inputs = self.inputs
        rows = self.sample[self.sample.sampling.resample(len(self.sample), episodes, rng)]
        weights = np.exp(rng.uniform(np.log(inputs.lightest), np.log(inputs.heaviest), episodes))
        # Some episodes have other caps, as the cap can be changed after the fit.
        purchases = np.exp(rng.uniform(0, np.log(min(len(self.market), 40) + 1), episodes))
        caps = np.where(rng.random(episodes) < 0.15, inputs.typical_price * purchases, self.max_cost)
        requests = roll_out(driver, self.market, rows.records, weights, caps).requests
        moments = (requests != STOP).sum(axis=1) + 1
        episode, age = np.nonzero(np.arange(requests.shape[1] + 1) < moments[:, None])
        chances = moments[episode] ** -0.5  # or long episodes would crowd out the short
        picked = rng.choice(len(age), min(count, len(age)), replace=False, p=chances / chances.sum())
        episode = episode[picked]
        age = age[picked]
        bought = np.zeros((len(age), len(self.market) + 1), dtype=bool)
        past = np.where(np.arange(requests.shape[1]) < age[:, None], requests[episode], STOP)
        np.put_along_axis(bought, past, True, axis=1)
        records = rows.records[episode]
        asked = self.market.columns_of(bought[:, :-1]) | self.market.known_at_start(records)
        return States(records, asked, weights[episode], caps[episode])

    def _replay_purchases(
        self, planner: Planner, objective: Objective, states: States, rng: np.random.Generator
    ) -> Examples:
        lots = rng.random((len(states.records), len(self.market)))
        parts = thread_map(
            lambda part: self._try_purchases(planner, objective, states.take(part), lots[part]),
            chunks(len(lots), STATES_PER_CHUNK),
        )
        return Examples.join(parts)

    def _try_purchases(
        self, planner: Planner, objective: Objective, states: States, lots: Floats
    ) -> Examples:
        """Replay a few purchases from each state.

        A purchase's target is its gain plus the best next score.
        """
        market = self.market
        predictor = self.inputs.predictor
        evidence = states.evidence()
        offer = market.offer(evidence, states.weights, states.caps)
        beliefs = predictor.predict(evidence)
        priority = planner.score_given(beliefs, evidence, offer).priority
        case, item = _worth_trying(priority, offer.available, lots)

        tried = market.with_prerequisites(item[:, None] == np.arange(len(market)), offer.available[case])
        after = states.take(case)._replace(asked=states.asked[case] | market.columns_of(tried)).evidence()
        later = market.offer(after, states.weights[case], states.caps[case])
        new_beliefs = predictor.predict(after)
        next_priority = planner.score_given(new_beliefs, after, later).priority
        future = np.where(later.available, next_priority, 0).max(axis=1)
        # Judging by the new belief rather than the label has the same mean and far less noise.
        gain = objective.loss(beliefs[case], new_beliefs) - objective.loss(new_beliefs, new_beliefs)
        # An item that comes back empty may not be billed, though the score subtracts its price.
        refund = states.weights[case] * offer.prices[case, item] * ~later.paid[np.arange(len(item)), item]

        targets = np.full(offer.prices.shape, np.nan)
        targets[case, item] = (gain + refund + np.maximum(future, 0)) / planner.scale
        return Examples(evidence.values, self.inputs.summarise(beliefs, offer), targets[:, market.item_of])

    def _run_epoch(
        self,
        trainer: Trainer,
        examples: Examples,
        slope: Callable[[Floats, Floats], Floats],
        rate: float,
        rng: np.random.Generator,
    ) -> None:
        order = rng.permutation(len(examples.values))
        for part in chunks(len(order), min(BATCH, max(16, len(order) // 16))):
            values, summary, targets = (array[order[part]] for array in examples)
            trainer.update(self.inputs.encoder.encode(values, summary), partial(slope, targets), rate)


def _ask_teacher(teacher: Policy, market: Market, inputs: StudentInputs, states: States) -> Examples:
    """Label each state with the teacher's choice, leaving out free and mandatory purchases."""
    evidence = states.evidence()
    # The weights of the states are those that the student sees, in which the stakes are already counted.
    moves = step(teacher, market, evidence, states.weights * market.stakes(evidence.values), states.caps)
    chosen = np.column_stack([market.item_of == moves.item[:, None], moves.item == STOP])
    allowed = np.column_stack([market.columns_of(moves.offer.available), np.ones(len(chosen), bool)])
    targets = np.where(allowed, chosen / chosen.sum(axis=1, keepdims=True), np.nan)
    summary = inputs.summarise(inputs.predictor.predict(evidence), moves.offer)
    free_choice = ~np.isin(moves.reason, [Reason.FREE, Reason.MANDATORY])
    return Examples(evidence.values[free_choice], summary[free_choice], targets[free_choice])


def _gain_slope(targets: Floats, outputs: Floats) -> Floats:
    """The gradient of half the squared error with respect to the outputs; 0 where a target is NaN."""
    return np.where(np.isnan(targets), 0, outputs - targets)


def _choice_slope(targets: Floats, outputs: Floats) -> Floats:
    """The gradient of the cross-entropy of a softmax over the allowed choices, whose targets are not NaN."""
    return _gain_slope(targets, softmax(np.where(np.isnan(targets), -np.inf, outputs)))


def _worth_trying(priority: Floats, available: Bools, lots: Floats) -> tuple[Ints, Ints]:
    """The (case, item) pairs to replay: the student's favourites, and as many items at random.

    `lots` holds the random numbers, and is overwritten.
    """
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
