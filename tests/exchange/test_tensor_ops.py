"""What people put around recurrent layers, by way of torch.export and of ONNX, at sizes other than the example's."""

import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F
from numpy.testing import assert_allclose
from onnx import parser
from onnxruntime import InferenceSession
from torch import nn

import gatework as gw
import gatework.torch as gwt
from gatework.cli import main
from gatework.exchange.tensors import layout
from gatework.exchange.tensors.builder import Builder
from gatework.exchange.tensors.values import BATCH, TIME

pytestmark = pytest.mark.filterwarnings("ignore")


class Module(nn.Module):
    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)
        torch.manual_seed(0)
        for name, value in self.state_dict().items():
            if value.is_floating_point():
                value.uniform_(0.3 if "var" in name else -0.6, 0.6)
        self.eval()

    def forward(self, *inputs):
        return self.function(self, *inputs)


def gru(inputs=3, **options):
    return nn.GRU(inputs, 4, batch_first=True, **options)


def convolutions(m, x):
    y = m.norm(m.same(x.transpose(1, 2))).relu()
    y = y + F.gelu(m.chomped(y)[:, :, :-4]) + m.depthwise(F.pad(y, (3, 0)))
    return m.rnn(F.max_pool1d(y, 3, 1, 1).permute(0, 2, 1))[0]


def attention(m, x):
    y, (h, _) = m.rnn(x)
    weights = torch.bmm(y, torch.cat([h[-2], h[-1]], 1).unsqueeze(2)).squeeze(2).softmax(1)
    pooled = torch.bmm(weights.unsqueeze(1), y).squeeze(1)
    return torch.cat([pooled, (m.score(y).softmax(1) * y).sum(1)], -1).log_softmax(-1)


def pooling(m, x):
    y = m.rnn(x)[0]
    return torch.cat([y.mean(1), y.max(1)[0], y[:, -1], y[:, 0], y.sum(1) / x.shape[1], y.std(1)], 1)


def learned_start(m, x):
    starts = m.h.repeat(1, x.size(0), 1), m.c.expand(-1, x.size(0), -1).contiguous()
    y = m.rnn(x, starts)[0].reshape(-1, 4)
    y = m.head(m.norm(y))
    y += 1
    return y.view(x.size(0), -1, 2)


def within_a_step(m, x):
    batch, time, _ = x.shape
    y = m.wide(x).reshape(batch * time, 2, 36)
    y = F.avg_pool1d(m.strided(F.pad(m.norm(m.conv(y)), (2, 1), "reflect")), 2).flatten(1)
    return m.rnn(F.glu(y).view(batch, time, -1))[0]


def two_heads(m, x):
    y = m.rnn(x.flip(1), torch.zeros(1, x.size(0), 4))[0].flip(1)
    a, b = y.chunk(2, -1)
    return F.leaky_relu(a) * F.silu(b), F.softplus(y).clamp(max=0.8) ** 1.5


MODULES = {
    "convolutions": lambda: Module(
        convolutions,
        same=nn.Conv1d(3, 4, 3, padding=1),
        norm=nn.BatchNorm1d(4),
        chomped=nn.Conv1d(4, 4, 3, padding=4, dilation=2),
        depthwise=nn.Conv1d(4, 4, 4, groups=4),
        rnn=gru(4),
    ),
    "attention": lambda: Module(
        attention, rnn=nn.LSTM(3, 4, 2, batch_first=True, bidirectional=True), score=nn.Linear(8, 1)
    ),
    "pooling": lambda: Module(pooling, rnn=gru()),
    "learned start": lambda: Module(
        learned_start,
        h=nn.Parameter(torch.zeros(2, 1, 4)),
        c=nn.Parameter(torch.zeros(2, 1, 4)),
        rnn=nn.LSTM(3, 4, 2, batch_first=True),
        norm=nn.LayerNorm(4),
        head=nn.Linear(4, 2),
    ),
    "within a step": lambda: Module(
        within_a_step,
        wide=nn.Linear(3, 72),
        conv=nn.Conv1d(2, 4, 3),
        norm=nn.GroupNorm(2, 4),
        strided=nn.Conv1d(4, 2, 5, stride=4),
        rnn=gru(4),
    ),
    "two heads": lambda: Module(two_heads, rnn=gru()),
}


def assert_same(net, module):
    for x in torch.randn(1, 9, 3), torch.randn(3, 2, 3):
        y = module(x)
        assert_allclose(net(x.numpy()), (torch.cat(y, -1) if isinstance(y, tuple) else y).detach(), atol=2e-5)


@pytest.mark.parametrize("name", MODULES)
def test_from_torch(name):
    module = MODULES[name]()
    net = gw.from_torch(module.train(), torch.randn(2, 5, 3))
    assert module.training
    assert_same(net, module.eval())


@pytest.mark.parametrize("name", MODULES)
def test_from_onnx(name, tmp_path):
    module, path = MODULES[name](), tmp_path / "model.onnx"
    torch.onnx.export(module, torch.randn(2, 5, 3), path, input_names=["x"], dynamic_axes={"x": [0, 1]}, dynamo=False)
    assert_same(gw.from_onnx(path), module)


@pytest.mark.parametrize("forward", [attention, lambda m, x: m.rnn(x, m.rnn(x)[1])[0]])
def test_steps_that_need_the_whole_sequence_cannot_be_streamed(forward):
    module = MODULES["attention"]() if forward is attention else Module(forward, rnn=gru())
    with pytest.raises(ValueError, match="runs forward in time"):
        gw.from_torch(module, torch.randn(2, 5, 3)).stream()


def test_pytorchs_default_exporter_with_a_free_batch(tmp_path):
    module, path = MODULES["attention"](), tmp_path / "model.onnx"
    torch.onnx.export(module, (torch.randn(2, 5, 3),), path, dynamic_shapes=(({0: torch.export.Dim.DYNAMIC},),))
    assert_same(gw.from_onnx(path), module)


def test_other_whole_numbers_are_not_taken_for_lengths(tmp_path):
    with pytest.raises(ValueError, match="ids that index a table"):
        gw.from_torch(Module(lambda m, x, age: x * age[:, None, None]), (torch.randn(2, 5, 3), torch.tensor([3, 4])))
    with pytest.raises(ValueError, match="'age' in constants="):
        gw.from_onnx(written(tmp_path, "float[B, T, 2] x, int64[1] age", "a = Cast <to = 1> (age)  y = Mul (x, a)"))


def test_a_learned_start_has_pytorchs_gradient():
    module, x = MODULES["learned start"](), torch.randn(2, 5, 3)
    module(x).square().mean().backward()
    _, gradients = gw.from_torch(module, x[:1, :1]).gradients(x.numpy(), np.zeros((2, 5, 2)))
    assert_allclose(gradients["h"], module.h.grad[:, 0], atol=1e-5)
    assert_allclose(gradients["head.weight"], module.head.weight.grad, atol=1e-5)


def test_several_inputs_with_one_for_each_sequence(tmp_path):
    def forward(m, x, word, site):
        return m.rnn(torch.cat([x, m.table(word)], -1), m.start(site)[None])[0]

    module = Module(forward, rnn=gru(5), table=nn.Embedding(7, 2), start=nn.Linear(2, 4))
    inputs, names = (torch.randn(2, 5, 3), torch.randint(7, (2, 5)), torch.randn(2, 2)), ["x", "x1", "x2"]
    torch.onnx.export(module, inputs, tmp_path / "model.onnx", input_names=names, dynamo=False)
    for net in gw.from_torch(module, inputs), gw.from_onnx(tmp_path / "model.onnx"):
        assert_allclose(net(dict(zip(names, map(np.array, inputs), strict=True))), module(*inputs).detach(), atol=1e-5)


def test_a_modules_lengths_become_the_networks():
    def forward(m, x, lengths):
        y = m.rnn(x[..., [2, 0, 1]].cumsum(1))[0]
        scores = F.celu(y, 0.5).masked_fill(~(torch.arange(x.size(1)) < lengths[:, None])[..., None], -torch.inf)
        return F.max_pool1d(scores.mT, x.size(1))[..., 0] + y[torch.arange(x.size(0)), lengths - 1]

    module, x, lengths = Module(forward, rnn=gru()), torch.randn(3, 7, 3), torch.tensor([2, 7, 4])
    net = gw.from_torch(module, (x[:2, :4], lengths[::2]))
    assert_allclose(net(x.numpy(), lengths.numpy()), module(x, lengths).detach(), atol=1e-5)


def test_a_module_that_takes_time_first():
    module, x = gwt.LSTM(3, 4), torch.randn(2, 5, 3)
    assert_allclose(
        gw.from_torch(module, x)(x.numpy()), module(x.transpose(0, 1))[0].transpose(0, 1).detach(), atol=1e-5
    )


def changing_a_view(m, x):
    y = x * 2
    y[..., 0].mul_(2)
    return y


@pytest.mark.parametrize(
    ("forward", "named"),
    [
        (lambda m, x: x - x.mean(0), "axis of batch"),
        (lambda m, x: (x @ x.mT).softmax(-1) @ x, "attention between steps"),
        (lambda m, x: F.avg_pool1d(x.mT, 2).mT, "a stride of 1"),
        (lambda m, x: x / int(x.shape[1]), "any length"),
        (lambda m, x: x[:, 1:], "first or last step"),
        (lambda m, x: x.tan(), "tan"),
        (changing_a_view, "in place"),
    ],
)
def test_what_a_network_cannot_compute_is_named(forward, named):
    with pytest.raises(ValueError, match=named):
        gw.from_torch(Module(forward), torch.randn(2, 8, 3))


def test_any_indices_are_taken_as_numpy_takes_them(rng):
    builder, chosen = Builder(), [rng.integers(-4, 4, rng.integers(1, 7)) for _ in range(40)]
    x, data = builder.input("x", [BATCH, TIME, 4]), rng.normal(size=(1, 2, 4)).astype("float32")
    y = layout.concat([layout.take(x, indices.tolist(), -1) for indices in chosen], -1)
    assert_allclose(builder.network(y.flat)(data), data[..., np.concatenate(chosen)])


def one_step(m, x, h, cache):
    """As denoisers have it: a cache for a convolution, a cell across the bands, and one for each band."""
    seen = torch.cat([cache, x.view(1, 1, 1, 8)], 2)
    bands = m.down(seen)[0].permute(1, 2, 0).square().sqrt()
    y, h = m.each(m.across(bands)[0], h)
    return m.up(y.permute(0, 2, 1)).sigmoid(), h, seen[:, :, 1:]


@pytest.fixture
def step_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    parts = {"down": nn.Conv2d(1, 3, 3, (1, 2), bias=False), "up": nn.ConvTranspose1d(2, 1, 3, 2, 1, 1)}
    module = Module(one_step, across=gru(bidirectional=True), each=nn.GRU(8, 2), **parts)
    names = {"input_names": ["x", "h", "cache"], "output_names": ["y", "hn", "cachen"], "dynamic_axes": {"x": [1]}}
    example = torch.zeros(1, 8), torch.zeros(1, 3, 2), torch.zeros(1, 1, 2, 8)
    torch.onnx.export(module, example, "step.onnx", **names, dynamo=False)


def test_a_file_of_one_step_runs_whole_streams_trains_and_exports(step_file, rng):
    assert main(["import", "step.onnx", "net", "--state", "h=hn", "--state", "cache=cachen", "--features", "8"]) == 0
    net, session, x = gw.load("net"), InferenceSession("step.onnx"), rng.normal(size=(2, 6, 8)).astype("float32")
    x[:, :2] = 0  # silence, where a square root has no slope
    whole, stream, h, cache = net(x), net.stream(), np.zeros((1, 3, 2), "float32"), np.zeros((1, 1, 2, 8), "float32")
    for frame, own in zip(x[1], whole[1], strict=True):
        y, h, cache = session.run(None, {"x": frame[None], "h": h, "cache": cache})
        assert_allclose([own, stream.step(frame)], [y.ravel()] * 2, atol=1e-5)
    assert_allclose(net.run(x)[1]["h"][1], h[0], atol=1e-5)
    gw.to_onnx(net, "again.onnx")
    assert_allclose(InferenceSession("again.onnx").run(None, {"x": x})[0], whole, atol=1e-5)
    loss, gradients = net.gradients(x, np.zeros_like(whole))
    net.params.update({name: net.params[name] - 0.1 * gradient for name, gradient in gradients.items()})
    assert np.square(net(x)).mean() < loss


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ("", "in state="),
        ("--state h=hn --state cache=cachen", "features="),
        ("--state g=hn", "inputs among ['x', 'h', 'cache']"),
        ("--state h=g", "outputs among"),
        ("--state h=cachen --features 8", "'cachen' like 'h'"),
        ("--state h", "= and a value"),
        ("--constant h=high", "a number"),
    ],
)
def test_mistakes_in_the_command_are_named(options, named, step_file, capsys):
    assert main(["import", "step.onnx", "net", *options.split()]) == 1
    assert named in capsys.readouterr().err


def written(folder, inputs, body):
    header = '<ir_version: 8, opset_import: ["" : 17]>'
    onnx.save(parser.parse_model(f"{header} g ({inputs}) => (float[] y) {{ {body} }}"), folder / "model.onnx")
    return folder / "model.onnx"


def test_a_constant_chooses_a_branch(tmp_path):
    body = """low = Constant <value_int = 8000> ()  is_low = Equal (rate, low)
        y = If (is_low) <then_branch = a () => (float[] p) { p = Neg (x) },
                         else_branch = b () => (float[] q) { q = Abs (x) }>"""
    path, x = written(tmp_path, "float[B, T, 2] x, int64 rate", body), np.array([[[1.0, -2.0]]])
    assert_allclose(gw.from_onnx(path, constants={"rate": 8000})(x), -x)
    assert_allclose(gw.from_onnx(path, constants={"rate": 16000})(x), abs(x))
    with pytest.raises(ValueError, match="'rate' in constants="):
        gw.from_onnx(path)


@pytest.mark.parametrize(
    "body",
    [
        "n = Constant <value_ints = [1000000, 1000000]> ()  z = ConstantOfShape (n)  y = Add (x, z)",
        "n = Constant <value_ints = [1, 1, 100000000000]> ()  y = Tile (x, n)",
        "n = Constant <value_ints = [0, 0, 0, 0, 0, 100000000000]> ()  y = Pad (x, n)",
        "a = Constant <value_int = 1> ()  n = Constant <value_int = 100000000000> ()  y = Range (a, n, a)",
        "y = Relu (z)  z = Relu (y)",
        "y = Add (x)",
    ],
)
def test_an_oversized_or_malformed_graph_is_refused(body, tmp_path):
    with pytest.raises(ValueError, match=r"cannot (import|be computed)"):
        gw.from_onnx(written(tmp_path, "float[B, T, 2] x", body))
