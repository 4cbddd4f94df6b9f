"""Keras 3 models as networks. Keras itself is never imported: the model's own methods are enough."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from gatework.exchange.activations import elu, hard_sigmoid, leaky_relu, softsign
from gatework.exchange.assembly import Part, assemble, both_ways
from gatework.exchange.gates import KERAS_ORDER, Kind, Stacked, unstack
from gatework.exchange.variants import Function, choose_cell
from gatework.language.functions import exp, identity, relu, sigmoid, softmax, softplus, tanh
from gatework.layers import Dense, Dropout, Embedding, Last, Max, Mean
from gatework.network import Network
from gatework.network.data import Array

KINDS: dict[str, Kind] = {"SimpleRNN": "RNN", "GRU": "GRU", "LSTM": "LSTM"}
ROLES = {  # the attributes that hold a cell's activations
    "RNN": ["activation"],
    "GRU": ["recurrent_activation", "activation"],
    "LSTM": ["recurrent_activation", "activation", "activation"],
}
POOLING = {"GlobalAveragePooling1D": Mean, "GlobalMaxPooling1D": Max}
ACTIVATIONS: dict[str, Function] = {
    **{function.__name__: function for function in (relu, sigmoid, softmax, softplus, tanh, elu, softsign)},
    "linear": identity,
    "exponential": exp,
    "hard_sigmoid": partial(hard_sigmoid, alpha=1 / 6),
    "leaky_relu": partial(leaky_relu, alpha=0.2),
}


def from_keras(model: Any) -> Network:
    """A network with the weights of a built Keras model whose layers follow one another, or of one layer.

    A recurrent layer without `return_sequences` is followed by `Last()`.
    """
    return assemble([part for layer in _chain(model) for part in _parts(layer)])


def _class_of(layer: Any) -> str:
    """A subclass may compute anything, so it gets its full name, which matches none of Keras's own."""
    if "call" in vars(layer):
        raise ValueError(f"cannot import {layer.name}, which has a call of its own")
    module, name = type(layer).__module__, type(layer).__name__
    return name if module.startswith("keras.src.") else f"{module}.{name}"


def _chain(model: Any) -> list[Any]:
    """The layers in order, with those of nested models in their place."""
    if _class_of(model) == "Sequential":
        return [layer for part in model.layers for layer in _chain(part)]
    if _class_of(model) != "Functional":
        return [model]
    if len(model.inputs) != 1 or len(model.outputs) != 1:
        raise ValueError(f"expected one input and one output, got {len(model.inputs)} and {len(model.outputs)}")
    value = model.outputs[0]
    layers: list[Any] = []
    while value is not model.inputs[0]:  # a layer may be called in other models too, so follow this one's own calls
        layer, index, _ = value._keras_history
        call = layer._inbound_nodes[index].arguments
        if layer in layers:
            raise ValueError(f"expected each layer to be used once, but {layer.name} is not")
        if len(call.keras_tensors) != 1:
            raise ValueError(f"expected each layer to read only the one before it, but {layer.name} does not")
        [value] = call.keras_tensors
        for name, given in {**dict(enumerate(call.args)), **call.kwargs}.items():
            if given is not value and given is not None and given is not False:
                raise ValueError(f"cannot import {layer.name}, which is called with the further argument {name!r}")
        layers.insert(0, layer)
    return [part for layer in layers for part in _chain(layer)]


def _parts(layer: Any) -> Iterator[Part]:
    kind = _class_of(layer)
    if kind in KINDS or kind == "Bidirectional":
        yield from _recurrent(layer)
    elif kind == "TimeDistributed" and _class_of(layer.layer) == "Dense":
        yield from _parts(layer.layer)
    elif kind == "Dense":
        kernel, *bias = _weights(layer, 1 + layer.use_bias)
        dense = Dense(layer.units, _activation(layer, "activation"), bias=layer.use_bias)
        yield Part(dense, dict(zip(("W.y", "b.y"), (kernel.T, *bias), strict=False)))
    elif kind == "Embedding":
        _expect(layer, mask_zero=False)
        yield Part(Embedding(layer.output_dim), {"E.x": _weights(layer, 1)[0]})
    elif kind == "Dropout":
        _expect(layer, noise_shape=None)
        yield Part(Dropout(layer.rate))
    elif kind in POOLING:
        _expect(layer, data_format="channels_last", keepdims=False)
        yield Part(POOLING[kind]())
    else:
        supported = ", ".join([*KINDS, "Bidirectional", "Dense", "Embedding", "Dropout", *POOLING])
        raise ValueError(f"expected Keras layers among {supported}, got {kind}")


def _recurrent(layer: Any) -> Iterator[Part]:
    if _class_of(layer) == "Bidirectional":
        _expect(layer, merge_mode="concat")
        forward, backward = _cell(layer.forward_layer, False), _cell(layer.backward_layer, True)
        if repr(forward.layer) != repr(backward.layer):
            raise ValueError(f"expected {layer.name}'s directions alike, got {forward.layer} and {backward.layer}")
        part, layer = both_ways(forward, backward), layer.forward_layer
    else:
        part = _cell(layer, False)
    if layer.dropout:
        yield Part(Dropout(layer.dropout))
    yield part
    if not layer.return_sequences:
        yield Part(Last())


def _cell(layer: Any, backward: bool) -> Part:
    if not (kind := KINDS.get(_class_of(layer))):
        raise ValueError(f"expected one of {', '.join(KINDS)} in Bidirectional, got {_class_of(layer)}")
    _expect(layer, go_backwards=backward, stateful=False, return_state=False)
    activations = [_activation(layer, role) for role in ROLES[kind]]
    reset_after = kind == "GRU" and layer.reset_after
    options = {"bias": layer.use_bias, "reset_after": reset_after, "recurrent_dropout": layer.recurrent_dropout}
    kernel, recurrent_kernel, *bias = _weights(layer, 2 + layer.use_bias)
    biases = bias[0] if bias and reset_after else bias  # that form keeps its two biases in one array
    values = unstack(Stacked(kernel.T, recurrent_kernel.T, *biases), KERAS_ORDER[kind], reset_after)
    return Part(choose_cell(kind, layer.units, activations, **options), values)


def _weights(layer: Any, count: int) -> list[Array]:
    if not layer.built:
        raise ValueError(f"{layer.name} has no weights yet: start the model with keras.Input, or call it once")
    if len(layer.weights) != count:
        names = ", ".join(weight.name for weight in layer.weights)
        raise ValueError(f"expected {layer.name} to have {count} plain weights, got {names}")
    return [weight.astype(float) for weight in layer.get_weights()]


def _activation(layer: Any, role: str) -> Function:
    function = getattr(layer, role)
    name = getattr(function, "__name__", repr(function))
    if name not in ACTIVATIONS or not function.__module__.startswith("keras.src."):
        raise ValueError(f"expected {layer.name}'s {role} among Keras's {', '.join(ACTIVATIONS)}, got {name}")
    return ACTIVATIONS[name]


def _expect(layer: Any, **supported: object) -> None:
    for option, value in supported.items():
        if (given := getattr(layer, option)) != value:
            raise ValueError(f"cannot import {layer.name} with {option}={given!r}: expected {value!r}")
