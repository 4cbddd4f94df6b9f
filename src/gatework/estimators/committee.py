"""Several networks that each leave out another part of the data, and so can each be judged on it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gatework.estimators.fitting import Fitting
from gatework.estimators.lessons import Lessons, make_trainer, teach
from gatework.language.cell import Cell
from gatework.layers import Bidirectional, Dense, Dropout, Last, Layers, Max, Mean, Parallel
from gatework.losses import CROSS_ENTROPY
from gatework.network import Network
from gatework.network.data import Array

AT_ONCE = 256  # sequences that are prepared and scored together

Inputs = Callable[[Array], list[Array]]  # from row numbers to what a network reads


@dataclass(frozen=True)
class Targets:
    """One target for each sequence: class numbers of shape (n,), or standardised values of shape (n, width)."""

    values: Array
    width: int

    @property
    def are_classes(self) -> bool:
        """Whether the task is to classify."""
        return self.values.ndim == 1

    @property
    def matrix(self) -> Array:
        """What a linear model should give: the values, or 1 for the right class and -1 for the others."""
        return np.where(self.values[:, None] == np.arange(self.width), 1.0, -1.0) if self.are_classes else self.values

    def folds(self, count: int, rng: np.random.Generator) -> list[Array]:
        """The rows dealt into parts like cards, so that each part has its share of every class."""
        order = rng.permutation(len(self.values))
        if self.are_classes:
            order = order[np.argsort(self.values[order], kind="stable")]
        return [rng.permutation(order[start::count]) for start in range(min(count, len(order)))]


class Course(NamedTuple):
    """How the members of a committee are trained."""

    folds: Sequence[Array]  # the rows that each member leaves out
    updates: int
    lr: float
    weight_decay: float


def summary_layers(cell: Cell, outputs: int, dropout: float) -> list[Layers]:
    """Read a sequence both ways, and pool all of it, since the last state alone forgets too much."""
    return [Dropout(dropout), Bidirectional(cell), Parallel([Mean(), Max(), Last()]), Dropout(dropout), Dense(outputs)]


def train_committee(
    build: Callable[[], Network], plain: Inputs, altered: Inputs, targets: Targets, course: Course, fitting: Fitting
) -> tuple[list[Network], Array]:
    """The members, and each row's scores from the member that never saw it (NaN if all did)."""
    rows = np.arange(len(targets.values))
    members: list[Network] = []
    held_out = np.full((len(rows), targets.width), np.nan)
    for index, fold in enumerate(course.folds):
        if members and fitting.out_of_time:
            break
        members.append(net := build())
        loss = CROSS_ENTROPY if targets.are_classes else "mse"
        lessons = Lessons(np.delete(rows, fold), lambda r: (altered(r), targets.values[r]), course.updates, fitting.rng)
        trainer = make_trainer(net, loss, fitting, course.lr, course.weight_decay)
        teach(trainer, fitting, lessons, epochs=1, share=0.9 / (len(course.folds) - index))
        held_out[fold] = committee_scores([net], plain, fold)
    return members, held_out


def committee_scores(members: Sequence[Network], inputs: Inputs, rows: Array) -> Array:
    """The mean of the members' outputs."""
    blocks = (inputs(rows[start : start + AT_ONCE]) for start in range(0, len(rows), AT_ONCE))
    return np.concatenate([np.mean([net(x) for net in members], axis=0, dtype=np.float64) for x in blocks])
