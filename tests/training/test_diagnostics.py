import numpy as np
import pytest

import gatework as gw

X = np.random.default_rng(0).normal(size=(6, 60, 2))


def linear(factor, *rest):
    """Its gradient changes by exactly this factor at each step."""
    cell = gw.Elman(4, activation=None, init={"U.h": lambda rng, shape: factor * gw.orthogonal(rng, shape)})
    return gw.Sequential(2, [cell, *rest], seed=0)


@pytest.mark.parametrize("rest", [[], [gw.Last(), gw.Dense(1)]], ids=["steps", "pooled"])
@pytest.mark.parametrize(("factor", "verdict"), [(0.7, "vanishing"), (1, "healthy"), (1.3, "exploding")])
def test_the_norms_are_powers_of_the_spectral_radius(factor, verdict, rest):
    flow = gw.gradient_flow(linear(factor, *rest), X)
    np.testing.assert_allclose(flow.norms, factor ** np.arange(60.0), 1e-4)
    assert flow.verdict == verdict and repr(flow).startswith(verdict)
    assert flow.reach == (19 if factor == 0.7 else 59)  # 0.7 ** 19 is just above a thousandth


def test_distance_counts_from_each_sequence_s_own_end():
    x, lengths = X[:, :9], [9, 0, 9, 4, 1, 6]
    padded = gw.gradient_flow(linear(1), x, lengths).norms
    np.testing.assert_array_equal(
        padded, gw.gradient_flow(linear(1), [a[:n] for a, n in zip(x, lengths, strict=True)]).norms
    )
    np.testing.assert_allclose(padded[7:], padded[6], 1e-5)


@pytest.mark.parametrize(("factor", "verdict"), [(0, "vanishing"), (100, "exploding")])
def test_gradients_beyond_float32(factor, verdict, tmp_path):
    flow = gw.gradient_flow(linear(factor), X)
    assert flow.verdict == verdict
    assert flow.plot(tmp_path / "flow.png").axes[0].get_title("left").startswith(verdict)


@pytest.mark.parametrize(("forget_bias", "verdict"), [(-1, "vanishing"), (5, "healthy")])
def test_the_advice_works_on_an_lstm_over_tokens(forget_bias, verdict, rng):
    net = gw.Sequential(9, [gw.Embedding(4), gw.LSTM(8, init={"b.f": forget_bias})], seed=0)
    assert gw.gradient_flow(net, rng.integers(9, size=(8, 100))).verdict == verdict


def test_what_cannot_be_measured():
    with pytest.raises(ValueError, match="no state"):
        gw.gradient_flow(gw.Sequential(2, [gw.Dense(1), gw.Mean()]), X)
    with pytest.raises(ValueError, match="two or more steps"):
        gw.gradient_flow(linear(1), X[:, :1])
    with pytest.raises(ValueError, match="nan at sequence 0"):
        gw.gradient_flow(linear(1), X * np.nan)
