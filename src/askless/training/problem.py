"""All that the stages of a fit need to know."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from askless.core.arrays import Bools, Ints
from askless.core.market import Market
from askless.core.objectives import Objective
from askless.core.sample import Sample
from askless.core.schema import Schema
from askless.evaluation.gaps import Completer
from askless.fitted.model import Terms
from askless.models.circuits.fitting import pick_recipes
from askless.models.circuits.mixture_runs import Recipe
from askless.models.trees.forest import Forest
from askless.tables.long import LongLayout
from askless.tasks.base import Task
from askless.tasks.regress import Regress
from askless.tasks.several import Several
from askless.training.settings import Settings
from askless.training.sums import Sum, find_sum


@dataclass(frozen=True, eq=False)
class Problem:
    """Training rows, read and checked, with what the user asked for."""

    settings: Settings
    schema: Schema
    task: Task
    terms: Terms
    recorded: Sample
    """The usable rows, with their targets as recorded. `learned` has the targets that predictors learn."""
    rows: Ints
    """The index of each usable row in the user's table."""
    imported: Forest | None = None
    """The user's own tree model, if there is one."""
    sampled_by: dict[str, str] = field(default_factory=dict)
    """The names of the columns that group, weight and time the rows."""
    fills_gaps: bool = False
    """Whether empty cells that nobody asked for are imputed, so that the fit buys and bills them."""
    long: LongLayout | None = None
    date_column: str | None = None
    """The table's one column of dates, if it gave the rows their times though the user did not name it."""

    @property
    def is_timed(self) -> bool:
        """Whether the latest rows stand for those to come."""
        return "time" in self.sampled_by

    def on_rows(self, rows: Ints | Bools) -> "Problem":
        return replace(self, recorded=self.recorded[rows], rows=self.rows[rows])

    @cached_property
    def market(self) -> Market:
        return self.terms.market(self.schema)

    @cached_property
    def objective(self) -> Objective:
        """What the policies buy and stop for."""
        return self.task.purchase_objective(self.recorded)

    @cached_property
    def budgets(self) -> list[float]:
        """The mean cost and the cap, as far as they are set and limit anything."""
        amounts = (self.settings.spending.mean_cost, self.terms.max_cost)
        return [amount for amount in amounts if amount is not None and amount < self.market.full_price]

    @cached_property
    def learned(self) -> tuple[Task, Sample]:
        """The task once it has seen all rows, and those rows with the targets that predictors learn."""
        return self.task.learn_targets(self.recorded, self.settings.seed)

    @cached_property
    def circuit_recipes(self) -> list[Recipe]:
        """The settings for fitting a circuit, picked once for all folds as picking is slower than one fit."""
        return pick_recipes(self.learned[1], self.settings.seed, self.settings.effort)

    @cached_property
    def target_as_sum(self) -> Sum | None:
        return find_sum(self.learned[1]) if isinstance(self.task, Regress) else None

    @cached_property
    def answers_by_gaussians(self) -> bool:
        """Whether a Gaussian mixture gives every answer.

        Only that model counts an answered item of a scale exactly, and can say when a target is precise
        enough.
        """
        settings = self.settings
        task = self.task
        is_suited = settings.policy in ("auto", "static", "staged", "precision", "protocol")
        if not isinstance(task, Several) or not is_suited or settings.names_its_answerer:
            return False
        return settings.stops_by_precision or all(target.scale for target in task.targets)

    @property
    def answers_by_blend(self) -> bool:
        """Whether the fit is free to answer with the best blend of its own models."""
        return not self.settings.names_its_answerer and not self.answers_by_gaussians

    def as_live(self, rows: Sample) -> Sample:
        """If the fit fills gaps, the rows with an answer to every request that can have one."""
        if not self.fills_gaps:
            return rows
        values = self._completer.complete(rows.values, rows.targets, unavailable=rows.unavailable)
        return replace(rows, values=values)

    @cached_property
    def _completer(self) -> Completer:
        return Completer.of(self.learned[1], self.market, self.settings.seed)

    def obtainable(self, rows: Sample) -> Sample:
        """The rows without the cells that are forbidden, or that lie behind an unmet prerequisite."""
        market = self.market
        values = np.where(market.columns_of(market.forbidden), np.nan, rows.values)
        for item, condition in market.prerequisites:
            values[np.ix_(~condition.holds(values), market.item_of == item)] = np.nan
        return replace(rows, values=values)
