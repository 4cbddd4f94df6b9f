"""One label for each sequence."""

from collections.abc import Mapping
from typing import Any, Literal, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from gatework.estimators.committee import Targets
from gatework.estimators.labels import label_array, labels_from_tree, labels_to_tree
from gatework.estimators.opinions import weigh_for_classes
from gatework.estimators.series.inputs import SeriesEstimator
from gatework.estimators.series.whole import SeriesModel
from gatework.estimators.text.whole import StringModel
from gatework.language.cell import Cell
from gatework.network.data import Array
from gatework.quoting import listing
from gatework.storage import Tree


class SequenceClassifier(ClassifierMixin, SeriesEstimator):  # type: ignore[misc]
    """Classifies numeric series or strings.

    >>> model = SequenceClassifier(random_state=0).fit(series, labels)
    >>> model.predict_proba(new_series)

    X is (n, time, channels), (n, time), a list of (time, channels) of any lengths, or a list of strings. NaN marks
    a missing value. Besides the options of every estimator:

    channels_first: True if each series is (channels, time). By default, input that looks so is refused.
    class_weight: "balanced", or a weight for each label, to favour rare classes. It multiplies the probabilities.
    """

    model_: SeriesModel | StringModel

    def __init__(
        self,
        *,
        cell: Cell | str | None = None,
        random_state: Any = None,
        max_seconds: float | None = None,
        progress: bool = False,
        channels_first: bool | None = None,
        class_weight: Mapping[Any, float] | Literal["balanced"] | None = None,
    ) -> None:
        super().__init__(
            cell=cell,
            random_state=random_state,
            max_seconds=max_seconds,
            progress=progress,
            channels_first=channels_first,
        )
        self.class_weight = class_weight

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from sequences and their labels, which are strings, whole numbers or booleans."""
        fitting = self._begin_fit()
        self._forget()
        strings = _read_strings(X)
        inputs: list[Any] = self._read_series(X) if strings is None else strings
        labels = _read_labels(y, len(inputs))
        classes, numbers = np.unique(labels, return_inverse=True)
        if len(classes) < 2:
            raise ValueError(f"expected two or more classes, got one class: {listing(classes.tolist())}")
        class_weights = compute_class_weight(self.class_weight, classes=classes, y=labels)
        if not (np.isfinite(class_weights) & (class_weights >= 0)).all():
            raise ValueError(f"expected finite class weights of 0 or more, got {self.class_weight}")
        kind = SeriesModel if strings is None else StringModel
        model, held_out = kind.fit(inputs, Targets(numbers, len(classes)), fitting)
        self.trust_, bias = weigh_for_classes(held_out, numbers)
        self.bias_ = bias + np.log(np.maximum(class_weights, 1e-300))
        self.classes_, self.model_ = classes, model
        return self

    def predict_proba(self, X: Any) -> Array:
        """The probability of each of `classes_`, calibrated on examples that were held out in turn."""
        check_is_fitted(self)
        strings = _read_strings(X)
        if isinstance(self.model_, StringModel):
            if strings is None:
                raise ValueError("expected one or more strings, as in training")
            scores = self.model_.scores(strings)
        elif strings is None:
            scores = self.model_.scores(self._read_series(X, self.model_.channels))
        else:
            raise ValueError("expected numeric series, as in training, got strings")
        return np.asarray(softmax(np.tensordot(self.trust_, scores, 1) + self.bias_, axis=1))

    def predict(self, X: Any) -> Array:
        """The likeliest label for each sequence."""
        likeliest = self.predict_proba(X).argmax(1)
        return np.asarray(self.classes_[likeliest])

    def describe(self) -> str:
        """The classes, and the model that tells them apart."""
        check_is_fitted(self)
        return f"{len(self.classes_)} classes: {listing(self.classes_.tolist())}\n{self.model_.describe()}"

    def to_tree(self) -> Tree:
        """The fitted estimator as JSON data and arrays."""
        tree = super().to_tree()
        if isinstance(self.class_weight, Mapping):  # JSON would turn numeric keys into strings
            tree["options"]["class_weight"] = list(self.class_weight.items())
        return tree

    def _fitted_tree(self) -> Tree:
        model = {"strings" if isinstance(self.model_, StringModel) else "series": self.model_.to_tree()}
        return {**model, "classes": labels_to_tree(self.classes_), "trust": self.trust_, "bias": self.bias_}

    def _restore(self, tree: Tree) -> None:
        is_strings = "strings" in tree
        self.model_ = StringModel.from_tree(tree["strings"]) if is_strings else SeriesModel.from_tree(tree["series"])
        self.classes_, self.trust_, self.bias_ = labels_from_tree(tree["classes"]), tree["trust"], tree["bias"]
        if isinstance(self.class_weight, list):
            self.class_weight = dict(self.class_weight)


def _read_strings(X: Any) -> list[str] | None:
    """X as a list of strings, or None if it is meant as numbers. A table of one column counts as that column."""
    if isinstance(X, str):
        raise ValueError("expected a list of strings, got a single string: put it in a list")
    shape = (len(X),) if isinstance(X, list | tuple) else getattr(X, "shape", ())
    if not shape or shape[1:] not in ((), (1,)):
        return None
    items = list(X if len(shape) == 1 else np.asarray(X).ravel())
    if not any(isinstance(item, str) for item in items):
        return None
    for index, item in enumerate(items):
        if not isinstance(item, str):
            raise ValueError(f"expected every item to be a string, got {type(item).__name__} at position {index}")
    return items


def _read_labels(y: Any, count: int) -> Array:
    labels: Array = column_or_1d(y, warn=True)
    if len(labels) != count:
        raise ValueError(f"expected a label for each of {count} sequences, got {len(labels)}")
    if labels.dtype.kind in "OU":  # NumPy would spell a missing label among strings as "nan"
        labels = label_array(np.asarray(y, object).ravel().tolist())
    check_classification_targets(labels)
    return labels
