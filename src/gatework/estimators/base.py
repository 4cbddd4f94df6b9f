"""What every estimator shares: its options, the effort that a fit may take, and its file."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from math import inf
from numbers import Real
from time import perf_counter
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from gatework import cells, storage
from gatework.backends.native import get_threads
from gatework.files import PathLike
from gatework.language.cell import Cell

CELLS = {name.lower(): cell for name, cell in vars(cells).items() if isinstance(cell, Cell)}
OPERATIONS_PER_SECOND = 2e11  # that one core manages at best, when a model is sized for a time budget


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
    deadline: float  # on the clock of `perf_counter`
    progress: bool

    def seed(self) -> int:
        """A new seed for a network or a trainer."""
        return int(self.rng.integers(2**63))

    def seconds(self, share: float = 1.0) -> float | None:
        """A share of the time that is left, as `Trainer.fit` takes it: None without a budget.

        Some always counts as left, since a model that is a little late is better than one that was never trained.
        """
        return None if self.budget == inf else share * max(self.deadline - perf_counter(), self.budget / 5)

    def work(self, share: float = 1.0) -> float:
        """Roughly how many operations fit into a share of the time that is left; infinite without a budget."""
        return (self.seconds(share) or inf) * get_threads() * OPERATIONS_PER_SECOND

    @property
    def out_of_time(self) -> bool:
        """Whether the budget is spent."""
        return perf_counter() >= self.deadline


class Estimator(BaseEstimator, ABC):  # type: ignore[misc]
    """The base of gatework's scikit-learn estimators.

    cell: the recurrent cell, without a size: `gw.LSTM`, a cell of your own, or a built-in cell's name.
    random_state: the same seed and data give the same model, unless `max_seconds` is set.
    max_seconds: a budget for `fit`. Without one, the data alone decides how long training takes.
    progress: show a progress bar on standard error.
    """

    def __init__(
        self,
        *,
        cell: Cell | str | None = None,
        random_state: Any = None,
        max_seconds: float | None = None,
        progress: bool = False,
    ) -> None:
        self.cell = cell
        self.random_state = random_state
        self.max_seconds = max_seconds
        self.progress = progress

    def _begin_fit(self, default_cell: Cell = cells.GRU) -> Fitting:
        """Check the options, and start the clock."""
        budget = inf if self.max_seconds is None else self.max_seconds
        if not isinstance(budget, Real) or not budget > 0:
            raise ValueError(f"expected max_seconds above 0, got {budget!r}")
        cell = CELLS.get(self.cell.lower()) if isinstance(self.cell, str) else self.cell or default_cell
        if not isinstance(cell, Cell):
            advice = ": a file only names such a cell, so pass it to set_params" * str(self.cell).endswith(")")
            raise ValueError(
                f"expected cell to be made by @cell, or one of {', '.join(CELLS)}, got {self.cell!r}{advice}"
            )
        if cell.size is not None:
            raise ValueError(f"expected a cell without a size, which the estimator chooses, got {cell!r}")
        return Fitting(cell, generator_from(self.random_state), float(budget), perf_counter() + budget, self.progress)

    def save(self, path: PathLike) -> None:
        """Write one safetensors file that `gatework.load` reads, with all that prediction needs."""
        from_library = next(cls for cls in type(self).__mro__ if cls.__module__.startswith("gatework."))
        storage.write(path, from_library.__name__, self.to_tree())

    def to_tree(self) -> storage.Tree:
        """The fitted estimator as JSON data and arrays."""
        check_is_fitted(self)
        options = self.get_params(deep=False)
        if isinstance(self.cell, Cell):  # a file holds no code, so any other cell is only described
            options["cell"] = next((name for name, cell in CELLS.items() if cell is self.cell), repr(self.cell))
        if not isinstance(self.random_state, Real):
            options["random_state"] = None
        return {"options": options, "fitted": self._fitted_tree()}

    @classmethod
    def from_tree(cls, tree: storage.Tree) -> Self:
        """The reverse of `to_tree`."""
        estimator = cls(**tree["options"])
        estimator._restore(tree["fitted"])
        return estimator

    @abstractmethod
    def describe(self) -> str:
        """What the fitted model takes, gives and consists of, as lines of text."""

    @abstractmethod
    def _fitted_tree(self) -> storage.Tree:
        """All that `fit` learned."""

    @abstractmethod
    def _restore(self, tree: storage.Tree) -> None:
        """Set the fitted attributes from `_fitted_tree`'s result."""
