import numpy as np
import pytest
from scipy.special import expit, ndtr

import gatework as gw
from gatework import Input, Vec, t
from gatework.backends.native import target

EXACT = {"sigmoid": expit, "tanh": np.tanh, "exp": np.exp, "softplus": lambda x: np.logaddexp(0, x), "log": np.log}
inf, nan = np.inf, np.nan


def native(name, x):
    @gw.cell
    def Function(x: Input) -> Vec:
        return getattr(gw, name)(x[t])

    return gw.Sequential(1, [Function(1)])(np.reshape(x, (1, -1, 1))).ravel()


@pytest.mark.parametrize("processor", [target.HOST, *[target.BASELINE_X86] * target.HOST.is_x86])
@pytest.mark.parametrize("name", EXACT)
def test_relative_error_is_about_a_millionth(name, processor, monkeypatch):
    monkeypatch.setattr(target, "current", processor)
    small = np.geomspace(1e-30, 80, 20_000)
    x = np.r_[small, -small, np.linspace(-80, 88, 100_001)].astype(np.float32)
    x = np.r_[abs(x[x != 0]), np.float32([1e-37, 3e38])] if name == "log" else x
    np.testing.assert_allclose(native(name, x), EXACT[name](x.astype(np.float64)), rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("sigmoid", [0, 0, 0.5, 1, 1, nan]),
        ("tanh", [-1, -1, 0, 1, 1, nan]),
        ("exp", [0, 0, 1, inf, inf, nan]),
        ("softplus", [0, 0, np.log(2), 200, inf, nan]),
        ("relu", [0, 0, 0, 200, inf, nan]),
        ("log", [nan, nan, -inf, np.log(200), inf, nan]),
    ],
)
def test_saturation_and_nan(name, expected):
    np.testing.assert_allclose(native(name, [-inf, -200, 0, 200, inf, nan]), expected, rtol=2e-7)


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_angles_may_be_large(name):
    x = np.r_[np.linspace(-20, 20, 20_001), np.geomspace(1e-30, 1e8, 20_000)].astype(np.float32)
    np.testing.assert_allclose(native(name, x), getattr(np, name)(x.astype(np.float64)), rtol=1e-6, atol=2e-8)
    assert np.isnan(native(name, [inf, nan])).all() and abs(native(name, [3e38])) <= 1


def test_gelu_is_the_exact_form():
    x = np.linspace(-8, 8, 20_001, dtype=np.float32)
    np.testing.assert_allclose(native("gelu", x), x * ndtr(x.astype(np.float64)), rtol=1e-6, atol=5e-7)
