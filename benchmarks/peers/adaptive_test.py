"""An adaptive test under a graded response model, which the R package `mirt` fits."""

import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from askless.core.market import at_most
from benchmarks.peers.problem import Answers, Fitted

TRAIT = np.linspace(-5, 5, 81)
PRECISIONS = np.append(0, np.geomspace(0.1, 1.5, 40))
"""The standard errors of the trait at which a test may stop. Zero gives a fixed length."""
LIMITS = (1, 1.5, 2, 3)
"""The most that one test may cost, in mean costs."""


def has_mirt():
    if not shutil.which("Rscript"):
        return False
    return subprocess.run(["Rscript", "-e", "library(mirt)"], capture_output=True).returncode == 0


@dataclass(frozen=True, eq=False)
class Bank:
    """Per item: its answers, their chances at each level of the trait, and its information at each."""

    answers: list[np.ndarray]
    chances: list[np.ndarray]
    information: np.ndarray

    @classmethod
    def fit(cls, rows):
        with tempfile.TemporaryDirectory() as folder:
            files = [Path(folder, name) for name in ("answers", "trait", "items")]
            np.savetxt(files[0], rows, "%g", ",")
            np.savetxt(files[1], TRAIT)
            subprocess.run(["Rscript", Path(__file__).with_name("graded.R"), *files], check=True)
            lines = np.loadtxt(files[2], delimiter=",")
        items = [lines[lines[:, 0] == item] for item in range(rows.shape[1])]
        chances = [item[:, 2 : 2 + len(TRAIT)] for item in items]
        return cls([item[:, 1] for item in items], chances, np.array([i[0, -len(TRAIT) :] for i in items]))

    def administer(self, problem, precision, limit, rows):
        """Ask the most informative item until the trait is known. Return the expected sum of all answers."""
        posterior = np.tile(np.exp(-(TRAIT**2) / 2), (len(rows), 1))
        asked = np.zeros(rows.shape, dtype=bool)
        going = np.ones(len(rows), dtype=bool)
        while True:
            posterior /= posterior.sum(axis=1, keepdims=True)
            variance = posterior @ TRAIT**2 - (posterior @ TRAIT) ** 2
            choice = np.where(asked, -1, posterior @ self.information.T).argmax(axis=1)
            wanted = asked | (choice[:, None] == np.arange(rows.shape[1]))
            going &= (variance >= precision**2) & ~asked.all(axis=1)
            going &= at_most(problem.bills(rows, wanted), limit)
            if not going.any():
                break
            asked[going] = wanted[going]
            for item in np.unique(choice[going]):
                cases = going & (choice == item) & ~np.isnan(rows[:, item])
                # An answer that training never saw counts as the nearest that it did.
                nearest = np.abs(rows[cases, item, None] - self.answers[item]).argmin(axis=1)
                posterior[cases] *= self.chances[item][nearest]
        expected = posterior @ np.array(list(map(np.matmul, self.answers, self.chances))).T
        return Answers(np.where(asked & ~np.isnan(rows), rows, expected).sum(axis=1, keepdims=True), asked)


def adaptive_test(problem):
    """The item bank sees no target, so it is fitted once, and only the rule for stopping is validated."""
    bank = Bank.fit(problem.train.values)
    validation = problem.validation(len(problem.train))

    def learn(precision, limit, sample):
        administer = partial(bank.administer, problem, precision, limit)
        sums = administer(sample.values).beliefs
        line = np.linalg.lstsq(np.hstack([sums, np.ones_like(sums)]), sample.targets)[0]

        def answer(rows):
            sums, asked = administer(rows)
            return Answers(sums * line[0] + line[1], asked)

        return answer

    def trial(setting):
        tests = validation.fit(partial(learn, *setting))
        return validation.trial(setting, [answer(rows) for answer, rows in tests])

    limits = sorted({min(share * problem.mean_cost, problem.max_cost) for share in LIMITS})
    trials = [trial((precision, limit)) for limit in limits for precision in PRECISIONS]
    precision, limit = problem.best(trials).setting
    setting = f"stops at a standard error of {precision:.2g} or a bill of {limit:g}"
    return Fitted(setting, learn(precision, limit, problem.train))
