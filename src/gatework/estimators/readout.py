"""A linear model on fixed features, which can be judged on each example as if it had never seen it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.linear_model import RidgeCV

from gatework.network.data import Array


@dataclass(frozen=True)
class Readout:
    """features @ weights + intercept."""

    weights: Array  # (features, outputs)
    intercept: Array

    @classmethod
    def fit(cls, features: Array, targets: Array) -> tuple[Self, Array]:
        """Ridge regression with the penalty that does best when each row is left out in turn, and those scores."""
        features = features.astype(np.float64)
        mean, deviation = features.mean(0), features.std(0)
        scale = np.where(deviation > 1e-4, deviation, np.inf)  # a feature that never varied says nothing
        alphas = features.shape[1] * np.logspace(-5, 2, 15)
        ridge = RidgeCV(alphas, scoring="neg_mean_squared_error", store_cv_results=True)
        ridge.fit((features - mean) / scale, targets)
        weights = ridge.coef_.reshape(targets.shape[1], -1).T / scale[:, None]
        left_out = ridge.cv_results_[..., np.argmin(np.abs(alphas - ridge.alpha_))]
        return cls(weights, ridge.intercept_ - mean @ weights), left_out.reshape(targets.shape)

    def __call__(self, features: Array) -> Array:
        scores: Array = features @ self.weights + self.intercept
        return scores
