"""What one call of `fit` has to work with: a cell, random numbers and time."""

from dataclasses import dataclass, field
from math import inf
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from gatework.backends.native import get_threads
from gatework.language.cell import Cell

OPERATIONS_PER_SECOND = 2e11  # that one core manages at best, when a model is sized for a time budget
LEAST_SHARE = 0.2  # of a budget, that is worth starting to train in


def generator_from(state: Any) -> np.random.Generator:
    """A generator for a `random_state`: None, a seed, or either of NumPy's kinds of generator."""
    is_generator = isinstance(state, np.random.Generator)
    return np.random.default_rng(state if is_generator else check_random_state(state).randint(2**31))


@dataclass(frozen=True)
class Fitting:
    """An estimator's options, checked and ready for one call of `fit`."""

    cell: Cell
    rng: np.random.Generator
    budget: float  # in seconds; infinite if there is none
    progress: bool
    began: float = field(default_factory=perf_counter)

    def seed(self) -> int:
        """A new seed for a network or a trainer."""
        return int(self.rng.integers(2**63))

    def seconds(self, share: float = 1.0) -> float | None:
        """A share of the time that is left, as `Trainer.fit` takes it: None without a budget.

        Some always counts as left, since a model that is a little late is better than one that was never trained.
        """
        return None if self.budget == inf else share * max(self._left, LEAST_SHARE * self.budget)

    def work(self, share: float = 1.0) -> float:
        """Roughly how many operations fit into a share of the time that is left; infinite without a budget."""
        return (self.seconds(share) or inf) * get_threads() * OPERATIONS_PER_SECOND

    @property
    def out_of_time(self) -> bool:
        """Whether further training would overrun the budget."""
        return self._left < LEAST_SHARE * self.budget

    @property
    def _left(self) -> float:
        return self.began + self.budget - perf_counter()
