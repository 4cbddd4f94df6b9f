import importlib

import numpy as np
import onnx
import pytest
import torch
from numpy.testing import assert_allclose
from onnx import helper, numpy_helper
from onnx.backend.test.case import node as onnx_cases
from onnxruntime import InferenceSession

import gatework as gw

for module in ("rnn", "gru", "lstm"):  # importing a module registers its cases
    importlib.import_module(f"{onnx_cases.__name__}.{module}")
OWN_CASES = [case for case in onnx_cases._NodeTestCases if case.model.graph.node[0].op_type in ("RNN", "GRU", "LSTM")]


def imported(model, folder):
    onnx.save(model, folder / "model.onnx")
    return gw.from_onnx(folder / "model.onnx")


def batch_first(output, layout=0):
    """An operator's output as a network gives it."""
    output = output if layout else np.moveaxis(output, -2, 0)
    return output.reshape(*output.shape[:-2], -1)


@pytest.mark.parametrize("own", OWN_CASES, ids=lambda case: case.name)
def test_onnxs_own_cases(own, tmp_path):
    [((x, *weights), outputs)], graph = own.data_sets, own.model.graph
    layout = any(each.name == "layout" and each.i for each in graph.node[0].attribute)
    for output, expected in zip(graph.output, outputs, strict=True):
        stored = [numpy_helper.from_array(w, each.name) for w, each in zip(weights, graph.input[1:], strict=True)]
        model = helper.make_model(helper.make_graph(graph.node, "case", graph.input[:1], [output], stored))
        y = imported(model, tmp_path)(x if layout else x.swapaxes(0, 1))
        assert_allclose(y, batch_first(expected, layout), atol=1e-5, rtol=1e-5)


def single(kind, rng, first="Y", extra=(), **attributes):
    """One operator with random weights, whose lengths are an input."""
    ways, rows = 2 if attributes.get("direction") == "bidirectional" else 1, 4 * {"RNN": 1, "GRU": 3, "LSTM": 4}[kind]
    shapes = {"W": (rows, 3), "R": (rows, 4), "B": (2 * rows,)} | ({"P": (12,)} if kind == "LSTM" else {})
    stored = {name: rng.normal(0, 0.4, (ways, *shape)) for name, shape in shapes.items()} | dict(extra)
    names = ["X", "W", "R", "B", "lengths", "h" if "h" in stored else "", *["", "P"] * (kind == "LSTM")]
    outputs = ["Y", "Y_h", "Y_c"][: 2 + (kind == "LSTM")]
    graph = helper.make_graph(
        [helper.make_node(kind, names, outputs, hidden_size=4, **attributes)],
        kind,
        [
            helper.make_tensor_value_info("X", onnx.TensorProto.FLOAT, [None, None, 3]),
            helper.make_tensor_value_info("lengths", onnx.TensorProto.INT32, [None]),
        ],
        [helper.make_empty_tensor_value_info(name) for name in sorted(outputs, key=first.__ne__)],
        [numpy_helper.from_array(value.astype("float32"), name) for name, value in stored.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=8)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("RNN", {"direction": "reverse", "clip": 0.5}),
        ("RNN", {"direction": "bidirectional", "activations": ["Softsign", "Softplus"], "first": "Y_h"}),
        ("GRU", {"direction": "bidirectional"}),
        ("GRU", {"linear_before_reset": 1, "clip": 0.7}),
        ("GRU", {"activations": ["HardSigmoid", "Elu"], "activation_alpha": [0.3, 0.8], "activation_beta": [0.4]}),
        ("GRU", {"activations": ["Sigmoid", "ThresholdedRelu"], "activation_alpha": [0.2]}),
        ("LSTM", {"direction": "bidirectional", "first": "Y_c"}),
        ("LSTM", {"input_forget": 1, "direction": "reverse"}),
        ("LSTM", {"clip": 0.6}),
        ("LSTM", {"activations": ["HardSigmoid", "LeakyRelu", "Relu"]}),
        (
            "LSTM",
            {
                "activations": ["Sigmoid", "ScaledTanh", "Affine"],
                "activation_alpha": [2.0, 0.5],
                "activation_beta": [0.3, 0.1],
            },
        ),
    ],
)
def test_random_weights_and_lengths_against_onnx_runtime(kind, options, rng, tmp_path):
    model, x, lengths = single(kind, rng, **options), rng.normal(size=(6, 3, 3)).astype("float32"), np.int32([6, 2, 4])
    expected = InferenceSession(model.SerializeToString()).run(None, {"X": x, "lengths": lengths})[0]
    assert_allclose(imported(model, tmp_path)(x.swapaxes(0, 1), lengths), batch_first(expected), atol=1e-5)


class Classifier(torch.nn.Module):
    def __init__(self, read):
        super().__init__()
        self.embedding, self.head, self.read = torch.nn.Embedding(7, 3), torch.nn.Linear(8, 2), read
        self.rnn = torch.nn.GRU(3, 4, 2, batch_first=True, bidirectional=True)

    def forward(self, x):
        return self.head(self.read(*self.rnn(self.embedding(x)))).softmax(-1)


@pytest.mark.parametrize("read", [lambda y, h: y, lambda y, h: y[:, -1], lambda y, h: torch.cat([h[-2], h[-1]], 1)])
@pytest.mark.parametrize("free", [None, {"x": [0, 1]}])
@pytest.mark.filterwarnings("ignore")
def test_what_pytorch_exports(read, free, tmp_path):
    torch.manual_seed(0)
    module, x = Classifier(read), torch.randint(7, (2, 5))
    torch.onnx.export(module, (x,), tmp_path / "model.onnx", input_names=["x"], dynamic_axes=free, dynamo=False)
    assert_allclose(gw.from_onnx(tmp_path / "model.onnx")(x.numpy()), module(x).detach(), atol=1e-5)


def test_comparisons_and_choices_against_onnx_runtime(rng, tmp_path):
    model, x = single("GRU", rng, extra={"floor": np.array(0.1)}), rng.normal(size=(6, 1, 3)).astype("float32")
    model.graph.node.append(helper.make_node("Less", ["Y", "floor"], ["low"]))
    model.graph.node.append(helper.make_node("Where", ["low", "floor", "Y"], ["raised"]))
    model.graph.output[0].name = "raised"
    expected = InferenceSession(model.SerializeToString()).run(None, {"X": x, "lengths": np.int32([6])})[0]
    assert_allclose(imported(model, tmp_path)(x.swapaxes(0, 1)), batch_first(expected), atol=1e-5)


def followed_by(op, model, position):
    model.graph.node.append(helper.make_node(op, ["Y"], ["later"]))
    model.graph.output.insert(position, helper.make_empty_tensor_value_info("later"))
    return model


def with_step(index, model):
    model.graph.initializer.append(numpy_helper.from_array(np.array(index), "index"))
    model.graph.node.append(helper.make_node("Gather", ["Y", "index"], ["step"]))
    model.graph.output[0].name = "step"
    return model


def test_the_first_step_of_padded_sequences_against_onnx_runtime(rng, tmp_path):
    model, x = with_step(0, single("GRU", rng, direction="bidirectional")), rng.normal(size=(6, 2, 3)).astype("float32")
    expected = InferenceSession(model.SerializeToString()).run(None, {"X": x, "lengths": np.int32([6, 2])})[0]
    assert_allclose(imported(model, tmp_path)(x.swapaxes(0, 1), [6, 2]), batch_first(expected), atol=1e-5)


def beside_one_without_lengths(model):
    model.graph.node.append(helper.make_node("GRU", ["X", "W", "R"], ["", "other"], hidden_size=4))
    model.graph.output.append(helper.make_empty_tensor_value_info("other"))
    return model


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda rng: with_step(-1, single("GRU", rng)), "sequence_lens may pad"),
        (lambda rng: beside_one_without_lengths(single("GRU", rng)), "sequence_lens, or none"),
        (lambda rng: single("GRU", rng, extra={"h": np.ones((1, 1, 5))}), "shapes that broadcast"),
        (lambda rng: single("GRU", rng, extra={"R": np.ones((1, 12, 5))}), r"R of shape \(1, 12, 4\)"),
        (lambda rng: single("GRU", rng, input_forget=1), "input_forget"),
        (lambda rng: single("RNN", rng, activations=["Gelu"]), "Gelu"),
        (lambda rng: single("RNN", rng, activation_alpha=[0.1]), "activation_alpha"),
        (lambda rng: followed_by("Tan", single("RNN", rng), 0), "Tan"),
        (lambda rng: followed_by("Tanh", single("RNN", rng, first="Y_h"), 1), "'later' both pooled, or neither"),
    ],
)
def test_what_cannot_be_imported_is_named(make, named, rng, tmp_path):
    with pytest.raises(ValueError, match=named):
        imported(make(rng), tmp_path)


@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_file_cut_short_is_refused(kept, rng, tmp_path):
    content = single("GRU", rng).SerializeToString()
    (tmp_path / "model.onnx").write_bytes(content[: int(kept * len(content))])
    with pytest.raises(ValueError, match="ONNX model"):
        gw.from_onnx(tmp_path / "model.onnx")


def test_a_weight_of_an_unknown_type_is_refused(rng, tmp_path):
    model = single("GRU", rng)
    model.graph.initializer[0].data_type = 99
    with pytest.raises(ValueError, match="ONNX model"):
        imported(model, tmp_path)


@pytest.mark.parametrize("name", ["x", "y", "state"])
def test_a_weight_may_have_the_name_of_a_networks_input_or_output(name, rng, tmp_path):
    model, x = single("GRU", rng, extra={name: np.arange(4)}), rng.normal(size=(2, 6, 3))
    model.graph.node.append(helper.make_node("Mul", ["Y", name], ["scaled"]))
    model.graph.output[0].name = "scaled"
    net = imported(model, tmp_path)
    assert net.gradients(x, np.ones((2, 6, 4)), inputs=True)[1][f"{name}'"].any()
    gw.to_onnx(net, tmp_path / "again.onnx", state=True)
    assert_allclose(gw.from_onnx(tmp_path / "again.onnx")(x), net(x), atol=1e-6)
