"""Each cell of docs/gallery.md against a PyTorch loop in float64, written another way."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch
from oracles import assert_matches_pytorch, randomize
from torch.nn.functional import logsigmoid, normalize

import gatework as gw

PAGE = {"__name__": "gallery"}
for block in re.findall(
    r"```python\n(.*?)```", (Path(__file__).parents[1] / "docs/gallery.md").read_text("utf-8"), re.S
):
    exec(block.partition("\ntrack =")[0], PAGE)


def rwkv7(p, x):
    before, S = torch.cat([0 * x[:1], x[:-1]]), torch.zeros(2, 12, 12)
    parts = [(torch.lerp(x, before, p[f"mix.{n}"]) @ p[f"W.{n}"].T).view(-1, 2, 12) for n in "rwkva"]
    for r, w, k, v, a in zip(*parts, strict=True):
        a, unit = a.sigmoid(), normalize(k * p["g.k"], dim=-1)
        transition = torch.diag_embed(torch.exp(-np.exp(-0.5) * w.sigmoid())) - unit[..., None] @ (a * unit)[:, None]
        S = S.double() @ transition + v[..., None] @ (k * torch.lerp(torch.ones_like(a), a, p["g.a"]))[:, None]
        yield (S @ r[..., None]).flatten()


def gla(p, x):
    q, k, v = ((x @ p[f"W.{n}"].T).view(-1, 2, 12).transpose(0, 1) for n in "qkv")
    faded = (
        (logsigmoid(x @ p["W.down"].T @ p["W.up"].T + p["b.gate"]) / 16).cumsum(0).exp().view(-1, 2, 12).transpose(0, 1)
    )
    return (((q * faded) @ (k / faded).mT).tril() @ v / 12**0.5).transpose(0, 1).flatten(1)


def rglru(p, x):
    h = 0
    for u in x @ p["W.u"].T:
        a = torch.sigmoid(-p["p.a"]) ** (8 * torch.sigmoid(p["W.r"] @ u + p["b.r"]))
        yield (h := a * h + (1 - a**2 + 1e-7).sqrt() * torch.sigmoid(p["W.i"] @ u + p["b.i"]) * u)


def s4d(p, x):
    u, A = x @ p["W.u"].T, torch.complex(-p["p.real"].exp(), p["p.imag"])
    step = p["p.dt"].exp() * A
    weights = torch.complex(p["p.C_re"], p["p.C_im"]) * (step.exp() - 1) / A
    kernel = 2 * (weights * torch.exp(step * torch.arange(len(x))[:, None, None])).sum(1).real
    return [(kernel[: i + 1].flip(0) * u[: i + 1]).sum(0) + p["p.D"] * u[i] for i in range(len(x))]


class Spike(torch.autograd.Function):
    @staticmethod
    def forward(ctx, excess):
        ctx.slope = 4 * torch.sigmoid(4 * excess) * torch.sigmoid(-4 * excess)
        return (excess > 0).double()

    @staticmethod
    def backward(ctx, gradient):
        return gradient * ctx.slope


def lif(p, x):
    v = spike = torch.zeros(24).double()
    for now in x:
        v = 0.9 * v + p["W.v"] @ now + p["U.v"] @ spike - spike.detach()
        yield (spike := Spike.apply(v - 1))


def ealstm(p, x, site):
    h = c = torch.zeros(24).double()
    for now in x:
        f, o, g = (p[f"W.{n}"] @ now + p[f"U.{n}"] @ h + p[f"b.{n}"] for n in "fog")
        c = f.sigmoid() * c + torch.sigmoid(p["W.i"] @ site + p["b.i"]) * g.tanh()
        yield (h := o.sigmoid() * c.tanh())


def onlstm(p, x):
    h = c = torch.zeros(24).double()
    for now in x:
        i, f, o, g, F, N = (p[f"W.{n}"] @ now + p[f"U.{n}"] @ h + p[f"b.{n}"] for n in [*"ifog", "keep", "write"])
        F, N = F.softmax(0).cumsum(0), 1 - N.softmax(0).cumsum(0)
        c = F * (f.sigmoid() * N + 1 - N) * c + N * (i.sigmoid() * F + 1 - F) * g.tanh()
        yield (h := o.sigmoid() * c.tanh())


def kalman(p, x):
    """In the information form."""
    F, H = torch.tensor([[1.0, 1], [0, 1]]).double(), torch.tensor([[1.0, 0]]).double()
    mean, P, R = torch.zeros(2).double(), 100 * torch.eye(2).double(), p["noise.sensor"].exp()
    for seen in x:
        mean, P = F @ mean, F @ P @ F.T + p["noise.process"].exp().diag()
        yield torch.cat([mean[:1], P[0, 0] + R])
        P, before = torch.inverse(P.inverse() + H.T @ H / R), P
        mean = P @ (before.inverse() @ mean + H.T @ seen / R)


CELLS = {"RWKV7": rwkv7, "GLA": gla, "RGLRU": rglru, "S4D": s4d, "LIF": lif, "ONLSTM": onlstm}


@pytest.mark.parametrize("name", CELLS)
def test_outputs_and_gradients(name, rng):
    net = randomize(gw.Sequential(5, [PAGE[name](24)], seed=0), rng)
    assert_matches_pytorch(net, CELLS[name], {"x": rng.normal(size=(3, 37, 5))}, rng, 2e-4)


def test_static_attributes(rng):
    net = randomize(gw.Sequential({"x": 5, "site": gw.Static(3)}, [PAGE["EALSTM"](24)], seed=0), rng)
    assert_matches_pytorch(net, ealstm, {"x": rng.normal(size=(3, 9, 5)), "site": rng.normal(size=(3, 3))}, rng)


def test_kalman_filter(rng):
    net = randomize(gw.Sequential(1, [PAGE["Kalman"]()]), rng)
    assert_matches_pytorch(net, kalman, {"x": rng.normal(size=(3, 20, 1)).cumsum(1)}, rng, 2e-4)
