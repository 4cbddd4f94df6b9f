"""Named inputs, static ones, ids beside numbers, and states by name, through every interface."""

import shutil
import subprocess

import numpy as np
import pytest
import torch
from onnxruntime import InferenceSession
from oracles import assert_close, assert_matches_pytorch, randomize

import gatework as gw
import gatework.torch as gwt
from gatework import Biases, Input, State, Weights, t

INPUTS = {"x": 3, "dt": 1, "site": gw.Static(2), "word": gw.Ids(7)}
LENGTHS = [6, 0, 3, 5]


@gw.cell
def Mixed(x: Input, dt: Input, site: Input, word: Input, h: State, W: Weights, b: Biases):
    h.start = gw.tanh(W.start @ site[t] + b.start)
    drive = gw.sized(W.x @ x[t] + W.word @ word[t] - W.word @ word[t - 2] + W.site @ site[t], 4)
    h[t] = h[t - 1] + gw.sigmoid(dt[t]) * (gw.tanh(drive) - gw.sized(h[t - 1], 4))
    return h[t] + word[t][1:5]


def mixed(p, x, dt, site, word):
    h = torch.tanh(p["W.start"] @ site + p["b.start"])
    for i in range(len(x)):
        drive = p["W.x"] @ x[i] + p["W.word"][word[i]] - (i >= 2) * p["W.word"][word[i - 2]] + p["W.site"] @ site
        h = torch.lerp(h, drive.tanh(), dt[i].sigmoid())
        yield h + torch.eye(7)[word[i], 1:5]


@pytest.fixture
def data(rng):
    numbers = {"x": (4, 6, 3), "dt": (4, 6, 1), "site": (4, 2)}
    return {name: rng.normal(size=shape) for name, shape in numbers.items()} | {"word": rng.integers(7, size=(4, 6))}


@pytest.fixture
def net(rng):
    return randomize(gw.Sequential(INPUTS, [Mixed(4)], seed=0), rng)


def steps(data, chosen):
    return {name: value if name == "site" else value[:, chosen] for name, value in data.items()}


def test_a_cell_takes_inputs_by_name(net, data, rng):
    assert_matches_pytorch(net, mixed, data, rng)


def test_a_first_layer_of_one_input_reads_them_all(data, rng):
    def dense(p, x, dt, site, word):
        return torch.cat([x, dt, site.expand(len(x), 2)], 1) @ p["W.y"].T + p["W.y.word"][word] + p["b.y"]

    def embedded(p, x, dt, site, word):
        return torch.cat([x, dt, site.expand(len(x), 2), p["E.word"][word]], 1)

    assert_matches_pytorch(gw.Sequential(INPUTS, [gw.Dense(2)], seed=0), dense, data, rng)
    assert_matches_pytorch(gw.Sequential(INPUTS, [gw.Embedding(5)], seed=0), embedded, data, rng)


def test_a_later_layer_takes_the_layer_before_and_the_rest_by_name(rng):
    @gw.cell
    def Scaled(x: Input, shop: Input, W: Weights):
        return x[t] * (W.shop @ shop[t])

    net = gw.Sequential({"x": 2, "shop": gw.Static(gw.Ids(3))}, [gw.Dense(2), gw.Mean(), Scaled], seed=0)
    x, shop, p = rng.normal(size=(4, 5, 2)), np.array([2, 0, 1, 2]), net.params
    expected = (x.mean(1) @ p["0.W.y"].T + p["0.W.y.shop"][shop]) * p["2.W.shop"][shop]
    assert_close(net({"x": x, "shop": shop}), expected)


def test_lists_padding_chunks_streams_and_files_agree(net, data, tmp_path):
    net.save(tmp_path / "net")
    whole, net = net(data), gw.load(tmp_path / "net")
    lists = {
        name: value if name == "site" else [a[:n] for a, n in zip(value, LENGTHS, strict=True)]
        for name, value in data.items()
    }
    for row, padded, expected, length in zip(net(lists), net(data, LENGTHS), whole, LENGTHS, strict=True):
        assert_close(row, expected[:length])
        assert_close(padded[:length], expected[:length])
    assert_close(net.run(steps(data, slice(3, 6)), net.run(steps(data, slice(3)))[1])[0], whole[:, 3:])
    assert_close(net(data | {"dt": data["dt"][..., 0]}), whole)
    stream, alone = net.stream(), net.stream()
    for i in range(6):
        assert_close(stream.step(steps(data, i)), whole[:, i])
        assert_close(alone.step({name: value[2] for name, value in steps(data, i).items()}), whole[2, i])
    assert len(gw.gradient_flow(net, data, LENGTHS).norms) == 6


def test_states_by_name(net, data):
    y, state = net.run(data)
    assert_close(state["0.h"], y[:, -1] - np.eye(7)[data["word"][:, -1], 1:5])
    rows = [3, 3, 0]
    taken = {name: value[rows] for name, value in data.items()}
    assert_close(net.run(taken, state.take(rows))[0], net.run(data, state)[0][rows])

    stream = net.stream(state)
    stream.reset([1, 2])
    zeroed = stream.state.replace({"0.h": np.zeros((4, 4))})
    expected = np.where([[0], [1], [1], [0]], y[:, 0], net.run(data, state)[0][:, 0])
    assert_close(stream.step(steps(data, 0)), expected)
    assert not net.run(steps(data, slice(0)), zeroed)[1]["0.h"].any()  # and not h.start, though two rows were fresh
    assert state["0.h"].any()
    with pytest.raises(KeyError, match=r"0\.h"):
        state["h"]
    with pytest.raises(ValueError, match=r"shape \(4, 4\)"):
        state.replace({"0.h": np.zeros((2, 8))})
    with pytest.raises(IndexError, match="below 4"):
        stream.reset([4])


@pytest.mark.parametrize("options", [{}, {"truncate": 2}, {"validation": 0.25}])
def test_training(options, rng):
    site, word = rng.normal(size=(64, 2)), rng.integers(7, size=(64, 6))
    data = {"x": np.zeros((64, 6, 3)), "dt": np.ones((64, 6, 1)), "site": site, "word": word}
    y = site[:, None, :1] + (word[..., None] == 3)
    net = gw.Sequential(INPUTS, [gw.GRU(8), gw.Dense(1)], seed=0)
    gw.Trainer(net, "mse", gw.Adam(0.03), seed=0).fit(data, y, epochs=40, batch_size=16, progress=False, **options)
    assert np.mean((net(data) - y) ** 2) < 0.05


def test_a_pytorch_module_passes_gradients_through_its_state(net, data):
    module, tensors = (
        gwt.Module(net),
        {k: torch.tensor(v).float() if k != "word" else torch.tensor(v) for k, v in data.items()},
    )
    _, state = module.run(steps(tensors, slice(3)))
    y, _ = module.run(steps(tensors, slice(3, 6)), state.take([0, 1, 2, 3]).replace({"0.h": state["0.h"]}))
    (y**2).mean().backward()
    targets = np.zeros((4, 6, 4))
    targets[:, :3] = np.nan
    for name, expected in net.gradients(data, targets)[1].items():
        assert_close(getattr(module, name.replace(".", "/")).grad, expected, name=name)
    assert not state.detach().values.requires_grad
    assert_close(module(tensors).detach(), net(data))


def test_names_cannot_collide_with_ours(tmp_path, rng):
    names = ["target", "weight", "state", "y", "lengths", "loss", "step key"]
    net, plain = (gw.Sequential(inputs, [gw.GRU(3)], seed=0) for inputs in (dict.fromkeys(names, 1), 7))
    x, y = rng.normal(size=(2, 5, 7)).astype("float32"), rng.normal(size=(2, 5, 3))
    data = {name: x[..., i, None].copy() for i, name in enumerate(names)}
    gradients, expected = net.gradients(data, y, inputs=True)[1], plain.gradients(x, y, inputs=True)[1]
    assert_close(np.concatenate([gradients[name] for name in names], -1), expected["x"])
    gw.to_onnx(net, tmp_path / "net.onnx", lengths=True, state=True)
    ours = {"lengths_": np.array([5, 5]), "state_": np.zeros((2, 4), np.float32)}
    assert_close(InferenceSession(tmp_path / "net.onnx").run(["y_"], data | ours)[0], plain(x))


def test_onnx(net, data, tmp_path):
    gw.to_onnx(net, tmp_path / "net.onnx", lengths=True)
    feed = {name: value.astype("float32" if name != "word" else "int64") for name, value in data.items()}
    [y] = InferenceSession(tmp_path / "net.onnx").run(None, feed | {"lengths": np.array(LENGTHS)})
    assert_close(y, net(data, LENGTHS))
    assert_close(gw.from_onnx(tmp_path / "net.onnx")(data, LENGTHS), y)


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
def test_c(net, data, tmp_path):
    def literal(kind, values):
        return f"({kind}[]){{{', '.join(map(str, np.ravel(values)))}}}"

    gw.to_c(net, tmp_path / "model.h")
    lines = ['#include <stdio.h>\n#include "model.h"\nint main(void) { model_state s; float y[4]; model_reset(&s);']
    for i in range(6):
        given = [literal("int" if name == "word" else "float", value[0]) for name, value in steps(data, i).items()]
        lines.append(f"model_step(&s, {', '.join(given)}, y); fwrite(y, sizeof y, 1, stdout);")
    (tmp_path / "main.c").write_text("\n".join([*lines, "}\n"]))
    subprocess.run(["gcc", "-std=c99", "-Wall", "-Werror", "main.c", "-o", "main", "-lm"], cwd=tmp_path, check=True)
    output = subprocess.run([tmp_path / "main"], capture_output=True, check=True).stdout
    assert_close(np.frombuffer(output, np.float32).reshape(6, 4), net(data)[0])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"dt": None}, r"dictionary of the inputs \['x', 'dt', 'site', 'word'\]"),
        ({"other": 1}, "dictionary of the inputs"),
        ({"dt": np.zeros((4, 5, 1))}, r"dt of shape \(4, 6\)"),
        ({"site": np.zeros((4, 6, 2))}, r"site of shape \(4, 2\)"),
        ({"word": np.full((4, 6), 7)}, "word to hold whole ids from 0 to 6"),
    ],
)
def test_wrong_inputs_are_named(net, data, change, message):
    with pytest.raises(ValueError, match=message):
        net({name: value for name, value in (data | change).items() if value is not None})


def test_wrong_declarations_are_named():
    with pytest.raises(gw.CellError, match="reads dt, but the network's inputs are x"):
        gw.Sequential(3, [Mixed(4)])
    with pytest.raises(ValueError, match="no layer reads the input 'delta'"):
        gw.Sequential({"x": 3, "delta": 1}, [gw.CfC(4)])
    with pytest.raises(ValueError, match="time axis"):
        gw.Sequential({"site": gw.Static(2)}, [gw.Dense(1)])
    with pytest.raises(gw.CellError, match="pooling has removed"):
        gw.Sequential(INPUTS, [gw.Mean(), Mixed(4)])
