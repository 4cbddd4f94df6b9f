import numpy as np
import pytest
from scipy.sparse import csr_matrix
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.model_selection import LeaveOneGroupOut, LeaveOneOut, cross_val_predict
from sklearn.preprocessing import StandardScaler, scale

from gatework.estimators.readout import PENALTIES, SPARSE_PENALTY, Readout
from gatework.estimators.targets import Targets


@pytest.mark.parametrize("features", [4, 60])
def test_the_fit_and_its_left_out_scores_match_scikit_learn(features, rng):
    x = rng.normal(5, 3, (20, features))
    y = x[:, :2] + rng.normal(size=(20, 2))
    readout, left_out = Readout.fit(x, Targets(y, 2, np.ones(20), np.arange(20)))
    ridge = RidgeCV(features * PENALTIES).fit(scale(x), y)
    np.testing.assert_allclose(readout(x), ridge.predict(scale(x)), atol=1e-6)
    refitted = cross_val_predict(Ridge(ridge.alpha_), scale(x), y, cv=LeaveOneOut())
    np.testing.assert_allclose(left_out, refitted, atol=1e-6)


def test_weighted_groups_are_left_out_as_by_refitting(rng, monkeypatch):
    monkeypatch.setattr("gatework.estimators.readout.PENALTIES", np.array([0.1]))
    x, y, weights, groups = (
        rng.normal(size=(30, 40)),
        rng.normal(size=(30, 2)),
        rng.uniform(1, 9, 30),
        rng.integers(12, size=30),
    )
    _, left_out = Readout.fit(x, Targets(y, 2, weights, groups))
    scaled, params = (
        StandardScaler().fit_transform(x, sample_weight=weights),
        {"sample_weight": weights / weights.mean()},
    )
    refitted = cross_val_predict(Ridge(4), scaled, y, groups=groups, cv=LeaveOneGroupOut(), params=params)
    np.testing.assert_allclose(left_out, refitted, atol=1e-6)


def test_the_sparse_fit_matches_scikit_learn_and_stops_when_time_is_up(rng):
    x, y, weights = 0.3 * (rng.random((50, 80)) < 0.1), rng.normal(size=(50, 70)), np.tile([0.5, 1.5], 25)
    arguments = csr_matrix(x), Targets(y, 70, weights, np.arange(50)), [np.arange(10), np.arange(10, 20)]
    readout, left_out = Readout.fit_sparse(*arguments)
    ridge = Ridge(SPARSE_PENALTY)
    np.testing.assert_allclose(readout(x), ridge.fit(x, y, weights).predict(x), atol=0.02)
    np.testing.assert_allclose(left_out[:10], ridge.fit(x[10:], y[10:], weights[10:]).predict(x[:10]), atol=0.02)
    hurried, left_out = Readout.fit_sparse(*arguments, seconds=1e-9)
    assert np.isnan(left_out[:, 0]).tolist() == [False] * 10 + [True] * 40
    assert np.square(readout(x) - y).mean() < np.square(hurried(x) - y).mean() < 0.7 * y.var()
