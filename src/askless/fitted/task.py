"""What a model answers."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from askless.core.arrays import Floats
from askless.core.objectives import Objective


@dataclass(frozen=True, eq=False)
class Treatments:
    """Where a table logs the treatments, and what makes one better than another."""

    column: str = ""
    propensity: str | None = None
    lower_is_better: bool = False
    costs: Floats = field(default_factory=lambda: np.zeros(0))
    """Per treatment, in the units of the outcome."""
    best: int = 0
    """The treatment that did best on the training rows when given to all."""

    def net(self, outcomes: Floats) -> Floats:
        """Each treatment's outcome, made worse by its cost."""
        return outcomes + self.costs if self.lower_is_better else outcomes - self.costs

    def benefits(self, outcomes: Floats) -> Floats:
        """The same relative to the mean treatment, and signed so that higher is better."""
        net = -self.net(outcomes) if self.lower_is_better else self.net(outcomes)
        centred: Floats = net - net.mean(axis=-1, keepdims=True)
        return centred


@dataclass(frozen=True, eq=False)
class Task:
    kind: Literal["classify", "regress", "decide"]
    target: str
    """The name of the target or outcome column."""
    objective: Objective
    labels: tuple[str, ...] = ()
    """The classes or treatments as text, in the order of a belief's outputs."""
    originals: tuple[Any, ...] = ()
    """The same as the user gave them: numbers, Booleans or text."""
    treatments: Treatments = field(default_factory=Treatments)
    """Empty unless the task is to decide."""

    def answers(self, beliefs: Floats) -> NDArray[Any]:
        """The best answer under each belief, in the user's own terms."""
        best = self.objective.answer(beliefs)
        return np.array(self.originals)[best] if self.labels else best

    def answer_texts(self, beliefs: Floats) -> list[str]:
        """The best answers, written out."""
        best = self.objective.answer(beliefs)
        return (
            [self.labels[index] for index in best] if self.labels else [f"{number:.10g}" for number in best]
        )
