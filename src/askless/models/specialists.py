"""A model for each of a few sets of columns, beside a general one for all other evidence."""

from dataclasses import dataclass

import numpy as np

from askless.core.arrays import Bools, Floats, Ints
from askless.core.evidence import Evidence
from askless.core.interfaces import Predictor, work_of

GENERAL = -1


@dataclass(frozen=True, eq=False)
class Specialists:
    """A predictor that uses the expert for a case's exact set of columns, or else the general model.

    A general model shares its capacity among all sets of columns, so a model of just one set does better.
    """

    general: Predictor
    patterns: Bools
    """(experts, columns): an expert answers the cases that have asked for exactly its columns."""
    experts: tuple[Predictor, ...]
    had_gaps: Bools
    """Per column, whether the experts have learned what it means to find it unavailable."""
    conditional: Bools
    """Per column, whether a prerequisite may keep a case from asking. The experts take that as a gap."""

    @property
    def work(self) -> float:
        return max(map(work_of, self.experts))

    def predict(self, evidence: Evidence) -> Floats:
        owners = self._owners(evidence)
        present = np.unique(owners)
        if len(present) <= 1:
            return self._answer(int(owners.max(initial=GENERAL)), evidence)
        parts = [self._answer(owner, evidence[owners == owner]) for owner in present]
        place_when_grouped = np.argsort(np.argsort(owners, kind="stable"))
        return np.vstack(parts)[place_when_grouped]

    def _answer(self, owner: int, evidence: Evidence) -> Floats:
        return (self.general if owner == GENERAL else self.experts[owner]).predict(evidence)

    def _owners(self, evidence: Evidence) -> Ints:
        """Per case, the first expert that fits its evidence, or `GENERAL`."""
        asked = np.packbits(evidence.asked, axis=1)[:, None]
        allowed = np.packbits(self.patterns, axis=1)
        needed = np.packbits(self.patterns & ~self.conditional, axis=1)
        fits = np.asarray(~((asked & ~allowed) | (needed & ~asked)).any(axis=2))
        is_familiar = ~(evidence.unavailable & ~self.had_gaps).any(axis=1)
        return np.where(fits.any(axis=1) & is_familiar, fits.argmax(axis=1), GENERAL)
