import numpy as np
import pytest
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.preprocessing import scale

from gatework.estimators.readout import PENALTIES, Readout


@pytest.mark.parametrize("features", [4, 60])
def test_the_fit_and_its_left_out_scores_match_scikit_learn(features, rng):
    x = rng.normal(5, 3, (20, features))
    y = x[:, :2] + rng.normal(size=(20, 2))
    readout, left_out = Readout.fit(x, y)
    ridge = RidgeCV(features * PENALTIES).fit(scale(x), y)
    np.testing.assert_allclose(readout(x), ridge.predict(scale(x)), atol=1e-6)
    refitted = cross_val_predict(Ridge(ridge.alpha_), scale(x), y, cv=LeaveOneOut())
    np.testing.assert_allclose(left_out, refitted, atol=1e-6)
