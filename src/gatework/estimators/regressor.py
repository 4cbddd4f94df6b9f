"""A value for each sequence, or an output signal for an input signal."""

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted

from gatework.estimators.committee import Targets
from gatework.estimators.fitting import Fitting
from gatework.estimators.opinions import weigh_for_values
from gatework.estimators.series.gaps import mean_and_scale
from gatework.estimators.series.inputs import SeriesEstimator
from gatework.estimators.series.signal import SignalStream, fill_gaps, fit_signal
from gatework.estimators.series.whole import SeriesModel
from gatework.network import Network, Stream
from gatework.network.data import Array
from gatework.storage import Tree


class SequenceRegressor(RegressorMixin, SeriesEstimator):  # type: ignore[misc]
    """Predicts numbers from numeric series: for each whole series, or for each of its steps.

    X is (n, time, channels), (n, time), or a list of (time, channels) of any lengths. NaN marks a missing value.
    A y of shape (n,) or (n, k) is for each series. A y of shape (n, time, k), or a list of (time, k), makes a signal
    model, whose output at each step depends on the inputs so far. One long recording is a list of one:

    >>> model = SequenceRegressor(random_state=0).fit([inputs], [outputs])
    >>> stream = model.stream()
    >>> stream.step(inputs[0])

    A signal model is the one network `network_`, which takes and gives raw units. Besides the options of every
    estimator, `channels_first=True` says that each series of X is (channels, time).
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from series and their targets. In a signal, NaN marks a step with no target."""
        fitting = self._begin_fit()
        self._forget()
        series = self._read_series(X)
        if y is None:
            raise ValueError("SequenceRegressor requires y to be passed, but the target y is None")
        if _is_signal(y, series):
            self._fit_signal(series, _read_signals(y, series), fitting)
        else:
            self._fit_values(series, check_array(y, dtype=np.float64, ensure_2d=False, input_name="y"), fitting)
        return self

    def _fit_signal(self, series: list[Array], signals: list[Array], fitting: Fitting) -> None:
        self.target_shape_ = signals[0].shape[1:]
        self.network_ = fit_signal(series, [_as_columns(each) for each in signals], fitting)

    def _fit_values(self, series: list[Array], values: Array, fitting: Fitting) -> None:
        _check_count(values, series)
        mean, scale = mean_and_scale([_as_columns(values)])
        standard = (_as_columns(values) - mean) / scale
        model, held_out = SeriesModel.fit(series, Targets(standard, len(mean)), fitting)
        self.trust_ = weigh_for_values(held_out, standard) * standard.std(0) * scale  # a constant output needs none
        self.target_shape_, self.mean_, self.model_ = values.shape[1:], mean, model

    def predict(self, X: Any) -> Any:
        """Values shaped like the targets in training. A signal comes as a list for a list, else as an array."""
        check_is_fitted(self)
        if hasattr(self, "model_"):
            scores = self.model_.scores(self._read_series(X, self.model_.channels))
            return ((self.trust_[:, None] * scores).sum(0) + self.mean_).reshape(-1, *self.target_shape_)
        inputs = fill_gaps(self.network_, self._read_series(X, self.network_.model.features))
        signals = [each.reshape(-1, *self.target_shape_).astype(np.float64) for each in self.network_(inputs)]
        return np.stack(signals) if getattr(X, "ndim", 1) > 1 else signals

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², averaged over the outputs. For a signal it is taken over all the steps that have a target."""
        predicted = self.predict(X)
        if hasattr(self, "model_"):
            return float(r2_score(y, predicted, sample_weight=sample_weight))
        return _signal_r2(_read_signals(y, predicted), predicted, sample_weight)

    def stream(self) -> Stream:
        """For a signal model: an object whose `step` takes one raw sample, (channels,), and gives the outputs."""
        check_is_fitted(self)
        if hasattr(self, "model_"):
            raise ValueError("expected a model of a signal, but this one was fitted with a target for each sequence")
        return SignalStream(self.network_)

    def describe(self) -> str:
        """What is predicted, and by what."""
        check_is_fitted(self)
        if hasattr(self, "model_"):
            return f"{len(self.mean_)} value(s) for each series\n{self.model_.describe()}"
        return f"an output signal for an input signal\n{self.network_!r}"

    def _fitted_tree(self) -> Tree:
        if hasattr(self, "model_"):
            model = self.model_.to_tree()
            return {"shape": self.target_shape_, "model": model, "trust": self.trust_, "mean": self.mean_}
        return {"shape": self.target_shape_, "network": self.network_.to_tree()}

    def _restore(self, tree: Tree) -> None:
        self.target_shape_ = tuple(tree["shape"])
        if "model" in tree:
            self.model_, self.trust_, self.mean_ = SeriesModel.from_tree(tree["model"]), tree["trust"], tree["mean"]
        else:
            self.network_ = Network.from_tree(tree["network"])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _is_signal(y: Any, series: list[Array]) -> bool:
    """A table of targets is for whole series, unless one recording leaves no other reading."""
    if not isinstance(y, list | tuple):
        y = np.asarray(y)
        if y.ndim != 1 or y.dtype != object:
            return bool(y.ndim == 3 or (len(series) == 1 and y.shape == (1, len(series[0]))))
    shapes = [np.shape(each) for each in y]
    if len(set(shapes)) > 1 or any(len(shape) > 1 for shape in shapes):
        return True
    return shapes == [(len(each),) for each in series]


def _check_count(y: Any, series: Any) -> None:
    if len(y) != len(series):
        raise ValueError(f"expected targets for each of {len(series)} sequences, got {len(y)}")


def _read_signals(y: Any, series: Any) -> list[Array]:
    _check_count(y, series)
    signals = [check_array(each, dtype=np.float64, ensure_2d=False, ensure_all_finite="allow-nan") for each in y]
    for index, (signal, inputs) in enumerate(zip(signals, series, strict=True)):
        if signal.shape != (expected := (len(inputs), *signals[0].shape[1:])):
            raise ValueError(f"expected y[{index}] of shape {expected}, a row for each step, got {signal.shape}")
    if np.isnan(np.concatenate(signals)).all(0).any():
        raise ValueError("expected some target values for each output, got only NaN")
    return signals


def _signal_r2(actual: list[Array], predicted: Any, sample_weight: Any) -> float:
    weights = np.repeat(np.ones(len(actual)) if sample_weight is None else sample_weight, list(map(len, actual)))
    truths, guesses = (_as_columns(np.concatenate(signals)).T for signals in (actual, predicted))
    scores = []
    for truth, guess in zip(truths, guesses, strict=True):
        known = ~np.isnan(truth)
        scores.append(r2_score(truth[known], guess[known], sample_weight=weights[known]))
    return float(np.mean(scores))


def _as_columns(values: Array) -> Array:
    return values.reshape(len(values), -1)
