"""ONNX models as networks."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from gatework.exchange.onnx_values import FIRST, SECOND, WIDTH, Extra, Flow, Stored, Value, expect
from gatework.extras import require
from gatework.files import PathLike
from gatework.graph import Axes, Graph, Op, ops
from gatework.graph.walk import postorder
from gatework.language.signature import Port, Source
from gatework.network import Network

if TYPE_CHECKING:
    from onnx import GraphProto, ModelProto, ValueInfoProto

MIN_OPSET = 7  # before it, operators did not broadcast as they do now


def from_onnx(path: PathLike) -> Network:
    """A network from a model's first input to its first output, through RNN, GRU or LSTM operators.

    It takes the batch axis first whatever the model's layout, and gives the directions' features end to end.
    Lengths and initial states that are inputs of the model become the network's `lengths=` and `state=`.
    """
    require("onnx", "from_onnx")
    import onnx
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

    try:
        return _translate(onnx.load(os.fspath(path), format="protobuf"))
    except (DecodeError, onnx.checker.ValidationError, LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"expected {path} to be a whole ONNX model: {error!r}") from error


def _translate(model: ModelProto) -> Network:
    from onnx.numpy_helper import to_array

    from gatework.exchange.onnx_own_reader import OwnReader
    from gatework.exchange.onnx_reader import Reader
    from gatework.exchange.onnx_writer import PRODUCER

    graph, ours = model.graph, model.producer_name == PRODUCER
    values: dict[str, Value] = {each.name: Stored(each.name, to_array(each)) for each in graph.initializer}
    inputs = [each for each in graph.input if each.name not in values]
    expect(inputs and graph.output, "an ONNX model with an input and an output")
    opset = max((each.version for each in model.opset_import if each.domain in ("", "ai.onnx")), default=0)
    expect(opset >= MIN_OPSET, f"opset {MIN_OPSET} or later, got {opset}")
    notes = json.loads(next((each.value for each in model.metadata_props if each.key == PRODUCER and ours), "{}"))
    expect(len(notes.get("inputs", ())) < 2, "a network of one input: open one of several from its model file")
    x, fixed_sizes = _sequences(inputs[0])
    values |= {each.name: Extra.LENGTHS if _is_integer(each) else Extra.STATE for each in inputs[1:]}
    values[inputs[0].name] = x
    reader = (OwnReader if ours else Reader)(values, fixed_sizes, opset)
    reader.read(graph)

    y = values.get(graph.output[0].name)
    if not isinstance(y, Flow) or reader.time is None:
        raise ValueError(f"expected the output {graph.output[0].name!r} to come from an RNN, GRU or LSTM operator")
    scope, layers = (
        replace(reader.scope, inputs=[Source(Port("x", x.node.size, reader.vocabulary), x.node)]),
        reader.layers,
    )
    if ours:
        scope.frozen.update(scope.values.keys() & notes.get("frozen", ()))
        scope.fixed.update(scope.values.keys() & notes.get("fixed", ()))
        scope.absent.update((name, tuple(at)) for name, at in notes.get("absent", {}).items() if name in scope.values)
        layers = notes.get("layers", layers)
    else:
        used = {node.attr for node in Graph({"y": y.node}, {}).find(Op.PARAMETER)}
        unused = [*_unread(graph), *(name for name in scope.values if name not in used)]
        unused += [each.name for each in graph.output[1:] if not reader.is_state(values.get(each.name))]
        if unused:
            raise ValueError(f"importing the first output would leave {', '.join(map(repr, unused))} unused")
    return Network.from_model(scope.model(y.node, map(str, layers)), scope.values)


def _is_integer(value: ValueInfoProto) -> bool:
    from onnx import TensorProto

    return value.type.tensor_type.elem_type in (TensorProto.INT32, TensorProto.INT64)


def _sequences(value: ValueInfoProto) -> tuple[Flow, dict[str, int]]:
    """The model's first input, and the sizes that it gives its first two axes."""
    sizes, ids = [each.dim_value for each in value.type.tensor_type.shape.dim], _is_integer(value)
    known = (len(sizes) == 3 and sizes[2] > 0) or (len(sizes) == 2 and ids)
    expect(known, f"the input {value.name!r} to have steps, sequences and a fixed number of features, got {sizes}")
    node = ops.data("x", Axes.STEP, sizes[2] if len(sizes) == 3 else 1, integer=ids)
    return Flow(node, (FIRST, SECOND, WIDTH)[: len(sizes)]), {FIRST: sizes[0], SECOND: sizes[1]}


def _unread(graph: GraphProto) -> Iterator[str]:
    """The inputs, weights and results that no output depends on. Exporters leave stray constants, which are fine."""
    sources = {output: node.input for node in graph.node for output in node.output if output}
    read = set(postorder((each.name for each in graph.output), lambda name: sources.get(name, ())))
    yield from dict.fromkeys(each.name for each in (*graph.input, *graph.initializer) if each.name not in read)
    yield from (
        node.name or node.op_type for node in graph.node if node.op_type != "Constant" and read.isdisjoint(node.output)
    )
