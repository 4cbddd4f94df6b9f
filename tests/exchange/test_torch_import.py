import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn

import gatework as gw
import gatework.torch as gwt


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.GRU(3, 5, 2, bidirectional=True, dropout=0.5),
        lambda: nn.GRU(3, 5, bias=False),
        lambda: gwt.LSTM(3, 5),
        lambda: nn.LSTM(3, 5, 2, proj_size=2),
        lambda: nn.RNN(3, 5, nonlinearity="relu"),
    ],
)
@pytest.mark.filterwarnings("ignore:LSTM with projections")
def test_a_recurrent_module(make):
    torch.manual_seed(0)
    module, x = make().eval(), torch.randn(6, 2, 3)
    expected = module(x)[0].detach().transpose(0, 1)
    assert_allclose(gw.from_torch(module)(x.transpose(0, 1).numpy()), expected, atol=1e-5)


def test_a_list_of_modules_has_their_outputs_and_gradients():
    torch.manual_seed(0)
    embedding, rnn, head = nn.Embedding(7, 3), nn.RNN(3, 4, batch_first=True), nn.Linear(4, 2)
    net, x = gw.from_torch([embedding, rnn, nn.Sequential(head)]), torch.randint(7, (2, 5))
    y = head(rnn(embedding(x))[0])
    assert_allclose(net(x.numpy()), y.detach(), atol=1e-5)
    y.square().mean().backward()
    _, gradients = net.gradients(x.numpy(), torch.zeros_like(y).numpy())
    assert_allclose(gradients["0.E.x"], embedding.weight.grad, atol=1e-5)
    assert_allclose(gradients["1.U.h"], rnn.weight_hh_l0.grad, atol=1e-5)


def test_a_list_may_hold_any_of_pytorchs_own_layers():
    torch.manual_seed(0)
    rnn, head = nn.GRU(3, 4, batch_first=True), nn.Sequential(nn.LayerNorm(4), nn.ReLU(), nn.Linear(4, 2))
    net, x = gw.from_torch([rnn, head]), torch.randn(2, 5, 3)
    assert_allclose(net(x.numpy()), head(rnn(x)[0]).detach(), atol=1e-5)
    assert list(net.params)[-4:] == ["1.weight", "1.bias", "3.W.y", "3.b.y"]


class Doubled(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


class Skipping(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


def with_extra_weight():
    module = nn.GRU(2, 2)
    module.gain = nn.Parameter(torch.ones(2))
    return module


class Called(nn.Linear):
    def __call__(self, x):
        return super().__call__(x).relu()


def altered(change):
    module = nn.Sequential(nn.Linear(2, 2))
    change(module)
    return module


def test_a_hook_on_every_module_is_refused_until_it_is_removed():
    with nn.modules.module.register_module_forward_hook(lambda *_: 0), pytest.raises(ValueError, match="hooks"):
        gw.from_torch(nn.Linear(2, 3))
    assert gw.from_torch(nn.Linear(2, 3)).model.output.size == 3


@pytest.mark.parametrize(
    ("modules", "named"),
    [
        (altered(lambda m: m[0].register_forward_hook(lambda m, x, y: y.relu())), "Linear, which has forward hooks"),
        (altered(lambda m: m.register_forward_pre_hook(lambda m, x: 2 * x[0])), "Sequential, which has forward hooks"),
        (altered(lambda m: setattr(m[0], "forward", torch.relu)), "Linear, which has a forward"),
        (Called(2, 2), "Called"),
        ([nn.GRU(2, 2), nn.Softshrink()], "softshrink"),
        (Doubled(2, 2), "Doubled"),
        (Skipping(nn.Linear(2, 2)), "Skipping"),
        ("model.pt", "got str"),
        (nn.Embedding(2, 2, max_norm=1), "max_norm"),
        (with_extra_weight(), "gain unused"),
        (nn.utils.parametrizations.weight_norm(nn.Linear(2, 2)), "plain weight"),
        ([nn.GRU(2, 3), nn.Linear(4, 1)], r"1\.W\.y of shape \(1, 3\), got \(1, 4\)"),
        ([], "at least one"),
    ],
)
def test_what_cannot_be_imported_is_named(modules, named):
    with pytest.raises(ValueError, match=named):
        gw.from_torch(modules)
