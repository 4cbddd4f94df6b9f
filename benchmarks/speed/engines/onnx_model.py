"""A case as an ONNX model of fixed shape, time first, built on the GRU and LSTM operators."""

from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from ..case import Array, Arrays, Case
from . import fuse, time_major

GATE_ORDER = {"GRU": "zrn", "LSTM": "iofg"}
STATES = {"GRU": "h", "LSTM": "hc"}


def build(case: Case) -> bytes:
    """The serialised model. To stream, it takes one step, and takes and returns its states as well."""
    nodes: list[NodeProto] = []
    constants: list[TensorProto] = []

    def named(value: str | Array) -> str:
        if isinstance(value, str):
            return value
        constants.append(numpy_helper.from_array(value, f"constant{len(constants)}"))
        return constants[-1].name

    def apply(op: str, *operands: str | Array, **attributes: Any) -> str:
        name = f"value{len(nodes)}"
        nodes.append(helper.make_node(op, [named(operand) for operand in operands], [name], **attributes))
        return name

    def join_directions(y: str) -> str:
        if case.bidirectional:
            y = apply("Transpose", y, perm=[0, 2, 1, 3])
        return apply("Reshape", y, np.array([steps, case.batch, case.features]))

    weights, streaming = case.weights(), case.task == "stream"
    steps, states = (1, list(STATES[case.cell])) if streaming else (case.steps, [])
    options: dict[str, Any] = {"hidden_size": case.units}
    options |= {"linear_before_reset": 1} if case.cell == "GRU" else {}
    options |= {"direction": "bidirectional"} if case.bidirectional else {}

    y = apply("Gather", weights["0.E.x"], "x") if case.vocabulary else "x"
    for layer, prefixes in enumerate(case.stack):
        cells = [fuse(weights, prefix, GATE_ORDER[case.cell]) for prefix in prefixes]
        W, U, *biases = map(np.stack, zip(*cells, strict=True))
        x = join_directions(y) if layer else y
        y = apply(case.cell, x, W, U, np.hstack(biases), *(["", *states] if streaming else []), **options)
    if case.outputs or case.bidirectional or case.ragged:  # otherwise spare the copy
        y = join_directions(y)
    if case.outputs:
        y = apply("Add", apply("MatMul", y, weights[case.head + "W.y"].T), weights[case.head + "b.y"])
    if case.ragged:
        y = apply("Mul", y, time_major(case.mask()))
    if streaming:  # the first state is the output
        nodes[-1].output[:] = ["", *(f"next_{state}" for state in states)]

    info, real = helper.make_tensor_value_info, TensorProto.FLOAT
    x_type, x_width = (TensorProto.INT64, []) if case.vocabulary else (real, [case.inputs])
    inputs = [info("x", x_type, [steps, case.batch, *x_width])]
    inputs += [info(state, real, [1, case.batch, case.units]) for state in states]
    outputs = [info(name, real, None) for name in nodes[-1].output if name]
    graph = helper.make_graph(nodes, "case", inputs, outputs, constants)
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])
    return bytes(model.SerializeToString())


def output(case: Case, y: Array) -> Arrays:
    """The model's output, batch first."""
    return {"y": y.reshape(case.steps, case.batch, -1).swapaxes(0, 1)}
