import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn.metrics import r2_score

import gatework as gw


def circuit(rng, steps):
    """A resonance that saturates, in units far from standard."""
    u = rng.normal(size=steps)
    return 5 + 1e-3 * u, 300 + 40 * np.tanh(lfilter([0.3, 0.2], [1, -1.4, 0.6], u))


@pytest.fixture(scope="module")
def signal_model():
    rng = np.random.default_rng(1)
    u, y = circuit(rng, 1000)
    noisy = np.where(rng.random(1000) < 0.05, np.nan, y + rng.normal(0, 1, 1000))
    return gw.SequenceRegressor(random_state=0).fit([u], [noisy])


def test_a_thousand_samples_identify_a_system(signal_model, rng):
    u, y = circuit(rng, 2000)
    [predicted] = signal_model.predict([u])
    assert predicted.shape == y.shape and r2_score(y, predicted) > 0.99
    assert signal_model.score([u], [y]) == pytest.approx(r2_score(y, predicted))
    assert signal_model.predict(u[None, :, None]).shape == (1, 2000)


def test_a_saved_signal_model_streams_in_raw_units(signal_model, rng, tmp_path):
    u, _ = circuit(rng, 50)
    signal_model.save(tmp_path / "model")
    stream = gw.load(tmp_path / "model").stream()
    np.testing.assert_allclose([stream.step([value])[0] for value in u], signal_model.predict([u])[0], rtol=1e-5)


@pytest.mark.parametrize("bad", [[np.nan], [-np.inf], [1e300], np.float32([np.nan]), np.ma.masked_all(1)], ids=repr)
def test_a_stream_refuses_a_bad_sample_and_goes_on(signal_model, bad, rng):
    u, _ = circuit(rng, 3)
    stream = signal_model.stream()
    stream.step(u[:1])
    for each in (stream, pickle.loads(pickle.dumps(stream))):
        with pytest.raises(ValueError, match="expected finite numbers"):
            each.step(bad)
        np.testing.assert_allclose([each.step([x])[0] for x in u[1:]], signal_model.predict([u])[0][1:], rtol=1e-5)


def test_a_signal_beyond_float32_is_refused_in_prediction(signal_model):
    with pytest.raises(ValueError, match=r"float32 can hold, got 1e\+300"):
        signal_model.predict([np.array([5, np.nan, 1e300])])


def test_many_short_recordings_with_a_cell_of_ones_own(rng, tmp_path):
    @gw.cell
    def Linear(x: gw.Input, h: gw.State, W: gw.Weights) -> gw.Vec:
        h[gw.t] = 0.5 * h[gw.t - 1] + W.h @ x[gw.t]
        return h[gw.t]

    x = rng.normal(size=(40, 8, 2))
    y = lfilter([1], [1, -0.5], x @ [[1, 2], [3, -1]], axis=1) + rng.normal(0, 0.05, (40, 8, 2))
    gw.SequenceRegressor(cell=Linear, random_state=0).fit(x[:30], y[:30]).save(tmp_path / "model")
    loaded = gw.load(tmp_path / "model")
    assert loaded.score(x[30:], y[30:]) > 0.995
    with pytest.raises(ValueError, match=r"got 'Linear\(\)'"):  # and it is not quietly refitted with another cell
        loaded.fit(x, y)


def test_a_signal_survives_glitches_swapped_columns_and_a_recording_of_no_weight(rng, monkeypatch):
    monkeypatch.setattr("gatework.estimators.series.signal.ROUNDS", (400,))
    x = rng.normal(size=(5, 100, 1))
    y = [pd.DataFrame({"up": 2 * each[:, 0], "down": -each[:, 0]}) for each in x]
    x[0, 50], y[1].loc[20, "up"], y[2], y[3] = 1e9, -1e9, y[2][["down", "up"]], -y[3]
    model = gw.SequenceRegressor(random_state=0).fit(x[:4], y[:4], sample_weight=[1, 2, 1, 0])
    assert model.score(x[4:], [y[4][["down", "up"]]]) > 0.95


def test_one_wild_target_is_left_out(rng):
    x = rng.normal(size=(90, 8))
    y = np.append(1e9, x[1:].sum(1))
    assert gw.SequenceRegressor(random_state=0).fit(x[:60], y[:60]).score(x[60:], y[60:]) > 0.9


def test_values_for_whole_series(rng, tmp_path):
    x = [rng.normal(rng.normal(), 1, (rng.integers(8, 16), 1)) for _ in range(160)]
    y = np.array([[1e4 + each.mean(), 1e-3 * each.max()] for each in x])
    model = gw.SequenceRegressor(random_state=0).fit(x[:100], y[:100])
    model.save(tmp_path / "model")
    assert r2_score(y[100:], gw.load(tmp_path / "model").predict(x[100:]), multioutput="raw_values").min() > 0.9
    with pytest.raises(ValueError, match="model of a signal"):
        model.stream()


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([1.0], "each of 2 sequences"),
        ([np.zeros((5, 1)), np.zeros((4, 1))], r"y\[1\] of shape \(6, 1\)"),
        ([np.full(5, np.nan), np.full(6, np.nan)], "only NaN"),
        ([1.0, np.nan], "NaN"),
    ],
)
def test_mistakes_are_named(y, message):
    with pytest.raises(ValueError, match=message):
        gw.SequenceRegressor().fit([np.zeros(5), np.zeros(6)], y)


@pytest.mark.parametrize(("offset", "unit"), [(1e9, 1), (0, 1e60)])
def test_a_signal_that_float32_would_ruin_is_refused(offset, unit):
    u = np.sin(np.arange(50))
    with pytest.raises(ValueError, match="channel 0 of y: subtract a constant"):
        gw.SequenceRegressor().fit([u], [offset + unit * u])


def test_one_recording_outside_a_list_is_explained():
    with pytest.raises(ValueError, match="one recording goes in a list"):
        gw.SequenceRegressor().fit(np.arange(9.0), np.arange(9.0))
