"""Two opinions on a string: a linear model's, which needs few examples, and a trained committee's."""

import unicodedata
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize

from gatework.estimators.committee import Course, Targets, committee_scores, summary_layers, train_committee
from gatework.estimators.fitting import Fitting
from gatework.estimators.lessons import BATCH_SIZE
from gatework.estimators.readout import Readout
from gatework.estimators.text.spelling import Forgetting, Vocabulary, character_features, split_words, word_features
from gatework.network import Network, Sequential
from gatework.network.data import Array
from gatework.storage import Tree

WIDTH = 64
EPOCHS = 8
MIN_UPDATES = 100
TOKENS = 2e7  # that the whole committee reads in training, at most
WORK_PER_TOKEN = 3e6  # with the handling of its features


@dataclass(frozen=True)
class StringModel:
    """Gives scores of shape (2, strings, classes): from a weighted bag of features, then from the committee."""

    by_character: bool  # for names, codes and the like, which have too few words to learn from
    vocabulary: Vocabulary
    rarity: Array  # each feature's inverse document frequency
    readout: Readout
    committee: list[Network]

    @classmethod
    def fit(cls, strings: Sequence[str], targets: Targets, fitting: Fitting) -> tuple[Self, Array]:
        """The model, and the scores that each example got from parts of it that had not seen the example."""
        by_character = bool(np.median([len(split_words(string)) for string in strings]) < 3)
        vocabulary = Vocabulary.fit(_features(string, by_character) for string in strings)
        ids = [vocabulary.encode(_features(string, by_character)) for string in strings]
        folds = targets.folds(5, fitting.rng)
        rarity = np.log((1 + len(ids)) / (1 + _bags(ids, np.ones(vocabulary.size)).getnnz(axis=0))) + 1
        rarity[: len(vocabulary.fields)] = 0  # the ids of unknown features
        readout, left_out = _fit_linear(_bags(ids, rarity), targets, folds)
        committee, held_out = _fit_committee(ids, vocabulary, targets, folds, fitting)
        return cls(by_character, vocabulary, rarity, readout, committee), np.stack([left_out, held_out])

    def scores(self, strings: Sequence[str]) -> Array:
        """Both opinions on some strings."""
        ids = [self.vocabulary.encode(_features(string, self.by_character)) for string in strings]
        trained = committee_scores(self.committee, lambda rows: [ids[row] for row in rows], np.arange(len(ids)))
        return np.stack([self.readout(_bags(ids, self.rarity)), trained])

    def describe(self) -> str:
        """The input and the parts."""
        return (
            f"reads strings by {'character' if self.by_character else 'word'}, with a linear model of "
            f"{self.vocabulary.size:,} features and {len(self.committee)} network(s) like this one:\n"
            f"{self.committee[0]!r}"
        )

    def to_tree(self) -> Tree:
        """As JSON data and arrays."""
        committee, readout = [net.to_tree() for net in self.committee], asdict(self.readout)
        return {**vars(self), "vocabulary": self.vocabulary.fields, "readout": readout, "committee": committee}

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        """The reverse of `to_tree`."""
        committee = [Network.from_tree(each) for each in tree["committee"]]
        vocabulary, readout = Vocabulary(tree["vocabulary"]), Readout(**tree["readout"])
        return cls(bool(tree["by_character"]), vocabulary, tree["rarity"], readout, committee)


def _features(string: str, by_character: bool) -> list[tuple[str, ...]]:
    string = unicodedata.normalize("NFC", string)
    return character_features(string) if by_character else word_features(split_words(string) or [""])


def _bags(ids: Sequence[Array], rarity: Array) -> csr_matrix:
    """A row of unit length for each string, with the rarity of each feature that it has."""
    present = [np.unique(each) for each in ids]
    columns, ends = np.concatenate(present), np.cumsum([0, *map(len, present)])
    return normalize(csr_matrix((rarity[columns], columns, ends), (len(ids), len(rarity))))


def _fit_linear(bags: csr_matrix, targets: Targets, folds: Sequence[Array]) -> tuple[Readout, Array]:
    """A ridge read-out, and each row's scores from a fit without its fold."""
    matrix, ridge = targets.matrix, Ridge(0.5, solver="sparse_cg", tol=1e-3)
    left_out = np.empty_like(matrix)
    for fold in folds:
        rest = np.delete(np.arange(len(matrix)), fold)
        left_out[fold] = ridge.fit(bags[rest], matrix[rest]).predict(bags[fold])
    ridge.fit(bags, matrix)
    return Readout(ridge.coef_.T.astype(np.float32), ridge.intercept_), left_out


def _fit_committee(
    ids: list[Array], vocabulary: Vocabulary, targets: Targets, folds: Sequence[Array], fitting: Fitting
) -> tuple[list[Network], Array]:
    batch_tokens = BATCH_SIZE * np.mean([len(each) for each in ids])
    updates = max(MIN_UPDATES, min(EPOCHS * len(ids) / BATCH_SIZE, TOKENS / batch_tokens))
    members = max(1, int(min(TOKENS, fitting.work() / WORK_PER_TOKEN) / (updates * batch_tokens)))
    layers = [vocabulary.embedding(WIDTH), *summary_layers(fitting.cell(WIDTH), targets.width, 0.4)]
    return train_committee(
        lambda: Sequential(vocabulary.size, layers, fitting.seed()),
        lambda rows: [ids[row] for row in rows],
        Forgetting(ids, fitting.rng),
        targets,
        Course(folds[:members], int(updates), lr=8e-3, weight_decay=0.05),
        fitting,
    )
