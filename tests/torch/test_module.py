import copy
import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from oracles import assert_close
from torch.fx.experimental.proxy_tensor import make_fx

import gatework as gw
import gatework.torch as gwt
from gatework import Gains, Input, State, Weights, t
from gatework.graph import Axes
from gatework.passes.split import split


@gw.cell
def Custom(x: Input, h: State, W: Weights, g: Gains):
    h[t] = gw.tanh(g.h * gw.layer_norm(W.x @ x[t - 1] + W.h @ gw.dropout(h[t - 2], 0.2)))
    return h[t]


def pooled():
    return gw.Sequential(3, [gw.Bidirectional(Custom(5)), gw.Max(), gw.Dense(2)], seed=0).freeze("2.b.y")


def tokens():
    return gw.Sequential(7, [gw.Embedding(3), gw.Dropout(0.3), gw.Jordan(4, y=2)], seed=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("make", [pooled, tokens])
def test_outputs_and_gradients_are_the_networks(make, dtype, rng):
    net, lengths = make(), [6, 2, 4]
    x = rng.integers(0, 7, (3, 6)) if make is tokens else rng.normal(size=(3, 6, 3))
    module = pickle.loads(pickle.dumps(copy.deepcopy(gwt.Module(net)))).to(dtype).eval()
    y = module(torch.tensor(x, dtype=None if make is tokens else dtype), torch.tensor(lengths))
    assert_allclose(y.detach(), net(x, lengths), atol=1e-5)
    (y.square().sum() / (2 * (sum(lengths) if make is tokens else 3))).backward()
    _, expected = net.gradients(x, np.zeros(y.shape), lengths=lengths)
    found = {name.replace("/", "."): p.grad for name, p in module.named_parameters() if p.grad is not None}
    assert found.keys() == expected.keys()
    for name, gradient in found.items():
        assert_allclose(gradient, expected[name], atol=1e-4, rtol=1e-4)


def test_dropout_follows_pytorchs_seed_in_both_passes():
    def step(module, seed):
        torch.manual_seed(seed)
        y = module(torch.arange(12).reshape(2, 6) % 7)
        return [each.float() for each in (y, *torch.autograd.grad(y.square().sum(), list(module.parameters())))]

    module = gwt.Module(tokens())
    assert not torch.equal(step(module, 0)[0], step(module, 1)[0])
    torch.testing.assert_close(step(module, 0), step(copy.deepcopy(module).double(), 0), atol=1e-4, rtol=1e-4)


def test_it_trains_and_becomes_a_network_again():
    torch.manual_seed(0)
    module, x = gwt.Module(gw.Sequential(1, [gw.GRU(8), gw.Dense(1)], seed=0)), torch.randn(16, 5, 1)
    optimizer = torch.optim.Adam(module.parameters(), 0.03)
    for _ in range(100):
        optimizer.zero_grad()
        (module(x)[:, 1:] - x[:, :-1]).square().mean().backward()
        optimizer.step()
    assert np.mean((module.network()(x.numpy())[:, 1:] - x[:, :-1].numpy()) ** 2) < 0.02


def test_gradients_have_the_strides_of_their_parameters():
    module = gwt.Module(gw.Sequential(1, [gw.GRU(3), gw.Dense(1)], seed=0))
    gradients = torch.autograd.grad(module(torch.ones(2, 4, 1)).sum(), list(module.parameters()))
    assert [gradient.stride() for gradient in gradients] == [weight.stride() for weight in module.parameters()]


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="ids from 0 to 6, got 7"):
        gwt.Module(tokens())(torch.tensor([[7]]))
    with pytest.raises(ValueError, match=r"\(batch, time, 3\)"):
        gwt.Module(pooled())(torch.zeros(2, 5, 4))
    with pytest.raises(ValueError, match="float32 like the parameters"):
        gwt.Module(pooled())(torch.zeros(2, 5, 3).double())


def test_a_connection_that_a_wired_network_lacks_gets_no_gradient():
    x, h = gw.Layer(2), gw.Layer(3)
    x.project(h)
    loop = h.project(h, gw.Connect.ALL_TO_ELSE)
    net = gw.Network(input=x, hidden=[], output=h, seed=0)
    module = gwt.Module(net)
    module(torch.ones(1, 4, 2)).sum().backward()
    [gradient] = [weight.grad for weight in module.parameters() if weight.shape == net.params[loop].shape]
    assert torch.equal(gradient == 0, torch.eye(3, dtype=torch.bool))


@pytest.mark.parametrize("x", [np.zeros((1, 2, 3)), [torch.zeros(2, 3)], torch.zeros(1, 2, 3, dtype=torch.int64)])
def test_only_a_tensor_of_floats_is_taken(x):
    with pytest.raises((TypeError, ValueError), match="expected x to"):
        gwt.Module(gw.Sequential(3, [gw.Last()]))(x)


def test_ids_lengths_and_parameters_stay_resizable():
    module, ids, lengths = gwt.Module(tokens()), torch.ones(2, 3, dtype=torch.int32), torch.tensor([3, 1])
    module(ids, lengths).sum().backward()
    module.network()
    assert all(tensor.untyped_storage().resizable() for tensor in (ids, lengths, *module.parameters()))


def test_a_graph_from_make_fx_works_on_other_inputs():
    module, x = gwt.Module(pooled()).eval(), torch.linspace(-1, 2, 24).reshape(2, 4, 3)
    torch.testing.assert_close(make_fx(module)(x, None)(-x, None), module(-x), atol=1e-5, rtol=1e-5)


def test_a_matrix_state_is_replayed_and_not_saved(rng):
    net = gw.Sequential(5, [gw.GatedDeltaNet(64, heads=2), gw.Mamba(32)], seed=0)
    graph, x = net.programs.graph(), rng.normal(size=(3, 40, 5)).astype("float32")
    passes = split(graph, graph.parameters)
    assert (
        max(
            passes.forward.outputs[name].size for name in passes.saved if passes.forward.outputs[name].axes == Axes.STEP
        )
        <= 64
    )
    module = gwt.Module(net)
    module(torch.tensor(x)).square().mean().backward()
    for name, expected in net.gradients(x, np.zeros((3, 40, 32)))[1].items():
        assert_close(getattr(module, name.replace(".", "/")).grad, expected, 1e-4, name)
