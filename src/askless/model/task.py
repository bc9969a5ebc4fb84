"""What a model answers."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from askless.core.arrays import Floats
from askless.core.objectives import Objective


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
