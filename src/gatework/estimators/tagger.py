"""One tag for each token."""

from collections.abc import Iterable
from itertools import chain
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gatework.estimators.base import Estimator
from gatework.estimators.fitting import Fitting
from gatework.estimators.labels import label_array, labels_from_tree, labels_to_tree
from gatework.estimators.lessons import BATCH_SIZE, Lessons, make_trainer, teach
from gatework.estimators.sizing import round_width, work_per_step
from gatework.estimators.text.spelling import Forgetting, Vocabulary, word_features
from gatework.layers import Bidirectional, Dense, Dropout
from gatework.losses import CROSS_ENTROPY
from gatework.network import Network, Sequential
from gatework.network.data import Array
from gatework.quoting import listing
from gatework.storage import Tree

EPOCHS = 40
MIN_UPDATES = 200
WORK = 1e13  # operations, at most, unless that would be less than three epochs
DROPOUT = 0.4


class SequenceTagger(Estimator):
    """Tags each token of a sentence from its spelling and from the tokens on both sides.

    >>> tagger = SequenceTagger(random_state=0).fit([["Dogs", "bark"]], [["NOUN", "VERB"]])
    >>> tagger.predict([["Cats", "purr"]])
    """

    def fit(self, X: Iterable[Iterable[str]], y: Iterable[Iterable[Any]]) -> Self:
        """Learn from lists of tokens and lists of their tags, which are strings, numbers or booleans."""
        fitting = self._begin_fit()
        sentences, tags = _read_examples(X, y)
        features = [word_features(sentence) for sentence in sentences if sentence]
        classes, numbers = np.unique(tags, return_inverse=True)
        if len(classes) < 2:
            raise ValueError(f"expected two or more different tags, got only {listing(classes.tolist())}")
        vocabulary = Vocabulary.fit(features)
        ids = [vocabulary.encode(each) for each in features]
        net = _network(vocabulary, len(tags), len(classes), fitting)
        _train(net, ids, numbers, fitting)
        self.classes_, self.vocabulary_, self.network_ = classes, vocabulary, net
        return self

    def predict(self, X: Iterable[Iterable[str]]) -> list[list[Any]]:
        """A list of tags for each list of tokens."""
        check_is_fitted(self)
        ids = [self.vocabulary_.encode(word_features(sentence)) for sentence in _read_sentences(X)]
        return [self.classes_[logits.argmax(1)].tolist() for logits in self.network_(ids)]

    def score(self, X: Iterable[Iterable[str]], y: Iterable[Iterable[Any]]) -> float:
        """The share of tokens that get the right tag."""
        sentences, tags = _read_examples(X, y)
        predicted = chain.from_iterable(self.predict(sentences))
        return float(np.mean([guess == tag for guess, tag in zip(predicted, tags.tolist(), strict=True)]))

    def describe(self) -> str:
        """The tags, and the network that gives them."""
        check_is_fitted(self)
        return f"{len(self.classes_)} tags: {listing(self.classes_.tolist())}\n{self.network_!r}"

    def _fitted_tree(self) -> Tree:
        classes = labels_to_tree(self.classes_)
        return {"classes": classes, "vocabulary": self.vocabulary_.fields, "network": self.network_.to_tree()}

    def _restore(self, tree: Tree) -> None:
        self.classes_, self.vocabulary_ = labels_from_tree(tree["classes"]), Vocabulary(tree["vocabulary"])
        self.network_ = Network.from_tree(tree["network"])


def _network(vocabulary: Vocabulary, tokens: int, classes: int, fitting: Fitting) -> Network:
    width = round_width(8 * tokens**0.27, 32, 192)
    layers = [vocabulary.embedding(width), Dropout(DROPOUT), Bidirectional(fitting.cell(width)), Dropout(DROPOUT)]
    return Sequential(vocabulary.size, [*layers, Dense(classes)], fitting.seed())


def _train(net: Network, ids: list[Array], tags: Array, fitting: Fitting) -> None:
    """`tags` holds the class numbers of all the sentences, one after another."""
    targets = np.split(tags, np.cumsum([len(each) for each in ids])[:-1])
    epochs = np.clip(WORK / (len(tags) * work_per_step(net)), 3, EPOCHS)
    updates = max(MIN_UPDATES, int(epochs * len(ids) / BATCH_SIZE))
    altered = Forgetting(ids, fitting.rng)
    lessons = Lessons(np.arange(len(ids)), lambda r: (altered(r), [targets[i] for i in r]), updates, fitting.rng)
    teach(make_trainer(net, CROSS_ENTROPY, fitting, lr=8e-3, weight_decay=0.1), fitting, lessons, epochs=1)


def _read_lists(lists: Iterable[Iterable[Any]], of: str) -> list[list[Any]]:
    result = []
    for index, items in enumerate(lists):
        if isinstance(items, str) or not isinstance(items, Iterable):
            raise ValueError(f"expected a list of {of} for each sentence, got {type(items).__name__} at {index}")
        result.append(list(items))
    return result


def _read_sentences(X: Iterable[Iterable[str]]) -> list[list[str]]:
    return [[str(token) for token in sentence] for sentence in _read_lists(X, "tokens")]


def _read_examples(X: Iterable[Iterable[str]], y: Iterable[Iterable[Any]]) -> tuple[list[list[str]], Array]:
    """The sentences, and all their tags in one array."""
    sentences, tag_lists = _read_sentences(X), _read_lists(y, "tags")
    if len(sentences) != len(tag_lists):
        raise ValueError(f"expected tags for each of {len(sentences)} sentences, got {len(tag_lists)} lists")
    for index, (sentence, own) in enumerate(zip(sentences, tag_lists, strict=True)):
        if len(sentence) != len(own):
            raise ValueError(f"expected {len(sentence)} tags for sentence {index}, got {len(own)}")
    tags = list(chain.from_iterable(tag_lists))
    if not tags:
        raise ValueError("expected at least one tagged token, got none")
    return sentences, label_array(tags)
