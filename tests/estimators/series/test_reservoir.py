import numpy as np
from scipy.signal import lfilter

import gatework as gw
from gatework.estimators.series.reservoir import Oscillators, make_reservoir, pooled_features


def test_pooled_features_match_filters_run_by_scipy(rng):
    values = [rng.normal(size=(length, 2)) for length in (30, 17, 1)]
    series = [np.hstack([v, np.diff(v, axis=0, prepend=v[:1])]).astype(np.float32) for v in values]
    reservoir = make_reservoir(series[:2], 64, rng)
    p = reservoir.params
    poles, drive = p["0.pole.re"] + 1j * p["0.pole.im"], p["0.W.re"] + 1j * p["0.W.im"]
    for x, features in zip(series, pooled_features(reservoir, series), strict=True):
        ringing = np.transpose([lfilter([1], [1, -pole], x @ w) for pole, w in zip(poles, drive, strict=True)])
        response = ringing.real + x @ p["0.W.level"].T - p["1.b.threshold"]
        above, clear = response > 0, np.abs(response).min(0) > 2e-3  # the step function has a narrow ramp
        count = above.sum(0)
        position = (above * np.arange(len(x))[:, None]).sum(0) / len(x)
        expected = np.array([count / len(x), (response * above).sum(0) / (count + 1), position / (count + 1)])
        assert clear.mean() > 0.7
        np.testing.assert_allclose(features.reshape(3, -1)[:, clear], expected[:, clear], atol=1e-4)


def test_a_constant_series_sets_nothing_ringing(rng):
    flat = np.tile(np.float32([2, 0]), (20, 1))
    params = make_reservoir([flat], 64, rng).params
    tuning = {name[2:]: value for name, value in params.items() if name.startswith("0.")}
    [response] = gw.Sequential(2, [Oscillators(64, init=tuning)])([flat])
    assert np.ptp(response, axis=0).max() == 0 and response.any()
