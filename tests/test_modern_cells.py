"""The newer built-in cells and layers, against PyTorch in float64 and in other forms than their recurrences."""

import numpy as np
import pytest
import torch
from oracles import assert_close, assert_matches_pytorch, randomize
from torch.nn import functional as F

import gatework as gw

N = 48


def convolved(p, name, u):
    taps = torch.stack([p[f"tap.{name}{lag or ''}"] for lag in (3, 2, 1, 0)], -1)
    return F.conv1d(F.pad(u.T, (3, 0)), taps[:, None], groups=len(taps)).T


def fading(log_decay):
    """(..., time) to how much of step j is left at step i."""
    total = log_decay.cumsum(-1)
    causal = torch.ones(total.shape[-1], total.shape[-1]).tril().bool()
    return (total[..., None] - total[..., None, :]).masked_fill(~causal, -torch.inf).exp()


def lru(p, x):
    root, h = torch.exp(-p["p.decay"].exp() + 1j * p["p.phase"].exp()), 0
    for now in x:
        h = root * h + (1 - root.abs() ** 2).sqrt() * torch.complex(p["W.re"] @ now, p["W.im"] @ now)
        yield p["W.y"] @ torch.cat([h.real, h.imag]) + p["W.skip"] @ now


def mamba(p, x):
    u = F.silu(convolved(p, "u", x @ p["W.u"].T) + p["b.u"])
    dt = F.softplus(u @ p["W.rank"].T @ p["W.dt"].T + p["b.dt"])
    left = fading(-p["g.A"].exp()[..., None] * dt.T)
    y = torch.einsum("is,scij,js,jc->ic", u @ p["W.C"].T, left, u @ p["W.B"].T, dt * u)
    return (y + p["g.D"] * u) * F.silu(x @ p["W.z"].T)


def mamba2(p, x):
    u, B, C = F.silu(convolved(p, "u", x @ p["W.u"].T) + p["b.u"]).split([N, 32, 32], -1)
    u, dt = u.view(len(x), 4, -1), F.softplus(x @ p["W.dt"].T + p["b.dt"])
    y = torch.einsum("hij,jh,jhd->ihd", fading(-p["g.A"].exp()[:, None] * dt.T) * (C @ B.T), dt, u)
    return F.rms_norm((y + p["g.D"][:, None] * u).flatten(1) * F.silu(x @ p["W.z"].T), [N], p["g.y"], 1e-5)


def mlstm(p, x):
    q, k, v, i, f, o = (x @ p[f"W.{n}"].T + p[f"b.{n}"] for n in "qkvifo")
    q, k, v = (each.view(len(x), 4, -1).transpose(0, 1) for each in (q, k, v))
    scores = q @ k.mT / (N / 4) ** 0.5 * fading(F.logsigmoid(f).T) * i.T.exp()[:, None]
    return o.sigmoid() * (scores @ v / scores.sum(-1, keepdim=True).abs().clamp(min=1)).transpose(0, 1).flatten(1)


def gated_delta_net(p, x):
    q, k, v = (F.silu(convolved(p, n, x @ p[f"W.{n}"].T)).view(len(x), 4, -1, 1) for n in "qkv")
    q, k = (each / ((each**2).sum(-2, keepdim=True) + 1e-6).sqrt() for each in (q, k))
    alpha = torch.exp(-p["g.A"].exp() * F.softplus(x @ p["W.dt"].T + p["b.dt"]))[..., None, None]
    beta, S = torch.sigmoid(x @ p["W.beta"].T)[..., None, None], torch.zeros(4, 12, 12).double()
    for i, now in enumerate(x):
        S = S @ (alpha[i] * (torch.eye(12) - beta[i] * k[i] @ k[i].mT)) + beta[i] * v[i] @ k[i].mT
        yield F.rms_norm((S @ q[i])[..., 0] / 12**0.5, [12], p["g.y"], 1e-5).flatten() * F.silu(p["W.z"] @ now)


def cfc(p, x, dt=None):
    h = torch.zeros(N).double()
    for now, gap in zip(x, [1] * len(x) if dt is None else dt, strict=True):
        z = 1.7159 * torch.tanh(0.666 * (torch.cat([p["W.z"], p["U.z"]], 1) @ torch.cat([now, h]) + p["b.z"]))
        f, g, rate, offset = (p[f"W.{n}"] @ z + p[f"b.{n}"] for n in ("f", "g", "rate", "offset"))
        yield (h := torch.lerp(f.tanh(), g.tanh(), torch.sigmoid(rate * gap + offset)))


def slstm(p, x):
    """With no stabiliser, which float64 can do without."""
    h, c, n = torch.zeros(N).double(), 0, 0
    for now in x:
        i, f, o, g = (p[f"W.{k}"] @ now + torch.block_diag(*p[f"R.{k}"]) @ h + p[f"b.{k}"] for k in "ifog")
        c, n = f.sigmoid() * c + i.exp() * g.tanh(), f.sigmoid() * n + i.exp()
        yield (h := o.sigmoid() * c / n)


def conv1d(p, x):
    return F.gelu(F.conv1d(F.pad(x.T, (10, 0)), p["W.y"].view(N, 3, -1).mT, p["b.y"], dilation=5)).T


LAYERS = {
    lru: gw.LRU(N),
    mamba: gw.Mamba(N),
    mamba2: gw.Mamba2(N),
    mlstm: gw.MLSTM(N),
    gated_delta_net: gw.GatedDeltaNet(N),
    cfc: gw.CfC(N),
    slstm: gw.SLSTM(N, heads=4),
    conv1d: gw.Conv1d(N, 3, dilation=5, activation="gelu"),
    (lambda p, x: F.layer_norm(x, [5], p["g.y"], p["b.y"])): gw.LayerNorm(),
    (lambda p, x: F.elu(x)): gw.Activation(gw.elu),
}


@pytest.mark.parametrize("oracle", LAYERS, ids=lambda oracle: repr(LAYERS[oracle]))
def test_outputs_and_gradients(oracle, rng):
    net = randomize(gw.Sequential(5, [LAYERS[oracle]], seed=0), rng)
    x = rng.normal(size=(2, 37, 5))
    assert_matches_pytorch(net, oracle, {"x": x}, rng, 2e-4)
    stream = net.stream(net.run(x[:, :20])[1])
    assert_close(np.stack([stream.step(x[:, i]) for i in range(20, 37)], 1), net(x)[:, 20:], 1e-4)


def test_cfc_reads_the_time_between_steps(rng):
    net = randomize(gw.Sequential({"x": 5, "dt": 1}, [gw.CfC(N)], seed=0), rng)
    assert_matches_pytorch(net, cfc, {"x": rng.normal(size=(2, 9, 5)), "dt": rng.uniform(0, 3, (2, 9, 1))}, rng)


def test_mlstm_stays_finite_when_its_gates_are_huge(rng):
    net = gw.Sequential(5, [gw.MLSTM(N)], seed=0)
    x = 300 * rng.normal(size=(2, 40, 5))
    loss, gradients = net.gradients(x, np.zeros((2, 40, N)))
    assert np.isfinite(loss) and all(np.isfinite(gradient).all() for gradient in gradients.values())


def test_a_norm_or_an_activation_keeps_each_directions_own_end(rng):
    layers, x = [gw.Bidirectional(gw.GRU(2)), gw.LayerNorm(), gw.Activation("silu")], rng.normal(size=(1, 6, 3))
    [steps] = gw.Sequential(3, layers, seed=0)(x)
    assert_close(gw.Sequential(3, [*layers, gw.Last()], seed=0)(x)[0], np.r_[steps[-1, :2], steps[0, 2:]])


@pytest.mark.parametrize("cell", ["LRU", "Mamba", "Mamba2", "MLSTM", "GatedDeltaNet", "CfC"])
def test_each_serves_an_estimator(cell, rng):
    x = rng.normal(size=(4, 300, 1))
    y = np.concatenate([0 * x[:, :1], x[:, :-1]], 1) + x
    assert gw.SequenceRegressor(cell=getattr(gw, cell), random_state=0).fit(x, y).score(x, y) > 0.9
